//! A worker, as the planner sees it.

use std::time::Duration;

use jiff::Timestamp;

use super::pod_patches::OVERTIME;
use crate::{
    marks::Drain,
    state::{Reason, WorkerState, WorkerStatus},
    status::{Activity, PodFacts},
    tenant::Usage,
    value::{PoolId, WorkerId},
};

/// What a worker is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It is a pool's, and has yet to be marked idle or claimed.
    Starting,
    /// It has had no job since this time.
    Idle(Timestamp),
    /// It may have a job.
    Busy,
    /// Its pod is being removed.
    Going,
}

/// A worker that hasn't ended.
#[derive(Debug, Clone)]
pub struct Member {
    /// Its id.
    pub id: WorkerId,
    /// Its pool, which may have been removed.
    pub pool: Option<PoolId>,
    /// What it is doing.
    pub phase: Phase,
    /// Whether it is ready, and nothing but a drain says that it should take no job.
    pub is_healthy: bool,
    /// Whether no node takes it.
    pub is_unschedulable: bool,
    /// Whether it has opted out of voluntary disruption.
    pub is_protected: bool,
    /// When it was created.
    pub created: Timestamp,
    /// The last time at which its pod's deadline leaves room for a job.
    pub last_claim: Option<Timestamp>,
    /// Its node.
    pub node: Option<String>,
    /// What it requests.
    pub usage: Usage,
    /// The fields that would differ today. `None` until that is known.
    pub drifted: Option<Vec<String>>,
    /// Why it is being taken out of service.
    pub drain: Option<Drain>,
    /// The worker whose place it takes.
    pub replaces: Option<WorkerId>,
}

impl Member {
    /// `None` if it has ended, or was destroyed: what the control plane does uses up no budget.
    pub fn of(pod: &PodFacts, status: &WorkerStatus) -> Option<Self> {
        if pod.gone || pod.outcome.is_some() || status.state.outcome().is_some() {
            return None;
        }
        let (marks, origin) = (&pod.marks, pod.marks.origin.as_deref());
        let phase = match pod.activity {
            _ if pod.is_deleted() || status.state == WorkerState::Terminating => Phase::Going,
            // A `map-state` plugin may know of a job too.
            _ if pod.may_have_job() || (status.state == WorkerState::Busy && pod.activity.is_some()) => {
                Phase::Busy
            }
            Some(Activity::Idle(since)) => Phase::Idle(since),
            _ => Phase::Starting,
        };
        // An agent may register before its pod is ready.
        let is_early = matches!(phase, Phase::Idle(_)) && !pod.has_been_ready() && marks.pool.is_some();
        let drain_reason = marks.drain.as_ref().map_or(Reason::Interrupted, |drain| drain.cause.into());
        let is_healthy = match status.state {
            WorkerState::Draining => status.reason == Some(drain_reason),
            ref state => matches!(state, WorkerState::Ready | WorkerState::Busy),
        };
        let kept = origin.and_then(|origin| origin.kept_seconds).map(Duration::from_secs);
        Some(Self {
            id: pod.id?,
            pool: marks.pool.clone().map(|name| PoolId::new(pod.tenant.clone(), name)),
            phase: if is_early { Phase::Starting } else { phase },
            is_healthy,
            is_unschedulable: status.reason == Some(Reason::Unschedulable),
            is_protected: marks.is_protected,
            created: pod.created,
            last_claim: pod
                .deadline
                .zip(kept)
                .map(|(end, kept)| end.checked_sub(kept).unwrap_or(Timestamp::MIN)),
            node: pod.node.clone(),
            usage: pod.usage,
            drifted: None,
            drain: marks.drain.as_deref().cloned(),
            replaces: origin.and_then(|origin| origin.replaces),
        })
    }

    /// One that a pool has begun to create.
    pub fn pending(
        id: WorkerId,
        pool: PoolId,
        phase: Phase,
        replaces: Option<WorkerId>,
        created: Timestamp,
    ) -> Self {
        let (is_healthy, is_unschedulable, is_protected, last_claim, node, usage, drifted, drain) =
            Default::default();
        let pool = Some(pool);
        Self {
            id,
            pool,
            phase,
            is_healthy,
            is_unschedulable,
            is_protected,
            created,
            last_claim,
            node,
            usage,
            drifted,
            drain,
            replaces,
        }
    }

    /// Whether it could be claimed at `now`, its node aside.
    pub fn is_warm(&self, now: Timestamp) -> bool {
        self.is_idle() && self.is_healthy && self.drain.is_none() && self.has_room(now)
    }

    /// Whether its pod's deadline leaves room for a job that begins at `now`.
    pub fn has_room(&self, now: Timestamp) -> bool {
        self.last_claim.is_none_or(|last| now <= last)
    }

    /// Whether it counts against its pool's `max`. An idle one that is being replaced doesn't.
    pub fn takes_room(&self) -> bool {
        self.phase != Phase::Going && !(self.is_idle() && self.drain.is_some())
    }

    /// Whether it has no job, and has been in service.
    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle(_))
    }

    /// After `age`, or early enough for an idle one to be replaced while it can still be claimed.
    pub(super) fn expiry(&self, age: Duration) -> Timestamp {
        let early = self.last_claim.filter(|_| self.is_idle()).map(|last| {
            let half = last.duration_since(self.created).unsigned_abs() / 2;
            last.checked_sub(half.min(Duration::from_secs(OVERTIME))).unwrap_or(last)
        });
        self.created.checked_add(age).unwrap_or(Timestamp::MAX).min(early.unwrap_or(Timestamp::MAX))
    }
}
