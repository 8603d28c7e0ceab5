//! The ledger, with the jobs that wait for it. Whatever is released goes to those first.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use hodei_k8s_core::{
    queue::{Decision, Job, JobKey, QuotaQueue},
    tenant::{EffectiveTenant, Ledger, Usage},
};
use jiff::Timestamp;
use tokio::{sync::oneshot, time::Instant};

use super::arrivals::Arrivals;
use crate::{Name, WorkerId};

/// The most pods of one top-level tenant that are being released at once. More are taken once half are done, so that their
/// shared reservations are written together.
const RELEASES: u128 = 512;
/// The most for each, while that many are being released in all. A release under way takes far more memory than a pod that waits.
const RELEASES_WHEN_BUSY: u128 = 4;
/// The order of a queue that is longer than this is worked out at most once in [`FORECAST_TIME`].
const SHORT_QUEUE: usize = 1000;
const FORECAST_TIME: Duration = Duration::from_secs(1);

/// What a worker with a pod counts as, for the tenants on a path.
pub(crate) enum Charge {
    Running(Vec<Name>, Usage),
    /// With its place in the order, unless something other than quota holds it.
    Queued(Vec<Name>, Option<Waiting>),
}

/// A gated pod that only quota holds.
pub(crate) struct Waiting {
    pub tenant: Arc<EffectiveTenant>,
    pub usage: Usage,
    pub job: Job,
    /// Its last turn ended in a deferral.
    pub was_deferred: bool,
}

/// Each job in the order, after the number of jobs that are ahead of it.
pub(crate) type Positions = Arc<HashMap<WorkerId, (usize, Job)>>;

#[derive(Default)]
pub(super) struct Accounts {
    pub ledger: Ledger,
    /// Counts the pods that are gated, or are about to be.
    pub queued: Ledger,
    pub arrivals: Arrivals,
    /// Counts those whose turn has come. They are in the ledger already.
    pub releasing: Ledger,
    /// By top-level tenant.
    pub queues: HashMap<Name, QuotaQueue>,
    /// Which of those each job is in.
    tops: HashMap<JobKey, Name>,
    pub callers: HashMap<JobKey, oneshot::Sender<()>>,
    pub tickets: u64,
    /// The queues in which a gated pod is next.
    pub ready: HashSet<Name>,
    forecasts: HashMap<Name, (Instant, Positions)>,
}

impl Accounts {
    pub fn join(&mut self, tenant: &Arc<EffectiveTenant>, usage: Usage, job: Job) {
        self.queue_for(tenant, &job).join(tenant, usage, job);
    }

    /// The queue that `job` is about to join.
    fn queue_for(&mut self, tenant: &EffectiveTenant, job: &Job) -> &mut QuotaQueue {
        if self.tops.get(&job.key).is_some_and(|top| top != tenant.top()) {
            self.leave(job.key);
        }
        self.tops.insert(job.key, tenant.top().clone());
        self.queues.entry(tenant.top().clone()).or_default()
    }

    /// Returns the queue that it was in.
    pub fn leave(&mut self, key: JobKey) -> Option<Name> {
        let top = self.tops.remove(&key)?;
        self.queues.get_mut(&top)?.leave(key);
        Some(top)
    }

    /// Returns the queues in which something may be able to start now.
    pub fn set_charge(&mut self, id: WorkerId, charge: Option<Charge>) -> [Option<Name>; 2] {
        let key = JobKey { id, ticket: None };
        self.arrivals.remove(id);
        match charge {
            Some(Charge::Queued(..)) if self.releasing.has(id) => [None, None],
            Some(Charge::Queued(path, job)) => {
                let (top, freed) = (path.first().cloned(), self.ledger.release(id));
                self.queued.charge(id, path, Usage::WORKER);
                match job {
                    Some(Waiting { tenant, usage, job, was_deferred: true }) => {
                        self.queue_for(&tenant, &job).join_after_deferral(&tenant, usage, job)
                    }
                    Some(Waiting { tenant, usage, job, .. }) => self.join(&tenant, usage, job),
                    None => _ = self.leave(key),
                }
                [freed, top]
            }
            Some(Charge::Running(path, usage)) => {
                self.queued.release(id);
                // A resize, or a tenant's move, may leave room.
                let freed = self.ledger.release_unless_charged(id, &path, usage);
                self.ledger.charge(id, path, usage);
                [freed, self.leave(key)]
            }
            None => {
                self.queued.release(id);
                [self.ledger.release(id), self.leave(key)]
            }
        }
    }

