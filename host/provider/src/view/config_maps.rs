//! The cache of the ConfigMaps that plugins name. Each is watched from its first read on.

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_cluster::{Change, Collection};
use hodei_k8s_sandbox::Answer;
use serde_json::Value;

use super::nodes::map;
use crate::{Name, workers::Fleet};

/// How many are watched for one top-level tenant. Others are fetched each time.
const MAX_WATCHED: usize = 32;

#[derive(Default)]
pub(crate) struct ConfigMaps {
    /// By namespace and name; `None` while the watch is behind.
    data: HashMap<(Name, String), Option<Arc<str>>>,
    watched: HashMap<Name, usize>,
}

impl ConfigMaps {
    pub fn get(&self, namespace: &Name, name: &str) -> Option<Arc<str>> {
        self.data.get(&(namespace.clone(), name.to_owned()))?.clone()
    }

    /// Whether `owner` may start a watch, which is then counted as started.
    fn claim(&mut self, owner: &Name, key: &(Name, String)) -> bool {
        let watched = self.watched.entry(owner.clone()).or_default();
        let may = *watched < MAX_WATCHED && !self.data.contains_key(key);
        if may {
            *watched += 1;
            self.data.insert(key.clone(), None);
        }
        may
    }
}

fn data(config_map: Option<&Value>) -> Arc<str> {
    config_map.map_or(Value::Null, |config_map| map(&config_map["data"]).into()).to_string().into()
}

/// Reads a ConfigMap that isn't cached, and starts to watch it.
pub(super) async fn fetch(fleet: &Arc<Fleet>, owner: &Name, namespace: &Name, name: String) -> Answer {
    let collection = Collection::core("configmaps", namespace).with_fields(format!("metadata.name={name}"));
    let found = fleet.cluster.get(&collection, &name).await.map_err(|error| error.to_string())?;
    let key = (namespace.clone(), name);
    if fleet.config_maps.lock().claim(owner, &key) {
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
                fleet.config_maps.lock().data.insert(key.clone(), is_fresh.then(|| latest.clone()));
            };
            fleet.cluster.watch(&collection, report).await;
        });
    }
    Ok(data(found.as_ref()))
}
