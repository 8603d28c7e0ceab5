//! What is wrong with a configuration, and where.

use std::{fmt, sync::Arc};

use crate::yaml::{Position, ReadError};

/// A file, and the place in it.
type Place = (Arc<str>, Option<Position>);

/// Problems, each with its place if it has one. They print one a line.
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.clone().lines().join("\n"))]
pub struct ConfigErrors(pub(super) Vec<(Option<Place>, String)>);

impl ConfigErrors {
    /// One problem that has no place.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(vec![(None, message.to_string())])
    }

    pub(super) fn in_file(file: &Arc<str>, error: ReadError) -> Self {
        Self(error.in_file(file).lines().map(|(at, line)| (Some((file.clone(), at)), line)).collect())
    }

    /// Adds `others` behind these.
    pub fn add(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    /// `Ok` if there are none.
    pub fn check(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }

    /// Each one once, in the order in which they are written.
    #[must_use]
    pub fn sorted(mut self) -> Self {
        self.0.sort();
        self.0.dedup();
        self
    }

    /// Each one's message.
    pub fn lines(self) -> Vec<String> {
        self.0.into_iter().map(|(_, line)| line).collect()
    }
}

impl FromIterator<Self> for ConfigErrors {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        Self(all.into_iter().flat_map(|errors| errors.0).collect())
    }
}
