//! The copy of a collection that a watch keeps current.

use std::{collections::BTreeMap, sync::Arc};

use hodei_k8s_cluster::Change;
use serde_json::Value;

use crate::ClusterError;

/// Objects by namespace and name. Those that have no namespace are under the empty one.
type ByNamespace<T> = Arc<BTreeMap<String, Arc<BTreeMap<String, T>>>>;

pub(crate) struct Mirror<T> {
    /// `None` until it has been listed whole.
    objects: Option<ByNamespace<T>>,
    /// A list under way. It counts only once it is whole, or half a policy would be in force.
    listing: Option<ByNamespace<T>>,
    /// Why changes aren't arriving.
    pub error: Option<ClusterError>,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self { objects: None, listing: None, error: None }
    }
}

impl<T: Clone> Mirror<T> {
    /// Takes in a change, and keeps what `read` makes of its object.
    pub fn apply(&mut self, change: Change, read: impl FnOnce(Value) -> T) {
        let is_deleted = matches!(change, Change::Deleted(_));
        match change {
            Change::Listing => self.listing = Some(Arc::default()),
            Change::Listed(_) => self.objects = self.listing.take(),
            Change::Stale(error) => self.error = Some(error),
            Change::Connecting => {}
            Change::Fresh => self.error = None,
            Change::Applied(object) | Change::Deleted(object) => {
                let Some(all) = self.listing.as_mut().or(self.objects.as_mut()) else { return };
                let [namespace, name] = ["namespace", "name"]
                    .map(|field| object["metadata"][field].as_str().unwrap_or_default().to_owned());
                let objects = Arc::make_mut(Arc::make_mut(all).entry(namespace).or_default());
                if is_deleted {
                    objects.remove(&name)
                } else {
                    objects.insert(name, read(object))
                };
            }
        }
    }

    /// A cheap copy that later changes leave alone.
    pub fn snapshot(&self) -> Self {
        Self { objects: self.objects.clone(), listing: None, error: self.error.clone() }
    }

    pub fn is_listed(&self) -> bool {
        self.objects.is_some()
    }

    /// Whether a list is under way, so that changes wait for its end.
    pub fn is_listing(&self) -> bool {
        self.listing.is_some()
    }

    pub fn within(&self, namespace: &str) -> Option<&BTreeMap<String, T>> {
        Some(self.objects.as_ref()?.get(namespace)?)
    }

    /// Each object with its name.
    pub fn objects(&self) -> impl Iterator<Item = (&String, &T)> {
        self.objects.iter().flat_map(|all| all.values()).flat_map(|objects| objects.iter())
    }
}

#[test]
fn a_list_counts_only_once_it_is_whole_and_a_snapshot_never_changes() {
    let object = |name: &str| serde_json::json!({"metadata": {"name": name}});
    let names = |mirror: &Mirror<()>| mirror.objects().map(|(name, ())| name.as_str()).collect::<String>();
    let (mut mirror, listed) = (Mirror::default(), || Change::Listed(String::new()));
    [Change::Listing, Change::Applied(object("a")), listed(), Change::Listing, Change::Applied(object("b"))]
        .into_iter()
        .for_each(|change| mirror.apply(change, drop));
    let earlier = mirror.snapshot();
    [listed(), Change::Applied(object("c")), Change::Deleted(object("b"))]
        .into_iter()
        .for_each(|change| mirror.apply(change, drop));
    assert_eq!([names(&earlier), names(&mirror)], ["a", "c"]);
}
