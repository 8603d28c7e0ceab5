//! What is known of the cluster besides workers: nodes, ConfigMaps, custom resources and its version.

mod collections;
mod config_maps;
mod mirror;
mod nodes;
mod platform;

pub(crate) use self::{
    collections::Collections, config_maps::ConfigMaps, mirror::Mirror, nodes::Nodes, platform::PlatformFacts,
};

/// An object's fields, or none: plugins are promised maps.
pub(crate) fn map(object: &serde_json::Value) -> serde_json::Map<String, serde_json::Value> {
    object.as_object().cloned().unwrap_or_default()
}
