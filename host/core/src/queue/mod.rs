//! The order of the jobs that wait for quota, whether as gated pods or as creates in memory.

mod demand;
mod fairness;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use self::demand::Demand;
use crate::{
    tenant::{EffectiveTenant, Ledger, OverQuota, Usage},
    value::{Name, WorkerId},
};

/// Names a job that waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKey {
    /// Its worker.
    pub id: WorkerId,
    /// Tells apart the creates of that id that wait in memory. A gated pod has none.
    pub ticket: Option<u64>,
}

/// A job that waits. Within one tenant, jobs go in the order in which these compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    /// Higher ones go first.
    pub priority: Reverse<i32>,
    /// Then older ones do.
    pub since: Timestamp,
    /// Which job it is.
    pub key: JobKey,
    /// When it stops being overtaken at the latest, if its caller will give up.
    pub urgent_from: Option<Timestamp>,
}

/// What to do about one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// It fits, and it is its turn.
    Start(JobKey),
    /// It wouldn't fit even if nothing were running.
    Refuse(JobKey),
    /// It doesn't fit, and its last turn ended in a deferral. Its plugins are to be asked before any room is kept for it.
    AskAgain(JobKey),
}

/// One tenant's own jobs.
struct TenantJobs {
    tenant: Arc<EffectiveTenant>,
    /// If the first of a size doesn't fit, none of that size does. So a decision doesn't grow with their number.
    by_size: HashMap<Usage, BTreeSet<Job>>,
    /// When the oldest of those first jobs joined.
    oldest: Option<Timestamp>,
}

/// The jobs under one top-level tenant.
#[derive(Default)]
pub struct QuotaQueue {
    /// By each tenant's path, so that those under one parent lie together.
    tenants: BTreeMap<Vec<Name>, TenantJobs>,
    jobs: HashMap<JobKey, (Vec<Name>, Usage, Job)>,
    demand: Demand,
    /// When each tenant, and each tenant's own jobs, last had a turn. It settles ties.
    turns: HashMap<Name, Turns>,
    last_turn: u64,
    /// The job for which others have been held back. Its tenant stays first, however the shares change, until it or
    /// a job ahead of it has started.
    holder: Option<JobKey>,
    /// See [`Decision::AskAgain`].
    to_ask_again: BTreeSet<JobKey>,
}

#[derive(Clone, Copy, Default)]
struct Turns {
    branch: u64,
    own: u64,
}

/// The room that is kept at each tenant for jobs that may no longer be overtaken.
#[derive(Default)]
struct KeptRoom<'a>(HashMap<&'a Name, Usage>);

impl<'a> KeptRoom<'a> {
    /// Keeps it from the job's own tenant up to the one that is `full`. Above that, keeping it wouldn't help yet.
    fn keep(&mut self, tenant: &'a EffectiveTenant, usage: Usage, full: Option<&Name>) {
        for name in tenant.path().rev() {
            let kept = self.0.entry(name).or_default();
            *kept = *kept + usage;
            if Some(name) == full {
                break;
            }
        }
    }
}

impl TenantJobs {
    /// The first job of each size, in order.
    fn heads(&self) -> Vec<(&Job, Usage)> {
        let mut heads: Vec<_> =
            self.by_size.iter().filter_map(|(usage, jobs)| Some((jobs.first()?, *usage))).collect();
        heads.sort_unstable_by_key(|(job, _)| **job);
        heads
    }

    fn note_oldest(&mut self) {
        self.oldest = self.by_size.values().filter_map(|jobs| Some(jobs.first()?.since)).min();
    }

    fn is_overdue(&self, job: &Job, now: Timestamp) -> bool {
        let end = job.since.checked_add(self.tenant.timeouts.overtake).ok();
        end.into_iter().chain(job.urgent_from).any(|end| now >= end)
    }
}

impl QuotaQueue {
    /// Adds a job, in place of any with the same key.
    pub fn join(&mut self, tenant: &Arc<EffectiveTenant>, usage: Usage, job: Job) {
        let holder = self.holder;
        self.leave(job.key);
        self.holder = holder;
        let path: Vec<_> = tenant.path().cloned().collect();
        let new = || TenantJobs { tenant: tenant.clone(), by_size: HashMap::new(), oldest: None };
        let own = self.tenants.entry(path.clone()).or_insert_with(new);
        if !Arc::ptr_eq(&own.tenant, tenant) {
            for (size, job) in
                own.by_size.iter().flat_map(|(size, jobs)| jobs.iter().map(move |job| (*size, job)))
            {
                self.demand.remove(&own.tenant, size, job.key);
                self.demand.add(tenant, size, job.key);
            }
            own.tenant = tenant.clone();
        }
        own.by_size.entry(usage).or_default().insert(job);
        own.note_oldest();
        self.demand.add(tenant, usage, job.key);
        self.jobs.insert(job.key, (path, usage, job));
    }

    /// As [`join`](Self::join), for a job whose deferral has ended.
    pub fn join_after_deferral(&mut self, tenant: &Arc<EffectiveTenant>, usage: Usage, job: Job) {
        self.join(tenant, usage, job);
        self.to_ask_again.insert(job.key);
    }

