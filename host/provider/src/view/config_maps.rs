//! The cache of the ConfigMaps that plugins name. Each is watched from its first read until it is no longer wanted.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hodei_k8s_cluster::{Change, Collection};
use hodei_k8s_core::tenant::EffectiveTenant;
use hodei_k8s_sandbox::Answer;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::nodes::map;
use crate::{Name, workers::Fleet};

/// How many are watched for one top-level tenant, and in all. Others are fetched each time.
const MAX_PER_TENANT: usize = 32;
pub(crate) const MAX_WATCHED: usize = 128;
/// A watch ends once nobody has read its ConfigMap for this long.
const IDLE: Duration = Duration::from_mins(10);

/// A namespace and a name.
type Key = (Name, String);

struct Watched {
    /// `None` while the watch is behind.
    data: Option<Arc<str>>,
    /// The top-level tenant that it counts against.
    owner: Name,
    last_read: Instant,
}

#[derive(Default)]
pub(crate) struct ConfigMaps(HashMap<Key, Watched>);

impl ConfigMaps {
    pub fn get(&mut self, namespace: &Name, name: &str) -> Option<Arc<str>> {
        let watched = self.0.get_mut(&(namespace.clone(), name.to_owned()))?;
        watched.last_read = Instant::now();
        watched.data.clone()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether `owner` may start a watch, which is then counted as started.
    fn claim(&mut self, owner: &Name, key: &Key) -> bool {
        let own = self.0.values().filter(|watched| watched.owner == *owner).count();
        let may = own < MAX_PER_TENANT && self.0.len() < MAX_WATCHED && !self.0.contains_key(key);
        if may {
            self.0
                .insert(key.clone(), Watched { data: None, owner: owner.clone(), last_read: Instant::now() });
        }
        may
    }
}

/// Ends once the tenant that first read it has gone or moved, or nobody reads it any more.
async fn until_unwanted(fleet: &Fleet, tenant: &Name, key: &Key) {
    let mut regrouped = fleet.plugins.regrouped.subscribe();
    let is_read = || fleet.config_maps.lock().0.get(key).is_some_and(|it| it.last_read.elapsed() < IDLE);
    while is_read() && fleet.plugins.chain(tenant).is_some_and(|chain| chain.tenant.namespace == key.0) {
        let _ = timeout(IDLE / 10, regrouped.changed()).await;
    }
}

fn data(config_map: Option<&Value>) -> Arc<str> {
    config_map.map_or(Value::Null, |config_map| map(&config_map["data"]).into()).to_string().into()
}

/// Reads a ConfigMap that isn't cached, and starts to watch it.
pub(super) async fn fetch(fleet: &Arc<Fleet>, tenant: &EffectiveTenant, name: String) -> Answer {
    let namespace = &tenant.namespace;
    let collection = Collection::core("configmaps", namespace).with_fields(format!("metadata.name={name}"));
    let found = fleet.cluster.get(&collection, &name).await.map_err(|error| error.to_string())?;
    let key = (namespace.clone(), name);
    if fleet.config_maps.lock().claim(tenant.top(), &key) {
        let tenant = tenant.name.clone();
        fleet.spawn(|fleet| async move {
            let (mut latest, mut is_fresh) = (data(None), false);
            let report = |change| {
                match change {
                    Change::Listing => (latest, is_fresh) = (data(None), false),
                    Change::Applied(config_map) => latest = data(Some(&config_map)),
                    Change::Deleted(_) => latest = data(None),
                    Change::Connecting => {}
                    Change::Stale(_) => is_fresh = false,
                    Change::Listed(_) | Change::Fresh => is_fresh = true,
                }
                let data = is_fresh.then(|| latest.clone());
                fleet.config_maps.lock().0.entry(key.clone()).and_modify(|watched| watched.data = data);
            };
            tokio::select! {
                _ = fleet.cluster.watch(&collection, report) => {}
                () = until_unwanted(&fleet, &tenant, &key) => {}
            }
            fleet.config_maps.lock().0.remove(&key);
        });
    }
    Ok(data(found.as_ref()))
}
