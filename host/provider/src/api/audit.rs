//! What the summary of namespaces under `audit` returns.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Name;

/// What enforcing would have done to a pod.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[non_exhaustive]
pub enum AuditEffect {
    /// It wouldn't have been let in.
    Refused,
    /// Some of its fields would have been changed.
    Changed,
    /// It would have joined the queue, because of a quota or a plugin.
    Queued,
}

/// One thing that enforcing would have done, and to how many pods.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuditFinding {
    /// The pods' tenant, if they have one.
    pub tenant: Option<Name>,
    /// What would have happened.
    pub effect: AuditEffect,
    /// What would have done it: `plugin NAME`, `limit NAME`, `defaults`, `quota`, or a kind of error.
    pub cause: String,
    /// How many pods, or changes of one, that was found for.
    pub count: u64,
    /// The last of them, with its warning.
    pub example: String,
    /// Its namespace.
    pub namespace: Name,
    /// When that came.
    #[schemars(with = "String")]
    pub last_seen: Timestamp,
}
