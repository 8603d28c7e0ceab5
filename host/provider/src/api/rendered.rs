//! What a preview returns.

use serde::Serialize;
use serde_json::Value;

use crate::{Change, PluginId};

/// What a create would write.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Rendered {
    /// The Pod, with no secret value. The random part of its Secret's name is all zeros.
    pub pod: Value,
    /// Each field that a plugin changed, in order.
    #[schemars(with = "Vec<Value>")]
    pub changes: Vec<Change>,
    /// The plugins that failed and were skipped.
    pub skipped: Vec<Skipped>,
    /// For another tool's pod: the warnings that its creator would get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A plugin that failed under `onFailure: skip`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Skipped {
    /// The plugin.
    pub plugin: PluginId,
    /// What it did.
    pub message: String,
}
