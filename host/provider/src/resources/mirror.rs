//! Copies of collections, kept current by watches.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use hodei_k8s_cluster::{Change, Cluster, ClusterError, Collection};
use hodei_k8s_core::resource::propagation::Objects;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Objects by namespace; those that have none are under the empty name.
type Spaces = BTreeMap<String, Arc<Objects>>;

/// A collection as it was last heard of. It is cheap to clone.
#[derive(Clone, Default)]
pub(super) struct Mirror {
    /// `None` until it has been listed whole.
    spaces: Option<Arc<Spaces>>,
    /// Why changes aren't arriving.
    pub error: Option<ClusterError>,
}

impl Mirror {
    pub fn is_listed(&self) -> bool {
        self.spaces.is_some()
    }

    pub fn within(&self, namespace: &str) -> Option<&Objects> {
        Some(self.spaces.as_ref()?.get(namespace)?)
    }

    pub fn objects(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.spaces.iter().flat_map(|spaces| spaces.values()).flat_map(|objects| objects.iter())
    }

    /// `next` is a list under way. It counts only once it is whole, or half a policy would be in force.
    fn apply(&mut self, change: Change, next: &mut Option<Arc<Spaces>>) {
        let is_deleted = matches!(change, Change::Deleted(_));
        match change {
            Change::Listing => *next = Some(Arc::default()),
            Change::Listed(_) => self.spaces = next.take(),
            Change::Stale(error) => self.error = Some(error),
            Change::Connecting => {}
            Change::Fresh => self.error = None,
            Change::Applied(mut object) | Change::Deleted(mut object) => {
                let Some(spaces) = next.as_mut().or(self.spaces.as_mut()) else { return };
                let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
                let (namespace, name) = (text("namespace"), text("name"));
                let objects = Arc::make_mut(Arc::make_mut(spaces).entry(namespace).or_default());
                if is_deleted {
                    objects.remove(&name);
                } else {
                    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
                    objects.insert(name, object);
                }
            }
        }
    }
}

/// A mirror, and what ends its watch.
type Watched = (Arc<Mutex<Mirror>>, DropGuard);

/// Every watched collection. The watches end when it is dropped.
pub(super) struct Mirrors {
    cluster: Cluster,
    all: Mutex<HashMap<Collection, Watched>>,
    pub changed: watch::Sender<()>,
}

impl Mirrors {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, all: Mutex::default(), changed: watch::Sender::new(()) }
    }

    /// The collection, which is watched from now on.
    pub fn get(&self, collection: &Collection) -> Mirror {
        let start = || {
            let (mirror, stop) = (Arc::<Mutex<Mirror>>::default(), CancellationToken::new());
            let (own, cluster, collection, changed) =
                (mirror.clone(), self.cluster.clone(), collection.clone(), self.changed.clone());
            tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
                let mut next = None;
                let report = |change| {
                    let mut mirror = own.lock();
                    // Each renewal of a watch says that it is fresh.
                    if !matches!(change, Change::Fresh | Change::Connecting)
                        || (mirror.error.is_some() && matches!(change, Change::Fresh))
                    {
                        mirror.apply(change, &mut next);
                        // A receiver reads the mirrors while it holds the channel.
                        drop(mirror);
                        changed.send_replace(());
                    }
                };
                cluster.watch(&collection, report).await;
            }));
            (mirror, stop.drop_guard())
        };
        self.all.lock().entry(collection.clone()).or_insert_with(start).0.lock().clone()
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
