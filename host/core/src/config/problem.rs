//! What is wrong with a configuration, and where.

use std::{fmt, sync::Arc};

use super::{Configuration, Origin, Plugin, Tenant, WorkerPool};
use crate::yaml::{Position, ReadError};

/// A file, and the place in it.
type Place = (Arc<str>, Option<Position>);

/// Problems, each with its place if it has one. They print one a line.
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.clone().lines().join("\n"))]
pub struct ConfigErrors(Vec<(Option<Place>, String)>);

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

/// Something that a document declares.
pub trait Document {
    /// Each line of `what` as a problem in it, at the field that the line begins with.
    fn problem(&self, what: impl fmt::Display) -> ConfigErrors;
}

fn problem(origin: &Origin, subject: fmt::Arguments<'_>, what: &str) -> ConfigErrors {
    let mut all = Vec::<(_, String)>::new();
    for what in what.lines() {
        match (origin, all.last_mut().filter(|_| what.starts_with(' '))) {
            // It goes on from the line before.
            (_, Some((_, last))) => *last += &format!("\n{what}"),
            (Origin::Code, _) => all.push((None, format!("{subject}: {what}"))),
            (Origin::Resource(name), _) => all.push((None, format!("{name}: {subject}: {what}"))),
            (Origin::File(file, document), _) => {
                let at =
                    document.get("spec").and_then(|spec| spec.locate(what)).unwrap_or(document.position());
                all.push((
                    Some((file.clone(), Some(at))),
                    format!("{file}:{}:{}: {subject}: {what}", at.line, at.column),
                ));
            }
        }
    }
    ConfigErrors(all)
}

macro_rules! documents {
    ($($type:ty, $kind:literal, |$it:ident| $id:expr;)*) => {$(
        impl Document for $type {
            fn problem(&self, what: impl fmt::Display) -> ConfigErrors {
                let $it = self;
                problem(&self.origin, format_args!("{} {}", $kind, $id), &what.to_string())
            }
        }
    )*};
}

documents! {
    Configuration, "provider", |it| it.id;
    Tenant, "tenant", |it| it.name;
    Plugin, "plugin", |it| it.id();
    WorkerPool, "pool", |it| it.id();
}
