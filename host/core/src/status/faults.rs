//! Tells a node's passing faults from a pod's own, and says what is wrong with the containers beside the worker.

use jiff::Timestamp;

use super::facts::{ContainerFacts, PodFacts, Run};

pub(super) const OOM_KILLED: &str = "OOMKilled";
pub(super) const NO_IMAGE: [&str; 5] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "RegistryUnavailable",
    "ImageInspectError",
    "SignatureValidationFailed",
];
pub(super) const BAD_IMAGE: [&str; 2] = ["InvalidImageName", "ErrImageNeverPull"];

/// What runtimes say of a pod that would fail on any node. They come first, since they quote names that users chose.
#[rustfmt::skip]
const OWN_FAULTS: &[&str] = &[
    "exec: \"", "exec format error", "executable file", "argument list too long", "chdir to cwd", "unable to find user",
    "unable to find group", "no command specified", "memory limit too low", "\" not found", "couldn't find key",
    "non-existent", "runasnonroot", "invalid argument", "not a directory",
];
#[rustfmt::skip]
const NODE_FAULTS: &[&str] = &[
    "failed to sync secret cache", "failed to sync configmap cache", "not registered", "timed out", "timeout",
    "deadline exceeded", "deadlineexceeded", "context canceled", "code = unavailable", "cgroup", "systemd", "dbus",
    "connection refused", "connection reset", "broken pipe", "transport is closing", "ttrpc: closed", "unexpected eof",
    "no space left on device", "cannot allocate memory", "too many open files", "temporarily unavailable",
    "resource busy", "input/output error", "failed to reserve container name", "is already in use", "sandbox container",
    "failed to start shim", "no running task found", "can't get final child's pid", "cannot start a stopped process",
    "services have not yet been read", "too many requests", "nvml error", "driver not loaded", "registered csi drivers",
];

/// Whether a kubelet's or a runtime's complaint is about the node, so that another try may well work.
pub(super) fn is_of_the_node(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| complaint.contains(sign));
    says(NODE_FAULTS) && !says(OWN_FAULTS)
}

impl ContainerFacts {
    /// What is or was wrong with a container that should keep running. Exits after `until` don't count.
    fn trouble(&self, until: Option<Timestamp>) -> Option<String> {
        let is_in_time = |at: Option<Timestamp>| until.is_none_or(|until| at.is_some_and(|at| at < until));
        let was_killed =
            |reason: &str, at: Option<Timestamp>| reason == OOM_KILLED && (is_in_time(at) || at == until);
        let last = self.last_exit.as_ref();
        let what = match (self.run, &*self.reason) {
            (_, reason)
                if was_killed(reason, self.exited_at())
                    || last.is_some_and(|it| was_killed(&it.reason, it.at)) =>
            {
                "was OOM-killed for passing its memory limit".to_owned()
            }
            (Run::Waiting, reason) if NO_IMAGE.contains(&reason) || BAD_IMAGE.contains(&reason) => {
                format!("can't get its image: {}", self.message)
            }
            (Run::Waiting, "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
                format!("can't be set up: {}", self.message)
            }
            (Run::Running { ready: true, .. }, _) => return None,
            (_, reason) if reason == "CrashLoopBackOff" || last.is_some_and(|it| is_in_time(it.at)) => {
                format!(
                    "keeps crashing{}",
                    last.map(|it| format!(", last with code {}", it.code)).unwrap_or_default()
                )
            }
            (Run::Exited { code, at }, _) if code != 0 && is_in_time(at) && !self.was_lost() => {
                format!("exited with code {code}")
            }
            _ => return None,
        };
        Some(format!("{} `{}` {what}", if self.is_sidecar { "sidecar" } else { "container" }, self.name))
    }
}

impl PodFacts {
    /// What is wrong with the first of the containers beside the worker that has trouble, as part of a sentence.
    pub(super) fn sidecar_trouble(&self) -> Option<String> {
        let mut beside = self.inits.iter().filter(|init| init.is_sidecar).chain(&self.others);
        beside.find_map(|container| container.trouble(self.worker.exited_at()))
    }
}
