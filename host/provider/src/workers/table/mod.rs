//! What is known of every worker. Older data never replaces newer.

mod charges;
mod entry;
mod event_index;
mod foreign;
mod podless;
mod retention;
mod scope;
mod subscriber;
#[cfg(test)]
mod tests;
mod unconfirmed_creates;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::{
    object::names,
    pool::Member,
    replicas::TenantNamespaces,
    status::{PodFacts, record::Ending},
    tenant::EffectiveTenant,
};
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::{
    charges::{Charges, Tenants},
    event_index::EventIndex,
    foreign::ForeignIndex,
    podless::Podless,
    retention::{Retired, RetiredWorkers},
    subscriber::Subscriber,
    unconfirmed_creates::UnconfirmedCreates,
};
pub(crate) use self::{
    entry::Record,
    event_index::{HEARTBEAT, PROPAGATION},
    foreign::Failures,
    scope::TenantScope,
};
use crate::{ClusterErrorKind, Name, Outcome, Reason, WorkerId, WorkerState, WorkerStatus, quota::Quota};

/// Why a namespace's pods aren't being heard of, and since when.
pub(crate) type Staleness = Option<(ClusterError, Instant)>;

/// It does no I/O. The [`Tracker`](super::Tracker) owns it, and others can only read it.
#[derive(Default)]
pub(crate) struct Table {
    /// Boxed, since up to half of a map's room is unused.
    records: HashMap<WorkerId, Box<Record>>,
    by_tenant: HashMap<Name, HashSet<WorkerId>>,
    foreign: ForeignIndex,
    podless: HashMap<WorkerId, Vec<Podless>>,
    tickets: u64,
    pub recorded: EventIndex,
    pub unconfirmed: UnconfirmedCreates,
    /// Every watched namespace.
    pub watches: HashMap<Name, Staleness>,
    /// The resource version up to which each one's pods have been heard of.
    pub heard: HashMap<Name, u64>,
    charges: Charges,
    readers: Vec<Weak<Subscriber>>,
    retired: RetiredWorkers,
    /// The workers that have been dropped since the meter last asked, with their ends. `None` if it never has.
    pub forgotten: Option<Vec<(Arc<PodFacts>, Option<jiff::Timestamp>)>>,
}

/// What a pod turned out to be.
pub(crate) enum PodKind {
    /// That of a worker that has no task yet.
    New,
    /// That of a known worker.
    Known,
    /// A late copy from a create that has since been answered, here or by another replica, or cancelled.
    LateCopy(Box<PodFacts>),
}

impl Table {
    pub fn new(quota: Arc<Quota>, tenant_namespaces: Arc<RwLock<TenantNamespaces>>) -> Self {
        Self { charges: Charges { quota, tenant_namespaces, tenants_version: Some(0) }, ..Self::default() }
    }

    pub fn is_fresh(&self, namespace: &Name) -> bool {
        matches!(self.watches.get(namespace), Some(None))
    }

    pub fn is_forbidden(&self, namespace: &Name) -> bool {
        matches!(self.watches.get(namespace), Some(Some((error, _))) if error.kind() == ClusterErrorKind::Rbac)
    }

    /// `None` if the namespace isn't watched.
    pub fn heard_until(&self, namespace: &Name) -> Option<u64> {
        self.watches.get(namespace).map(|_| self.heard.get(namespace).copied().unwrap_or_default())
    }

    /// Whether the id has a worker, or is cancelled. Either way no pod is to be written.
    pub fn is_decided(&self, id: WorkerId, tenant: &Name) -> bool {
        self.get(id).is_some() || self.is_cancelled(id, tenant)
    }

    pub fn get(&self, id: WorkerId) -> Option<&Record> {
        self.records.get(&id).map(Box::as_ref)
    }

    /// The same, if `scope` may see it.
    pub fn get_in(&self, id: WorkerId, scope: Option<&TenantScope>) -> Option<&Record> {
        self.get(id).filter(|record| scope.is_none_or(|scope| scope.shows(&record.facts)))
    }

    /// Whether `scope` sees a worker with this id, with or without a pod.
    pub fn knows(&self, id: WorkerId, scope: Option<&TenantScope>) -> bool {
        self.get_in(id, scope).is_some() || self.podless(id, scope).is_some()
    }

    pub fn get_mut(&mut self, id: WorkerId) -> Option<&mut Record> {
        self.records.get_mut(&id).map(Box::as_mut)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values().map(Box::as_ref)
    }

