//! Where a document came from, so that a later check can point at it.

use std::{fmt, sync::Arc};

use crate::yaml::{Node, Position};

#[derive(Clone, Default)]
pub(crate) enum Origin {
    #[default]
    Code,
    /// Its kind, namespace and name.
    Resource(String),
    File(Arc<str>, Node),
}

impl Origin {
    pub fn file_name(file: &std::path::Path) -> Arc<str> {
        crate::text::one_line(&file.display().to_string(), 4096).into()
    }

    /// Each line of `what` as an error in `subject`, at the field that the line begins with.
    pub fn problem(&self, subject: impl fmt::Display, what: impl fmt::Display) -> String {
        let line = |what: &str| match self {
            // It goes on from the line before.
            _ if what.starts_with(' ') => what.to_owned(),
            Self::Code => format!("{subject}: {what}"),
            Self::Resource(name) => format!("{name}: {subject}: {what}"),
            Self::File(file, document) => {
                let field = document.get("spec").and_then(|spec| spec.locate(what));
                let Position { line, column } = field.unwrap_or(document.position());
                format!("{file}:{line}:{column}: {subject}: {what}")
            }
        };
        what.to_string().lines().map(line).collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code => f.write_str("code"),
            Self::Resource(name) => f.write_str(name),
            Self::File(file, document) => write!(f, "{file}:{}", document.position().line),
        }
    }
}
