//! What a worker that hasn't started waits for, and until when.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    PodEvent,
    facts::{ContainerFacts, PodFacts, Run},
    faults::{BAD_IMAGE, NO_IMAGE, is_of_the_node},
};
use crate::marks::QueueMark;
use crate::{config::ResolvedTimeouts, object::names, state::Reason, text::one_line};

/// How the message of a queued worker begins, unless another gate holds it.
pub const IN_QUEUE: &str = "It waits in the queue";

/// Something that a worker waits for, and that ends it if it lasts.
pub(super) struct Wait {
    /// The reason that the worker then ends with.
    pub reason: Reason,
    /// Whether anything is wrong already.
    pub is_problem: bool,
    pub message: String,
    pub since: Timestamp,
    pub timeouts: Duration,
}

/// The Events in which schedulers and autoscalers say what they do about a pending pod.
const SCHEDULING_EVENTS: [&str; 6] = [
    "FailedScheduling",
    "TriggeredScaleUp",
    "NotTriggerScaleUp",
    "FailedScaleUp",
    "ScaleUpTimedOut",
    "Nominated",
];

/// Keeps a large cluster's scheduler from crowding the autoscaler out of a message.
const MAX_QUOTE: usize = 440;

pub(super) fn wait(pod: &PodFacts, events: &[&PodEvent], timeouts: &ResolvedTimeouts) -> Wait {
    if pod.marks.has_create_gate {
        return for_its_create(pod, timeouts);
    } else if let Some(mark) = pod.queued() {
        return in_queue(pod, mark, timeouts);
    } else if pod.node.is_none() {
        return for_node(pod, events, timeouts);
    }
    let problem =
        |reason, message, since, timeouts| Wait { reason, is_problem: true, message, since, timeouts };
    let bound = pod.bound_at();
    // A container's turn comes when the init containers before it are done.
    let turn = pod
        .inits
        .iter()
        .filter(|init| !init.is_sidecar)
        .filter_map(ContainerFacts::exited_at)
        .fold(bound, Ord::max);
    for container in pod.inits.iter().chain([&pod.worker]).filter(|container| container.run == Run::Waiting) {
        let about = |what: &str| format!("Container `{}` {what}: {}", container.name, container.message);
        return match &*container.reason {
            reason if BAD_IMAGE.contains(&reason) => problem(
                Reason::ImageInvalid,
                about("has an image that can never be pulled"),
                turn,
                Duration::ZERO,
            ),
            reason if NO_IMAGE.contains(&reason) => {
                problem(Reason::ImageUnavailable, about("can't get its image"), turn, timeouts.image_pull)
            }
            "CreateContainerConfigError" if is_about_own_object(&container.message) => {
                cut_short(bound, timeouts)
            }
            "CreateContainerConfigError" if is_of_the_node(&container.message) => {
                problem(Reason::StartTimeout, about("is held up by its node"), bound, timeouts.start)
            }
            "CrashLoopBackOff" if container.is_sidecar => continue,
            "CreateContainerConfigError" => {
                problem(Reason::ConfigError, about("can't be set up"), turn, timeouts.setup)
            }
            "CreateContainerError" | "RunContainerError" | "CrashLoopBackOff" => {
                problem(Reason::StartTimeout, about("doesn't start"), bound, timeouts.start)
            }
            _ => continue,
        };
    }

    if let Some(trouble) = pod.sidecar_trouble() {
        return problem(
            Reason::StartTimeout,
            format!("The worker hasn't started, and {trouble}"),
            bound,
            timeouts.start,
        );
    }
    // A mount that failed and then worked is followed by other Events from the kubelet.
    let last =
        events.iter().rev().find(|event| event.source == "kubelet" || event.reason.starts_with("Failed"));
    let last = last.filter(|event| event.reason != "FailedScheduling");
    let running = pod
        .inits
        .iter()
        .find(|init| matches!(init.run, Run::Running { .. }) && (!init.is_sidecar || init.is_starting));
    let untouched = !pod.has_sandbox && pod.inits.iter().all(|init| init.run == Run::Waiting);
    if untouched && last.is_some_and(|event| event.reason == "FailedMount") {
        match events.iter().rev().find(|event| event.is_mount_failure()) {
            Some(event) if is_about_own_object(&event.message) => return cut_short(bound, timeouts),
            Some(event) if is_of_the_node(&event.message) => {
                return problem(
                    Reason::StartTimeout,
                    format!("The node is slow to mount a volume: {}", event.message),
                    bound,
                    timeouts.start,
                );
            }
            Some(event) => {
                return problem(
                    Reason::MountFailed,
                    format!("A volume can't be mounted: {}", event.message),
                    bound,
                    timeouts.setup,
                );
            }
            None => {}
        }
    }
    let message = match (running, last) {
        (Some(init), _) if init.is_sidecar => {
            format!("Sidecar `{}` runs, and hasn't passed its startup probe", init.name)
        }
        (Some(init), _) => format!("Init container `{}` is still running", init.name),
        (None, Some(event)) if event.reason.starts_with("Failed") || event.reason == "Pulling" => {
            format!("The node is starting the pod: {}", event.message)
        }
        (None, _) => "The node is starting the pod".to_owned(),
    };
    Wait { reason: Reason::StartTimeout, is_problem: false, message, since: bound, timeouts: timeouts.start }
}

