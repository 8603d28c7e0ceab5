use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::text::{nearest, one_line, quoted, suggest};

/// A place in a file, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

/// The most mistakes that are listed for one document.
pub(super) const MAX_MISTAKES: usize = 50;

/// Why a file couldn't be read. Each mistake prints as a line: `file:line:column: field: message`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ReadError(pub(super) Vec<Mistake>);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Mistake {
    file: Option<String>,
    position: Option<Position>,
    field: String,
    message: String,
    /// The index of each field or item on the way to it, the innermost first.
    pub trail: Vec<usize>,
    /// The field that is missing, or that a wrong key probably stands for.
    pub about: Option<String>,
    pub is_missing: bool,
}

impl ReadError {
    pub(crate) fn new(position: Option<Position>, message: impl Into<String>) -> Self {
        Self(vec![Mistake { position, message: message.into(), ..Mistake::default() }])
    }

    /// All of `errors` as one, in the file's order, if there are any.
    pub fn join(errors: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut all: Vec<_> = errors.into_iter().flat_map(|error| error.0).collect();
        all.sort_by_key(|mistake| mistake.position);
        all.dedup_by(|a, b| (a.position, &a.message) == (b.position, &b.message));
        (!all.is_empty()).then_some(Self(all))
    }

    fn each(mut self, change: impl FnMut(&mut Mistake)) -> Self {
        self.0.iter_mut().for_each(change);
        self
    }

    /// Names the file that was being read.
    #[must_use]
    pub fn in_file(self, file: &str) -> Self {
        self.each(|mistake| mistake.file = Some(one_line(file, 4096)))
    }

    /// For text that no user has seen.
    pub(crate) fn without_position(self) -> Self {
        self.each(|mistake| mistake.position = None)
    }

    /// Sets the position unless a more exact one is known.
    pub(super) fn near(self, position: Position) -> Self {
        self.each(|mistake| _ = mistake.position.get_or_insert(position))
    }

    /// Records that the error lies in the field or item with this index.
    pub(super) fn within(self, index: usize) -> Self {
        self.each(|mistake| mistake.trail.push(index))
    }

    /// Records that the error lies under `step`: a field's name, or `[index]`.
    pub(crate) fn under(self, step: &str) -> Self {
        // What follows a slip such as `NAME=value` may be a secret.
        let step = one_line(step.split('=').next().unwrap_or_default(), 100);
        self.each(|Mistake { field, .. }| {
            let dot = if field.is_empty() || field.starts_with('[') { "" } else { "." };
            *field = format!("{step}{dot}{field}");
        })
    }

    /// Each mistake's position, with its line of the message.
    pub(crate) fn lines(self) -> impl Iterator<Item = (Option<Position>, String)> {
        self.0.into_iter().map(|mistake| (mistake.position, Self(vec![mistake]).to_string()))
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Mistake { file, position, field, message, .. }) in self.0.iter().enumerate() {
            f.write_str(if index > 0 { "\n" } else { "" })?;
            match (file, position) {
                (Some(file), Some(Position { line, column })) => write!(f, "{file}:{line}:{column}: ")?,
                (Some(file), None) => write!(f, "{file}: ")?,
                (None, Some(Position { line, column })) => write!(f, "line {line}, column {column}: ")?,
                (None, None) => {}
            }
            write!(f, "{field}{}{message}", if field.is_empty() { "" } else { ": " })?;
        }
        Ok(())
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
        let meant = nearest(name, known.clone());
        Self::custom(format_args!("unknown field {}; {}", quoted(name), suggest(name, known)))
            .each(|mistake| mistake.about = meant.map(str::to_owned))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("`{name}` is required: add it"))
            .each(|mistake| (mistake.about, mistake.is_missing) = (Some(name.to_owned()), true))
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
