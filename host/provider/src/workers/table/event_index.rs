//! Which ids have a record among the cluster's Events, and whether that knowledge is current.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use hodei_k8s_cluster::{Change, ClusterErrorKind};
use hodei_k8s_core::object::resource_version;
use tokio::time::Instant;

use crate::{Name, WorkerId};

/// How long a record has to reach every process whose watch shows no sign of trouble.
pub(crate) const PROPAGATION: Duration = Duration::from_millis(500);
/// How often a process checks that it is running at all.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(100);
/// A process or a watch that is held up for longer may be behind.
const LONGEST_GAP: Duration = Duration::from_millis(300);
/// How long it then has to catch up.
const CATCHING_UP: Duration = Duration::from_secs(1);

/// Each record's worker, with a hash of its Event's name. It is far smaller than what `retention` bounds.
type Keys = BTreeSet<(WorkerId, u64)>;

fn key(id: WorkerId, event: &str) -> (WorkerId, u64) {
    let mut hasher = DefaultHasher::new();
    event.hash(&mut hasher);
    (id, hasher.finish())
}

/// Tells when something that is held up now and then can be relied on.
#[derive(Default)]
struct Continuity {
    gap_since: Option<Instant>,
    behind_until: Option<Instant>,
}

impl Continuity {
    fn open_gap(&mut self) {
        self.gap_since.get_or_insert_with(Instant::now);
    }

    fn close_gap(&mut self) {
        if self.gap_since.take().is_some_and(|since| since.elapsed() > LONGEST_GAP) {
            self.behind_until = Some(Instant::now() + CATCHING_UP);
        }
    }

    fn may_be_behind(&self) -> bool {
        self.gap_since.is_some_and(|since| since.elapsed() > LONGEST_GAP)
            || self.behind_until.is_some_and(|until| Instant::now() < until)
    }
}

#[derive(Default)]
struct Watched {
    keys: Keys,
    /// A list under way.
    listing: Option<Keys>,
    has_listed: bool,
    /// The watch has brought every record up to this resource version.
    heard: u64,
    is_forbidden: bool,
    is_in_doubt: bool,
    watch: Continuity,
}

#[derive(Default)]
pub(crate) struct EventIndex {
    namespaces: HashMap<Name, Watched>,
    process: Continuity,
}

impl EventIndex {
    /// Follows the namespace's watch of Events. A record that it brings has to be taken in first.
    pub fn follow(&mut self, namespace: &Name, change: &Change) {
        let watched = self.namespaces.entry(namespace.clone()).or_default();
        match change {
            Change::Listing => watched.listing = Some(Keys::new()),
            Change::Listed(version) => {
                watched.heard = version.parse().unwrap_or_default();
                watched.keys = watched.listing.take().unwrap_or_default();
                (watched.has_listed, watched.is_forbidden) = (true, false);
            }
            Change::Stale(error) => watched.is_forbidden = error.kind() == ClusterErrorKind::Rbac,
            Change::Fresh => watched.is_forbidden = false,
            // A list brings them in no order.
            Change::Applied(event) if watched.listing.is_none() => {
                watched.heard = resource_version(event).unwrap_or(watched.heard)
            }
            _ => {}
        }
        watched.is_in_doubt &= matches!(change, Change::Connecting | Change::Stale(_));
        match change {
            Change::Stale(_) | Change::Connecting => watched.watch.open_gap(),
            Change::Listing if watched.has_listed => watched.watch.open_gap(),
            Change::Fresh => watched.watch.close_gap(),
            _ => {}
        }
    }

    /// Is called at each [`HEARTBEAT`], so that a process that was frozen or starved notices.
    pub fn beat(&mut self) {
        self.process.close_gap();
        self.process.open_gap();
    }

    /// Says whether the record is new.
    pub fn add(&mut self, namespace: &Name, id: WorkerId, event: &str) -> bool {
        let watched = self.namespaces.entry(namespace.clone()).or_default();
        watched.listing.iter_mut().for_each(|keys| _ = keys.insert(key(id, event)));
        watched.keys.insert(key(id, event))
    }

    /// Has the namespace's watch count as behind until its next sign of life.
    pub fn doubt(&mut self, namespace: &Name) {
        self.namespaces.get_mut(namespace).into_iter().for_each(|watched| watched.is_in_doubt = true);
    }

    pub fn heard(&self, namespace: &Name) -> u64 {
        self.namespaces.get(namespace).map_or(0, |watched| watched.heard)
    }

    pub fn remove(&mut self, namespace: &Name, id: WorkerId, event: &str) {
        self.namespaces.get_mut(namespace).map(|watched| watched.keys.remove(&key(id, event)));
    }

    pub(super) fn forget(&mut self, namespace: &Name) {
        self.namespaces.remove(namespace);
    }

    pub fn has(&self, namespace: &Name, id: WorkerId) -> bool {
        let own = |watched: &Watched| watched.keys.range((id, 0)..=(id, u64::MAX)).next().is_some();
        self.namespaces.get(namespace).is_some_and(own)
    }

    pub fn is_forbidden(&self, namespace: &Name) -> bool {
        self.namespaces.get(namespace).is_some_and(|watched| watched.is_forbidden)
    }

    /// Whether the namespace's watch has been held up.
    pub fn is_broken(&self, namespace: &Name) -> bool {
        self.namespaces
            .get(namespace)
            .is_none_or(|watched| !watched.has_listed || watched.watch.may_be_behind())
    }

    /// Whether a record that is older than [`PROPAGATION`] may be missing here.
    pub fn may_be_behind(&self, namespace: &Name) -> bool {
        self.process.may_be_behind()
            || self.is_broken(namespace)
            || self.namespaces.get(namespace).is_some_and(|watched| watched.is_in_doubt)
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reconnection_or_a_frozen_process_is_not_relied_on() {
    let (mut index, namespace) = (EventIndex::default(), Name::default());
    assert!(index.may_be_behind(&namespace));
    for change in [Change::Listing, Change::Listed("1".into()), Change::Connecting, Change::Fresh] {
        index.follow(&namespace, &change);
    }
    assert!(!index.may_be_behind(&namespace));

    index.follow(&namespace, &Change::Connecting);
    tokio::time::advance(PROPAGATION).await;
    assert!(index.may_be_behind(&namespace));
    index.follow(&namespace, &Change::Fresh);
    assert!(index.may_be_behind(&namespace));
    tokio::time::advance(CATCHING_UP).await;
    assert!(!index.may_be_behind(&namespace));

    index.doubt(&namespace);
    assert!(index.may_be_behind(&namespace));
    index.follow(&namespace, &Change::Applied(serde_json::json!({"metadata": {"resourceVersion": "7"}})));
    assert_eq!((index.may_be_behind(&namespace), index.heard(&namespace)), (false, 7));

    index.beat();
    tokio::time::advance(PROPAGATION).await;
    assert!(index.may_be_behind(&namespace));
}
