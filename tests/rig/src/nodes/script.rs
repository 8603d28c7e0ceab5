//! The pod annotations that tell a simulated node what the pod does. With none, it runs until it is
//! deleted or reaches its deadline. Nothing is ever restarted.

use std::str::FromStr;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

/// The containers exit with this code: at once, or after [`RUN_FOR_MS`].
pub const EXIT_CODE: &str = "sim.test/exit-code";
/// The containers exit after this many milliseconds: with 0, or with [`EXIT_CODE`].
pub const RUN_FOR_MS: &str = "sim.test/run-for-ms";
/// Once deleted, the pod takes this many milliseconds to stop, or its grace period if that is shorter.
pub const STOP_AFTER_MS: &str = "sim.test/stop-after-ms";
/// If `"true"`, the status is the test's to write. A deleted pod is still removed.
pub const HOLD: &str = "sim.test/hold";

fn read<T: FromStr>(pod: &Pod, key: &str) -> Option<T> {
    pod.annotations().get(key)?.parse().ok()
}

pub(super) fn is_held(pod: &Pod) -> bool {
    read(pod, HOLD) == Some(true)
}

/// How long the pod runs and with which code it exits, if it ends by itself.
pub(super) fn exit(pod: &Pod) -> Option<(Duration, i32)> {
    match (read(pod, RUN_FOR_MS), read(pod, EXIT_CODE)) {
        (None, None) => None,
        (millis, code) => Some((Duration::from_millis(millis.unwrap_or(0)), code.unwrap_or(0))),
    }
}

pub(super) fn time_to_stop(pod: &Pod) -> Duration {
    Duration::from_millis(read(pod, STOP_AFTER_MS).unwrap_or(0))
}
