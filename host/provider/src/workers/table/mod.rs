//! What is known of every worker. Older data never replaces newer.

mod doubts;
mod podless;
mod quota;
mod record;
mod recorded;
mod retention;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, Weak},
};

use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::{
    config::Retention,
    replicas::Residences,
    status::{PodFacts, record::Ending},
    tenant::{EffectiveTenant, Ledger, Line},
};
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::Instant};

pub(crate) use self::doubts::LATEST_ARRIVAL;
use self::{doubts::Doubts, podless::Podless, recorded::RecordIndex, retention::Retired};
pub(super) use self::{
    record::Record,
    recorded::{HEARTBEAT, PROPAGATION},
};
use super::{TenantScope, stream::Mailbox};
use crate::{KubernetesConfig, Name, Outcome, Reason, WorkerId, WorkerState, WorkerStatus};

/// Why a namespace's pods aren't being heard of, and since when.
pub(crate) type Staleness = Option<(ClusterError, Instant)>;

pub(crate) struct Table {
    records: HashMap<WorkerId, Record>,
    by_tenant: HashMap<Name, HashSet<WorkerId>>,
    podless: HashMap<WorkerId, Vec<Podless>>,
    tickets: u64,
    pub(super) recorded: RecordIndex,

    residences: Arc<RwLock<Residences>>,
    pub ledger: Ledger,
    line: Line<oneshot::Sender<()>>,
    /// The grouping of tenants that the ledger goes by.
    grouping: u64,
    pub(super) doubts: Doubts,
    /// Every watched namespace.
    pub watches: HashMap<Name, Staleness>,
    /// The resource version up to which each one's pods have been heard of.
    pub(super) heard: HashMap<Name, u64>,
    /// Namespaces in which the role may not patch pods, and when that was last found.
    pub(super) unpatchable: HashMap<Name, Instant>,
    pub(super) readers: Vec<Weak<Mailbox>>,
    retention: Retention,
    /// What has ended and has no pod, oldest first: when, which, and how large.
    retired: VecDeque<(Instant, WorkerId, Retired, usize)>,
    retired_bytes: usize,
}

/// What a pod turned out to be.
pub(super) enum Sighting {
    /// That of a worker that has no task yet.
    New,
    /// That of a known worker.
    Known,
    /// A late copy from a create that has since been answered, here or by another replica, or cancelled.
    Ghost(Arc<PodFacts>),
}

impl Table {
    pub(super) fn new(provider: &KubernetesConfig, residences: Arc<RwLock<Residences>>) -> Self {
        Self {
            records: HashMap::new(),
            by_tenant: HashMap::new(),
            ledger: Ledger::default(),
            line: Line::default(),
            grouping: 0,
            doubts: Doubts::default(),
            watches: HashMap::new(),
            heard: HashMap::new(),
            unpatchable: HashMap::new(),
            readers: Vec::new(),
            retention: provider.retention.clone(),
            podless: HashMap::new(),
            tickets: 0,
            recorded: RecordIndex::default(),
            residences,
            retired: VecDeque::new(),
            retired_bytes: 0,
        }
    }

    pub fn get(&self, id: WorkerId) -> Option<&Record> {
        self.records.get(&id)
    }

    /// The same, if `scope` may see it.
    pub(super) fn get_in(&self, id: WorkerId, scope: Option<&TenantScope>) -> Option<&Record> {
        self.get(id).filter(|record| scope.is_none_or(|scope| scope.shows(&record.facts)))
    }

    /// Whether `scope` sees a worker with this id, with or without a pod.
    pub(super) fn knows(&self, id: WorkerId, scope: Option<&TenantScope>) -> bool {
        self.get_in(id, scope).is_some() || self.podless(id, scope).is_some()
    }

    pub(super) fn get_mut(&mut self, id: WorkerId) -> Option<&mut Record> {
        self.records.get_mut(&id)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values()
    }

