//! The real cluster, as one worker's plugins may see it. Its scope is fixed here, by the host.

use std::sync::Arc;

use futures::future::BoxFuture;
use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    object::{items, names},
    tenant::EffectiveTenant,
};
use hodei_k8s_sandbox::{Answer, ClusterView, Query};
use serde_json::{Value, json};

use super::Tracker;
use crate::{
    WorkerId,
    cache::{ConfigMaps, map},
};

/// The largest answer to a generic read, in bytes.
const MAX_ANSWER: usize = 4 << 20;

/// Makes the views, and holds the ConfigMaps that they have read.
#[derive(Clone)]
pub(crate) struct ClusterViews {
    pub tracker: Arc<Tracker>,
    pub config_maps: ConfigMaps,
}

impl ClusterViews {
    pub fn of(&self, tenant: &Arc<EffectiveTenant>, worker: Option<WorkerId>) -> Arc<dyn ClusterView> {
        let Self { tracker, config_maps } = self.clone();
        Arc::new(LiveView { tracker, config_maps, tenant: tenant.clone(), worker })
    }
}

struct LiveView {
    tracker: Arc<Tracker>,
    config_maps: ConfigMaps,
    tenant: Arc<EffectiveTenant>,
    /// The worker, once it has a pod. Before that its id could be anyone's.
    worker: Option<WorkerId>,
}

impl ClusterView for LiveView {
    fn is_live(&self) -> bool {
        true
    }

    fn cached(&self, query: &Query) -> Option<Answer> {
        let table = || self.tracker.table();
        let value = match query {
            Query::Nodes => return Some(self.tracker.nodes.lock().summaries()),
            Query::ConfigMap(name) => {
                return self.config_maps.get(&self.tenant.namespace, name).map(Ok);
            }
            Query::Workers => table().live_workers(&self.tenant),
            Query::Quota => {
                let table = table();
                let is_leaving = |id| table.get(id).is_some_and(|record| record.flags.is_leaving_queue);
                self.tracker.quota.report_to_plugins(&self.tenant, is_leaving)
            }
            Query::Events => {
                json!(self.worker.and_then(|id| Some(table().get(id)?.events.clone())).unwrap_or_default())
            }
            Query::Namespace | Query::LogTail(_) | Query::Objects { .. } => return None,
        };
        Some(Ok(value.to_string().into()))
    }

    fn fetch(self: Arc<Self>, query: Query) -> BoxFuture<'static, Answer> {
        Box::pin(async move {
            let value = match query {
                Query::ConfigMap(name) => {
                    let (tracker, tenant) = (&self.tracker, &self.tenant);
                    let moved = tracker.policies.clone().until_moved(tenant.clone());
                    return self
                        .config_maps
                        .fetch((&tracker.cluster, &tracker.runtime.tasks), tenant, name, moved)
                        .await;
                }
                Query::Namespace => self.namespace().await?,
                Query::LogTail(lines) => self.log_tail(lines).await?,
                Query::Objects { api_version, plural, name, selector } => {
                    let collection = Collection::new(&api_version, &plural, Some(&self.tenant.namespace));
                    self.objects(collection.labelled(selector), name).await?
                }
                _ => return self.cached(&query).unwrap_or_else(|| Err("this can't be asked".into())),
            };
            Some(value.to_string())
                .filter(|json| json.len() <= MAX_ANSWER)
                .map(Arc::from)
                .ok_or_else(|| "the answer is over 4 MiB: narrow the selector".to_owned())
        })
    }
}

impl LiveView {
    async fn namespace(&self) -> Result<Value, String> {
        let name = self.tenant.namespace.as_str();
        let found = self.tracker.cluster.get(&Collection::new("v1", "namespaces", None), name).await;
        let namespace = found.map_err(|error| error.to_string())?.and_then(shown).unwrap_or_default();
        let metadata = &namespace["metadata"];
        Ok(
            json!({"name": name, "labels": map(&metadata["labels"]), "annotations": map(&metadata["annotations"])}),
        )
    }

    async fn log_tail(&self, lines: u32) -> Result<Value, String> {
        let facts = self.worker.and_then(|id| self.tracker.facts(id));
        let Some(facts) = facts else { return Ok(json!([])) };
        let entries = self.tracker.last_lines(&facts, lines).await.map_err(|error| error.to_string())?;
        Ok(entries.into_iter().map(|entry| entry.message).collect())
    }

    async fn objects(&self, collection: Collection, name: Option<String>) -> Result<Value, String> {
        if !self.tenant.owns_namespace {
            let tenant = &self.tenant.name;
            return Err(format!(
                "tenant {tenant} has no namespace of its own, so its plugins can't read objects"
            ));
        }
        let cluster = &self.tracker.cluster;
        let found = match name {
            Some(name) => cluster.get(&collection, &name).await.map(|object| object.and_then(shown).into()),
            None => match cluster.short_list(&collection).await.transpose() {
                Some(all) => all.map(|all| all.into_iter().filter_map(shown).collect()),
                None => return Err("over 500 objects match: narrow the selector".into()),
            },
        };
        found.map_err(|error| error.to_string())
    }
}

/// The object as a plugin may see it. Children share the namespace, so nothing of a worker's is shown.
fn shown(mut object: Value) -> Option<Value> {
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    let metadata = &object["metadata"];
    let is_workers =
        |named: &Value| named["name"].as_str().is_some_and(|name| name.starts_with(names::PREFIX));
    (!is_workers(metadata) && !items(&metadata["ownerReferences"]).any(is_workers)).then_some(object)
}
