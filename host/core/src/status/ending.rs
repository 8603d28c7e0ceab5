//! Why a pod ended: by itself, or because something interrupted it first.

use jiff::Timestamp;

use super::{
    PodEvent,
    facts::{BY_POD_GC, ContainerFacts, PodFacts},
    faults::{self, OOM_KILLED},
};
use crate::state::{Outcome, Reason};

const BY_EVICTION: &str = "EvictionByEvictionAPI";

/// How the kubelet words an eviction for a pod's own storage limits, as against pressure on the node.
const OWN_STORAGE: [&str; 3] = [
    "ephemeral local storage usage exceeds",
    "exceeded its local ephemeral storage limit",
    "Usage of EmptyDir volume",
];

/// Something outside the job that ends a pod.
pub(super) struct Interruption {
    pub outcome: Outcome,
    /// When it began, if that is known.
    since: Option<Timestamp>,
}

fn detailed(what: &str, detail: &str) -> String {
    if detail.is_empty() { what.to_owned() } else { format!("{what}: {detail}") }
}

impl PodFacts {
    /// Whether only its Events can tell that it completed, and wasn't evicted for its use of storage.
    pub fn may_hide_eviction(&self) -> bool {
        self.has_storage_limit && self.worker.exit_code() == Some(0) && !self.ended_first
    }

    /// Carries over from the same pod's `earlier` facts what its later versions no longer show.
    pub fn follow(&mut self, earlier: &Self) {
        self.was_ready |= earlier.was_ready;
        self.process_started = earlier.process_started.or(self.process_started);
        self.ended_first = earlier.ended_first || ended_undisturbed(earlier);
        self.outcome = earlier.outcome.clone().or(self.outcome.take());
        if let Some((now, before)) = self.deletion.as_mut().zip(earlier.deletion) {
            now.began = before.began;
        }
    }

    /// Whether the worker's process won't run, now or later, even if its pod stays.
    pub fn has_ended_itself(&self) -> bool {
        self.has_stopped() || self.is_finished() || failed_init(self).is_some()
    }

    /// The container whose log says why the worker failed.
    pub fn failed_container(&self) -> Option<&str> {
        let failed = failed_init(self)
            .or_else(|| deciding_container(self).filter(|_| self.is_finished() && self.has_started()))
            .or(Some(&self.worker).filter(|_| self.has_started()));
        failed.map(|container| container.name.as_str())
    }
}

/// The pod with the reason that its kubelet gave only in an Event, as it does when the process exits with 0.
pub(super) fn with_eviction(pod: &PodFacts, events: &[PodEvent]) -> Option<PodFacts> {
    let is_in_time = |event: &PodEvent| pod.worker.exited_at().is_none_or(|exit| event.time <= exit);
    let is_eviction =
        |event: &&PodEvent| event.reason == "Evicted" && event.source == "kubelet" && event.is_about(pod);
    let event = events.iter().find(is_eviction).filter(|event| pod.reason.is_empty() && is_in_time(event))?;
    Some(PodFacts { reason: event.reason.clone(), message: event.message.clone(), ..pod.clone() })
}

/// The pod's own reason comes first, then its `DisruptionTarget` condition, then its deletion.
pub(super) fn interruption(pod: &PodFacts) -> Option<Interruption> {
    let found = |reason, what: &str, detail: &str, since| {
        Some(Interruption { outcome: Outcome::new(reason, detailed(what, detail)), since })
    };
    let ran_to_deadline =
        pod.deadline.zip(pod.worker.exited_at()).is_some_and(|(deadline, at)| at >= deadline);
    match &*pod.reason {
        _ if pod.message.starts_with("Pod was rejected") => {
            return found(
                Reason::NodeRejected,
                &format!("The node refused the pod ({})", pod.reason),
                &pod.message,
                None,
            );
        }
        reason if reason == "DeadlineExceeded" || ran_to_deadline => {
            return found(
                Reason::DeadlineExceeded,
                "The worker outlived its maximum lifetime",
                "",
                pod.deadline,
            );
        }
        "Evicted" if OWN_STORAGE.iter().any(|words| pod.message.contains(words)) => {
            return found(Reason::Evicted, "The worker overran its storage limit", &pod.message, None);
        }
        "Evicted" | "Preempting" | "Terminated" | "Shutdown" | "NodeShutdown" => {
            return found(Reason::Disrupted, "The node ended the pod", &pod.message, None);
        }
        _ => {}
    }
    let evicted = pod.disruption.as_ref().filter(|target| target.reason == BY_EVICTION);
    if let Some((drain, target)) = pod.marks.drain.as_ref().zip(evicted) {
        return if pod.may_have_job() {
            found(
                Reason::Disrupted,
                "The worker was evicted during its job",
                &drain.message,
                Some(target.since),
            )
        } else {
            found(drain.cause.into(), &drain.message, "", Some(target.since))
        };
    }
    match (&pod.disruption, pod.deletion) {
        (Some(target), _) if target.reason == BY_POD_GC => {
            found(Reason::NodeLost, "The worker's node is gone", &target.message, Some(target.since))
        }
        (Some(target), _) => {
            // The kubelet adds its condition only once the containers have stopped.
            let since = Some(target.since).filter(|_| target.reason != "TerminationByKubelet");
            found(
                Reason::Disrupted,
                &format!("The pod was disrupted ({})", target.reason),
                &target.message,
                since,
            )
        }
        (None, deletion) if pod.is_deleted() => {
            let since = deletion.map_or(Timestamp::MAX, |deletion| deletion.began);
            let what = if pod.is_foreign() {
                "The pod was deleted before it ended"
            } else {
                "Someone else deleted the worker's pod"
            };
            found(Reason::Gone, what, "", Some(since))
        }
        (None, _) => None,
    }
}

