//! What a worker's task does next: record, delete, wait or finish.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    state::{Outcome, Reason, WorkerStatus},
    status::{NodeHealth, PodFacts},
};

/// How long sidecars may outlive their worker.
const SIDECAR_GRACE: Duration = Duration::from_secs(10);

/// Every admitted pod under a quota passes through the queue. Only a longer wait than this is worth an Event.
const BRIEF_WAIT: Duration = Duration::from_secs(2);

/// A worker at one moment, as one process sees it.
#[derive(Debug, Clone)]
pub struct WorkerSnapshot {
    /// Its pod.
    pub facts: Arc<PodFacts>,
    /// The classifier's status.
    pub proposed: WorkerStatus,
    /// When the classifier has to look again.
    pub due: Option<Timestamp>,
    /// The outcome that callers have been told.
    pub published: Option<Outcome>,
    /// How its node is doing.
    pub node: NodeHealth,
    /// From when its process can't be running, if it has ended.
    pub stopped_by: Option<Timestamp>,
    /// How long its pod stays after it has finished.
    pub time_to_live: Duration,
    /// Its id was destroyed before its pod was known.
    pub is_cancelled: bool,
    /// Whether this process may delete its pod unasked.
    pub may_delete: bool,
    /// Whether this process writes outcomes. A standby does too, since none is reported before it is on the pod.
    pub may_record: bool,
    /// Whether the role may patch pods.
    pub may_patch: bool,
    /// The record of its ending has been looked for since its pod went.
    pub has_read_record: bool,
    /// Its Events have been read since it exited.
    pub has_read_events: bool,
}

/// One thing to do for a worker.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Ask the cluster for the record of its ending, which another process may have written.
    ReadRecord,
    /// Read its Events, since their watch may lag behind the pod's.
    ReadEvents,
    /// Note on its pod, and say in an Event, that somebody else has removed our gate.
    NoteRemovedGate,
    /// Keep the end of its log, while its node has it.
    KeepLastLines,
    /// Tell callers this status.
    Publish(WorkerStatus),
    /// Say in an Event, on another tool's pod and on its owner, why the pod is stuck.
    Explain(Reason, String),
    /// Make this outcome final. A pod that can't be patched is deleted if it is still running.
    Commit(Outcome),
    /// Write the Event that records this ending.
    WriteRecord(Outcome),
    /// Write a second such Event, since the first was written while its sidecars still ran.
    WriteStopRecord(Outcome),
    /// Record this ending, and delete the pod unless it has changed.
    DeleteIfUnchanged(Outcome),
    /// The same, whether or not it has changed.
    Delete(Outcome),
    /// Stop its sidecars by a deadline, which unlike a deletion leaves the logs.
    StopSidecars,
    /// End its charge, since its node may never confirm the deletion.
    ReleaseQuota,
    /// Start the time after which it is forgotten.
    Retire,
}

/// What follows a step's actions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Then {
    /// Ask again, with the status that `map-state` plugins make of the proposed one.
    Refine,
    /// Ask again with a new snapshot.
    Again,
    /// Nothing, until there is news or this time comes.
    Wait(Option<Timestamp>),
    /// Nothing more can happen to it.
    Finish,
}

impl Then {
    /// The same, but any wait ends by `time`.
    #[must_use]
    pub fn no_later_than(self, time: Option<Timestamp>) -> Self {
        match self {
            Self::Wait(due) => Self::Wait(due.into_iter().chain(time).min()),
            other => other,
        }
    }
}

/// The outcome of a worker that its caller has destroyed.
pub fn destroyed() -> Outcome {
    Outcome::new(Reason::Destroyed, "The control plane destroyed the worker")
}

/// The same, if it is known who asked.
pub fn destroyed_by(caller: Option<&str>) -> Outcome {
    caller.map_or_else(destroyed, |name| {
        Outcome::new(Reason::Destroyed, format!("The worker was destroyed by {name}"))
    })
}

/// The moment that lies `time` after the worker finished.
pub fn after_finishing(facts: &PodFacts, time: Duration) -> Timestamp {
    facts.finished_at().unwrap_or(facts.created).checked_add(time).unwrap_or(Timestamp::MAX)
}

