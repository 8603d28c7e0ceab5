//! One pool's part of a plan: which of its workers are due, and what it lacks.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::{Action, Plan, PlanInput, PoolState};
use crate::{
    config::Cause,
    marks::Drain,
    pool::{Member, Phase, allowance::BudgetAllowance},
    state::{Outcome, Reason},
    value::{WorkerId, duration},
};

pub(super) const OPTED_OUT: &str = "it has opted out of disruption";

/// How long a worker that was sent to one node may wait for room there.
const PINNED_PATIENCE: Duration = Duration::from_secs(30);
/// The most workers that a pool has starting at once.
const MAX_STARTING: usize = 500;

pub(in crate::pool) struct Round<'a> {
    pub input: &'a PlanInput<'a>,
    pub state: &'a PoolState<'a>,
    /// As they will be once the plan so far is carried out.
    pub members: Vec<Member>,
    pub warm: usize,
    /// Those that have an action or a hold already.
    pub settled: HashSet<WorkerId>,
    /// Those whose replacements the node that they were moved to doesn't take.
    pub(super) stranded: HashSet<WorkerId>,
    allowance: BudgetAllowance<'a>,
}

impl<'a> Round<'a> {
    pub(super) fn begin(
        input: &'a PlanInput<'a>,
        state: &'a PoolState<'a>,
        mut members: Vec<Member>,
        plan: &mut Plan,
    ) -> Self {
        // Idle ones first, since a busy one holds its place in the budget for as long as its job takes.
        members.sort_by_key(|member| (!member.is_idle(), member.is_healthy, member.created, member.id));
        let (mut settled, mut stranded) = (HashSet::new(), HashSet::new());
        members.retain(|member| {
            let Some(outcome) = hopeless(input, member) else { return true };
            stranded.extend(member.replaces.filter(|_| outcome.reason == Reason::Underutilized));
            plan.actions.push(Action::Abandon(member.id, outcome));
            false
        });
        for member in
            members.iter_mut().filter(|member| member.drain.is_none() && member.phase != Phase::Going)
        {
            let Some(why) = input.departure(member) else { continue };
            let drain = Drain::new(Cause::Interrupted, why, input.now);
            if member.is_idle() {
                plan.actions.push(Action::Drain(member.id, drain.clone()));
                settled.insert(member.id);
            }
            member.drain = Some(drain);
        }
        let allowance = BudgetAllowance::new(&state.pool.disruption, &members, input.now);
        let warm = state.pool.warm_at(input.now) as usize;
        let mut round = Self { input, state, members, warm, settled, stranded, allowance };
        round.drain_each(Cause::Expired, Self::expired, plan);
        round.drain_each(Cause::Drifted, |_, member| drifted(member), plan);
        round.remove_surplus(plan);
        round
    }

    fn expired(&self, member: &Member) -> Option<String> {
        let expiry = member.expiry(self.state.pool.disruption.expire_after);
        let age = Duration::from_secs(expiry.duration_since(member.created).as_secs().unsigned_abs());
        (self.input.now >= expiry).then(|| format!("The worker is older than {}", duration::print(age)))
    }

    fn drain_each(&mut self, cause: Cause, why: fn(&Self, &Member) -> Option<String>, plan: &mut Plan) {
        for at in 0..self.members.len() {
            let member = &self.members[at];
            let is_open = member.drain.is_none() && (member.is_idle() || member.phase == Phase::Busy);
            if let Some(why) = why(self, member).filter(|_| is_open) {
                self.drain(at, Drain::new(cause, &why, self.input.now), plan);
            }
        }
    }

    /// Marks the member at this index, unless something holds it back. Says whether it did.
    pub fn drain(&mut self, at: usize, drain: Drain, plan: &mut Plan) -> bool {
        let (pool, member) = (self.state.pool, &self.members[at]);
        let needs_another = member.is_warm(self.input.now) && drain.cause != Cause::Empty;
        let verdict = match self.backoff().filter(|_| needs_another) {
            _ if member.is_protected => Err(OPTED_OUT.to_owned()),
            // To mark it would gain nothing, and use up the budget.
            _ if member.phase == Phase::Busy && !pool.reuse && pool.disruption.grace.is_none() => {
                Err("its job, after which it is retired anyway".to_owned())
            }
            Some(why) => Err(why),
            None => self.allowance.take(drain.cause, member),
        };
        let id = member.id;
        match verdict {
            Ok(()) => {
                // An earlier cause may have been held back.
                if !self.settled.insert(id) {
                    plan.holds.retain(|hold| hold.worker != id);
                }
                plan.actions.push(Action::Drain(id, drain.clone()));
                self.members[at].drain = Some(drain);
                return true;
            }
            Err(by) if self.settled.insert(id) => plan.hold(id, &drain, by),
            Err(_) => {}
        }
        false
    }

