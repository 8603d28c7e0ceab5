use std::{num::NonZeroU32, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::count;
use crate::{
    draft::EditLimits,
    value::{Quantity, duration},
};

/// What plugins may use. Sizes are in bytes; "per tenant" counts a top-level tenant with its descendants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxLimits {
    /// Wall-clock time of one call, waiting in host calls included.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub time: Duration,
    /// All of an instance's memories together.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub memory: usize,
    /// Elements in all of an instance's tables together.
    pub table_elements: usize,
    /// Resource handles that an instance holds at once.
    pub handles: usize,
    /// The guest's call stack.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub stack: usize,
    /// A `.wasm` file.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub module_size: usize,
    /// What a plugin hands the host at once: a value with its path, a result, a log line.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub value_size: usize,
    /// The pod.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub pod_size: usize,
    /// How deep the pod, and so any value in it, may nest.
    pub depth: usize,
    /// Writes in one call, plus the fields that they change.
    pub edits: usize,
    /// Log lines kept from one call.
    pub log_lines: usize,
    /// `cluster` calls in one call that are not answered from a cache.
    pub cluster_calls: usize,
    /// Such calls a second, per tenant.
    pub cluster_rate: NonZeroU32,
    /// How long one `cluster` call may take.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub cluster_timeout: Duration,
    /// The data of each ConfigMap that a plugin asks for.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub config_map_size: usize,
    /// Calls under way at once, per tenant.
    pub concurrent_calls: NonZeroU32,
    /// Calls waiting their turn, per tenant. More are refused at once.
    pub queued_calls: usize,
    /// Failures in a row after which a plugin is cut off.
    pub cut_off_after: NonZeroU32,
    /// How long it stays cut off.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub cut_off_for: Duration,
    /// Wall-clock time to compile one plugin.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub compile_time: Duration,
    /// Memory of the process that compiles it.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub compile_memory: usize,
}

impl Default for SandboxLimits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(2),
            memory: 64 << 20,
            table_elements: 50_000,
            handles: 1000,
            stack: 512 << 10,
            module_size: 32 << 20,
            value_size: 256 << 10,
            pod_size: 1 << 20,
            depth: 32,
            edits: 4096,
            log_lines: 50,
            cluster_calls: 8,
            cluster_rate: count(50),
            cluster_timeout: Duration::from_secs(1),
            config_map_size: 128 << 10,
            concurrent_calls: count(8),
            queued_calls: 10_000,
            cut_off_after: count(5),
            cut_off_for: Duration::from_secs(30),
            compile_time: Duration::from_secs(120),
            compile_memory: 2 << 30,
        }
    }
}

impl From<&SandboxLimits> for EditLimits {
    fn from(limits: &SandboxLimits) -> Self {
        Self { edits: limits.edits, depth: limits.depth, pod_size: limits.pod_size }
    }
}

impl SandboxLimits {
    /// The limits that lie outside what the engine can be set up with.
    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        [
            ("memory", self.memory, 64 << 10..=u32::MAX as usize, "64Ki to 4095Mi"),
            ("stack", self.stack, 16 << 10..=64 << 20, "16Ki to 64Mi"),
            ("tableElements", self.table_elements, 1..=1_000_000, "1 to 1000000"),
            ("depth", self.depth, 8..=100, "8 to 100"),
        ]
        .into_iter()
        .filter(|(_, value, range, _)| !range.contains(value))
        .map(|(name, _, _, range)| format!("sandbox.{name}: use {range}"))
    }
}
