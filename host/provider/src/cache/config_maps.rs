//! The cache of the ConfigMaps that plugins name. Each is watched from its first read until it is no longer wanted.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hodei_k8s_cluster::{Cluster, Collection};
use hodei_k8s_core::tenant::EffectiveTenant;
use hodei_k8s_sandbox::Answer;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Mirror, map};
use crate::{Name, api::MAX_WATCHED_CONFIG_MAPS, runtime::Tasks};

/// How many are watched for one top-level tenant. Others are fetched each time.
const MAX_PER_TENANT: usize = 32;
/// A watch ends once nobody has read its ConfigMap for this long.
const IDLE: Duration = Duration::from_mins(10);

/// A namespace and a name.
type Key = (Name, String);

struct Watched {
    mirror: Mirror<Arc<str>>,
    /// The top-level tenant that it counts against.
    owner: Name,
    last_read: Instant,
}

#[derive(Clone, Default)]
pub(crate) struct ConfigMaps(Arc<Mutex<HashMap<Key, Watched>>>);

fn data(config_map: Option<&Value>) -> Arc<str> {
    config_map.map_or(Value::Null, |config_map| map(&config_map["data"]).into()).to_string().into()
}

impl ConfigMaps {
    /// Its data as JSON, unless it isn't watched or the watch is behind.
    pub fn get(&self, namespace: &Name, name: &str) -> Option<Arc<str>> {
        let mut all = self.0.lock();
        let Watched { mirror, last_read, .. } = all.get_mut(&(namespace.clone(), name.to_owned()))?;
        *last_read = Instant::now();
        let is_current = mirror.is_listed() && !mirror.is_listing() && mirror.error.is_none();
        is_current.then(|| mirror.objects().next().map_or_else(|| data(None), |(_, data)| data.clone()))
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// Reads a ConfigMap that isn't cached, and watches it until nobody reads it or the tenant has `moved`.
    pub async fn fetch(
        &self,
        (cluster, tasks): (&Cluster, &Tasks),
        tenant: &EffectiveTenant,
        name: String,
        moved: impl Future<Output = ()> + Send + 'static,
    ) -> Answer {
        let collection =
            Collection::core("configmaps", &tenant.namespace).with_fields(format!("metadata.name={name}"));
        let found = cluster.get(&collection, &name).await.map_err(|error| error.to_string())?;
        let (key, owner, mut all) = ((tenant.namespace.clone(), name), tenant.top().clone(), self.0.lock());
        let own = all.values().filter(|watched| watched.owner == owner).count();
        if own < MAX_PER_TENANT && all.len() < MAX_WATCHED_CONFIG_MAPS && !all.contains_key(&key) {
            all.insert(key.clone(), Watched { mirror: Mirror::default(), owner, last_read: Instant::now() });
            let (all, cluster) = (self.0.clone(), cluster.clone());
            tasks.spawn(async move {
                let report = |change| {
                    _ = all
                        .lock()
                        .get_mut(&key)
                        .map(|it| it.mirror.apply(change, |object| data(Some(&object))))
                };
                let unread = async {
                    while all.lock().get(&key).is_some_and(|it| it.last_read.elapsed() < IDLE) {
                        tokio::time::sleep(IDLE / 10).await;
                    }
                };
                tokio::select! {
                    _ = cluster.watch(&collection, report) => {}
                    () = unread => {}
                    () = moved => {}
                }
                all.lock().remove(&key);
            });
        }
        Ok(data(found.as_ref()))
    }
}