/// An init container that keeps the worker from starting, or was killed for memory. Sidecars don't decide.
pub(super) fn failed_init(pod: &PodFacts) -> Option<&ContainerFacts> {
    let failed =
        |init: &&ContainerFacts| init.reason == OOM_KILLED || init.exit_code().is_some_and(|code| code != 0);
    pod.inits.iter().filter(|init| !init.is_sidecar).find(failed)
}

/// The container whose exit is the job's end. In another tool's pod, the main one's success isn't the others'.
fn deciding_container(pod: &PodFacts) -> Option<&ContainerFacts> {
    let mut open = pod.others.iter().filter(|other| other.exit_code() != Some(0)).peekable();
    let is_shared = pod.is_foreign() && pod.worker.exit_code() == Some(0) && open.peek().is_some();
    match failed_init(pod) {
        Some(init) => Some(init),
        None if !is_shared => Some(&pod.worker),
        None if pod.disruption.is_some() || !pod.reason.is_empty() => None,
        // That is how a tool ends a helper that would run for ever.
        None if pod.is_deleted() => Some(&pod.worker),
        None => open.next().filter(|_| pod.is_finished()),
    }
}

/// How the job itself ended, and when.
fn own_end(pod: &PodFacts) -> Option<(Outcome, Option<Timestamp>)> {
    let container = deciding_container(pod)?;
    let code = container.exit_code()?;
    let is_worker = std::ptr::eq(container, &pod.worker);
    let is_init = failed_init(pod).is_some();
    let who = match (is_worker, is_init) {
        (true, _) => "The worker".to_owned(),
        (_, true) => format!("Init container `{}`", container.name),
        _ => format!("Container `{}`", container.name),
    };
    let (reason, what) = match &*container.reason {
        OOM_KILLED => (
            Reason::OutOfMemory,
            format!("{who}, or a process in it, was killed for passing its memory limit"),
        ),
        "StartError" | "ContainerCannotRun" if faults::is_of_the_node(&container.message) => (
            Reason::NodeRejected,
            detailed(&format!("{who} couldn't start, through a fault of its node"), &container.message),
        ),
        "StartError" | "ContainerCannotRun" => {
            let reason = if is_init { Reason::InitFailed } else { Reason::StartError };
            (reason, detailed(&format!("{who} couldn't start"), &container.message))
        }
        _ if is_init => (Reason::InitFailed, format!("{who} exited with code {code}")),
        _ => (
            if code == 0 { Reason::Completed } else { Reason::Failed },
            format!("{who} exited with code {code}"),
        ),
    };
    let beside =
        pod.sidecar_trouble().filter(|_| is_worker).map(|trouble| format!(", and before that {trouble}"));
    Some((Outcome::new(reason, what + &beside.unwrap_or_default()), container.exited_at()))
}

pub(super) fn ended_undisturbed(pod: &PodFacts) -> bool {
    own_end(pod).is_some() && interruption(pod).is_none() && unexplained_since(pod).is_none()
}

/// When the job exited, if its node may have killed it and has yet to say so.
///
/// A kubelet that evicts a pod first reports its containers' exit codes, and holds its own reason back
/// until the phase is final. Unlike a job's own end, that first report has the sandbox stopped too.
pub(super) fn unexplained_since(pod: &PodFacts) -> Option<Timestamp> {
    let is_torn_down = !(pod.has_sandbox || pod.has_running_container);
    let is_open = is_torn_down && !pod.is_finished() && !pod.ended_first && interruption(pod).is_none();
    own_end(pod).filter(|_| is_open)?.1
}

/// The pod's outcome, if it is over.
pub(super) fn outcome(pod: &PodFacts) -> Option<Outcome> {
    let is_over = pod.gone || pod.is_finished() || pod.has_stopped();
    let outcome = match (own_end(pod), interruption(pod)) {
        (Some((own, _)), None) => own,
        (Some((own, at)), Some(cut))
            if pod.ended_first || at.zip(cut.since).is_some_and(|(at, since)| at < since) =>
        {
            own
        }
        (own, Some(cut)) if is_over || own.is_some() => cut.outcome,
        (None, None) if is_over && pod.has_started() => Outcome::new(
            Reason::Disrupted,
            "The node lost track of the worker's container, as after a reboot",
        ),
        (None, None) if is_over => Outcome::new(
            Reason::NodeRejected,
            detailed(&format!("The pod ended before its worker started ({})", pod.reason), &pod.message),
        ),
        _ => return None,
    };
    let exited = deciding_container(pod).filter(|_| failed_init(pod).is_none()).unwrap_or(&pod.worker);
    Some(pod.with_awaited(pod.with_result(Outcome { exit_code: exited.exit_code(), ..outcome })))
}

/// The same, or how it will end if it is being deleted. Its replacement doesn't wait for that.
pub fn foreseen_outcome(pod: &PodFacts) -> Option<Outcome> {
    let coming = || Some(interruption(pod).filter(|_| pod.is_deleted())?.outcome);
    pod.outcome.clone().or_else(|| outcome(pod)).or_else(coming)
}
