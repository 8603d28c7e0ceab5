//! The changes to the table that creates and workers' tasks may ask for.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use hodei_k8s_core::{
    status::PodFacts,
    tenant::{EffectiveTenant, Usage},
};
use tokio::sync::watch;

use super::Tracker;
use crate::{
    Outcome, ProviderError, Worker, WorkerId, WorkerSpec, WorkerStatus,
    quota::Gating,
    workers::{
        TenantScope,
        table::{Failures, Record, Table},
    },
};

impl Tracker {
    /// Changes what is noted of a known worker.
    pub(in crate::workers) fn update<T>(
        &self,
        id: WorkerId,
        change: impl FnOnce(&mut Record) -> T,
    ) -> Option<T> {
        self.table.lock().get_mut(id).map(change)
    }

    /// Has this process apply the worker's time-outs and record its outcome.
    pub(in crate::workers) fn adopt(&self, id: WorkerId) {
        self.update(id, |it| {
            (!std::mem::replace(&mut it.flags.is_adopted, true)).then(|| it.wake.notify_one())
        });
    }

    pub(in crate::workers) fn publish(&self, id: WorkerId, status: WorkerStatus) {
        self.table.lock().publish(id, status);
    }

    pub(in crate::workers) fn retire(&self, id: WorkerId) {
        self.table.lock().retire(id);
    }

    /// Reserves quota or a place in the queue, and says whether the pod is to be gated. `None` if the id has a worker or is cancelled.
    pub(in crate::workers) fn admit_if_new(
        &self,
        id: WorkerId,
        tenant: &EffectiveTenant,
        usage: Usage,
        gating: Gating,
    ) -> Result<Option<bool>, ProviderError> {
        let mut table = self.table.lock();
        self.follow_tenants(&mut table);
        table.admit_if_new(id, tenant, usage, gating)
    }

    pub(super) fn follow_tenants(&self, table: &mut Table) {
        let version = *self.policies.tenants_changed.borrow();
        table.follow_tenants(version, &|name| self.policies.tenant(name));
    }

    pub(in crate::workers) fn release_unless_known(&self, id: WorkerId) {
        self.table.lock().release_unless_known(id);
    }

    pub(in crate::workers) fn add_unconfirmed(
        &self,
        id: WorkerId,
        creation: String,
        tenant: &EffectiveTenant,
    ) {
        self.table.lock().unconfirmed.add(id, creation, tenant);
    }

    pub(in crate::workers) fn offer_failure(
        &self,
        tenant: &EffectiveTenant,
        jobs: &[String],
        wanted: Failures,
        is_real: bool,
    ) -> Option<(Arc<PodFacts>, Outcome)> {
        self.table.lock().offer_failure(tenant, jobs, wanted, is_real)
    }

    /// Shows a create among the workers, until the result is dropped.
    pub(in crate::workers) fn show_waiting<'a>(&'a self, spec: &'a WorkerSpec) -> WaitingCreate<'a> {
        let namespace =
            self.scope(&spec.tenant).namespace().unwrap_or(&self.runtime.settings.namespace).clone();
        WaitingCreate { tracker: self, spec, ticket: self.table.lock().add_waiting(spec, namespace) }
    }

    pub fn changes(&self, scope: Option<TenantScope>) -> BoxStream<'static, Result<Worker, ProviderError>> {
        self.table.lock().subscribe(scope, self.runtime.tasks.stop.clone()).boxed()
    }
}

pub(in crate::workers) struct WaitingCreate<'a> {
    tracker: &'a Tracker,
    spec: &'a WorkerSpec,
    ticket: u64,
}

impl WaitingCreate<'_> {
    /// Says why it waits. Returns what tells of news, unless its wait is over already.
    pub fn keep_waiting(&self, why: &str) -> Option<watch::Receiver<()>> {
        self.tracker.table.lock().keep_waiting(self.spec, self.ticket, why)
    }
}

impl Drop for WaitingCreate<'_> {
    fn drop(&mut self) {
        self.tracker.table.lock().remove_podless(self.spec.id, self.ticket);
    }
}