    /// The live worker whose pod is known in just this version.
    pub fn having_version(&self, pod: &Value) -> Option<WorkerId> {
        let metadata = &pod["metadata"];
        let Record { id, facts, .. } =
            self.get(metadata["labels"][names::WORKER_ID].as_str()?.parse().ok()?)?;
        let is_same = metadata["uid"] == facts.uid && metadata["resourceVersion"] == facts.version;
        (is_same && !facts.gone && !facts.is_from_record()).then_some(*id)
    }

    /// Takes in a pod. `whole` is the redacted pod, if plugins will want it.
    pub fn observe_pod(
        &mut self,
        id: WorkerId,
        facts: PodFacts,
        whole: Option<Value>,
        tenants: Tenants<'_>,
    ) -> PodKind {
        // Its record has overtaken its pod.
        if let Some(record) = self
            .records
            .get_mut(&id)
            .filter(|it| it.facts.is_from_record() && it.facts.uid == facts.uid && !facts.gone)
        {
            record.revive(facts, whole);
            self.charge(id, tenants);
            return PodKind::New;
        }
        let is_ours = |record: &Record| {
            record.facts.creation == facts.creation || self.unconfirmed.has(id, &facts.creation)
        };
        let kind = match self.records.get(&id) {
            Some(record) if record.facts.uid == facts.uid => PodKind::Known,
            // The webhook gives each pod a new id, so this is a copy that was made without it.
            Some(_) if facts.is_foreign() => return PodKind::Known,
            None if facts.is_foreign() => PodKind::New,
            Some(record) if is_ours(record) && !facts.creation.is_empty() => {
                return PodKind::LateCopy(facts.into());
            }
            None if self.is_cancelled(id, &facts.tenant) => return PodKind::LateCopy(facts.into()),
            Some(record) if !facts.is_newer_than(&record.facts) => return PodKind::Known,
            // A live worker's id stays its own, whoever uses it in another namespace.
            Some(record) if !record.facts.gone && record.facts.namespace != facts.namespace => {
                return PodKind::Known;
            }
            // A replica that was frozen or deaf has made what this one would have answered as a repeat.
            Some(record) if facts.repeats(&record.facts) => {
                return PodKind::LateCopy(facts.into());
            }
            _ => PodKind::New,
        };
        match self.records.get_mut(&id).filter(|_| matches!(kind, PodKind::Known)) {
            Some(record) => record.update(facts, whole),
            None => {
                if self.get(id).is_some_and(|namesake| namesake.status.state.outcome().is_none()) {
                    self.publish(id, Outcome::new(Reason::Gone, "Another pod took the worker's name").into());
                }
                self.forget(id);
                self.insert(Record::new(id, facts, whole));
            }
        }
        self.charge(id, tenants);
        kind
    }

    fn insert(&mut self, record: Record) {
        self.notify_podless(record.id);
        self.foreign.add(&record);
        self.by_tenant.entry(record.facts.tenant.clone()).or_default().insert(record.id);
        self.records.insert(record.id, record.into());
    }

    /// Takes in the record of an ending, and says whether that made a new worker. One that isn't `wanted` doesn't.
    pub fn observe_ending(&mut self, id: WorkerId, ending: Ending, is_wanted: bool) -> bool {
        let Ending { pod, at, forbids_repeats } = ending;
        match self.records.get_mut(&id) {
            Some(record) if record.facts.uid == pod.uid && record.facts.namespace == pod.namespace => {
                record.take_ending(pod.outcome, at)
            }
            // It is a late copy, and ends as the first did.
            Some(record) if forbids_repeats && record.facts.repeats(&pod) => {
                record.take_ending(pod.outcome, at)
            }
            None if is_wanted => {
                let (outcome, mut record) = (pod.outcome.clone(), Record::new(id, pod, None));
                record.take_ending(outcome, at);
                self.insert(record);
                return true;
            }
            _ => {}
        }
        false
    }

    /// Notes that the pod with this UID no longer exists.
    pub fn lose(&mut self, id: WorkerId, uid: &str) {
        if let Some(record) = self.records.get_mut(&id).filter(|record| record.facts.uid == uid) {
            Arc::make_mut(&mut record.facts).gone = true;
            record.wake.notify_one();
            self.release(id);
        }
    }

