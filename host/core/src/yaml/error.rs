use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::text::{one_line, quoted, suggest};

/// A place in a file, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

/// Why a file couldn't be read. It prints as `file:line:column: field: message`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ReadError {
    file: Option<String>,
    position: Option<Position>,
    field: String,
    message: String,
}

impl ReadError {
    pub(super) fn new(position: Option<Position>, message: impl Into<String>) -> Self {
        Self { file: None, position, field: String::new(), message: message.into() }
    }

    /// Names the file that was being read.
    #[must_use]
    pub fn in_file(mut self, file: &str) -> Self {
        self.file = Some(file.to_owned());
        self
    }

    /// For text that no user has seen.
    pub(crate) fn without_position(self) -> Self {
        Self { position: None, ..self }
    }

    /// Sets the position unless a more exact one is known.
    pub(super) fn near(mut self, position: Position) -> Self {
        self.position.get_or_insert(position);
        self
    }

    /// Records that the error lies under `step`: a field's name, or `[index]`.
    pub(crate) fn under(mut self, step: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{}{dot}{}", one_line(step, 100), self.field);
        self
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.position) {
            (Some(file), Some(Position { line, column })) => write!(f, "{file}:{line}:{column}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(Position { line, column })) => write!(f, "line {line}, column {column}: ")?,
            (None, None) => {}
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message)
    }
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(None, message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Map => "a map",
            Unexpected::Seq => "a list",
            Unexpected::Unit => "nothing",
            Unexpected::Bool(_) => "true or false",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) | Unexpected::Float(_) => "a number",
            _ => "text",
        };
        Self::custom(format_args!("expected {}, found {found}", plainly(expected)))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("out of range: expected {}", plainly(expected)))
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format_args!("unknown value {}; {}", quoted(name), suggest(name, known.iter().copied())))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        // Names with an underscore are aliases, for those who write the Rust spelling.
        let known = known.iter().copied().filter(|name| !name.contains('_'));
        // What follows may be a value, and so a secret.
        if let Some((name, _)) = name.split_once([':', '=', ' ']) {
            return Self::custom(format_args!("{} needs `: ` before its value", quoted(name)));
        }
        Self::custom(format_args!("unknown field {}; {}", quoted(name), suggest(name, known)))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("`{name}` is required: add it"))
    }
}

/// What serde expected, without Rust's words for it.
fn plainly(expected: &dyn Expected) -> String {
    match expected.to_string().as_str() {
        "a sequence" => "a list such as [a, b]",
        "a string" => "text (quote it if it begins with `[` or `{`, or holds `: `)",
        "a boolean" => "true or false",
        "i32" | "i64" => "a whole number",
        "u8" | "u32" | "u64" | "usize" => "a whole number from 0",
        other if other.contains("nonzero") => "a whole number from 1",
        other if other.starts_with("struct ") => "a map of fields",
        other => other,
    }
    .to_owned()
}
