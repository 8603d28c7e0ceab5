//! Creates that wait for quota. Tenants take turns, and each tenant's own wait in order.

use std::{collections::VecDeque, sync::Arc};

use super::{EffectiveTenant, Ledger, Usage};
use crate::value::WorkerId;

/// Each tenant's creates, the next tenant to be served first. `T` stands for the caller.
pub struct QuotaQueue<T>(VecDeque<(Arc<EffectiveTenant>, VecDeque<Waiter<T>>)>);

struct Waiter<T> {
    id: WorkerId,
    usage: Usage,
    caller: T,
}

impl<T> Default for QuotaQueue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> QuotaQueue<T> {
    /// Adds a create behind its tenant's others.
    pub fn join(&mut self, tenant: &Arc<EffectiveTenant>, id: WorkerId, usage: Usage, caller: T) {
        match self.0.iter_mut().find(|(known, _)| known.name == tenant.name) {
            Some((_, own)) => own.push_back(Waiter { id, usage, caller }),
            None => self.0.push_back((tenant.clone(), [Waiter { id, usage, caller }].into())),
        }
    }

    /// Has each tenant go by the quota that it has now. The callers of one that has gone are dropped.
    pub fn follow(&mut self, now: impl Fn(&EffectiveTenant) -> Option<Arc<EffectiveTenant>>) {
        self.0.retain_mut(|(tenant, _)| now(tenant).map(|now| *tenant = now).is_some());
    }

    /// Reserves for every create that now fits and whose caller `is_waiting`, and returns those callers.
    pub fn serve(&mut self, ledger: &mut Ledger, is_waiting: impl Fn(&T) -> bool) -> Vec<(WorkerId, T)> {
        let (mut served, mut at) = (Vec::new(), 0);
        while let Some((tenant, own)) = self.0.get_mut(at) {
            match own.front() {
                None => drop(self.0.remove(at)),
                Some(first) if !is_waiting(&first.caller) => drop(own.pop_front()),
                Some(first) if ledger.reserve(first.id, tenant, first.usage).is_err() => at += 1,
                Some(_) => {
                    served.extend(own.pop_front().map(|first| (first.id, first.caller)));
                    let turn_over = self.0.remove(at);
                    self.0.extend(turn_over);
                }
            }
        }
        served
    }
}
