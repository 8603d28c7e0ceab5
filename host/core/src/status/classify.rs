//! Proposes a worker's status from what is known of its pod.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Activity, PodEvent, PodFacts, ending,
    facts::Run,
    waiting::{self, Wait},
};
use crate::{
    config::ResolvedTimeouts,
    state::{Outcome, Reason, WorkerState, WorkerStatus},
    value::duration,
};

/// What is known of a pod's node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NodeHealth {
    /// Nothing, so the pod's own conditions have to tell.
    #[default]
    Unknown,
    /// Its kubelet reports.
    Heard,
    /// Its kubelet hasn't reported since this time.
    Silent(Timestamp),
}

/// Everything that a status is decided on.
#[derive(Debug, Clone, Copy)]
pub struct Observation<'a> {
    /// The pod.
    pub pod: &'a PodFacts,
    /// Its Events, oldest first.
    pub events: &'a [PodEvent],
    /// Its node.
    pub node: NodeHealth,
    /// Why that node is going away, if it is.
    pub departure: Option<&'a str>,
    /// Its tenant's time-outs.
    pub timeouts: &'a ResolvedTimeouts,
    /// The time, or `None` while time-outs are paused.
    pub now: Option<Timestamp>,
}

/// A proposed status.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    /// The status.
    pub status: WorkerStatus,
    /// When it changes if nothing else does.
    pub due: Option<Timestamp>,
}

/// A live status, and the outcome that follows if it lasts until a given time.
struct Live {
    status: WorkerStatus,
    expiry: Option<(Timestamp, Outcome)>,
}

fn after(since: Timestamp, time: Duration) -> Timestamp {
    since.checked_add(time).unwrap_or(Timestamp::MAX)
}

/// Decides a worker's status. An outcome recorded on the pod stands.
pub fn classify(seen: Observation<'_>) -> Verdict {
    let evicted = ending::with_eviction(seen.pod, seen.events);
    let pod = evicted.as_ref().unwrap_or(seen.pod);
    let seen = Observation { pod, ..seen };
    let over = |outcome: Outcome| {
        let has_just_stopped = !outcome.confirmed_stopped && pod.has_stopped_whole();
        let outcome = if has_just_stopped {
            Outcome { confirmed_stopped: true, ..pod.with_late_failure(outcome) }
        } else {
            outcome
        };
        Verdict { status: outcome.into(), due: None }
    };
    let Live { status, expiry } = match &pod.outcome {
        Some(outcome) if outcome.reason != Reason::Destroyed => return over(outcome.clone()),
        Some(destroyed) if pod.gone || pod.has_stopped() || pod.is_finished() => {
            return over(Outcome { exit_code: pod.worker.exit_code(), ..destroyed.clone() });
        }
        Some(destroyed) => terminating(seen, destroyed.clone()),
        None => match ending::outcome(pod) {
            Some(outcome) => match (ending::unexplained_since(pod), pod.finishing()) {
                (Some(since), _) => unexplained(since, outcome),
                (None, Some((name, due))) => {
                    let message = format!("The worker has exited, and sidecar `{name}` is finishing");
                    Live {
                        status: WorkerStatus::live(WorkerState::Terminating, None, message),
                        expiry: Some((due, outcome)),
                    }
                }
                (None, None) => return over(outcome),
            },
            // Its owner decides when to give up on it.
            None if pod.is_foreign() && !pod.is_deleted() => Live { expiry: None, ..live(seen) },
            None => live(seen),
        },
    };
    match expiry {
        Some((due, outcome)) if due == Timestamp::MIN || seen.now.is_some_and(|now| now >= due) => {
            over(outcome)
        }
        expiry => Verdict { status, due: expiry.map(|(due, _)| due) },
    }
}

/// The job's exit counts as its own `outcome` unless the node soon says otherwise.
fn unexplained(since: Timestamp, outcome: Outcome) -> Live {
    let message = "The pod has stopped, and its node has yet to say why";
    let status = WorkerStatus::live(WorkerState::Terminating, None, message);
    Live { status, expiry: Some((after(since, Duration::from_secs(30)), outcome)) }
}

fn silent_since(seen: Observation<'_>) -> Option<Timestamp> {
    match (seen.node, seen.pod.unready) {
        (NodeHealth::Silent(since), _) => Some(since),
        // Only the node controller marks a pod unready whose containers are all ready.
        (NodeHealth::Unknown, Some((since, true))) => Some(since),
        _ => None,
    }
}

/// A pod that is being deleted ends as `outcome` even if its node never confirms that.
fn terminating(seen: Observation<'_>, outcome: Outcome) -> Live {
    let status = WorkerStatus::live(WorkerState::Terminating, Some(outcome.reason.clone()), &outcome.message);
    let since = silent_since(seen).into_iter().chain(seen.pod.deletion.map(|deletion| deletion.due)).min();
    let outcome = if outcome.reason == Reason::Destroyed || seen.node == NodeHealth::Heard {
        outcome
    } else {
        Outcome::new(Reason::NodeLost, "The pod was deleted, and its node never confirmed that it stopped")
    };
    Live { status, expiry: since.map(|since| (after(since, seen.timeouts.node_lost), outcome)) }
}

