use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::json;

use super::{Action::*, *};
use crate::{
    state::{Outcome, Reason, WorkerState, WorkerStatus},
    status::{NodeHealth, PodFacts},
};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

/// A running worker, as the leader sees it.
fn running() -> WorkerSnapshot {
    with_state("Running", json!({"running": {"startedAt": at(1)}}))
}

/// One that exited at second 10, in a pod of this phase.
fn exited(phase: &str) -> WorkerSnapshot {
    with_state(phase, json!({"terminated": {"exitCode": 0, "finishedAt": at(10)}}))
}

fn with_state(phase: &str, state: serde_json::Value) -> WorkerSnapshot {
    let status = json!({"phase": phase, "containerStatuses": [{"name": "worker", "state": state}]});
    let pod = json!({"spec": {"nodeName": "a", "containers": [{"name": "worker"}]}, "status": status});
    WorkerSnapshot {
        facts: PodFacts::read(&pod).into(),
        proposed: WorkerStatus::live(WorkerState::Ready, None, ""),
        due: Some(at(500)),
        published: None,
        node: NodeHealth::Heard,
        stopped_by: None,
        time_to_live: Duration::from_secs(60),
        is_cancelled: false,
        may_delete: true,
        may_record: true,
        may_patch: true,
        has_read_record: false,
        has_read_events: false,
    }
}

fn changed(mut worker: WorkerSnapshot, change: impl FnOnce(&mut PodFacts)) -> WorkerSnapshot {
    change(Arc::make_mut(&mut worker.facts));
    worker
}

fn ended(reason: Reason) -> Outcome {
    Outcome { confirmed_stopped: true, ..Outcome::new(reason, "") }
}

/// What follows the publishing of a worker that has ended.
fn after_end(worker: &WorkerSnapshot, outcome: &Outcome, second: i64) -> (Vec<Action>, Then) {
    let (mut actions, then) =
        next_step(&WorkerSnapshot { published: Some(outcome.clone()), ..worker.clone() }, None, at(second));
    assert!(matches!(actions.remove(0), Publish(_)));
    (actions, then)
}

#[test]
fn a_live_worker_is_refined_published_and_waited_for() {
    let worker = running();
    assert_eq!(next_step(&worker, None, at(2)), (vec![], Then::Refine));
    let status = worker.proposed.clone();
    assert_eq!(
        next_step(&worker, Some(status.clone()), at(2)),
        (vec![Publish(status)], Then::Wait(Some(at(500))))
    );
}

#[test]
fn an_outcome_is_on_the_pod_before_anyone_is_told() {
    let (worker, failed) = (exited("Failed"), ended(Reason::ConfigError));
    let actions = |worker: &WorkerSnapshot| next_step(worker, Some(failed.clone().into()), at(11)).0;
    assert_eq!(actions(&worker), [KeepLastLines, Commit(failed.clone())]);
    let committed = changed(worker.clone(), |facts| facts.outcome = Some(failed.clone()));
    assert_eq!(actions(&committed), [KeepLastLines, Publish(failed.clone().into())]);
    assert_eq!(actions(&WorkerSnapshot { may_record: false, ..worker }), [Publish(failed.clone().into())]);
}

#[test]
fn a_pod_that_has_vanished_is_not_called_gone_before_its_record_is_read() {
    let worker = changed(running(), |facts| facts.gone = true);
    assert_eq!(next_step(&worker, None, at(2)), (vec![ReadRecord], Then::Again));
    assert_eq!(next_step(&WorkerSnapshot { has_read_record: true, ..worker }, None, at(2)).1, Then::Refine);
}

#[test]
fn a_cancellation_ends_a_job_unless_it_has_run_its_course() {
    let cancelled = |worker| next_step(&WorkerSnapshot { is_cancelled: true, ..worker }, None, at(11));
    assert_eq!(cancelled(running()), (vec![Commit(destroyed())], Then::Again));
    assert_eq!(cancelled(exited("Succeeded")).1, Then::Refine);
}

#[test]
fn a_destroy_that_was_cut_short_is_finished_by_the_leader() {
    let worker = changed(running(), |facts| facts.outcome = Some(destroyed()));
    let last =
        |worker: &WorkerSnapshot| next_step(worker, Some(worker.proposed.clone()), at(2)).0.pop().unwrap();
    assert_eq!(last(&worker), Delete(destroyed()));
    assert!(matches!(last(&WorkerSnapshot { may_delete: false, ..worker }), Publish(_)));
}

#[test]
fn a_finished_pod_stays_for_its_time_to_live_and_one_that_may_run_does_not() {
    let (worker, completed) = (exited("Succeeded"), ended(Reason::Completed));
    let deleted = (vec![DeleteIfUnchanged(completed.clone())], Then::Again);
    assert_eq!(after_end(&worker, &completed, 69), (vec![], Then::Wait(Some(at(70)))));
    assert_eq!(after_end(&worker, &completed, 70), deleted);
    assert_eq!(after_end(&running(), &completed, 11), deleted);
    assert_eq!(
        after_end(&WorkerSnapshot { may_delete: false, ..worker }, &completed, 70),
        (vec![], Then::Wait(None))
    );
}

#[test]
fn sidecars_are_stopped_after_their_grace() {
    let (worker, completed) = (exited("Running"), ended(Reason::Completed));
    assert_eq!(after_end(&worker, &completed, 19), (vec![], Then::Wait(Some(at(20)))));
    assert_eq!(after_end(&worker, &completed, 20), (vec![StopSidecars], Then::Wait(Some(at(70)))));
    assert_eq!(after_end(&WorkerSnapshot { may_patch: false, ..worker }, &completed, 20).0, []);
}

#[test]
fn the_task_of_a_pod_that_is_gone_lasts_until_its_stop_is_confirmed() {
    let worker = WorkerSnapshot { stopped_by: Some(at(40)), ..changed(running(), |facts| facts.gone = true) };
    let actions = vec![Retire, WriteRecord(destroyed())];
    assert_eq!(after_end(&worker, &destroyed(), 39), (actions.clone(), Then::Wait(Some(at(40)))));
    assert_eq!(after_end(&worker, &destroyed(), 40), (actions, Then::Finish));
}
