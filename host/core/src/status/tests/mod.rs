mod ending;
mod faults;
mod live;
mod recordings;
mod refine;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::{
    config::ResolvedTimeouts,
    state::{Reason, WorkerStatus},
    testing::{assert_has, yaml},
};

/// Tests count time in seconds from the pod's creation.
fn at(seconds: i64) -> Timestamp {
    "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

fn waiting(reason: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason}}})
}

fn running(ready: bool) -> Value {
    json!({"ready": ready, "state": {"running": {"startedAt": at(1)}}})
}

fn exited(code: i32, reason: &str, time: i64) -> Value {
    json!({"state": {"terminated": {"exitCode": code, "reason": reason, "finishedAt": at(time)}}})
}

/// A pod, and what else is known about it.
#[derive(Clone)]
struct Case {
    pod: Value,
    events: Vec<PodEvent>,
    node: NodeHealth,
    gone: bool,
    earlier: Option<PodFacts>,
}

fn unscheduled() -> Case {
    let pod = json!({
        "metadata": {"uid": "u", "creationTimestamp": at(0)},
        "spec": {"containers": [{"name": "worker"}]},
        "status": {"phase": "Pending"},
    });
    Case { pod, events: Vec::new(), node: NodeHealth::Unknown, gone: false, earlier: None }
}

/// A pod on a node, whose container `worker` has this status.
fn worker(status: Value) -> Case {
    let phase = if status["state"]["waiting"].is_null() { "Running" } else { "Pending" };
    let ready = status["ready"] == true;
    unscheduled()
        .set("spec", "nodeName", "node-a")
        .set("status", "startTime", json!(at(0)))
        .set("status", "phase", phase)
        .condition("Ready", ready, "", 0)
        .condition("ContainersReady", ready, "", 0)
        .status_of("containerStatuses", "worker", status)
}

fn ready() -> Case {
    worker(running(true))
}

impl Case {
    fn set(mut self, part: &str, field: &str, value: impl Into<Value>) -> Self {
        self.pod[part][field] = value.into();
        self
    }

    /// Adds at the front, so that nothing is found by its index.
    fn add(mut self, part: &str, list: &str, item: Value) -> Self {
        let list = &mut self.pod[part][list];
        *list = [&item].into_iter().chain(crate::object::items(list)).cloned().collect();
        self
    }

    fn status_of(self, list: &str, name: &str, mut status: Value) -> Self {
        status["name"] = name.into();
        self.add("status", list, status)
    }

    fn init(self, status: Value) -> Self {
        self.add("spec", "initContainers", json!({"name": "setup"})).status_of(
            "initContainerStatuses",
            "setup",
            status,
        )
    }

    fn native_sidecar(self, status: Value) -> Self {
        let container = json!({"name": "proxy", "restartPolicy": "Always"});
        self.add("spec", "initContainers", container).status_of("initContainerStatuses", "proxy", status)
    }

    fn sidecar(self, status: Value) -> Self {
        self.add("spec", "containers", json!({"name": "proxy"})).status_of(
            "containerStatuses",
            "proxy",
            status,
        )
    }

    fn condition(self, kind: &str, holds: bool, reason: &str, since: i64) -> Self {
        let status = if holds { "True" } else { "False" };
        let condition =
            json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": at(since)});
        self.add("status", "conditions", condition)
    }

    fn disrupted(self, reason: &str, since: i64) -> Self {
        self.condition("DisruptionTarget", true, reason, since)
    }

    fn deleted(self, since: i64) -> Self {
        self.set("metadata", "deletionTimestamp", json!(at(since + 30))).set(
            "metadata",
            "deletionGracePeriodSeconds",
            30,
        )
    }

    fn failed(self, reason: &str, message: &str) -> Self {
        self.set("status", "phase", "Failed")
            .set("status", "reason", reason)
            .set("status", "message", message)
    }

    fn note(mut self, key: &str, value: impl ToString) -> Self {
        self.pod["metadata"]["annotations"][key] = value.to_string().into();
        self
    }

    fn event(mut self, source: &str, reason: &str, message: &str) -> Self {
        let event = json!({
            "reason": reason, "message": message, "source": {"component": source},
            "lastTimestamp": at(self.events.len() as i64), "involvedObject": {"uid": "u"},
        });
        PodEvent::read(&event).add_to(&mut self.events);
        self
    }

    fn on(self, node: NodeHealth) -> Self {
        Self { node, ..self }
    }

    fn gone(self) -> Self {
        Self { gone: true, ..self }
    }

    fn after(self, earlier: &Self) -> Self {
        Self { earlier: Some(earlier.facts()), ..self }
    }

    fn facts(&self) -> PodFacts {
        let mut facts = PodFacts::read(&self.pod);
        facts.gone = self.gone;
        self.earlier.iter().for_each(|earlier| facts.follow(earlier));
        facts
    }

    fn verdict(&self, timeouts: &ResolvedTimeouts, now: Option<Timestamp>) -> Verdict {
        classify(Observation {
            pod: &self.facts(),
            events: &self.events,
            node: self.node,
            departure: None,
            timeouts,
            now,
        })
    }

    fn status(&self, now: i64) -> WorkerStatus {
        self.verdict(&ResolvedTimeouts::default(), Some(at(now))).status
    }
}

/// A live state and its reason, or an outcome's reason, exit code and flags.
fn brief(status: &WorkerStatus) -> String {
    let outcome = status.state.outcome();
    let words = [
        outcome.is_none().then(|| status.state.name().to_owned()),
        status.reason.as_ref().map(Reason::to_string),
        outcome.and_then(|outcome| outcome.exit_code).map(|code| code.to_string()),
        outcome.filter(|outcome| outcome.retryable).map(|_| "retryable".to_owned()),
        outcome.filter(|outcome| !outcome.confirmed_stopped).map(|_| "unconfirmed".to_owned()),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Checks the [`brief`] of each case, 100 seconds in.
#[track_caller]
fn expect<const N: usize>(rows: [(Case, &str); N]) {
    let found: Vec<String> = rows.iter().map(|(case, _)| brief(&case.status(100))).collect();
    assert_eq!(found, rows.map(|(_, expected)| expected));
}

/// Checks that `case` is `before` until `due`, or while time-outs are paused, and `after` from then on.
#[track_caller]
fn expect_expiry(case: &Case, before: &str, due: i64, after: &str) {
    for now in [Some(at(due - 1)), None] {
        let verdict = case.verdict(&ResolvedTimeouts::default(), now);
        assert_eq!((&*brief(&verdict.status), verdict.due), (before, Some(at(due))));
    }
    assert_eq!(brief(&case.status(due)), after);
}
