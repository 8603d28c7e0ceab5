//! Whose fault it is: the node's, a sidecar's or the job's.

use super::*;

fn saying(mut status: Value, state: &str, message: &str) -> Value {
    status["state"][state]["message"] = message.into();
    status
}

fn after_exit(mut status: Value, last: &Value) -> Value {
    status["lastState"] = last["state"].clone();
    status
}

#[test]
fn a_nodes_passing_fault_is_retryable_and_a_pods_own_is_not() {
    let start = |message| worker(saying(exited(128, "StartError", 5), "terminated", message)).failed("", "");
    let init = |message| {
        worker(waiting("PodInitializing"))
            .init(saying(exited(128, "StartError", 5), "terminated", message))
            .failed("", "")
    };
    expect([
        (
            start("runc create failed: error setting cgroup config: unable to freeze"),
            "NodeRejected 128 retryable",
        ),
        (start("failed to create containerd task: context deadline exceeded"), "NodeRejected 128 retryable"),
        (init("failed to create shim task: ttrpc: closed"), "NodeRejected retryable"),
        (
            start(r#"runc create failed: exec: "timeout": executable file not found in $PATH"#),
            "StartError 128",
        ),
        (start("container init was OOM-killed (memory limit too low?) in its cgroup"), "StartError 128"),
    ]);
    let set_up = |message| worker(saying(waiting("CreateContainerConfigError"), "waiting", message));
    let mount = |message: &str| {
        let message = format!(r#"MountVolume.SetUp failed for volume "v" : {message}"#);
        worker(waiting("ContainerCreating")).event("kubelet", "FailedMount", &message)
    };
    let slow = "failed to sync secret cache: timed out waiting for the condition";
    for case in
        [set_up(slow), mount(slow), mount("driver name a not found in the list of registered CSI drivers")]
    {
        expect_expiry(&case, "Creating StartTimeout", 900, "StartTimeout retryable unconfirmed");
    }
    expect_expiry(
        &set_up(r#"secret "timeout" not found"#),
        "Creating ConfigError",
        120,
        "ConfigError unconfirmed",
    );
}

#[test]
fn a_sidecar_in_trouble_is_named_whatever_the_worker_does() {
    let (killed, crashed) = (exited(137, "OOMKilled", 20), exited(3, "Error", 20));
    for (status, trouble) in [
        (killed.clone(), "`proxy` was OOM-killed"),
        (after_exit(running(true), &killed), "`proxy` was OOM-killed"),
        (waiting("ImagePullBackOff"), "`proxy` can't get its image"),
        (after_exit(waiting("CrashLoopBackOff"), &crashed), "`proxy` keeps crashing, last with code 3"),
        (after_exit(running(false), &crashed), "`proxy` keeps crashing"),
        (crashed.clone(), "`proxy` exited with code 3"),
    ] {
        for beside in [Case::sidecar, Case::native_sidecar] {
            let live = beside(ready(), status.clone()).status(100);
            assert_eq!(brief(&live), "Ready SidecarFailed");
            assert_has(live.explanation(), trouble);
            assert!(!live.explanation().contains("nothing to do"));
            let failed = beside(worker(exited(1, "Error", 30)), status.clone()).failed("", "").status(100);
            assert_eq!(brief(&failed), "Failed 1");
            assert_has(failed.message, trouble);
        }
        assert_has(worker(waiting("PodInitializing")).native_sidecar(status).status(1000).message, trouble);
    }
    let stopped_after = worker(exited(0, "Completed", 30)).native_sidecar(exited(137, "Error", 40));
    assert_has(
        stopped_after.status(100).explanation(),
        "and then sidecar `proxy` was killed before it had finished; if it",
    );
    let asked_to_stop = worker(exited(0, "Completed", 30)).native_sidecar(exited(143, "Error", 31));
    assert_eq!(asked_to_stop.status(100).message, "The worker exited with code 0");
}
