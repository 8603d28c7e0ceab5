//! What the web page shows of all the tenants that its viewer may see. Each list in a reply is bounded.

use hodei_k8s::{
    AuditFinding, FailureGroup, Name, PluginActivity, PoolStatus, QueuedWorker, Reason, TenantStatus,
    WorkerFilter, WorkerPage,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reads::{check_state, parse_selector};
use crate::{
    api::{NoQuery, Reply, Viewer},
    problem::Problem,
};

const QUEUE_HEAD: usize = 10;
const MAX_PAGE: usize = 200;
const MAX_SEARCH: usize = 256;

/// The state of the viewer's tenants.
#[derive(Serialize, JsonSchema)]
pub(super) struct Overview {
    tenants: Vec<TenantStatus>,
    /// The first ten jobs that wait.
    queue: Vec<QueuedWorker>,
    /// How many wait in all.
    queued: usize,
    /// Those of the tenants whose pools the viewer may list.
    pools: Vec<PoolStatus>,
    failing: Vec<FailureGroup>,
}

pub(super) async fn summary(viewer: Viewer, _: NoQuery) -> Reply<Overview> {
    let (view, pools) = (viewer.view("workers").await?, viewer.view("pools").await?.pools());
    let mut queue = view.queue().await;
    let queued = queue.len();
    queue.truncate(QUEUE_HEAD);
    Ok(Overview { tenants: view.tenants(), queue, queued, pools, failing: view.failures() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Search {
    /// Text in a worker's id, pod's name, node, reason, message or labels.
    search: Option<String>,
    tenant: Option<Name>,
    state: Option<String>,
    reason: Option<Reason>,
    /// A plugin, a revision, or `plugin@revision`.
    plugin: Option<String>,
    /// As in Kubernetes, such as `team=ml,tier!=test`.
    label_selector: Option<String>,
    /// How many to skip.
    offset: Option<u32>,
    /// How many to return. The default and the most is 200.
    limit: Option<u32>,
}

pub(super) async fn workers(viewer: Viewer, query: Search) -> Reply<WorkerPage> {
    check_state(query.state.as_deref())?;
    if query.search.iter().chain(&query.label_selector).any(|text| text.len() > MAX_SEARCH) {
        return Err(Problem::malformed(format!("search, labelSelector: give at most {MAX_SEARCH} bytes")));
    }
    let mut filter = WorkerFilter::default();
    filter.labels = parse_selector(query.label_selector.as_deref())?;
    (filter.search, filter.tenant, filter.state) = (query.search, query.tenant, query.state);
    (filter.reason, filter.plugin) = (query.reason, query.plugin);
    let (offset, limit) = (
        query.offset.unwrap_or(0) as usize,
        query.limit.map_or(MAX_PAGE, |limit| MAX_PAGE.min(limit as usize)),
    );
    Ok(viewer.view("workers").await?.workers(&filter, offset..offset.saturating_add(limit)))
}

/// The plugins of the viewer's tenants.
#[derive(Serialize, JsonSchema)]
pub(super) struct PluginOverview {
    plugins: Vec<PluginActivity>,
    audit: Vec<AuditFinding>,
}

pub(super) async fn plugins(viewer: Viewer, _: NoQuery) -> Reply<PluginOverview> {
    let view = viewer.view("workers").await?;
    Ok(PluginOverview { plugins: view.plugins(), audit: view.audit_findings().await? })
}
