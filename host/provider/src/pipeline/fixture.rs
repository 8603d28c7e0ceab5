//! A cluster that is only described.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::BoxFuture;
use hodei_k8s_core::tenant::{EffectiveTenant, Ledger};
use hodei_k8s_sandbox::{Answer, ClusterView, Query};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

type Entries = BTreeMap<String, String>;

/// What plugins are told of the cluster when there is none. It is read from YAML or JSON, and is empty by default.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterFixture {
    nodes: Vec<Node>,
    workers: Vec<Worker>,
    namespace: Namespace,
    /// In place of the tenant's own, with nothing used.
    quota: Option<Value>,
    config_maps: BTreeMap<String, Entries>,
    events: Vec<Event>,
    logs: Vec<String>,
    /// By `API_VERSION/PLURAL`.
    objects: BTreeMap<String, Vec<Value>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Node {
    name: String,
    #[serde(default)]
    labels: Entries,
    #[serde(default)]
    taints: Vec<Entries>,
    #[serde(default)]
    allocatable: Entries,
    #[serde(default = "yes")]
    ready: bool,
    #[serde(default)]
    unschedulable: bool,
}

fn yes() -> bool {
    true
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Worker {
    id: String,
    state: String,
    reason: Option<String>,
    node: Option<String>,
    labels: Entries,
}

impl Default for Worker {
    fn default() -> Self {
        Self {
            id: uuid::Uuid::nil().to_string(),
            state: "Ready".into(),
            reason: None,
            node: None,
            labels: Entries::new(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Namespace {
    labels: Entries,
    annotations: Entries,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Event {
    reason: String,
    message: String,
    source: String,
    time: jiff::Timestamp,
}

struct FixtureView {
    fixture: Arc<ClusterFixture>,
    tenant: Arc<EffectiveTenant>,
}

impl ClusterFixture {
    pub(crate) fn view(self: &Arc<Self>, tenant: &Arc<EffectiveTenant>) -> Arc<dyn ClusterView> {
        Arc::new(FixtureView { fixture: self.clone(), tenant: tenant.clone() })
    }
}

/// Whether the object has each `key=value` and each `key` of a selector.
fn is_selected(object: &Value, selector: &str) -> Result<bool, String> {
    if selector.contains(['!', '(']) {
        return Err("a fixture takes only selectors such as a=b,c".into());
    }
    let labels = &object["metadata"]["labels"];
    Ok(selector.split_terminator(',').all(|term| match term.split_once('=') {
        Some((key, value)) => labels[key.trim()] == value.trim_start_matches('=').trim(),
        None => !labels[term.trim()].is_null(),
    }))
}

impl FixtureView {
    fn answer(&self, query: &Query) -> Answer {
        let fixture = &*self.fixture;
        let value = match query {
            Query::Nodes => json!(fixture.nodes),
            Query::Workers => json!(fixture.workers),
            Query::Namespace => {
                let Namespace { labels, annotations } = &fixture.namespace;
                json!({"name": self.tenant.namespace, "labels": labels, "annotations": annotations})
            }
            Query::Quota => fixture.quota.clone().unwrap_or_else(|| Ledger::default().report(&self.tenant)),
            Query::ConfigMap(name) => json!(fixture.config_maps.get(name)),
            Query::Events => json!(fixture.events),
            Query::LogTail(lines) => {
                json!(fixture.logs[fixture.logs.len().saturating_sub(*lines as usize)..])
            }
            Query::Objects { api_version, plural, name, selector } => {
                let mut all = fixture.objects.get(&format!("{api_version}/{plural}")).into_iter().flatten();
                match name {
                    Some(name) => json!(all.find(|object| object["metadata"]["name"] == *name)),
                    None => {
                        is_selected(&Value::Null, selector)?;
                        all.filter(|object| is_selected(object, selector) == Ok(true)).cloned().collect()
                    }
                }
            }
        };
        Ok(value.to_string().into())
    }
}

impl ClusterView for FixtureView {
    /// Only what a live provider has in its caches, so that `sandbox.clusterCalls` counts the same here.
    fn cached(&self, query: &Query) -> Option<Answer> {
        (!matches!(query, Query::Namespace | Query::LogTail(_) | Query::Objects { .. }))
            .then(|| self.answer(query))
    }

    fn fetch(self: Arc<Self>, query: Query) -> BoxFuture<'static, Answer> {
        Box::pin(std::future::ready(self.answer(&query)))
    }
}
