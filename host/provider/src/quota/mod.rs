//! Takes and gives back quota: the ledger, the jobs that wait for it, and the reservations that replicas share.

mod accounts;
mod api_turns;
mod arrivals;
mod known_pods;
mod reservations;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use hodei_k8s_core::{
    queue::{Job, JobKey},
    tenant::{EffectiveTenant, Ledger, OverQuota, QueueFull, Usage},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};

use self::accounts::Accounts;
pub(crate) use self::{
    accounts::{Charge, Positions, Waiting},
    api_turns::{ApiTurns, Calls},
    known_pods::KnownPods,
    reservations::{LATEST_ARRIVAL, ReservationGuard, SharedQuota},
};

use crate::{Name, ProviderError, WorkerId};

/// Creates that wait in memory, for one tenant and one reason.
const MAX_WAITING: usize = 10_000;

/// Whether a new worker's pod is to be gated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gating {
    Never,
    /// Unless it fits, and no job that waits could start before it.
    IfNeeded,
    Always,
}

/// What this process counts against tenants' quotas. It is locked after the table of workers.
#[derive(Default)]
pub(crate) struct Quota {
    accounts: Mutex<Accounts>,
    /// Notified when a gated pod is next.
    pub pods_ready: Notify,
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

/// A create's place in the order. Dropping it leaves the queue.
pub(crate) struct Ticket<'a> {
    quota: &'a Quota,
    key: JobKey,
    /// Is told once quota is reserved for it, and is closed if that can never be.
    pub served: oneshot::Receiver<()>,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.quota.change(|accounts| (accounts.callers.remove(&self.key), accounts.leave(self.key)).1);
    }
}

fn queue_full(why: QueueFull) -> ProviderError {
    ProviderError::OverQuota(why.to_string())
}

impl Accounts {
    fn admits(&self, id: WorkerId, tenant: &EffectiveTenant, usage: Usage) -> Result<(), OverQuota> {
        // One that has had its turn has its room.
        match self.queues.get(tenant.top()).filter(|_| !self.ledger.has(id)) {
            Some(queue) => queue.admits(&self.ledger, (id, tenant, usage), Timestamp::now()),
            None => self.ledger.admits(id, tenant, usage),
        }
    }

    /// The ledger of gated pods, without those that were expected in vain.
    fn gated(&mut self) -> &mut Ledger {
        self.arrivals.take_overdue().for_each(|id| _ = self.queued.release(id));
        &mut self.queued
    }
}

impl Quota {
    /// Makes a change, and serves the queues that it returns.
    fn change<T: IntoIterator<Item = Name>>(&self, change: impl FnOnce(&mut Accounts) -> T) {
        let mut accounts = self.accounts.lock();
        change(&mut accounts).into_iter().for_each(|top| accounts.serve(&top, None, Timestamp::now()));
        if !accounts.ready.is_empty() {
            self.pods_ready.notify_one();
        }
    }

    /// Charges a worker that doesn't exist yet, or counts it among the queued. Says whether its pod is to be gated.
    pub fn admit(
        &self,
        id: WorkerId,
        tenant: &EffectiveTenant,
        usage: Usage,
        gating: Gating,
    ) -> Result<bool, ProviderError> {
        let mut accounts = self.accounts.lock();
        let is_behind =
            gating == Gating::IfNeeded && accounts.ready.contains(tenant.top()) && !accounts.ledger.has(id);
        match accounts.admits(id, tenant, usage) {
            Ok(()) if gating != Gating::Always && !is_behind => {
                accounts.ledger.charge(id, tenant.path().cloned().collect(), usage)
            }
            Err(why) if gating == Gating::Never || tenant.could_ever_hold(usage).is_err() => {
                return Err(ProviderError::OverQuota(why.to_string()));
            }
            _ => {
                accounts.ledger.release(id);
                return accounts.gated().take_place(id, tenant).map(|()| true).map_err(queue_full);
            }
        }
        Ok(false)
    }

    /// Whether it would fit, beside the room that is kept for jobs that wait.
    pub fn admits(&self, id: WorkerId, tenant: &EffectiveTenant, usage: Usage) -> Result<(), OverQuota> {
        self.accounts.lock().admits(id, tenant, usage)
    }

    /// Whether the queue has room for another tool's pod. One that is `arriving` takes that room at once.
    pub fn check_queue(
        &self,
        tenant: &EffectiveTenant,
        arriving: Option<WorkerId>,
    ) -> Result<(), ProviderError> {
        let mut accounts = self.accounts.lock();
        let Some(id) = arriving else {
            return accounts.gated().free_places(tenant).map(drop).map_err(queue_full);
        };
        accounts.gated().take_place(id, tenant).map_err(queue_full)?;
        accounts.arrivals.add(id);
        Ok(())
    }

