//! What the list of the queue returns.

use jiff::Timestamp;
use serde::Serialize;

use crate::{Name, WorkerId};

/// A job that waits to start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueuedWorker {
    /// Its worker.
    pub id: WorkerId,
    /// Its tenant.
    pub tenant: Name,
    /// How many jobs under the same top-level tenant go before it. It is unset while something other than quota holds it.
    pub ahead: Option<usize>,
    /// Within its tenant, higher numbers go first.
    pub priority: i32,
    /// When it began to wait.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// Whether it is a gated pod. If not, it is a create that waits in this process.
    pub has_pod: bool,
    /// Why it waits.
    pub message: String,
}