    /// Serves a queue in order. Gated pods are added to `released` if that is given, and else the first of them ends the serving.
    pub fn serve(&mut self, top: &Name, mut released: Option<&mut Vec<WorkerId>>, now: Timestamp) {
        let Some(queue) = self.queues.get_mut(top) else { return };
        let most = if (self.releasing.workers() as u128) < RELEASES { RELEASES } else { RELEASES_WHEN_BUSY };
        released.take_if(|_| self.releasing.count(top) > most / 2);
        while let Some(decision @ (Decision::Start(key) | Decision::Refuse(key) | Decision::AskAgain(key))) =
            queue.decide(&self.ledger, now)
        {
            if key.ticket.is_none() {
                let Some(released) = released.as_mut().filter(|_| self.releasing.count(top) < most) else {
                    self.ready.insert(top.clone());
                    return;
                };
                self.releasing.charge(key.id, vec![top.clone()], Usage::WORKER);
                released.push(key.id);
            }
            self.tops.remove(&key);
            // A caller that is refused finds out why when it tries again.
            match (decision, self.callers.remove(&key)) {
                (Decision::Start(_), caller) => {
                    queue.start(key, &mut self.ledger);
                    caller.map(|caller| caller.send(()));
                }
                (Decision::Refuse(_) | Decision::AskAgain(_), _) => _ = queue.leave(key),
            }
        }
        self.ready.remove(top);
        if queue.count() == 0 {
            self.queues.remove(top);
            self.forecasts.remove(top);
        }
    }

    /// Gives a gated pod its turn, wherever it is in the order. Says whether it was there.
    pub fn start_out_of_order(&mut self, id: WorkerId) -> bool {
        let key = JobKey { id, ticket: None };
        let Some(top) = self.tops.remove(&key) else { return false };
        self.queues.get_mut(&top).into_iter().for_each(|queue| queue.start(key, &mut self.ledger));
        self.releasing.charge(id, vec![top], Usage::WORKER);
        true
    }

    /// Has each job go by its tenant as it is now. The jobs of one that has gone leave.
    pub fn follow_tenants(&mut self, tenants: impl Fn(&Name) -> Option<Arc<EffectiveTenant>>) {
        let is_outdated =
            |old: &Arc<EffectiveTenant>| tenants(&old.name).is_none_or(|now| !Arc::ptr_eq(old, &now));
        let outdated = self.queues.values().filter(|queue| queue.tenants().any(is_outdated));
        for (name, usage, job) in outdated.flat_map(QuotaQueue::jobs).collect::<Vec<_>>() {
            match tenants(&name) {
                Some(tenant) => self.join(&tenant, usage, job),
                None => _ = (self.leave(job.key), self.callers.remove(&job.key)),
            }
        }
    }

    /// Unless they have to be `exact`, those in a long queue may be a little old.
    pub fn positions(&mut self, top: &Name, exact: bool) -> Positions {
        let Some(queue) = self.queues.get(top) else { return Positions::default() };
        let is_recent = |(at, _): &&(Instant, Positions)| {
            !exact && queue.count() > SHORT_QUEUE && at.elapsed() < FORECAST_TIME
        };
        if let Some((_, positions)) = self.forecasts.get(top).filter(is_recent) {
            return positions.clone();
        }
        let positions: Positions = Arc::new(
            queue
                .order(&self.ledger)
                .into_iter()
                .enumerate()
                .map(|(ahead, job)| (job.key.id, (ahead, job)))
                .collect(),
        );
        self.forecasts.insert(top.clone(), (Instant::now(), positions.clone()));
        positions
    }
}
