//! Collections of whole objects, for as many collections as are asked for.

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_cluster::{Change, Cluster, ClusterError, Collection};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Mirror;

/// A mirror, and what ends its watch.
type Watched = (Arc<Mutex<Mirror<Value>>>, DropGuard);

/// Every watched collection. The watches end when it is dropped.
pub(crate) struct Collections {
    cluster: Cluster,
    all: Mutex<HashMap<Collection, Watched>>,
    pub changed: watch::Sender<()>,
}

impl Collections {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, all: Mutex::default(), changed: watch::Sender::new(()) }
    }

    /// The collection, which is watched from now on.
    pub fn get(&self, collection: &Collection) -> Mirror<Value> {
        let start = || {
            let (mirror, stop) = (Arc::<Mutex<Mirror<Value>>>::default(), CancellationToken::new());
            let (own, cluster, collection, changed) =
                (mirror.clone(), self.cluster.clone(), collection.clone(), self.changed.clone());
            tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
                let report = |change| {
                    let mut mirror = own.lock();
                    // Each renewal of a watch says that it is fresh.
                    if !matches!(change, Change::Fresh | Change::Connecting)
                        || (mirror.error.is_some() && matches!(change, Change::Fresh))
                    {
                        mirror.apply(change, |object| object);
                        // A receiver reads the mirrors while it holds the channel.
                        drop(mirror);
                        changed.send_replace(());
                    }
                };
                cluster.watch(&collection, report).await;
            }));
            (mirror, stop.drop_guard())
        };
        self.all.lock().entry(collection.clone()).or_insert_with(start).0.lock().snapshot()
    }

    pub fn stop(&self, collection: &Collection) {
        self.all.lock().remove(collection);
    }

    /// Whether each has been listed, or has failed to be.
    pub fn have_begun(&self) -> bool {
        self.all
            .lock()
            .values()
            .map(|(mirror, _)| mirror.lock())
            .all(|mirror| mirror.is_listed() || mirror.error.is_some())
    }

    pub fn errors(&self) -> Vec<ClusterError> {
        self.all.lock().values().filter_map(|(mirror, _)| mirror.lock().error.clone()).collect()
    }
}
