//! Feeds the table from watches of pods, Events and nodes. Only the first is needed.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::join_all;
use hodei_k8s_cluster::{Change, ClusterError, Collection};
use hodei_k8s_core::{
    pod::{self, names},
    status::{
        PodEvent, PodFacts,
        record::{Cancellation, SOURCE},
    },
    tenant::Usage,
};
use serde_json::Value;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Fleet, pods,
    table::{HEARTBEAT, Sighting},
};
use crate::{Name, WorkerId};

const EXPIRY: Duration = Duration::from_secs(1);

impl Fleet {
    /// Starts every watch, and returns once each has listed or failed. It fails if no namespace can be watched.
    pub async fn start(self: &Arc<Self>) -> Result<(), ClusterError> {
        let mut regrouped = self.plugins.regrouped.subscribe();
        self.exchange_residences(&Default::default()).await?;
        let nodes = self.watch(Collection::new("v1", "nodes", None), self.stop.clone(), |fleet, change| {
            if fleet.nodes.lock().apply(change, &fleet.plugins.provider.gpu) {
                fleet.wake(|facts| facts.node.is_some());
                fleet.stirred.notify_one();
            }
        });
        let _ = futures::join!(nodes, self.watch_namespaces());
        self.primed.cancel();
        self.spawn(|fleet| async move {
            let mut expired = Instant::now();
            loop {
                fleet.table.lock().recorded.beat();
                tokio::time::sleep(HEARTBEAT).await;
                if expired.elapsed() >= EXPIRY {
                    fleet.table.lock().expire();
                    expired = Instant::now();
                }
            }
        });
        self.spawn(Self::keep_residences);
        self.spawn(|fleet| async move {
            loop {
                tokio::time::sleep(crate::platform::REFRESH).await;
                if let Err(error) = fleet.plugins.platform.refresh(&fleet.cluster).await {
                    tracing::debug!(%error, "the cluster's version wasn't read again");
                }
            }
        });
        self.spawn(|fleet| async move {
            while regrouped.changed().await.is_ok() {
                fleet.table.lock().follow_tenants(&fleet.plugins);
                fleet.watch_namespaces().await;
                fleet.wake(|_| true);
            }
        });
        let problems: Option<Vec<_>> = self.table.lock().watches.values().cloned().collect();
        problems.and_then(|mut all| all.pop()).map_or(Ok(()), |(error, _)| Err(error))
    }

