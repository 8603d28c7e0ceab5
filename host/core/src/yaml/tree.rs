//! A parsed document, with aliases and merge keys resolved and positions kept.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Position, ReadError};

/// What a value counts as besides its text.
pub(super) const NODE_SIZE: usize = 64;

/// A value in a file.
#[derive(Debug, Clone)]
pub struct Node {
    pub(super) position: Position,
    pub(super) kind: Arc<Kind>,
    /// Nothing at all was written, not even `null`.
    pub(super) is_omitted: bool,
    /// It is a document that came as an item of a `kind: List`.
    pub(super) is_listed: bool,
    pub(super) size: usize,
    pub(super) depth: usize,
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    /// `bare` is false if quotes or a tag say that this is text.
    Scalar {
        text: String,
        bare: bool,
    },
    List(Vec<Node>),
    /// Each value comes with its key's position.
    Map(IndexMap<String, (Position, Node)>),
    /// A value that was wrong, and is ignored so that the rest can be read.
    Struck,
}

impl Node {
    /// The field `name`, if this is a map that has it.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match &*self.kind {
            Kind::Map(fields) => fields.get(name).map(|(_, value)| value),
            _ => None,
        }
    }

    /// Each key of a map, with where it is.
    pub fn keys(&self) -> Vec<(&str, Position)> {
        match &*self.kind {
            Kind::Map(fields) => {
                fields.iter().map(|(key, (position, _))| (key.as_str(), *position)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Each key here or below that has no value at all, with where it is.
    pub(crate) fn bare_keys(&self) -> Vec<(&str, Position)> {
        match &*self.kind {
            Kind::List(items) => items.iter().flat_map(Self::bare_keys).collect(),
            Kind::Map(fields) => fields
                .iter()
                .flat_map(
                    |(key, (at, value))| {
                        if value.is_omitted { vec![(key.as_str(), *at)] } else { value.bare_keys() }
                    },
                )
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The text of a scalar.
    pub fn text(&self) -> Option<&str> {
        match &*self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Whether this document came as an item of a `kind: List`.
    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    /// Where this value begins.
    pub fn position(&self) -> Position {
        self.position
    }

    /// An error that points at this value.
    pub fn error(&self, message: impl Into<String>) -> ReadError {
        ReadError::new(Some(self.position), message)
    }

    /// An error that points at the field which `message` begins with.
    pub fn blame(&self, message: impl ToString) -> ReadError {
        let message = message.to_string();
        ReadError::new(Some(self.locate(&message).unwrap_or(self.position)), message)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(&*self.kind, Kind::Scalar { text, bare: true } if ["", "~", "null", "Null", "NULL"].contains(&&**text))
    }

    pub(super) fn into_items(self) -> Vec<Self> {
        let is_list = self.get("kind").and_then(Self::text).is_some_and(|kind| kind.ends_with("List"));
        match self.get("items").map(|items| &*items.kind) {
            Some(Kind::List(items)) if is_list => {
                items.iter().map(|item| Self { is_listed: true, ..item.clone() }).collect()
            }
            _ => vec![self],
        }
    }

    pub(super) fn new(position: Position, kind: Kind) -> Self {
        let add = |(size, depth): (usize, usize), (key, child): (usize, &Self)| {
            (size.saturating_add(child.size + key), depth.max(child.depth + 1))
        };
        let (size, depth) = match &kind {
            Kind::Scalar { text, .. } => (text.len(), 0),
            Kind::Struck => (0, 0),
            Kind::List(items) => items.iter().map(|item| (0, item)).fold((0, 0), add),
            Kind::Map(fields) => fields.iter().map(|(key, (_, value))| (key.len(), value)).fold((0, 0), add),
        };
        Self {
            position,
            is_omitted: false,
            is_listed: false,
            kind: Arc::new(kind),
            size: size.saturating_add(NODE_SIZE),
            depth,
        }
    }
}