    /// Takes in a pod. `whole` is the redacted pod, if plugins will want it.
    pub(super) fn see(
        &mut self,
        id: WorkerId,
        facts: PodFacts,
        whole: Option<Value>,
        tenant: Option<&EffectiveTenant>,
    ) -> Sighting {
        // Its record has overtaken its pod.
        if let Some(record) = self
            .records
            .get_mut(&id)
            .filter(|it| it.facts.is_recalled() && it.facts.uid == facts.uid && !facts.gone)
        {
            record.revive(facts, whole);
            self.charge(id, tenant);
            return Sighting::New;
        }
        let is_ours =
            |record: &Record| record.facts.creation == facts.creation || self.doubts.has(id, &facts.creation);
        let sighting = match self.records.get(&id) {
            Some(record) if record.facts.uid == facts.uid => Sighting::Known,
            Some(record) if is_ours(record) && !facts.creation.is_empty() => {
                return Sighting::Ghost(facts.into());
            }
            None if self.is_cancelled(id, &facts.tenant) => return Sighting::Ghost(facts.into()),
            Some(record) if !facts.is_newer_than(&record.facts) => return Sighting::Known,
            // A live worker's id stays its own, whoever uses it in another namespace.
            Some(record) if !record.facts.gone && record.facts.namespace != facts.namespace => {
                return Sighting::Known;
            }
            // A replica that was frozen or deaf has made what this one would have answered as a repeat.
            Some(record) if facts.repeats(&record.facts) => {
                return Sighting::Ghost(facts.into());
            }
            _ => Sighting::New,
        };
        match self.records.get_mut(&id).filter(|_| matches!(sighting, Sighting::Known)) {
            Some(record) => record.update(facts, whole),
            None => {
                if self.get(id).is_some_and(|namesake| namesake.status.state.outcome().is_none()) {
                    self.publish(id, Outcome::new(Reason::Gone, "Another pod took the worker's name").into());
                }
                self.forget(id);
                self.insert(Record::new(id, facts, whole));
            }
        }
        self.charge(id, tenant);
        sighting
    }

    fn insert(&mut self, record: Record) {
        self.notify_podless(record.id);
        self.by_tenant.entry(record.facts.tenant.clone()).or_default().insert(record.id);
        self.records.insert(record.id, record);
    }

    /// Takes in the record of an ending, and says whether that made a new worker. One that isn't `wanted` doesn't.
    pub(super) fn see_ending(&mut self, id: WorkerId, ending: Ending, is_wanted: bool) -> bool {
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
    pub(super) fn lose(&mut self, id: WorkerId, uid: &str) {
        if let Some(record) = self.records.get_mut(&id).filter(|record| record.facts.uid == uid) {
            Arc::make_mut(&mut record.facts).gone = true;
            record.wake.notify_one();
            self.release(id);
        }
    }

    /// Notes that a list of `namespace`, as of `version`, had only the pods with these UIDs.
    pub(super) fn keep_only(&mut self, namespace: &Name, version: String, listed: &HashSet<String>) {
        let mut list = PodFacts::default();
        list.version = version;
        let is_missing = |facts: &PodFacts| {
            facts.namespace == *namespace && !listed.contains(&facts.uid) && !facts.is_newer_than(&list)
        };
        self.lose_each(is_missing);
    }

    /// Notes that the namespace is no longer watched, and has no pods.
    pub(super) fn lose_namespace(&mut self, namespace: &Name) {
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

    /// The workers that have a pod, and were made under a path of tenants that `is_chosen`.
    pub fn pods_made_under(&self, is_chosen: impl Fn(&[Name]) -> bool) -> Vec<WorkerId> {
        self.records()
            .filter(|record| !record.facts.gone && is_chosen(&record.facts.tenant_path))
            .map(|record| record.id)
            .collect()
    }

    /// Makes `status` the worker's, and tells whoever waits or reads.
    pub(super) fn publish(&mut self, id: WorkerId, status: WorkerStatus) {
        let Some(record) = self.records.get_mut(&id) else { return };
        if record.publish(status) {
            self.readers.retain(|reader| reader.upgrade().is_some_and(|reader| reader.put(record)));
        }
    }

    fn forget(&mut self, id: WorkerId) {
        if let Some(record) = self.records.remove(&id) {
            self.by_tenant.entry(record.facts.tenant.clone()).or_default().remove(&id);
            record.wake.notify_one();
        }
    }

    /// The workers that are labelled as the tenant's, wherever they are.
    pub fn labelled_as<'a>(&'a self, tenant: &Name) -> impl Iterator<Item = &'a Record> + use<'a> {
        self.by_tenant.get(tenant).into_iter().flatten().filter_map(|id| self.records.get(id))
    }

    /// Those of them that are in its namespace.
    pub fn of_tenant<'a>(&'a self, tenant: &'a EffectiveTenant) -> impl Iterator<Item = &'a Record> {
        self.labelled_as(&tenant.name).filter(|record| record.facts.namespace == tenant.namespace)
    }

    /// The tenant's workers that haven't ended, as plugins are shown them.
    pub fn live_workers(&self, tenant: &EffectiveTenant) -> Value {
        let summary = |Record { id, status, facts, .. }: &Record| json!({"id": id, "state": status.state.name(), "reason": status.reason, "node": facts.node, "labels": facts.labels});
        self.of_tenant(tenant)
            .filter(|record| !matches!(record.status.state, WorkerState::Terminated(_)))
            .map(summary)
            .collect()
    }
}
