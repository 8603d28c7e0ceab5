//! Where a document came from, so that a later check can point at it.

use std::{fmt, sync::Arc};

use crate::yaml::Node;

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
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Code, Self::Code) => true,
            (Self::Resource(one), Self::Resource(other)) => one == other,
            (Self::File(one, here), Self::File(other, there)) => {
                (one, here.position().line) == (other, there.position().line)
            }
            _ => false,
        }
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
