//! Keeps the ledger in step with the workers. Whatever is released goes to those in line first.

use std::sync::Arc;

use hodei_k8s_core::{
    replicas::{Residences, belongs_to, proven_path},
    status::PodFacts,
    tenant::{EffectiveTenant, Usage},
};
use tokio::sync::oneshot;

use super::Table;
use crate::{WorkerId, plugins::Host};

fn counts(facts: &PodFacts) -> bool {
    !(facts.gone || facts.is_finished() || facts.has_stopped())
}

impl Table {
    /// The worker of a tenant that has gone, or is in doubt, still counts where it was made.
    pub(super) fn charge(&mut self, id: WorkerId, tenant: Option<&EffectiveTenant>) {
        match self.records.get(&id).map(|record| &record.facts) {
            Some(facts) if counts(facts) => {
                let known = self.residences.read();
                let path = match tenant.filter(|tenant| belongs_to(facts, tenant, &known)) {
                    Some(tenant) => tenant.path().cloned().collect(),
                    None => proven_path(facts, &known),
                };
                self.ledger.charge(id, path, facts.usage);
            }
            _ => self.release(id),
        }
    }

    /// Takes in where workers ran by the word of another process, which may make a pod somebody's.
    pub(in crate::workers) fn learn_residences(&mut self, stored: &Residences, host: &Host) {
        if !stored.is_subset(&self.residences.read()) {
            self.residences.write().extend(stored.iter().cloned());
            self.grouping = u64::MAX;
            self.follow_tenants(host);
        }
    }

    /// Charges every worker to its tenant's ancestors as they are now, if they may have changed.
    pub(in crate::workers) fn follow_tenants(&mut self, host: &Host) {
        let grouping = *host.regrouped.borrow();
        if std::mem::replace(&mut self.grouping, grouping) != grouping {
            // Nobody is served until every charge is right.
            let mut line = std::mem::take(&mut self.line);
            for (id, name) in
                self.records().map(|record| (record.id, record.facts.tenant.clone())).collect::<Vec<_>>()
            {
                self.charge(id, host.chain(&name).as_ref().map(|chain| &*chain.tenant));
            }
            line.follow(|tenant| Some(host.chain(&tenant.name)?.tenant.clone()));
            self.line = line;
            self.serve();
        }
    }

    pub(in crate::workers) fn release(&mut self, id: WorkerId) {
        self.ledger.release(id);
        self.serve();
    }

    /// Ends the charge of a create that has left no pod that counts, and can't any more.
    pub(in crate::workers) fn release_unless_known(&mut self, id: WorkerId) {
        if self.get(id).map_or_else(|| !self.doubts.is_open(id), |record| !counts(&record.facts)) {
            self.release(id);
        }
    }

    pub fn may_have_pod(&self, id: WorkerId) -> bool {
        self.records.contains_key(&id) || self.doubts.is_open(id)
    }

    /// `None` if the namespace isn't watched.
    pub fn heard_until(&self, namespace: &crate::Name) -> Option<u64> {
        self.watches.get(namespace).map(|_| self.heard.get(namespace).copied().unwrap_or_default())
    }

    /// Tells `caller` once quota is reserved for the worker.
    pub(in crate::workers) fn join_line(
        &mut self,
        tenant: &Arc<EffectiveTenant>,
        id: WorkerId,
        usage: Usage,
        caller: oneshot::Sender<()>,
    ) {
        self.line.join(tenant, id, usage, caller);
        self.serve();
    }

    fn serve(&mut self) {
        for (_, caller) in self.line.serve(&mut self.ledger, |caller| !caller.is_closed()) {
            let _ = caller.send(());
        }
    }
}
