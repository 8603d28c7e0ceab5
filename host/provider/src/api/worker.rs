use std::collections::BTreeMap;

use hodei_k8s_core::{config::Selector, object::names, status::TimelineEntry, tenant::Usage};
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
    /// When its process began.
    #[schemars(with = "Option<String>")]
    pub started: Option<Timestamp>,
    /// When its process stopped or, if that wasn't seen, when its pod went.
    #[schemars(with = "Option<String>")]
    pub finished: Option<Timestamp>,
    /// What its pod requests.
    pub resources: Requested,
    /// Which try it is.
    pub attempt: u32,
    /// Its pod's labels, the provider's own aside.
    pub labels: BTreeMap<String, String>,
    /// `plugin@revision` for each plugin that applied to it.
    pub plugins: Vec<String>,
    /// If it failed, the last lines of the container that tells why.
    pub last_lines: Vec<LogEntry>,
}

/// What a pod's containers request together, as quota counts it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Requested {
    /// Thousandths of a core.
    pub cpu_millis: u64,
    /// Bytes of memory.
    pub memory_bytes: u64,
    /// GPUs.
    pub gpus: u64,
}

impl Requested {
    pub(crate) fn of(usage: Usage) -> Self {
        let [_, cpu, memory, gpus] = usage.thousandths();
        let [cpu_millis, memory_bytes, gpus] =
            [cpu, memory / 1000, gpus / 1000].map(|amount| amount.try_into().unwrap_or(u64::MAX));
        Self { cpu_millis, memory_bytes, gpus }
    }
}

/// A worker, and how it came to be as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerHistory {
    /// The worker.
    pub worker: Worker,
    /// Why it is in its state, and what to do next.
    pub explanation: String,
    /// What has happened to it, oldest first.
    pub timeline: Vec<TimelineEntry>,
    /// The tries before it that are still known, latest first.
    pub earlier_attempts: Vec<Worker>,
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
    /// What its labels must meet.
    pub labels: Selector,
    /// Text that is part of its id, pod's name, node, reason, message or a label, in either case.
    pub search: Option<String>,
}

/// What a filter looks at. It borrows, so that only the workers that match need be copied.
pub(crate) struct Filtered<'a> {
    pub id: WorkerId,
    pub tenant: &'a Name,
    pub pool: &'a Option<Name>,
    pub status: &'a WorkerStatus,
    pub node: &'a Option<String>,
    pub plugins: &'a [String],
    pub labels: &'a BTreeMap<String, String>,
    /// Unless it follows from the id.
    pub pod: Option<&'a str>,
}

impl Filtered<'_> {
    fn mentions(&self, text: &str) -> bool {
        let text = text.trim().to_lowercase();
        let reason = self.status.reason.as_ref().map(Reason::as_str);
        let own = names::pod(self.id);
        let fields = [Some(own.as_str()), self.pod, self.node.as_deref(), reason, Some(&self.status.message)];
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={value}"));
        fields.into_iter().flatten().any(|field| field.to_lowercase().contains(&text))
            || labels.into_iter().any(|label| label.to_lowercase().contains(&text))
    }
}

impl WorkerFilter {
    /// Whether it chooses `worker`.
    pub fn matches(&self, worker: &Worker) -> bool {
        let Worker { id, tenant, pool, status, node, plugins, labels, pod, .. } = worker;
        self.chooses(&Filtered { id: *id, tenant, pool, status, node, plugins, labels, pod: Some(pod) })
    }

    pub(crate) fn chooses(&self, worker: &Filtered<'_>) -> bool {
        let has_plugin = |wanted: &String| {
            worker
                .plugins
                .iter()
                .any(|plugin| plugin == wanted || plugin.split('@').any(|part| part == wanted))
        };
        self.tenant.as_ref().is_none_or(|tenant| tenant == worker.tenant)
            && self.state.as_ref().is_none_or(|state| state.eq_ignore_ascii_case(worker.status.state.name()))
            && (self.reason.is_none() || self.reason == worker.status.reason)
            && (self.pool.is_none() || self.pool == *worker.pool)
            && (self.node.is_none() || self.node == *worker.node)
            && self.plugin.as_ref().is_none_or(has_plugin)
            && self.labels.matches(worker.labels)
            && self.search.as_ref().is_none_or(|text| worker.mentions(text))
    }
}
