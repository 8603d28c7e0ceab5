//! Workers that never had a pod: creates that wait, and ids that were destroyed first.
//!
//! Each is one tenant's, so that a tenant can neither see nor stop another's create of the same id.

use std::collections::HashMap;

use hodei_k8s_core::{object::names, status::record::Cancellation};
use jiff::Timestamp;
use tokio::sync::watch;

use super::{Retired, Table, entry::OVERHEAD};
use crate::{Name, Worker, WorkerId, WorkerSpec, WorkerStatus, workers::TenantScope};

pub(crate) struct Podless {
    ticket: u64,
    /// `None` for the embedder's cancellation, which holds for every tenant.
    tenant: Option<Name>,
    pub worker: Worker,
    /// That of its request.
    pub priority: i32,
    /// Tells that something has happened to its id.
    pub news: watch::Sender<()>,
}

impl Podless {
    pub fn is_cancelled(&self) -> bool {
        self.worker.status.state.outcome().is_some()
    }

    fn is_of(&self, tenant: &Name) -> bool {
        self.tenant.as_ref().is_none_or(|own| own == tenant)
    }

    /// As the callers in `scope` see it.
    pub fn worker_in(&self, scope: Option<&TenantScope>) -> Worker {
        let tenant = scope.map_or(&self.worker.tenant, |scope| &scope.name).clone();
        Worker { tenant, ..self.worker.clone() }
    }
}

fn worker(id: WorkerId, tenant: Name, namespace: Name, status: WorkerStatus, created: Timestamp) -> Worker {
    let (pool, claim, drain_deadline, node, labels, plugins, last_lines) = Default::default();
    let (pod, has_pod, attempt) = (names::pod(id), false, 1);
    Worker {
        id,
        tenant,
        pool,
        claim,
        status,
        drain_deadline,
        namespace,
        pod,
        admitted: false,
        owner: None,
        has_pod,
        node,
        created,
        started: None,
        finished: None,
        resources: Default::default(),
        attempt,
        labels,
        plugins,
        last_lines,
    }
}

impl Table {
    /// What `scope` sees of the id, unless it has a worker with a pod. A cancellation comes before a wait.
    pub fn podless(&self, id: WorkerId, scope: Option<&TenantScope>) -> Option<&Podless> {
        let all = self.podless.get(&id).filter(|_| self.get_in(id, scope).is_none())?;
        let shown = all.iter().filter(|one| scope.is_none_or(|scope| one.is_of(&scope.name)));
        // One tenant's cancellation doesn't hide another's create from the embedder.
        let is_stopped = |one: &Podless| !one.is_cancelled() && self.is_cancelled(id, &one.worker.tenant);
        shown.filter(|one| !is_stopped(one)).min_by_key(|one| (one.is_cancelled(), one.ticket))
    }

    /// Each of those, for a list.
    pub fn all_podless(&self, scope: Option<&TenantScope>) -> impl Iterator<Item = &Podless> {
        let all = self.podless.keys().filter_map(move |id| self.podless(*id, scope));
        all.filter(move |one| scope.is_none_or(|scope| one.worker.tenant == scope.name))
    }

    /// The same for any of these `scopes`.
    pub fn podless_in(&self, scopes: Option<&[TenantScope]>) -> Vec<&Podless> {
        let Some(scopes) = scopes else { return self.all_podless(None).collect() };
        let by_name: HashMap<_, _> = scopes.iter().map(|scope| (&scope.name, scope)).collect();
        let is_shown = |one: &&Podless| {
            let seen =
                by_name.get(&one.worker.tenant).and_then(|scope| self.podless(one.worker.id, Some(scope)));
            seen.is_some_and(|seen| seen.ticket == one.ticket)
        };
        self.podless.values().flatten().filter(is_shown).collect()
    }

    /// Whether no create of this id by this tenant may go ahead.
    pub fn is_cancelled(&self, id: WorkerId, tenant: &Name) -> bool {
        self.podless.get(&id).into_iter().flatten().any(|one| one.is_cancelled() && one.is_of(tenant))
    }

    fn add_podless(&mut self, tenant: Option<Name>, worker: Worker, priority: i32) -> u64 {
        self.tickets += 1;
        let podless =
            Podless { ticket: self.tickets, tenant, worker, priority, news: watch::Sender::new(()) };
        self.podless.entry(podless.worker.id).or_default().push(podless);
        self.tickets
    }

    pub fn remove_podless(&mut self, id: WorkerId, ticket: u64) {
        if let Some(all) = self.podless.get_mut(&id) {
            all.retain(|one| one.ticket != ticket);
            all.is_empty().then(|| self.podless.remove(&id));
        }
    }

    pub(super) fn notify_podless(&self, id: WorkerId) {
        self.podless.get(&id).into_iter().flatten().for_each(|one| one.news.send_replace(()));
    }

    /// Shows that a create waits, until its ticket is removed.
    pub fn add_waiting(&mut self, spec: &WorkerSpec, namespace: Name) -> u64 {
        let plain =
            worker(spec.id, spec.tenant.clone(), namespace, WorkerStatus::queued(""), Timestamp::now());
        let worker = Worker { labels: spec.labels.clone(), attempt: spec.attempt, ..plain };
        self.add_podless(Some(spec.tenant.clone()), worker, spec.priority)
    }

    /// Says why it waits. Returns what tells of news, unless its wait is over already.
    pub fn keep_waiting(&mut self, spec: &WorkerSpec, ticket: u64, why: &str) -> Option<watch::Receiver<()>> {
        let is_over = self.is_decided(spec.id, &spec.tenant);
        let own = self.podless.get_mut(&spec.id)?.iter_mut().find(|one| one.ticket == ticket && !is_over)?;
        own.worker.status = WorkerStatus::queued(why);
        Some(own.news.subscribe())
    }

    /// Takes in a cancellation. Whoever waits for the id, or looks after its pod, is emitted.
    pub fn cancel(&mut self, Cancellation { id, tenant, namespace, at }: Cancellation) {
        let mut known = self.podless.get(&id).into_iter().flatten();
        if known.clone().any(|one| one.is_cancelled() && one.tenant == tenant) {
            return;
        }
        let status = WorkerStatus::from(Cancellation::outcome());
        let worker = match known.find(|one| !one.is_cancelled() && (tenant.is_none() || one.tenant == tenant))
        {
            Some(waiting) => Worker { status, ..waiting.worker.clone() },
            None => worker(id, tenant.clone().unwrap_or_default(), namespace, status, at),
        };
        match self.get(id).filter(|record| tenant.as_ref().is_none_or(|name| *name == record.facts.tenant)) {
            Some(record) => record.wake.notify_one(),
            None => self
                .readers
                .retain(|reader| reader.upgrade().is_some_and(|reader| reader.put_cancelled(&worker))),
        }
        if self.unconfirmed.cancel(id, tenant.as_ref()) {
            self.release_unless_known(id);
        }
        let bytes =
            OVERHEAD + worker.labels.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        let ticket = self.add_podless(tenant, worker, 0);
        self.keep_for_a_while(id, Retired::Cancellation(ticket), bytes);
        self.notify_podless(id);
    }
}
