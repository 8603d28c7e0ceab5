//! Keeps quota in step with the workers.

use std::sync::Arc;

use hodei_k8s_core::{
    replicas::{TenantNamespaces, belongs_to, proven_path},
    status::PodFacts,
    tenant::{EffectiveTenant, OverQuota, Usage},
};
use parking_lot::RwLock;

use super::{Record, Table};
use crate::{
    Name, WorkerId,
    quota::{Charge, Quota},
};

#[derive(Default)]
pub(super) struct Charges {
    pub quota: Arc<Quota>,
    pub tenant_namespaces: Arc<RwLock<TenantNamespaces>>,
    /// The version of the tenants that the charges go by. `None` if they are out of date anyway.
    pub tenants_version: Option<u64>,
}

fn counts(facts: &PodFacts) -> bool {
    !(facts.gone || facts.is_finished() || facts.has_stopped())
}

impl Table {
    /// The worker of a tenant that has gone, or is in doubt, still counts where it was made.
    fn charge_of(&self, id: WorkerId, tenant: Option<&EffectiveTenant>) -> Option<Charge> {
        let (facts, known) = (
            Some(&self.get(id)?.facts).filter(|facts| counts(facts))?,
            self.charges.tenant_namespaces.read(),
        );
        let path = match tenant.filter(|tenant| belongs_to(facts, tenant, &known)) {
            Some(tenant) => tenant.path().cloned().collect(),
            None => proven_path(facts, &known),
        };
        Some((path, facts.usage))
    }

    pub(super) fn charge(&mut self, id: WorkerId, tenant: Option<&EffectiveTenant>) {
        self.charges.quota.set_charge(id, self.charge_of(id, tenant));
    }

    /// Reserves quota unless the id is decided, in one step, and says whether it did.
    pub fn reserve_if_new(
        &mut self,
        id: WorkerId,
        tenant: &EffectiveTenant,
        usage: Usage,
    ) -> Result<bool, OverQuota> {
        if self.is_decided(id, &tenant.name) {
            Ok(false)
        } else {
            self.charges.quota.reserve(id, tenant, usage).map(|()| true)
        }
    }

    /// Takes in where workers ran by the word of another process, which may make a pod somebody's.
    pub fn learn_namespaces(&mut self, stored: &TenantNamespaces) {
        if !stored.is_subset(&self.charges.tenant_namespaces.read()) {
            self.charges.tenant_namespaces.write().extend(stored.iter().cloned());
            self.charges.tenants_version = None;
        }
    }

    /// Charges every worker to its tenant's ancestors as they are now, unless that is done for this `version` of them.
    pub fn follow_tenants(&mut self, version: u64, tenants: impl Fn(&Name) -> Option<Arc<EffectiveTenant>>) {
        if self.charges.tenants_version.replace(version) != Some(version) {
            let charge = |it: &Record| (it.id, self.charge_of(it.id, tenants(&it.facts.tenant).as_deref()));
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
        }
    }

    pub fn may_have_pod(&self, id: WorkerId) -> bool {
        self.records.contains_key(&id) || self.unconfirmed.is_open(id)
    }
}
