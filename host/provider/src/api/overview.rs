//! What is shown of several tenants at once.

use serde::Serialize;

use crate::{Name, PluginStatus, Reason, Worker};

/// A tenant, and its use of its quota.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct TenantStatus {
    /// Its name.
    pub name: Name,
    /// Its parent, if it has one.
    pub parent: Option<Name>,
    /// Where its workers run, unless it is in doubt.
    pub namespace: Option<Name>,
    /// `used` and `limit` for `workers`, `cpu`, `memory` and `gpus`. Its descendants' workers count too.
    pub usage: Option<serde_json::Value>,
    /// Its pods in the queue, with its descendants'.
    pub queued: usize,
    /// Why it takes no new workers, if it doesn't.
    pub doubt: Option<String>,
    /// Its quotas that it can't reach, because an ancestor's is lower.
    pub notes: Vec<String>,
}

/// The workers that are stuck, or have failed lately, for one reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct FailureGroup {
    /// The reason.
    pub reason: Reason,
    /// How many there are.
    pub count: usize,
    /// Their tenants.
    pub tenants: std::collections::BTreeSet<Name>,
    /// The message of the newest.
    pub message: String,
}

/// A part of a long list of workers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct WorkerPage {
    /// The workers, newest first.
    pub items: Vec<Worker>,
    /// How many match in all.
    pub total: usize,
}

/// A plugin, with this process's calls of its revisions.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginActivity {
    /// How it is doing.
    #[serde(flatten)]
    pub status: PluginStatus,
    /// Those of the revision that serves.
    pub calls: Option<Calls>,
    /// Those of the revision on trial.
    pub candidate_calls: Option<Calls>,
}

/// A revision's calls since this process loaded it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Calls {
    /// How many there were.
    pub count: u64,
    /// How many of them failed.
    pub failures: u64,
    /// How long one took on average.
    pub mean_seconds: f64,
}