    /// Takes a job out, and returns its tenant and its size.
    pub fn leave(&mut self, key: JobKey) -> Option<(Arc<EffectiveTenant>, Usage)> {
        let (path, usage, job) = self.jobs.remove(&key)?;
        let own = self.tenants.get_mut(&path)?;
        let (tenant, same_size) = (own.tenant.clone(), own.by_size.get_mut(&usage)?);
        same_size.remove(&job);
        same_size.is_empty().then(|| own.by_size.remove(&usage));
        own.note_oldest();
        own.by_size.is_empty().then(|| self.tenants.remove(&path));
        self.demand.remove(&tenant, usage, key);
        self.holder.take_if(|holder| *holder == key);
        self.to_ask_again.remove(&key);
        Some((tenant, usage))
    }

    /// Takes a job out, charges it, and counts its turn.
    pub fn start(&mut self, key: JobKey, ledger: &mut Ledger) {
        let [held, started] = [self.holder, Some(key)].map(|key| self.jobs.get(&key?));
        // Or a tenant could stay first for ever, by starting jobs of a higher priority in the room that is kept.
        if held.zip(started).is_some_and(|(held, started)| held.0 == started.0 && started.2 < held.2) {
            self.holder = None;
        }
        let Some((tenant, usage)) = self.leave(key) else { return };
        ledger.charge(key.id, tenant.path().cloned().collect(), usage);
        self.last_turn += 1;
        for name in tenant.path() {
            self.turns.entry(name.clone()).or_default().branch = self.last_turn;
        }
        self.turns.entry(tenant.name.clone()).or_default().own = self.last_turn;
    }

    /// How many jobs wait.
    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    /// The tenants that have jobs here, as they were when those joined.
    pub fn tenants(&self) -> impl Iterator<Item = &Arc<EffectiveTenant>> {
        self.tenants.values().map(|own| &own.tenant)
    }

    /// Every job with its tenant and its size, in no order.
    pub fn jobs(&self) -> impl Iterator<Item = (Name, Usage, Job)> {
        self.jobs.values().filter_map(|(path, usage, job)| Some((path.last()?.clone(), *usage, *job)))
    }

    /// What to do next, if anything can be done at `now`.
    ///
    /// Jobs are looked at in the [fair order](Self::order), and the first that fits starts. One that doesn't fit is overtaken
    /// until it has waited for `timeouts.overtake`. After that, room is kept for it.
    pub fn decide(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision> {
        let is_held = self.demand.is_held_at(self.tenants().next()?.top(), ledger);
        let (decision, holder) = if is_held { (None, None) } else { self.find_next(ledger, now) };
        self.holder = self.holder.or(holder);
        decision.or_else(|| self.to_ask_again.first().copied().map(Decision::AskAgain))
    }

    /// Also returns the first job whose room has held another back.
    fn find_next(&self, ledger: &Ledger, now: Timestamp) -> (Option<Decision>, Option<JobKey>) {
        let (mut kept, mut first_kept, mut holder) = (KeptRoom::default(), None, None);
        for own in self.tenants_in_order(ledger) {
            let mut keeps_room = false;
            for (job, usage) in own.heads() {
                let Err(why) = ledger.admits_beside(&kept.0, job.key.id, &own.tenant, usage) else {
                    return (Some(Decision::Start(job.key)), holder);
                };
                match own.tenant.could_ever_hold(usage) {
                    // A quota of no workers is a pause, which a caller may wait out.
                    Err(why) if why.what == "workers" && job.key.ticket.is_some() => continue,
                    Err(_) => return (Some(Decision::Refuse(job.key)), holder),
                    Ok(()) => {}
                }
                holder =
                    holder.or(first_kept.filter(|_| ledger.admits(job.key.id, &own.tenant, usage).is_ok()));
                if !keeps_room && self.is_owed_room(own, job, now) {
                    kept.keep(&own.tenant, usage, Some(&why.tenant));
                    (keeps_room, first_kept) = (true, first_kept.or(Some(job.key)));
                }
            }
        }
        (None, holder)
    }

    fn is_owed_room(&self, own: &TenantJobs, job: &Job, now: Timestamp) -> bool {
        own.is_overdue(job, now) && !self.to_ask_again.contains(&job.key)
    }

    /// Whether a create that doesn't wait fits beside the room that is kept at `now`.
    pub fn admits(
        &self,
        ledger: &Ledger,
        (id, tenant, usage): (WorkerId, &EffectiveTenant, Usage),
        now: Timestamp,
    ) -> Result<(), OverQuota> {
        let mut kept = KeptRoom::default();
        for own in self.tenants.values() {
            let is_due = |(job, size): &(&Job, Usage)| {
                self.is_owed_room(own, job, now)
                    && job.key.id != id
                    && own.tenant.could_ever_hold(*size).is_ok()
            };
            if let Some((job, size)) = own.heads().into_iter().find(is_due) {
                kept.keep(
                    &own.tenant,
                    size,
                    ledger.admits(job.key.id, &own.tenant, size).err().as_ref().map(|why| &why.tenant),
                );
            }
        }
        ledger.admits_beside(&kept.0, id, tenant, usage)
    }
}
