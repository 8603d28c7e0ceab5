//! From a file's bytes to its text.

use std::borrow::Cow;

use super::{Position, ReadError};

/// Decodes UTF-8, or whatever a byte order mark names.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, ReadError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 without its mark is full of NULs.
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => {
            let (line, column) =
                text[..at].split('\n').fold((0, 0), |(line, _), text| (line + 1, text.len() + 1));
            Err(ReadError::new(Some(Position { line, column }), "this isn't UTF-8: save the file as UTF-8"))
        }
        // Files that were joined keep their marks.
        None if text.contains("\n\u{feff}") => Ok(text.replace("\n\u{feff}", "\n").into()),
        None => Ok(text),
    }
}
