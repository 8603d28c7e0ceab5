//! Takes and gives back quota: the ledger, the creates that wait for it, and the reservations that replicas share.

mod api_turns;
mod reservations;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_core::tenant::{EffectiveTenant, Ledger, OverQuota, QuotaQueue, Usage};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

pub(crate) use self::{
    api_turns::{ApiTurns, Calls},
    reservations::{KnownPods, LATEST_ARRIVAL, SharedQuota},
};
use crate::{Name, ProviderError, WorkerId};

/// For one tenant and one reason.
const MAX_WAITING: usize = 10_000;

/// What a worker counts as: for which tenants, and how much.
pub(crate) type Charge = (Vec<Name>, Usage);

#[derive(Default)]
struct Accounts {
    ledger: Ledger,
    queue: QuotaQueue<oneshot::Sender<()>>,
}

impl Accounts {
    /// Whatever is released goes to the creates in the queue first.
    fn serve_queue(&mut self) {
        for (_, caller) in self.queue.serve(&mut self.ledger, |caller| !caller.is_closed()) {
            let _ = caller.send(());
        }
    }

    fn set_charge(&mut self, id: WorkerId, charge: Option<Charge>) {
        match charge {
            Some((path, usage)) => self.ledger.charge(id, path, usage),
            None => self.ledger.release(id),
        }
    }
}

/// What this process counts against tenants' quotas. It is locked after the table of workers.
#[derive(Default)]
pub(crate) struct Quota {
    accounts: Mutex<Accounts>,
    /// How many creates wait, by tenant and reason.
    waiting: Mutex<HashMap<(Name, &'static str), usize>>,
}

/// Counts a create among those that wait.
pub(crate) struct WaitingGuard<'a>(&'a Quota, (Name, &'static str));

impl Drop for WaitingGuard<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().entry(self.1.clone()).and_modify(|count| *count -= 1);
    }
}

impl Quota {
    /// Charges a worker that doesn't exist yet, if it fits.
    pub fn reserve(&self, id: WorkerId, tenant: &EffectiveTenant, usage: Usage) -> Result<(), OverQuota> {
        self.accounts.lock().ledger.reserve(id, tenant, usage)
    }

    /// Whether it would fit.
    pub fn admits(&self, id: WorkerId, tenant: &EffectiveTenant, usage: Usage) -> Result<(), OverQuota> {
        self.accounts.lock().ledger.admits(id, tenant, usage)
    }

    /// Charges a worker that exists, whether or not it fits. `None` releases it.
    pub fn set_charge(&self, id: WorkerId, charge: Option<Charge>) {
        let (mut accounts, is_released) = (self.accounts.lock(), charge.is_none());
        accounts.set_charge(id, charge);
        if is_released {
            accounts.serve_queue();
        }
    }

    /// Replaces charges after tenants have changed. No waiting create is served until every charge is right.
    pub fn recharge(
        &self,
        charges: Vec<(WorkerId, Option<Charge>)>,
        tenants: impl Fn(&Name) -> Option<Arc<EffectiveTenant>>,
    ) {
        let mut accounts = self.accounts.lock();
        charges.into_iter().for_each(|(id, charge)| accounts.set_charge(id, charge));
        accounts.queue.follow(|tenant| tenants(&tenant.name));
        accounts.serve_queue();
    }

    /// The receiver is told once quota is reserved for the worker.
    pub fn join_queue(
        &self,
        tenant: &Arc<EffectiveTenant>,
        id: WorkerId,
        usage: Usage,
    ) -> oneshot::Receiver<()> {
        let ((caller, served), mut accounts) = (oneshot::channel(), self.accounts.lock());
        accounts.queue.join(tenant, id, usage, caller);
        accounts.serve_queue();
        served
    }

    /// The tenant's own quota, and what counts against it.
    pub fn report(&self, tenant: &EffectiveTenant) -> Value {
        self.accounts.lock().ledger.report(tenant)
    }

    pub fn count_waiting(
        &self,
        tenant: &Name,
        reason: &'static str,
    ) -> Result<WaitingGuard<'_>, ProviderError> {
        let mut waiting = self.waiting.lock();
        let count = waiting.entry((tenant.clone(), reason)).or_default();
        if *count >= MAX_WAITING {
            return Err(ProviderError::Overloaded(format!(
                "tenant {tenant} has {MAX_WAITING} creates waiting: slow down"
            )));
        }
        *count += 1;
        Ok(WaitingGuard(self, (tenant.clone(), reason)))
    }

    pub fn waiting(&self) -> HashMap<(Name, &'static str), usize> {
        self.waiting.lock().clone()
    }
}
