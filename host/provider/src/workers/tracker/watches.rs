//! Feeds the table from watches of pods, Events and nodes. Only the first is needed.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::join_all;
use hodei_k8s_cluster::{Change, ClusterError, Collection};
use hodei_k8s_core::{
    object::{names, resource_version},
    pod,
    status::{
        PodEvent, PodFacts,
        record::{Cancellation, SOURCE},
    },
    tenant::Usage,
};
use serde_json::Value;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{Tracker, pods};
use crate::{
    Name, WorkerId,
    workers::table::{HEARTBEAT, PodKind, Table},
};

const EXPIRY: Duration = Duration::from_secs(1);
/// A watch that takes longer to bring a pod is taken to be silent.
const WATCH_DELAY: Duration = Duration::from_secs(2);

impl Tracker {
    /// Starts every watch, and returns once each has listed or failed. It fails if no namespace can be watched.
    pub async fn start(self: &Arc<Self>) -> Result<(), ClusterError> {
        let mut tenants_changed = self.policies.tenants_changed.subscribe();
        if let Ok(shared) = &self.leadership.shared {
            let mut took_lead = shared.took_lead.subscribe();
            self.spawn(|tracker| async move {
                while took_lead.changed().await.is_ok() {
                    tracker.wake(|_| true);
                    tracker.pools_changed.notify_one();
                }
            });
        }
        self.sync_namespaces(&Default::default()).await?;
        let nodes = self.watch(
            Collection::new("v1", "nodes", None),
            self.runtime.tasks.stop.clone(),
            |tracker, change| {
                if tracker.nodes.lock().apply(change, &tracker.runtime.settings.gpu) {
                    tracker.wake(|facts| facts.node.is_some());
                    tracker.pools_changed.notify_one();
                }
            },
        );
        let _ = futures::join!(nodes, self.watch_namespaces());
        self.caches_synced.cancel();
        self.spawn(|tracker| async move {
            let mut expired = Instant::now();
            loop {
                tracker.table.lock().recorded.beat();
                tokio::time::sleep(HEARTBEAT).await;
                if expired.elapsed() >= EXPIRY {
                    tracker.table.lock().expire(&tracker.runtime.settings.retention);
                    expired = Instant::now();
                }
            }
        });
        self.spawn(Self::keep_namespaces);
        let mut reloaded = self.policies.changed.subscribe();
        self.spawn(|tracker| async move {
            while reloaded.changed().await.is_ok() {
                tracker.cut_foreign_deferrals_short();
            }
        });
        self.spawn(|tracker| async move {
            while tenants_changed.changed().await.is_ok() {
                tracker.follow_tenants(&mut tracker.table.lock());
                tracker.watch_namespaces().await;

                tracker.wake(|_| true);
            }
        });
        let problems: Option<Vec<_>> = self.table.lock().watches.values().cloned().collect();
        problems.and_then(|mut all| all.pop()).map_or(Ok(()), |(error, _)| Err(error))
    }

    /// Starts to watch each namespace where workers run or may be left, and stops watching the others.
    pub async fn watch_namespaces(self: &Arc<Self>) {
        let namespaces = self.namespaces_to_watch();
        let unwanted: Vec<_> = self
            .namespaces
            .watching
            .lock()
            .extract_if(|namespace, _| !namespaces.contains(namespace))
            .collect();
        for (namespace, stop) in unwanted {
            stop.cancel();
            self.table.lock().lose_namespace(&namespace);
        }
        let mut new: HashSet<&Name> = namespaces.iter().collect();
        {
            let mut table = self.table.lock();
            new.retain(|namespace| !table.watches.contains_key(namespace));
            table.watches.extend(new.iter().map(|namespace| ((*namespace).clone(), None)));
        }
        join_all(new.into_iter().map(|namespace| async move {
            let stop = self.namespaces.watching.lock().entry(namespace.clone()).or_default().clone();
            self.watch_pods(namespace.clone(), stop.clone()).await;
            // Events come second, since only those of known pods are kept.
            let events = Collection::core("events", namespace).with_fields("involvedObject.kind=Pod".into());
            let own = namespace.clone();
            let listed = self.watch(events, stop, move |tracker, change| {
                match &change {
                    Change::Applied(event) if event["source"]["component"] == SOURCE => {
                        tracker.observe_record(&own, event, false)
                    }
                    Change::Applied(event) => tracker.observe_event(event),
                    Change::Deleted(event) => tracker.lose_record(&own, event),
                    _ => {}
                }
                tracker.table.lock().recorded.follow(&own, &change);
            });
            if self.table().is_fresh(namespace) {
                let _ = listed.await;
            }
        }))
        .await;
    }

