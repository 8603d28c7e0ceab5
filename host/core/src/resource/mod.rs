//! Custom resources: what each may say, going by where it lives, and what follows in the cluster.

mod authority;
pub mod namespace;
mod pools;
pub mod propagation;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{
    authority::{Claim, Resolution, resolve},
    schema::{definitions, document_schema, schema_of},
};
use crate::{
    config::Kind,
    object::{is_deleting, timestamp},
    value::Name,
    yaml,
};

/// Names a custom resource.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: String,
}

/// What a custom resource asks for. Its status isn't part of it.
#[derive(Debug, Clone, PartialEq)]
pub struct Resource {
    /// Its UID.
    pub uid: String,
    /// The generation of its spec.
    pub generation: i64,
    /// Whether it only waits for a finalizer.
    pub is_deleting: bool,
    created: Timestamp,
    spec: Value,
}

impl Resource {
    /// Reads an object as the API server sends it.
    pub fn read(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
            is_deleting: is_deleting(object),
            created: timestamp(&metadata["creationTimestamp"]).unwrap_or_default(),
            spec: object["spec"].clone(),
        }
    }

    /// Its spec, read as one in a file would be.
    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, String> {
        let text = if self.spec.is_null() { "{}".to_owned() } else { self.spec.to_string() };
        yaml::read(text.as_bytes()).map_err(|error| error.without_position().to_string().replace('\n', "; "))
    }
}

/// What the cluster has.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    /// The resources in the namespaces that are watched.
    pub resources: BTreeMap<Key, Resource>,
    /// Each of those namespaces, and why its resources have never been listed, if so.
    pub watched: BTreeMap<Name, Result<(), String>>,
    /// With `hierarchy`: every namespace, and its mark if this provider made it.
    pub namespaces: BTreeMap<Name, Option<namespace::Mark>>,
}
