//! Keeps quota in step with the workers.

use std::{cmp::Reverse, sync::Arc};

use hodei_k8s_core::{
    queue::{Job, JobKey},
    replicas::{TenantNamespaces, belongs_to, charged_path},
    status::PodFacts,
    tenant::{EffectiveTenant, Usage},
};
use parking_lot::RwLock;

use super::{Record, Table};
use crate::{
    Name, ProviderError, WorkerId,
    quota::{Charge, Gating, Quota, Waiting},
};

#[derive(Default)]
pub(super) struct Charges {
    pub quota: Arc<Quota>,
    pub tenant_namespaces: Arc<RwLock<TenantNamespaces>>,
    /// The version of the tenants that the charges go by. `None` if they are out of date anyway.
    pub tenants_version: Option<u64>,
}

/// Finds a tenant as it is now.
pub(crate) type Tenants<'a> = &'a dyn Fn(&Name) -> Option<Arc<EffectiveTenant>>;

fn counts(facts: &PodFacts) -> bool {
    !(facts.gone || facts.is_finished() || facts.has_stopped())
}

impl Table {
    /// The worker of a tenant that has gone, or is in doubt, still counts where it was made.
    fn charge_of(&self, id: WorkerId, tenants: Tenants<'_>) -> Option<Charge> {
        let (record, known) =
            (self.get(id).filter(|record| counts(&record.facts))?, self.charges.tenant_namespaces.read());
        let facts = &record.facts;
        let tenant = tenants(&facts.tenant).filter(|tenant| belongs_to(facts, tenant, &known));
        let path = tenant
            .as_ref()
            .map_or_else(|| charged_path(facts, &known, tenants), |tenant| tenant.path().cloned().collect());
        let Some(mark) = facts.queued() else { return Some(Charge::Running(path, facts.usage)) };

        let is_ready = record.waits_for_quota();
        let job = Job {
            priority: Reverse(mark.priority),
            since: mark.since,
            key: JobKey { id, ticket: None },
            urgent_from: None,
        };
        Some(Charge::Queued(
            path,
            tenant.filter(|_| is_ready).map(|tenant| Waiting {
                tenant,
                usage: facts.usage,
                job,
                was_deferred: record.flags.was_deferred,
            }),
        ))
    }

    pub fn charge(&mut self, id: WorkerId, tenants: Tenants<'_>) {
        self.charges.quota.set_charge(id, self.charge_of(id, tenants));
    }

    /// Reserves quota or a place in the queue, and says whether the pod is to be gated. `None` if the id is decided.
    pub fn admit_if_new(
        &mut self,
        id: WorkerId,
        tenant: &EffectiveTenant,
        usage: Usage,
        gating: Gating,
    ) -> Result<Option<bool>, ProviderError> {
        (!self.is_decided(id, &tenant.name))
            .then(|| self.charges.quota.admit(id, tenant, usage, gating))
            .transpose()
    }

    /// Takes in where workers ran by the word of another process, which may make a pod somebody's.
    pub fn learn_namespaces(&mut self, stored: &TenantNamespaces) {
        if !stored.is_subset(&self.charges.tenant_namespaces.read()) {
            self.charges.tenant_namespaces.write().extend(stored.iter().cloned());
            self.charges.tenants_version = None;
        }
    }

    /// Charges every worker to its tenant's ancestors as they are now, unless that is done for this `version` of them.
    pub fn follow_tenants(&mut self, version: u64, tenants: Tenants<'_>) {
        if self.charges.tenants_version.replace(version) != Some(version) {
            let charge = |it: &Record| (it.id, self.charge_of(it.id, tenants));
            self.charges.quota.recharge(self.records().map(charge).collect(), tenants);
        }
    }

    pub fn release(&mut self, id: WorkerId) {
        self.charges.quota.set_charge(id, None);
    }

    /// Ends the charge of a create that has left no pod that counts, and can't any more.
    pub fn release_unless_known(&mut self, id: WorkerId) {
        if self.get(id).map_or_else(|| !self.unconfirmed.is_open(id), |record| !counts(&record.facts)) {
            self.release(id);
        } else if self.is_gated(id) {
            self.charges.quota.unreserve(id);
        }
    }

    pub fn is_gated(&self, id: WorkerId) -> bool {
        self.get(id).is_some_and(|record| record.facts.queued().is_some())
    }

    pub fn may_have_pod(&self, id: WorkerId) -> bool {
        self.records.contains_key(&id) || self.unconfirmed.is_open(id)
    }
}