    /// Starts a watch. The future ends once it has listed or failed.
    fn watch(
        self: &Arc<Self>,
        collection: Collection,
        stop: CancellationToken,
        mut handle: impl FnMut(&Arc<Self>, Change) + Send + 'static,
    ) -> oneshot::Receiver<()> {
        let (begun, receiver) = oneshot::channel();
        let mut begun = Some(begun);
        self.spawn(|tracker| async move {
            let report = |change| {
                let has_begun = matches!(change, Change::Listed(_) | Change::Stale(_));
                handle(&tracker, change);
                begun.take_if(|_| has_begun).map(|begun| begun.send(()));
            };
            stop.run_until_cancelled(tracker.cluster.watch(&collection, report)).await;
        });
        receiver
    }

    async fn watch_pods(self: &Arc<Self>, namespace: Name, stop: CancellationToken) {
        // Admitted pods are among them even without `admission`, so that turning that off strands none in the queue.
        let ours = format!("{}={}", names::PROVIDER_ID, self.runtime.id);
        let mut listed: Option<HashSet<String>> = None;
        let own = namespace.clone();
        let collection = pods(&namespace).labelled(ours);
        let mut is_listing = false;
        let mut take_in = move |tracker: &Arc<Self>, change| match change {
            Change::Listing => listed = Some(HashSet::new()),
            Change::Applied(pod) => {
                listed
                    .iter_mut()
                    .for_each(|uids| uids.extend(pod["metadata"]["uid"].as_str().map(str::to_owned)));
                tracker.observe_pod(pod, false);
            }
            Change::Deleted(pod) => _ = tracker.observe_pod(pod, true),
            Change::Listed(version) => {
                let mut table = tracker.table.lock();
                table.keep_only(&namespace, version, &listed.take().unwrap_or_default());
                // A list doesn't show the pods that came and went before it, so only their records can tell of those.
                table.recorded.doubt(&namespace);
            }
            Change::Connecting => {}
            Change::Stale(error) => {
                tracing::debug!(%error, "the watch of pods is stale");
                let mut table = tracker.table.lock();
                let staleness = table.watches.entry(namespace.clone()).or_default();
                *staleness = Some((error, staleness.take().map_or_else(Instant::now, |(_, since)| since)));
            }
            Change::Fresh => {
                let was_stale =
                    tracker.table.lock().watches.insert(namespace.clone(), None).flatten().is_some();
                if was_stale {
                    tracker.wake(|facts| facts.namespace == namespace);
                }
            }
        };
        let begun = self.watch(collection, stop, move |tracker, change| {
            is_listing =
                matches!(change, Change::Listing) || (is_listing && !matches!(change, Change::Listed(_)));
            let version = match &change {
                Change::Listed(version) => version.parse().ok(),
                Change::Applied(pod) | Change::Deleted(pod) if !is_listing => resource_version(pod),
                _ => None,
            };
            take_in(tracker, change);
            tracker.table.lock().heard.extend(version.map(|version| (own.clone(), version)));
            tracker.pods_heard.notify_waiters();
        });
        let _ = begun.await;
    }