    /// Why no worker that would need a replacement is marked now: the pool is paused, or trying with one.
    fn backoff(&self) -> Option<String> {
        let backoff = self.state.backoff.as_ref()?;
        let is_trying =
            || self.members.iter().any(|m| m.phase == Phase::Starting || (m.is_idle() && m.drain.is_some()));
        (self.input.now < backoff.until || (!backoff.is_over && is_trying()))
            .then(|| format!("the pool can't start workers: {}", backoff.message))
    }

    pub fn count(&self, is_counted: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|member| is_counted(member)).count()
    }

    pub fn warm_now(&self) -> usize {
        self.count(|member| member.is_warm(self.input.now))
    }

    /// Whether it has been idle for long enough to be consolidated.
    pub fn is_at_rest(&self, member: &Member) -> bool {
        let wait = self.state.pool.disruption.consolidate_after;
        let has_waited =
            |since: jiff::Timestamp| since.checked_add(wait).is_ok_and(|due| due <= self.input.now);
        member.drain.is_none() && matches!(member.phase, Phase::Idle(since) if has_waited(since))
    }

    /// Those on the emptiest nodes go first. One that can't be claimed is always one too many.
    fn remove_surplus(&mut self, plan: &mut Plan) {
        let (now, mut spare) = (self.input.now, self.warm_now().saturating_sub(self.warm));
        let is_due = |member: &Member| self.is_at_rest(member) && (spare > 0 || !member.is_warm(now));
        let mut order: Vec<_> = (0..self.members.len()).filter(|at| is_due(&self.members[*at])).collect();
        if order.is_empty() {
            return;
        }
        let mut crowds = HashMap::<_, usize>::new();
        self.input.members.iter().for_each(|member| *crowds.entry(&member.node).or_default() += 1);
        order.sort_by_cached_key(|at| {
            let member = &self.members[*at];
            (member.is_protected, member.is_warm(now), crowds.get(&member.node).copied(), member.node.clone())
        });
        for at in order {
            let why = match self.members[at].is_warm(now) {
                true if spare == 0 => break,
                true => {
                    spare -= 1;
                    format!("The pool has more than {} idle workers", self.warm)
                }
                false => "The worker is idle, and in no state to be claimed".to_owned(),
            };
            self.drain(at, Drain::new(Cause::Empty, &why, now), plan);
        }
    }

    /// How many more workers `max` leaves room for.
    pub(super) fn room(&self) -> usize {
        (self.state.pool.max as usize).saturating_sub(self.count(Member::takes_room))
    }

    /// Takes the draining workers a step on, and makes what the pool lacks.
    pub(super) fn finish(self, plan: &mut Plan) {
        let (unreplaced, restored) = self.advance(plan);
        let starting = self.count(|member| member.phase == Phase::Starting);
        let lacking = self.warm.saturating_sub(self.warm_now() + starting + restored);
        let pace = match &self.state.backoff {
            Some(backoff) if self.input.now < backoff.until => 0,
            Some(backoff) if !backoff.is_over => 1,
            _ => MAX_STARTING,
        };
        let count = lacking.min(self.room().saturating_sub(restored)).min(pace.saturating_sub(starting));
        let olds = unreplaced.into_iter().map(Some).chain(std::iter::repeat(None));
        plan.actions.extend(olds.take(count).map(|old| {
            Action::Create {
                pool: self.state.pool.id(),
                replaces: old.map(|old| old.id),
                node: old
                    .filter(|old| self.input.departure(old).is_none())
                    .and_then(|old| old.drain.as_ref()?.target.clone()),
            }
        }));
    }
}

fn drifted(member: &Member) -> Option<String> {
    let fields = member.drifted.as_ref().filter(|fields| !fields.is_empty())?;
    Some(format!("The pod would differ today in {}", fields.join(", ")))
}

/// How a worker that is still starting ends, if it is not worth waiting for. It was never in service, so no budget applies.
fn hopeless(input: &PlanInput<'_>, member: &Member) -> Option<Outcome> {
    let is_stuck = || {
        let is_moved = |old: &Member| {
            Some(old.id) == member.replaces && old.drain.as_ref().is_some_and(|d| d.target.is_some())
        };
        member.created.checked_add(PINNED_PATIENCE).is_ok_and(|due| due <= input.now)
            && input.members.iter().any(is_moved)
    };
    let notice = member.drain.as_ref().map(|drain| drain.message.as_str());
    match (notice.or(input.departure(member)), drifted(member)) {
        _ if member.phase != Phase::Starting => None,
        (Some(why), _) => Some(Outcome::new(Reason::Interrupted, why)),
        (None, Some(why)) if !member.is_healthy && !member.is_protected => {
            Some(Outcome::new(Reason::Drifted, why))
        }
        _ if member.is_unschedulable && is_stuck() => {
            Some(Outcome::new(Reason::Underutilized, "The node that the worker was moved to doesn't take it"))
        }
        _ => None,
    }
}
