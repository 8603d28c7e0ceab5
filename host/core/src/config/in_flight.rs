use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::value::Quantity;

/// How many bytes of memory may be held by requests that are being read, rendered, written or waiting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct InFlightLimits {
    /// In all.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub memory: usize,
    /// For one top-level tenant with its descendants.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub memory_per_tenant: usize,
}

impl Default for InFlightLimits {
    fn default() -> Self {
        Self { memory: 256 << 20, memory_per_tenant: 96 << 20 }
    }
}
