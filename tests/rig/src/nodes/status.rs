//! Pod statuses as a kubelet writes them. Nothing here does I/O.

use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStatus, Pod,
    PodCondition, PodStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

const SIGKILL_EXIT: i32 = 137;
const SIGTERM_EXIT: i32 = 143;

/// Why a pod stops.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Exit(i32),
    Deleted,
    Deadline,
    NodePressure,
    NodeShutdown,
}

impl Ending {
    fn exit_code(self) -> i32 {
        match self {
            Self::Exit(code) => code,
            Self::NodePressure => SIGKILL_EXIT,
            Self::Deleted | Self::Deadline | Self::NodeShutdown => SIGTERM_EXIT,
        }
    }

    /// The pod's own reason and message.
    fn explanation(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Exit(_) | Self::Deleted => None,
            Self::Deadline => {
                Some(("DeadlineExceeded", "Pod was active on the node longer than the specified deadline"))
            }
            Self::NodePressure => Some(("Evicted", "The node was low on resource: memory. ")),
            Self::NodeShutdown => {
                Some(("Terminated", "Pod was terminated in response to imminent node shutdown."))
            }
        }
    }
}

fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

pub(super) fn is_running(pod: &Pod) -> bool {
    phase(pod) == Some("Running")
}

pub(super) fn is_over(pod: &Pod) -> bool {
    matches!(phase(pod), Some("Succeeded" | "Failed"))
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Init containers have completed, and all others run and are ready.
pub(super) fn running(pod: &Pod, now: Timestamp) -> PodStatus {
    let mut status = pod.status.clone().unwrap_or_default();
    if !is_running(pod) {
        fill_in_containers(&mut status, pod, |container, is_init| {
            let mut started = started(pod, container, now);
            if is_init && container.restart_policy.as_deref() != Some("Always") {
                terminate(&mut started, 0, now);
                started.ready = true;
            }
            started
        });
    }
    status.phase = Some("Running".into());
    status.start_time.get_or_insert(Time(now));
    for kind in ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"] {
        set_condition(&mut status, kind, true, None, now);
    }
    status
}

/// As the node controller leaves a pod whose node has gone silent.
pub(super) fn unreachable(pod: &Pod, now: Timestamp) -> PodStatus {
    let mut status = pod.status.clone().unwrap_or_default();
    set_condition(&mut status, "Ready", false, None, now);
    status
}

/// Every container has stopped. A pod that hasn't started does so first, unless it was deleted.
pub(super) fn ended(pod: &Pod, ending: Ending, now: Timestamp) -> PodStatus {
    let mut status = match ending {
        Ending::Deleted if !is_running(pod) => never_started(pod, now),
        _ => running(pod, now),
    };
    for container in status.container_statuses.iter_mut().flatten() {
        terminate(container, ending.exit_code(), now);
    }
    for sidecar in status.init_container_statuses.iter_mut().flatten() {
        terminate(sidecar, SIGTERM_EXIT, now);
    }

    let (phase, reason) =
        if ending.exit_code() == 0 { ("Succeeded", "PodCompleted") } else { ("Failed", "PodFailed") };
    status.phase = Some(phase.into());
    set_condition(&mut status, "PodReadyToStartContainers", false, None, now);
    set_condition(&mut status, "Ready", false, Some(reason), now);
    set_condition(&mut status, "ContainersReady", false, Some(reason), now);

    if let Some((reason, message)) = ending.explanation() {
        status.reason = Some(reason.into());
        status.message = Some(message.into());
        if matches!(ending, Ending::NodePressure | Ending::NodeShutdown) {
            set_condition(&mut status, "DisruptionTarget", true, Some("TerminationByKubelet"), now).message =
                Some(message.into());
        }
    }
    status
}

fn never_started(pod: &Pod, now: Timestamp) -> PodStatus {
    let mut status = pod.status.clone().unwrap_or_default();
    let terminated = ContainerStateTerminated {
        exit_code: SIGKILL_EXIT,
        reason: Some("ContainerStatusUnknown".into()),
        ..Default::default()
    };
    fill_in_containers(&mut status, pod, |container, _| ContainerStatus {
        state: Some(ContainerState { terminated: Some(terminated.clone()), ..Default::default() }),
        ..blank(container)
    });
    status.start_time.get_or_insert(Time(now));
    status
}

/// `describe` is also told whether the container is an init container.
fn fill_in_containers(
    status: &mut PodStatus,
    pod: &Pod,
    describe: impl Fn(&Container, bool) -> ContainerStatus,
) {
    let Some(spec) = &pod.spec else { return };
    let describe_all =
        |list: &[Container], is_init| list.iter().map(|each| describe(each, is_init)).collect();
    let mut containers: Vec<_> = describe_all(&spec.containers, false);
    // The kubelet's order, which catches code that finds a container by its index.
    containers.sort_by(|a, b| a.name.cmp(&b.name));
    status.container_statuses = Some(containers);
    status.init_container_statuses = spec.init_containers.as_deref().map(|list| describe_all(list, true));
}

fn blank(container: &Container) -> ContainerStatus {
    ContainerStatus {
        name: container.name.clone(),
        image: container.image.clone().unwrap_or_default(),
        started: Some(false),
        ..Default::default()
    }
}

fn started(pod: &Pod, container: &Container, now: Timestamp) -> ContainerStatus {
    let running = Some(ContainerStateRunning { started_at: Some(Time(now)) });
    ContainerStatus {
        container_id: Some(format!("simulated://{}-{}", pod.uid().unwrap_or_default(), container.name)),
        ready: true,
        started: Some(true),
        state: Some(ContainerState { running, ..Default::default() }),
        ..blank(container)
    }
}

/// Leaves alone a container that isn't running.
fn terminate(container: &mut ContainerStatus, exit_code: i32, now: Timestamp) {
    let Some(state) = &mut container.state else { return };
    let Some(running) = state.running.take() else { return };
    state.terminated = Some(ContainerStateTerminated {
        container_id: container.container_id.clone(),
        exit_code,
        reason: Some(if exit_code == 0 { "Completed" } else { "Error" }.into()),
        started_at: running.started_at,
        finished_at: Some(Time(now)),
        ..Default::default()
    });
    container.ready = false;
    container.started = Some(false);
}

/// Keeps the conditions of others, such as the `DisruptionTarget` of an eviction.
fn set_condition<'a>(
    status: &'a mut PodStatus,
    kind: &str,
    holds: bool,
    reason: Option<&str>,
    now: Timestamp,
) -> &'a mut PodCondition {
    let conditions = status.conditions.get_or_insert_default();
    let index = conditions.iter().position(|condition| condition.type_ == kind).unwrap_or_else(|| {
        conditions.push(PodCondition { type_: kind.into(), ..Default::default() });
        conditions.len() - 1
    });
    let condition = &mut conditions[index];
    let value = if holds { "True" } else { "False" };
    if condition.status != value {
        condition.status = value.into();
        condition.last_transition_time = Some(Time(now));
    }
    condition.reason = reason.map(Into::into);
    condition.message = None;
    condition
}
