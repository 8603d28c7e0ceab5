use crate::text::one_line;

/// A field of a request that can't be used as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {fix}")]
pub struct InvalidSpec {
    field: String,
    fix: String,
}

impl InvalidSpec {
    pub(crate) fn new(field: &str, fix: impl Into<String>) -> Self {
        Self { field: one_line(field, 200), fix: fix.into() }
    }
}
