use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::{LogEntry, Name, Reason, WorkerId, WorkerStatus};

/// A worker, as it stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Worker {
    /// Its id.
    pub id: WorkerId,
    /// Its tenant.
    pub tenant: Name,
    /// Its pool, if it has one.
    pub pool: Option<Name>,
    /// The id of the claim that holds it or, if it has ended, held it.
    pub claim: Option<Name>,
    /// Its state, and why it is in it.
    #[serde(flatten)]
    pub status: WorkerStatus,
    /// When its node is expected to be gone, if a notice has said so.
    #[schemars(with = "Option<String>")]
    pub drain_deadline: Option<Timestamp>,
    /// Its pod's namespace.
    pub namespace: Name,
    /// Its pod's name.
    pub pod: String,
    /// Whether another tool made its pod, which came in through the admission webhook.
    pub admitted: bool,
    /// What controls such a pod, such as `Job/nightly`.
    pub owner: Option<String>,
    /// Whether its pod still exists.
    pub has_pod: bool,
    /// Its node, once it has one.
    pub node: Option<String>,
    /// When it was created.
    #[schemars(with = "String")]
    pub created: Timestamp,
    /// Which try it is.
    pub attempt: u32,
    /// Its pod's labels, the provider's own aside.
    pub labels: BTreeMap<String, String>,
    /// `plugin@revision` for each plugin that applied to it.
    pub plugins: Vec<String>,
    /// If it failed, the last lines of the container that tells why.
    pub last_lines: Vec<LogEntry>,
}

/// Chooses workers. What is unset matches all of them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WorkerFilter {
    /// The tenant.
    pub tenant: Option<Name>,
    /// The pool's name.
    pub pool: Option<Name>,
    /// The state's name, such as `Ready`.
    pub state: Option<String>,
    /// The reason.
    pub reason: Option<Reason>,
    /// The node.
    pub node: Option<String>,
    /// A plugin, a revision, or `plugin@revision`.
    pub plugin: Option<String>,
}

impl WorkerFilter {
    pub(crate) fn matches(&self, worker: &Worker) -> bool {
        let has_plugin = |wanted: &String| {
            worker
                .plugins
                .iter()
                .any(|plugin| plugin == wanted || plugin.split('@').any(|part| part == wanted))
        };
        self.tenant.as_ref().is_none_or(|tenant| *tenant == worker.tenant)
            && self.state.as_ref().is_none_or(|state| state.eq_ignore_ascii_case(worker.status.state.name()))
            && (self.reason.is_none() || self.reason == worker.status.reason)
            && (self.pool.is_none() || self.pool == worker.pool)
            && (self.node.is_none() || self.node == worker.node)
            && self.plugin.as_ref().is_none_or(has_plugin)
    }
}