/// What to do for the worker at `now`, in order, and what follows. `refined` answers [`Then::Refine`].
pub fn next_step(
    worker: &WorkerSnapshot,
    refined: Option<WorkerStatus>,
    now: Timestamp,
) -> (Vec<Action>, Then) {
    let (facts, is_open) = (&*worker.facts, worker.facts.outcome.is_none());
    let status = match (&worker.published, refined) {
        (Some(outcome), _) => return clean_up(worker, outcome, now),
        (None, Some(status)) => status,
        _ if is_open && facts.gone && !worker.has_read_record => {
            return (vec![Action::ReadRecord], Then::Again);
        }
        // Another replica may have removed the pod already, for that very reason.
        _ if is_open
            && worker.is_cancelled
            && worker.may_record
            && !(facts.has_ended_itself() && facts.has_started()) =>
        {
            return (vec![Action::Commit(destroyed())], Then::Again);
        }
        _ if is_open && facts.may_hide_eviction() && !worker.has_read_events => {
            return (vec![Action::ReadEvents], Then::Again);
        }
        _ if worker.may_delete
            && worker.may_patch
            && facts.released().is_none()
            && facts.queued().is_none()
            && !facts.is_deleted() =>
        {
            return (vec![Action::NoteRemovedGate], Then::Again);
        }
        _ => return (Vec::new(), Then::Refine),
    };
    let Some(outcome) = status.state.outcome() else {
        // A destroy was cut short between its two writes.
        return match facts
            .outcome
            .clone()
            .filter(|_| (worker.may_delete || worker.is_cancelled) && !facts.is_deleted())
        {
            Some(outcome) => (vec![Action::Publish(status), Action::Delete(outcome)], Then::Again),
            None => {
                let (explanation, due) = explanation(worker, &status, now);
                (
                    [Action::Publish(status)].into_iter().chain(explanation).collect(),
                    Then::Wait(worker.due).no_later_than(due),
                )
            }
        };
    };
    let last = if worker.may_record && is_open {
        Action::Commit(outcome.clone())
    } else {
        Action::Publish(confirmed(worker, outcome, now).into())
    };
    (last_lines(worker, outcome).into_iter().chain([last]).collect(), Then::Again)
}

/// The Event for a live pod whose owner never asks us for its status, or when one will be due.
fn explanation(
    worker: &WorkerSnapshot,
    status: &WorkerStatus,
    now: Timestamp,
) -> (Option<Action>, Option<Timestamp>) {
    let facts = &worker.facts;
    if !(facts.is_foreign() && worker.may_delete) || facts.is_deleted() {
        return (None, None);
    }
    let due =
        facts.queued().and_then(|mark| mark.since.checked_add(BRIEF_WAIT).ok()).filter(|due| now < *due);
    let trouble =
        status.reason.clone().map(|reason| (reason, status.message.clone())).or_else(|| facts.last_restart());
    (trouble.filter(|_| due.is_none()).map(|(reason, message)| Action::Explain(reason, message)), due)
}

fn confirmed(worker: &WorkerSnapshot, outcome: &Outcome, now: Timestamp) -> Outcome {
    match &worker.facts.outcome {
        _ if outcome.confirmed_stopped => outcome.clone(),
        // Another process has seen its sidecars end.
        Some(recorded) if recorded.confirmed_stopped => recorded.clone(),
        _ if worker.stopped_by.is_some_and(|time| time <= now) => {
            Outcome { confirmed_stopped: true, ..worker.facts.with_late_failure(outcome.clone()) }
        }
        _ => outcome.clone(),
    }
}

fn last_lines(worker: &WorkerSnapshot, outcome: &Outcome) -> Option<Action> {
    (worker.may_record && outcome.is_failure()).then_some(Action::KeepLastLines)
}

/// Deletes the pod of a worker that has ended: at once if it might still run, else after its time to live.
fn clean_up(worker: &WorkerSnapshot, ended: &Outcome, now: Timestamp) -> (Vec<Action>, Then) {
    let (facts, outcome) = (&*worker.facts, confirmed(worker, ended, now));
    let has_stopped = outcome.confirmed_stopped;
    let is_news =
        has_stopped && facts.has_sidecars() && facts.outcome.as_ref().is_some_and(|it| !it.confirmed_stopped);
    let record = (is_news && worker.may_delete).then(|| Action::WriteStopRecord(outcome.clone()));
    let mut actions = Vec::from_iter(
        record.into_iter().chain([Action::Publish(outcome.into())]).chain(last_lines(worker, ended)),
    );
    if facts.gone {
        actions.push(Action::Retire);
    } else if facts.is_deleted() && matches!(worker.node, NodeHealth::Silent(_)) {
        actions.push(Action::ReleaseQuota);
    }
    actions.extend((facts.is_deleted() && worker.may_delete).then(|| Action::WriteRecord(ended.clone())));
    let [expiry, sidecars_end] =
        [worker.time_to_live, SIDECAR_GRACE].map(|time| after_finishing(facts, time));
    let then = if facts.gone && has_stopped {
        Then::Finish
    } else if facts.is_deleted()
        || !worker.may_delete
        || (facts.is_foreign() && ended.reason != Reason::Destroyed)
    {
        Then::Wait(None)
    } else if !facts.has_ended_itself() || ended.reason == Reason::Destroyed || now >= expiry {
        actions.push(Action::DeleteIfUnchanged(ended.clone()));
        Then::Again
    } else if !facts.is_finished() && now < sidecars_end {
        Then::Wait(Some(expiry.min(sidecars_end)))
    } else {
        actions.extend((!facts.is_finished() && worker.may_patch).then_some(Action::StopSidecars));
        Then::Wait(Some(expiry))
    };
    (actions, then.no_later_than(worker.stopped_by.filter(|_| !has_stopped)))
}