    /// Waits for the namespace's watch to bring its pods up to `version`. Says whether it has by the `deadline`, or there is none.
    pub(super) async fn hear_of_pods(&self, namespace: &Name, version: u64, deadline: Instant) -> bool {
        loop {
            let news = self.pods_heard.notified();
            if self.table().heard_until(namespace).is_none_or(|heard| heard >= version) {
                return true;
            } else if timeout_at(deadline, news).await.is_err() {
                return false;
            }
        }
    }

    /// Says whether the watch brings a pod that was just written, and so has brought any earlier pod of its worker.
    pub(in crate::workers) async fn hears_of(&self, namespace: &Name, pod: &Value) -> bool {
        let (version, is_fresh) =
            (resource_version(pod).unwrap_or_default(), self.table().is_fresh(namespace));
        let is_heard = is_fresh && self.hear_of_pods(namespace, version, Instant::now() + WATCH_DELAY).await;
        if !is_heard {
            self.table.lock().recorded.doubt(namespace);
        }
        is_heard
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F) {
        self.runtime.tasks.spawn(work(self.clone()));
    }

    pub(in crate::workers) fn start_task(&self, table: &mut Table, id: WorkerId) {
        let Some(record) = table.get_mut(id) else { return };
        record.flags.is_inherited = !self.caches_synced.is_cancelled() || record.facts.is_from_record();
        let _ = self.new_workers.send((id, record.wake.clone()));
    }

    /// Has the chosen workers' statuses decided again.
    pub fn wake(&self, is_chosen: impl Fn(&PodFacts) -> bool) {
        self.table()
            .records()
            .filter(|record| is_chosen(&record.facts))
            .for_each(|record| record.wake.notify_one());
    }

    /// Takes in a pod from a watch or a reply. Returns its worker's id if it is this provider's.
    pub(in crate::workers) fn observe_pod(&self, mut pod: Value, gone: bool) -> Option<WorkerId> {
        // Each of the provider's own writes is heard of twice: in its reply, and in the watch.
        if let Some(id) = self.table().having_version(&pod).filter(|_| !gone) {
            return Some(id);
        }
        let mut facts = PodFacts::read(&pod);
        let id = facts.id.filter(|_| facts.provider == self.runtime.id.as_str());
        let known = self.table().admitted_as(&facts.uid);
        // An admin has changed its labels.
        if let Some(known) = known.filter(|known| Some(*known) != id) {
            self.table.lock().lose(known, &facts.uid);
        }
        let id = id?;
        facts.gone = gone;
        facts.usage = Usage::of(&pod, &self.runtime.settings.gpu);
        let whole = self.policies.get(&facts.tenant).is_some_and(|policy| policy.maps_states).then(|| {
            pod::redact(&mut pod);
            pod
        });
        let mut table = self.table.lock();
        match table.observe_pod(id, facts, whole, &|name| self.policies.tenant(name)) {
            PodKind::New => self.start_task(&mut table, id),
            PodKind::LateCopy(copy) if !copy.is_deleted() => {
                let outcome =
                    table.get(id).map_or_else(|| Some(Cancellation::outcome()), |record| record.outcome());
                // It outlasts a shutdown, or a command would leave the pod that it has just written.
                self.runtime.tasks.spawn_to_end(self.remove_late_copy(*copy, outcome));
            }
            PodKind::LateCopy(_) | PodKind::Known => {}
        }
        Some(id)
    }

    pub(in crate::workers) fn observe_event(&self, event: &Value) {
        let name = event["involvedObject"]["name"].as_str().filter(|name| name.starts_with(names::PREFIX));
        let admitted = || self.table().admitted_as(event["involvedObject"]["uid"].as_str()?);
        let Some(id) = name.and_then(|name| name.parse().ok()).or_else(admitted) else { return };
        let event = PodEvent::read(event);
        let mut table = self.table.lock();
        let Some(record) = table.get_mut(id).filter(|record| record.facts.uid == event.pod_uid) else {
            return;
        };
        // The provider's own Events would have `map-state` answer itself for ever.
        if event.source != SOURCE && !record.facts.gone {
            event.add_to(&mut record.events);
            record.wake.notify_one();
        }
    }
}