fn is_about_own_object(message: &str) -> bool {
    message
        .strip_suffix("\" not found")
        .and_then(|rest| rest.rsplit('"').next())
        .is_some_and(names::is_of_a_worker)
}

/// The pod's own Secret or ConfigMap is missing: it is on its way, or the create was cut short.
fn cut_short(since: Timestamp, timeouts: &ResolvedTimeouts) -> Wait {
    let message =
        "The worker's own Secret or ConfigMap isn't there yet: send the same create again to finish it"
            .to_owned();
    Wait { reason: Reason::StartTimeout, is_problem: false, message, since, timeouts: timeouts.start }
}

/// The create is about to lift its gate, or was cut short.
fn for_its_create(pod: &PodFacts, timeouts: &ResolvedTimeouts) -> Wait {
    let is_queued = pod.queued().is_some();
    Wait {
        reason: if is_queued { Reason::Queued } else { Reason::Gated },
        is_problem: is_queued,
        message: "The worker's create hasn't finished yet: send the same create again to finish it".into(),
        since: pod.created,
        timeouts: timeouts.schedule,
    }
}

fn other_gates(pod: &PodFacts) -> Option<String> {
    let names: Vec<_> = pod.marks.other_gates.iter().map(|name| crate::text::quoted(name)).collect();
    (!names.is_empty()).then(|| format!("The scheduling gate {} holds the pod", names.join(" and ")))
}

fn in_queue(pod: &PodFacts, mark: &QueueMark, timeouts: &ResolvedTimeouts) -> Wait {
    let message =
        other_gates(pod).map(|gates| format!("{gates}, and it waits for quota only once that is lifted"));
    let message = message.or_else(|| mark.deferred.as_ref().map(|why| format!("{IN_QUEUE}, since {why}")));
    let message = message.unwrap_or_else(|| format!("{IN_QUEUE} for quota"));
    Wait {
        reason: Reason::Queued,
        is_problem: true,
        message,
        since: mark.since.max(pod.created),
        timeouts: timeouts.queue,
    }
}

fn for_node(pod: &PodFacts, events: &[&PodEvent], timeouts: &ResolvedTimeouts) -> Wait {
    // That condition outlasts the gates until a scheduler looks at the pod.
    let refusal = pod.scheduled.as_ref().filter(|it| !it.holds && it.reason != "SchedulingGated");
    let gates = other_gates(pod);
    let is_problem = gates.is_some() || refusal.is_some();
    let (reason, mut message) = match (gates, refusal) {
        (Some(gates), _) => (Reason::Gated, gates),
        (None, Some(refusal)) => (
            Reason::Unschedulable,
            format!(
                "No node takes the pod: the scheduler says \"{}\"",
                one_line(&refusal.message, MAX_QUOTE)
            ),
        ),
        (None, None) => (Reason::Unschedulable, "No scheduler has looked at the pod yet".to_owned()),
    };
    let mut quoted = Vec::new();
    for event in events.iter().rev().filter(|event| SCHEDULING_EVENTS.contains(&&*event.reason)) {
        let words = one_line(&event.message, MAX_QUOTE);
        if !quoted.contains(&&event.source) && !message.contains(&words) {
            message = format!("{message}, and {} says \"{words}\"", event.source);
        }
        quoted.push(&event.source);
    }
    let since = pod.released().unwrap_or(Timestamp::MAX);
    Wait { reason, is_problem, message, since, timeouts: timeouts.schedule }
}

impl PodFacts {
    /// When a node got the pod.
    pub(super) fn bound_at(&self) -> Timestamp {
        let scheduled =
            self.scheduled.as_ref().filter(|condition| condition.holds).map(|condition| condition.since);
        self.started.or(scheduled).unwrap_or(self.created)
    }
}
