//! The real cluster, as one worker's plugins may see it. Its scope is fixed here, by the host.

use std::sync::Arc;

use futures::future::BoxFuture;
use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    pod::{items, names},
    tenant::EffectiveTenant,
};
use hodei_k8s_sandbox::{Answer, ClusterView, Query};
use serde_json::{Value, json};

use super::{config_maps, nodes::map};
use crate::{WorkerId, workers::Fleet};

/// The largest answer to a generic read, in bytes.
const MAX_ANSWER: usize = 4 << 20;

pub(crate) struct LiveView {
    pub fleet: Arc<Fleet>,
    pub tenant: Arc<EffectiveTenant>,
    /// The worker, once it has a pod. Before that its id could be anyone's.
    pub worker: Option<WorkerId>,
}

impl ClusterView for LiveView {
    fn is_live(&self) -> bool {
        true
    }

    fn cached(&self, query: &Query) -> Option<Answer> {
        let table = || self.fleet.table.lock();
        let value = match query {
            Query::Nodes => return Some(self.fleet.nodes.lock().summaries()),
            Query::ConfigMap(name) => {
                return self.fleet.config_maps.lock().get(&self.tenant.namespace, name).map(Ok);
            }
            Query::Workers => table().live_workers(&self.tenant),
            Query::Quota => table().ledger.report(&self.tenant),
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
                    return config_maps::fetch(&self.fleet, &self.tenant, name).await;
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
        let found = self.fleet.cluster.get(&Collection::new("v1", "namespaces", None), name).await;
        let namespace = found.map_err(|error| error.to_string())?.and_then(shown).unwrap_or_default();
        let metadata = &namespace["metadata"];
        Ok(
            json!({"name": name, "labels": map(&metadata["labels"]), "annotations": map(&metadata["annotations"])}),
        )
    }

    async fn log_tail(&self, lines: u32) -> Result<Value, String> {
        let facts = self.worker.and_then(|id| Some(self.fleet.table.lock().get(id)?.facts.clone()));
        let Some(facts) = facts else { return Ok(json!([])) };
        let entries = self.fleet.last_lines(&facts, lines).await.map_err(|error| error.to_string())?;
        Ok(entries.into_iter().map(|entry| entry.message).collect())
    }

    async fn objects(&self, collection: Collection, name: Option<String>) -> Result<Value, String> {
        if !self.tenant.owns_namespace {
            let tenant = &self.tenant.name;
            return Err(format!(
                "tenant {tenant} has no namespace of its own, so its plugins can't read objects"
            ));
        }
        let cluster = &self.fleet.cluster;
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
    metadata.remove("managedFields");
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    let metadata = &object["metadata"];
    let is_workers =
        |named: &Value| named["name"].as_str().is_some_and(|name| name.starts_with(names::PREFIX));
    (!is_workers(metadata) && !items(&metadata["ownerReferences"]).any(is_workers)).then_some(object)
}
