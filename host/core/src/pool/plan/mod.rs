//! The planner: from the workers, pools and nodes of one moment to what should be done.

mod consolidate;
mod draining;
mod round;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use self::round::Round;
use super::{Member, NodeInfo, NodeRequirements, OtherPods, Phase, StartBackoff};
use crate::{
    config::{Cause, WorkerPool},
    marks::Drain,
    state::{Outcome, Reason},
    value::{PoolId, WorkerId},
};

/// A pool at one moment.
#[derive(Debug, Clone)]
pub struct PoolState<'a> {
    /// Its document.
    pub pool: &'a WorkerPool,
    /// Its latest failure.
    pub backoff: Option<StartBackoff>,
    /// What its next pod would ask of a node, if that is known.
    pub needs: Option<NodeRequirements>,
}

/// Everything that is planned by.
#[derive(Debug, Clone, Default)]
pub struct PlanInput<'a> {
    /// The time.
    pub now: Timestamp,
    /// The pools that can be acted on.
    pub pools: Vec<PoolState<'a>>,
    /// Pools that no longer exist. The workers of any other that isn't listed are only ever interrupted.
    pub removed: BTreeSet<PoolId>,
    /// Every worker that hasn't ended, and every one that a pool is creating.
    pub members: Vec<Member>,
    /// The nodes, by name.
    pub nodes: BTreeMap<&'a str, &'a NodeInfo>,
    /// What else runs on them, where that is known.
    pub other_pods: BTreeMap<String, OtherPods>,
}

/// One thing to do.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Make a worker for the pool.
    Create {
        /// The pool.
        pool: PoolId,
        /// The worker whose place it takes.
        replaces: Option<WorkerId>,
        /// The only node that it may run on.
        node: Option<String>,
    },
    /// Mark the worker as draining.
    Drain(WorkerId, Drain),
    /// Put a draining worker back in service, for this reason.
    Restore(WorkerId, String),
    /// Evict a draining worker.
    Evict(WorkerId),
    /// End a worker that never came into service.
    Abandon(WorkerId, Outcome),
}

/// What keeps a worker that is due from its next step.
#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    /// The worker.
    pub worker: WorkerId,
    /// Why it is due, in a word.
    pub cause: Cause,
    /// The same in a sentence.
    pub message: String,
    /// What holds it back.
    pub by: String,
}

/// What to do now, and what has to wait.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// What to do. A worker has at most one action.
    pub actions: Vec<Action>,
    /// What has to wait.
    pub holds: Vec<Hold>,
    /// Nodes whose other pods have to be counted before workers are moved from or to them.
    pub uncounted: BTreeSet<String>,
}

impl Plan {
    fn hold(&mut self, worker: WorkerId, drain: &Drain, by: impl Into<String>) {
        self.holds.push(Hold { worker, cause: drain.cause, message: drain.message.clone(), by: by.into() });
    }
}

impl PlanInput<'_> {
    fn departure(&self, member: &Member) -> Option<&str> {
        self.nodes.get(member.node.as_deref()?)?.departure.as_deref()
    }
}

/// Decides: interruption, then expiration, drift and consolidation, then what the pools lack.
pub fn plan(input: &PlanInput<'_>) -> Plan {
    let (mut plan, mut pooled) = (Plan::default(), BTreeMap::new());
    pooled.extend(input.pools.iter().map(|state| (state.pool.id(), Vec::new())));
    for member in &input.members {
        let own = member.pool.as_ref().and_then(|pool| pooled.get_mut(pool));
        match own {
            Some(own) => own.push(member.clone()),
            None => alone(input, member, &mut plan),
        }
    }
    let members = |state: &PoolState<'_>| pooled.remove(&state.pool.id()).unwrap_or_default();
    let each = input.pools.iter().zip(input.pools.iter().map(members));
    let mut rounds: Vec<_> =
        each.map(|(state, members)| Round::begin(input, state, members, &mut plan)).collect();
    consolidate::move_idle(input, &mut rounds, &mut plan);
    rounds.into_iter().for_each(|round| round.finish(&mut plan));
    plan
}

/// A worker that no pool will replace.
fn alone(input: &PlanInput<'_>, member: &Member, plan: &mut Plan) {
    let is_orphan = member.pool.as_ref().is_some_and(|pool| input.removed.contains(pool));
    let interrupted = input.departure(member).map(|why| Drain::new(Cause::Interrupted, why, input.now));
    let due = interrupted.or(is_orphan.then(|| Drain::new(Cause::Empty, "Its pool was removed", input.now)));
    match (member.phase, &member.drain, due) {
        (Phase::Going, ..) => {}
        (_, Some(drain), _) if draining::is_called_off(input, member, drain) => {
            plan.actions.push(Action::Restore(member.id, "Its node is no longer going away".into()));
        }
        (Phase::Starting, ..) if is_orphan => {
            plan.actions
                .push(Action::Abandon(member.id, Outcome::new(Reason::Empty, "Its pool was removed")));
        }
        (Phase::Idle(_), Some(drain), None) if drain.cause != Cause::Interrupted => {
            plan.actions.push(Action::Restore(member.id, "Its pool can't replace it now".into()));
        }
        (Phase::Idle(_), Some(_), _) => plan.actions.push(Action::Evict(member.id)),
        (Phase::Idle(_), None, Some(drain)) if member.is_protected && drain.cause == Cause::Empty => {
            plan.hold(member.id, &drain, round::OPTED_OUT);
        }
        (Phase::Idle(_), None, Some(drain)) => plan.actions.push(Action::Drain(member.id, drain)),
        (_, recorded, due) => {
            recorded.iter().chain(&due).take(1).for_each(|drain| plan.hold(member.id, drain, draining::JOB));
        }
    }
}
