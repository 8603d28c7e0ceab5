//! What a `map-state` plugin may say.

use super::*;
use crate::state::WorkerStatus;

fn refine(case: &Case, answer: &str) -> Result<WorkerStatus, &'static str> {
    serde_json::from_value::<Refinement>(yaml(answer)).unwrap().apply(&case.status(100))
}

#[test]
fn a_plugin_may_reword_choose_a_live_state_or_end_a_worker() {
    let failed = worker(exited(75, "Error", 5));
    for (case, answer, expected) in [
        (&ready(), "", "Ready"),
        (&ready(), "state: Busy", "Busy"),
        (&worker(running(false)), "state: Draining, reason: Stale", "Draining Stale"),
        (&unscheduled(), "reason: Queued", "Creating Queued"),
        (&ready(), "state: Terminated, reason: Hung, retryable: true", "Hung retryable unconfirmed"),
        (&failed, "reason: NetworkFlake, retryable: true", "NetworkFlake 75 retryable"),
        (&worker(exited(0, "Completed", 5)), "reason: Completed, message: done", "Completed 0"),
    ] {
        assert_eq!(brief(&refine(case, answer).unwrap()), expected, "{answer}");
    }
    assert_eq!(refine(&failed, r#"message: "a\u001b[0m\tb""#).unwrap().message, "a[0m b");
}

#[test]
fn a_plugin_may_not_tell_a_false_state() {
    let failed = worker(exited(1, "Error", 5));
    for (case, answer, why) in [
        (&failed, "state: Ready", "can't be revived"),
        (&failed, "reason: Completed", "only the host"),
        (&ready(), "state: Terminated, reason: Completed", "only the host"),
        (&ready(), "state: Terminated, reason: Destroyed", "only the host"),
        (&ready(), "state: Terminated", "needs a reason"),
        (&unscheduled(), "state: Ready", "only while the worker runs"),
        (&ready().deleted(50), "state: Ready", "only while the worker runs"),
    ] {
        assert_has(refine(case, answer).unwrap_err(), why);
    }
    for answer in ["exitCode: 0", "confirmedStopped: true", "state: Creating", "reason: two words"] {
        assert!(serde_json::from_value::<Refinement>(yaml(answer)).is_err(), "{answer}");
    }
}