    /// Starts to watch each namespace where workers run or may be left, and stops watching the others.
    pub async fn watch_namespaces(self: &Arc<Self>) {
        let namespaces = self.namespaces_to_watch();
        let unwanted: Vec<_> =
            self.watching.lock().extract_if(|namespace, _| !namespaces.contains(namespace)).collect();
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
            let stop = self.watching.lock().entry(namespace.clone()).or_default().clone();
            self.watch_pods(namespace.clone(), stop.clone()).await;
            // Events come second, since only those of known pods are kept.
            let events = Collection::core("events", namespace).with_fields("involvedObject.kind=Pod".into());
            let own = namespace.clone();
            let listed = self.watch(events, stop, move |fleet, change| match change {
                Change::Applied(event) if event["source"]["component"] == SOURCE => {
                    fleet.see_record(&own, &event, false)
                }
                Change::Applied(event) => fleet.see_event(&event),
                Change::Deleted(event) => fleet.lose_record(&own, &event),
                change => fleet.table.lock().recorded.follow(&own, &change),
            });
            if self.table.lock().watches.get(namespace).is_some_and(Option::is_none) {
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
        self.spawn(|fleet| async move {
            let report = |change| {
                let has_begun = matches!(change, Change::Listed(_) | Change::Stale(_));
                handle(&fleet, change);
                begun.take_if(|_| has_begun).map(|begun| begun.send(()));
            };
            stop.run_until_cancelled(fleet.cluster.watch(&collection, report)).await;
        });
        receiver
    }

    async fn watch_pods(self: &Arc<Self>, namespace: Name, stop: CancellationToken) {
        let ours = format!("{}={},{}=true", names::PROVIDER_ID, self.plugins.id, names::MANAGED);
        let mut listed: Option<HashSet<String>> = None;
        let own = namespace.clone();
        let collection = pods(&namespace).labelled(ours);
        let mut is_listing = false;
        let mut take_in = move |fleet: &Arc<Self>, change| match change {
            Change::Listing => listed = Some(HashSet::new()),
            Change::Applied(pod) => {
                listed
                    .iter_mut()
                    .for_each(|uids| uids.extend(pod["metadata"]["uid"].as_str().map(str::to_owned)));
                fleet.see(pod, false);
            }
            Change::Deleted(pod) => _ = fleet.see(pod, true),
            Change::Listed(version) => {
                fleet.table.lock().keep_only(&namespace, version, &listed.take().unwrap_or_default());
            }
            Change::Connecting => {}
            Change::Stale(error) => {
                tracing::debug!(%error, "the watch of pods is stale");
                let mut table = fleet.table.lock();
                let staleness = table.watches.entry(namespace.clone()).or_default();
                *staleness = Some((error, staleness.take().map_or_else(Instant::now, |(_, since)| since)));
            }
            Change::Fresh => {
                let was_stale =
                    fleet.table.lock().watches.insert(namespace.clone(), None).flatten().is_some();
                if was_stale {
                    fleet.wake(|facts| facts.namespace == namespace);
                }
            }
        };
        let begun = self.watch(collection, stop, move |fleet, change| {
            is_listing =
                matches!(change, Change::Listing) || (is_listing && !matches!(change, Change::Listed(_)));
            let version = match &change {
                Change::Listed(version) => version.parse().ok(),
                Change::Applied(pod) | Change::Deleted(pod) if !is_listing => {
                    pod["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok())
                }
                _ => None,
            };
            take_in(fleet, change);
            fleet.table.lock().heard.extend(version.map(|version| (own.clone(), version)));
        });
        let _ = begun.await;
    }

    /// Has the chosen workers' statuses decided again.
    pub fn wake(&self, is_chosen: impl Fn(&PodFacts) -> bool) {
        self.table
            .lock()
            .records()
            .filter(|record| is_chosen(&record.facts))
            .for_each(|record| record.wake.notify_one());
    }

    /// Takes in a pod from a watch or a reply. Returns its worker's id if it is this provider's.
    pub(super) fn see(self: &Arc<Self>, mut pod: Value, gone: bool) -> Option<WorkerId> {
        let mut facts = PodFacts::read(&pod);
        let id = facts.id.filter(|_| facts.provider == self.plugins.id.as_str())?;
        facts.gone = gone;
        facts.usage = Usage::of(&pod, &self.plugins.provider.gpu);
        let chain = self.plugins.chain(&facts.tenant);
        let whole = chain.as_ref().is_some_and(|chain| chain.maps_states).then(|| {
            pod::redact(&mut pod);
            pod["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
            pod
        });
        let tenant = chain.as_ref().map(|chain| &*chain.tenant);
        let mut table = self.table.lock();
        match table.see(id, facts, whole, tenant) {
            Sighting::New => self.start_task(&mut table, id),
            Sighting::Ghost(ghost) if !ghost.is_going() => {
                let outcome =
                    table.get(id).map_or_else(|| Some(Cancellation::outcome()), |record| record.outcome());
                // It outlasts a shutdown, or a command would leave the pod that it has just written.
                let fleet = self.clone();
                self.tasks
                    .spawn_on(async move { fleet.remove_late_copy(&ghost, outcome).await }, &self.runtime);
            }
            Sighting::Ghost(_) | Sighting::Known => {}
        }
        Some(id)
    }

    pub(super) fn see_event(&self, event: &Value) {
        let name = event["involvedObject"]["name"].as_str().filter(|name| name.starts_with(names::PREFIX));
        let Some(id) = name.and_then(|name| name.parse().ok()) else { return };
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