    /// Notes that a list of `namespace`, as of `version`, had only the pods with these UIDs.
    pub fn keep_only(&mut self, namespace: &Name, version: String, listed: &HashSet<String>) {
        let mut list = PodFacts::default();
        list.version = version;
        let is_missing = |facts: &PodFacts| {
            facts.namespace == *namespace && !listed.contains(&facts.uid) && !facts.is_newer_than(&list)
        };
        self.lose_each(is_missing);
    }

    /// Notes that the namespace is no longer watched, and has no pods.
    pub fn lose_namespace(&mut self, namespace: &Name) {
        self.watches.remove(namespace);
        self.heard.remove(namespace);
        self.recorded.forget(namespace);
        self.lose_each(|facts| facts.namespace == *namespace);
    }

    fn lose_each(&mut self, is_lost: impl Fn(&PodFacts) -> bool) {
        let lost = self.records().filter(|record| !record.facts.gone && is_lost(&record.facts));
        for (id, uid) in lost.map(|record| (record.id, record.facts.uid.clone())).collect::<Vec<_>>() {
            self.lose(id, &uid);
        }
    }

    /// Our own workers that have a pod, and were made under a path of tenants that `is_chosen`.
    pub fn pods_made_under(&self, is_chosen: impl Fn(&[Name]) -> bool) -> Vec<WorkerId> {
        self.records()
            .filter(|record| {
                !record.facts.gone && !record.facts.is_foreign() && is_chosen(&record.facts.tenant_path)
            })
            .map(|record| record.id)
            .collect()
    }

    /// Makes `status` the worker's, and tells whoever waits or reads.
    pub fn publish(&mut self, id: WorkerId, status: WorkerStatus) {
        let Some(record) = self.records.get_mut(&id) else { return };
        if record.publish(status) {
            self.readers.retain(|reader| reader.upgrade().is_some_and(|reader| reader.put(record)));
        }
    }

    /// The records that any of these `scopes` shows.
    pub fn records_in(&self, scopes: Option<&[TenantScope]>) -> Vec<&Record> {
        let of = |scope: &TenantScope| {
            self.labelled_as(&scope.name).filter(|it| scope.shows(&it.facts)).collect::<Vec<_>>()
        };
        scopes.map_or_else(|| self.records().collect(), |scopes| scopes.iter().flat_map(of).collect())
    }

    fn forget(&mut self, id: WorkerId) {
        if let Some(record) = self.records.remove(&id) {
            self.by_tenant.entry(record.facts.tenant.clone()).or_default().remove(&id);
            self.foreign.remove(&record);
            self.forgotten.iter_mut().for_each(|all| {
                all.push((record.facts.clone(), record.finished().or(Some(jiff::Timestamp::now()))))
            });
            record.wake.notify_one();
        }
    }

    /// The workers that are labelled as the tenant's, wherever they are.
    pub fn labelled_as<'a>(&'a self, tenant: &Name) -> impl Iterator<Item = &'a Record> + use<'a> {
        self.by_tenant.get(tenant).into_iter().flatten().filter_map(|id| self.get(*id))
    }

    /// Those of them that are in its namespace.
    pub fn of_tenant<'a>(&'a self, tenant: &'a EffectiveTenant) -> impl Iterator<Item = &'a Record> {
        self.labelled_as(&tenant.name).filter(|record| record.facts.namespace == tenant.namespace)
    }

    /// Those of them that count against the `max` of its `pool`.
    pub fn pool_members(&self, tenant: &EffectiveTenant, pool: &Name) -> HashSet<WorkerId> {
        let own = self.of_tenant(tenant).filter(|record| record.facts.marks.pool.as_ref() == Some(pool));
        let members = own.filter_map(|record| Member::of(&record.facts, &record.status));
        members.filter(Member::takes_room).map(|member| member.id).collect()
    }

    /// The tenant's workers that haven't ended and aren't in the queue, as plugins are shown them.
    pub fn live_workers(&self, tenant: &EffectiveTenant) -> Value {
        let summary = |Record { id, status, facts, .. }: &Record| json!({"id": id, "state": status.state.name(), "reason": status.reason, "node": facts.node, "labels": facts.labels});
        self.of_tenant(tenant)
            .filter(|record| !matches!(record.status.state, WorkerState::Terminated(_)))
            .filter(|record| record.facts.queued().is_none() || record.flags.is_leaving_queue)
            .map(summary)
            .collect()
    }
}