fn live(seen: Observation<'_>) -> Live {
    let pod = seen.pod;
    let interruption = ending::interruption(pod).map(|interruption| interruption.outcome);
    if let Some(outcome) = interruption.as_ref().filter(|_| pod.is_deleted()) {
        return terminating(seen, outcome.clone());
    }
    let leaving = if pod.has_started() && pod.phase != "Unknown" {
        WorkerState::Draining
    } else {
        WorkerState::Creating
    };
    let unknown = (pod.phase == "Unknown").then(|| pod.unready.map_or(pod.created, |(since, _)| since));
    if let Some(since) = silent_since(seen).or(unknown) {
        let message =
            format!("Node {} has been silent since {since}", pod.node.as_deref().unwrap_or_default());
        let expiry = (after(since, seen.timeouts.node_lost), Outcome::new(Reason::NodeLost, &message));
        return Live {
            status: WorkerStatus::live(leaving, Some(Reason::NodeLost), message),
            expiry: Some(expiry),
        };
    }
    if let Some((reason, message)) = pod.last_restart().filter(|_| pod.awaits_restart()) {
        let state = if pod.has_started() { WorkerState::Connecting } else { WorkerState::Creating };
        return Live { status: WorkerStatus::live(state, Some(reason), message), expiry: None };
    }
    match (pod.worker.run, interruption) {
        (Run::Running { .. }, Some(outcome)) => {
            Live { status: WorkerStatus::live(leaving, Some(outcome.reason), outcome.message), expiry: None }
        }
        (Run::Exited { .. }, _) if pod.is_foreign() => {
            let message = "The main container has ended, and others of the pod haven't";
            Live { status: WorkerStatus::live(WorkerState::Busy, None, message), expiry: None }
        }
        (Run::Running { since, ready }, None) => {
            let live = with_sidecar_trouble(running(seen, since, ready), pod);
            Live { status: draining(seen).unwrap_or(live.status), ..live }
        }
        _ => {
            let events: Vec<&PodEvent> = seen.events.iter().filter(|event| event.is_about(pod)).collect();
            waits(WorkerState::Creating, waiting::wait(pod, &events, seen.timeouts))
        }
    }
}

fn with_sidecar_trouble(Live { status, expiry }: Live, pod: &PodFacts) -> Live {
    let Some(trouble) = pod.sidecar_trouble() else { return Live { status, expiry } };
    let told = |message: &str| format!("{message}, but {trouble}");
    Live {
        status: WorkerStatus::live(status.state, Some(Reason::SidecarFailed), told(&status.message)),
        expiry: expiry.map(|(due, outcome)| (due, Outcome::new(outcome.reason, told(&outcome.message)))),
    }
}

fn draining(seen: Observation<'_>) -> Option<WorkerStatus> {
    let recorded = seen.pod.marks.drain.as_ref().map(|drain| (drain.cause.into(), drain.message.as_str()));
    let (reason, message) = recorded.or(seen.departure.map(|why| (Reason::Interrupted, why)))?;
    Some(WorkerStatus::live(WorkerState::Draining, Some(reason), message))
}

fn waits(state: WorkerState, wait: Wait) -> Live {
    let status = WorkerStatus::live(state, wait.is_problem.then(|| wait.reason.clone()), &wait.message);
    let expiry = match wait.timeouts {
        // No time-out is involved, so this holds even while they are paused.
        _ if wait.reason == Reason::ImageInvalid => (Timestamp::MIN, Outcome::new(wait.reason, wait.message)),
        timeouts => {
            let message = format!("{} (given up after {})", wait.message, duration::print(timeouts));
            let reason = if wait.reason == Reason::Queued { Reason::QueueTimeout } else { wait.reason };
            (after(wait.since, timeouts), Outcome::new(reason, message))
        }
    };
    Live { status, expiry: Some(expiry) }
}

fn running(seen: Observation<'_>, since: Timestamp, ready: bool) -> Live {
    const UNREADY: &str = "The worker runs, and isn't ready";
    let pod = seen.pod;
    // A worker that has ever been ready may have a job, which no default may end.
    let is_unused = pod.activity.is_none() || (pod.marks.pool.is_some() && !pod.may_have_job());
    let never_ready = is_unused && pod.unready.is_some() && !pod.has_been_ready();
    let starting = |state, message: &str| {
        let (since, timeouts, message) = (pod.bound_at(), seen.timeouts.start, message.into());
        waits(state, Wait { reason: Reason::StartTimeout, is_problem: false, message, since, timeouts })
    };
    let (state, message) = match pod.activity {
        _ if never_ready => return starting(WorkerState::Connecting, UNREADY),
        _ if !ready => (WorkerState::Connecting, UNREADY),
        None if !pod.may_have_job() => {
            return starting(WorkerState::Ready, "The worker is ready, and waits to be marked idle");
        }
        _ if pod.marks.claim.is_some() => (WorkerState::Busy, "The worker is claimed"),
        Some(Activity::Busy) => (WorkerState::Busy, "The worker has a job"),
        _ => (WorkerState::Ready, "The worker is ready"),
    };
    let expiry = match (pod.activity, pod.idle_timeout) {
        (Some(Activity::Idle(since)), Some(timeout)) => {
            let message = format!("The worker was idle for {}", duration::print(timeout));
            Some((after(since, timeout), Outcome::new(Reason::IdleTimeout, message)))
        }
        // A worker that may be used again keeps its pod's deadline, since that can never be raised.
        _ => pod.marks.claim.as_ref().zip(pod.marks.job_time()).map(|(claim, time)| {
            let outcome = Outcome::new(Reason::DeadlineExceeded, "The job outlived its maximum lifetime");
            (after(claim.at.max(since), time), outcome)
        }),
    };
    Live { status: WorkerStatus::live(state, None, message), expiry }
}
