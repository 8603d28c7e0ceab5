//! Reads YAML and JSON files into typed values, and points at the line when they are wrong.
//!
//! The wanted type decides what a bare scalar is, so `NO` and `1.10` arrive as typed where text is
//! meant. Errors never repeat a text value, since it may be a secret.

mod de;
mod decode;
mod error;
mod locate;
mod parse;
mod salvage;
mod tree;

pub use decode::text;
pub use error::{Position, ReadError};
pub use salvage::Salvaged;
pub use tree::Node;

use serde::de::DeserializeOwned;

/// The largest file that is read, in bytes.
pub const MAX_FILE: usize = 16 << 20;

/// What `text` says where true or false is meant.
pub(crate) fn flag(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_among(["true", "yes", "on"]).then_some(true).or(is_among(["false", "no", "off"]).then_some(false))
}

/// Whether a folder's entry is hidden, or an editor's lock or backup.
pub fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.to_string_lossy().starts_with(['.', '#', '~'])
}

/// Whether a folder's file is one to read.
pub fn is_document_file(name: &std::ffi::OsStr) -> bool {
    let text = name.to_string_lossy().to_lowercase();
    !is_hidden(name) && [".yaml", ".yml", ".json"].iter().any(|ending| text.ends_with(ending))
}

/// The documents that could be parsed, and whether that is all of them.
///
/// Empty ones are dropped, and a `kind: List` stands for its items.
pub fn salvage(bytes: &[u8]) -> (Salvaged<Vec<Node>>, bool) {
    let (mut documents, mut errors) = (Vec::new(), Vec::new());
    let parsed = match decode::text(bytes) {
        _ if bytes.len() > MAX_FILE => {
            Err(ReadError::new(None, format!("the file is over {} MiB: split it", MAX_FILE >> 20)))
        }
        text => text.and_then(|text| parse::parse(&text, &mut documents, &mut errors)),
    };
    let is_whole = parsed.is_ok();
    errors.extend(parsed.err());
    (Salvaged { value: Some(documents), errors }, is_whole)
}

/// The documents in a file.
pub fn documents(bytes: &[u8]) -> Result<Vec<Node>, ReadError> {
    salvage(bytes).0.whole()
}

/// What `read` makes of the one document in a file, with the file's own mistakes.
pub fn read_with<T>(bytes: &[u8], read: impl FnOnce(&Node) -> Result<T, ReadError>) -> Result<T, ReadError> {
    let (Salvaged { value, mut errors }, is_whole) = salvage(bytes);
    let result = match value.as_deref().unwrap_or_default() {
        _ if !is_whole => None,
        [document] => Some(read(document)),
        [] => Some(Err(ReadError::new(None, "the file is empty"))),
        [_, second, ..] => Some(Err(second.error("a second document begins here: give one per file"))),
    };
    Salvaged { value: result.and_then(|result| result.map_err(|error| errors.push(error)).ok()), errors }
        .whole()
}

/// The one document in a file, as a `T`.
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ReadError> {
    read_with(bytes, Node::read)
}

#[cfg(test)]
mod tests;
