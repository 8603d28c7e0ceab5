//! Where a draft's pod comes from, as far as plugins are told.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The default is that of one of our own workers. It is stored in recordings and with queued pods.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    /// The real name of the container that the draft calls `worker`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_container: Option<String>,
    /// Who asked the API server for the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_info: Option<Value>,
    /// Whether the API server will store nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Whether the pod exists already, and waits in the queue.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    /// Whether the plugin has just deferred the pod, and is asked how it would place it anyway.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deferred: bool,
}

impl Origin {
    /// Whether there is nothing to tell.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