    /// The lowest quota that is too full for it.
    pub fn obstacle(&self, id: WorkerId, tenant: &EffectiveTenant, usage: Usage) -> Option<OverQuota> {
        self.accounts.lock().ledger.admits(id, tenant, usage).err()
    }

    pub fn is_charged(&self, id: WorkerId) -> bool {
        self.accounts.lock().ledger.has(id)
    }

    /// Charges a worker that exists, whether or not it fits. `None` releases it.
    pub fn set_charge(&self, id: WorkerId, charge: Option<Charge>) {
        self.change(|accounts| accounts.set_charge(id, charge).into_iter().flatten());
    }

    /// Gives back what a create has reserved for a worker whose pod turns out to be gated.
    pub fn unreserve(&self, id: WorkerId) {
        self.change(|accounts| (!accounts.releasing.has(id)).then(|| accounts.ledger.release(id)).flatten());
    }

    /// Replaces `charges`, and has the queues go by `tenants`. Nothing is served until all of that is right.
    pub fn recharge(
        &self,
        charges: Vec<(WorkerId, Option<Charge>)>,
        tenants: impl Fn(&Name) -> Option<Arc<EffectiveTenant>>,
    ) {
        self.change(|accounts| {
            charges.into_iter().for_each(|(id, charge)| _ = accounts.set_charge(id, charge));
            accounts.follow_tenants(tenants);
            accounts.ready.clear();
            accounts.queues.keys().cloned().collect::<Vec<_>>()
        });
    }

    /// Has a create wait in memory, from `since` until at most `until`.
    pub fn join_queue(
        &self,
        tenant: &Arc<EffectiveTenant>,
        id: WorkerId,
        usage: Usage,
        priority: i32,
        (since, until): (Timestamp, Timestamp),
    ) -> Ticket<'_> {
        // Room has to be kept for it early enough to be of use.
        let urgent_from = since.checked_add(until.duration_since(since) / 2).ok();
        let ((caller, served), mut key) = (oneshot::channel(), JobKey { id, ticket: None });
        self.change(|accounts| {
            accounts.tickets += 1;
            key.ticket = Some(accounts.tickets);
            accounts.callers.insert(key, caller);
            accounts.join(tenant, usage, Job { priority: Reverse(priority), since, key, urgent_from });
            [tenant.top().clone()]
        });
        Ticket { quota: self, key, served }
    }

    /// For the leader: each top-level tenant's gated pods whose turn has come, in order. They are charged until [`Self::end_release`].
    ///
    /// Those that can never fit are among them, uncharged, and so are those whose plugins are only asked again.
    pub fn take_ready(&self, is_paused: impl Fn(&Name) -> bool) -> Vec<(Name, Vec<WorkerId>)> {
        let mut accounts = self.accounts.lock();
        let tops: Vec<_> = accounts.ready.extract_if(|top| !is_paused(top)).collect();
        let take = |top| {
            let mut released = Vec::new();
            accounts.serve(&top, Some(&mut released), Timestamp::now());
            (!released.is_empty()).then_some((top, released))
        };
        tops.into_iter().filter_map(take).collect()
    }

    /// The same for those of `ids` that still wait, out of order.
    pub fn take(&self, mut ids: Vec<WorkerId>) -> Vec<WorkerId> {
        let mut accounts = self.accounts.lock();
        ids.retain(|id| accounts.start_out_of_order(*id));
        ids
    }

    /// The worker's charge has to be set next.
    pub fn end_release(&self, id: WorkerId) {
        self.accounts.lock().releasing.release(id);
    }

    pub fn positions(&self, top: &Name, exact: bool) -> Positions {
        self.accounts.lock().positions(top, exact)
    }

    /// The tenant's own quota, and what counts against it.
    pub fn report(&self, tenant: &EffectiveTenant) -> Value {
        self.accounts.lock().ledger.report(tenant)
    }

    /// The same for plugins. A pod whose turn has come counts only once it `is_leaving`, or they would see the one that they judge.
    pub fn report_to_plugins(
        &self,
        tenant: &EffectiveTenant,
        is_leaving: impl Fn(WorkerId) -> bool,
    ) -> Value {
        let accounts = self.accounts.lock();
        accounts.ledger.report_without(tenant, accounts.releasing.ids().filter(|id| !is_leaving(*id)))
    }

    /// The tenant's gated pods, with its descendants'.
    pub fn queued(&self, tenant: &Name) -> usize {
        self.accounts.lock().gated().count(tenant) as usize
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
