//! How workers end.

use super::*;
use crate::{
    object::names::OUTCOME,
    state::{Outcome, Reason},
};

fn completed(time: i64) -> Case {
    worker(exited(0, "Completed", time))
}

fn initializing() -> Case {
    worker(waiting("PodInitializing"))
}

#[test]
fn init_containers_decide_only_by_failing() {
    let failing = |status| initializing().init(status).failed("", "");
    expect([
        (initializing().init(running(false)), "Creating"),
        (ready().init(exited(0, "Completed", 1)), "Ready"),
        (failing(exited(2, "Error", 5)), "InitFailed"),
        (failing(exited(128, "StartError", 5)), "InitFailed"),
        (failing(exited(137, "OOMKilled", 5)), "OutOfMemory"),
        (failing(exited(137, "Error", 5)), "InitFailed"),
        (initializing().init(exited(0, "OOMKilled", 5)), "OutOfMemory unconfirmed"),
        (failing(exited(143, "Error", 51)).disrupted("EvictionByEvictionAPI", 50), "Disrupted retryable"),
    ]);
    assert_eq!(failing(exited(2, "Error", 5)).facts().failed_container(), Some("setup"));
}

#[test]
fn an_exit_code_waits_for_the_nodes_word_if_the_whole_pod_was_stopped() {
    let sandbox = |is_up| completed(50).condition("PodReadyToStartContainers", is_up, "", 50);
    expect_expiry(&sandbox(false), "Terminating", 80, "Completed 0");
    assert_eq!(brief(&sandbox(true).status(50)), "Completed 0");
    let evicted = sandbox(false).failed("Evicted", "The node was low on resource: memory.");
    expect([(evicted.after(&sandbox(false)), "Disrupted 0 retryable")]);
}

#[test]
fn an_eviction_that_only_an_event_tells_of_is_no_success() {
    let (own, pressure) =
        ("Usage of EmptyDir volume \"a\" exceeds the limit", "The node was low on resource: memory.");
    let succeeded = || completed(50).set("status", "phase", "Succeeded");
    expect([
        (ready().event("kubelet", "Evicted", own), "Draining Evicted"),
        (succeeded().event("kubelet", "Evicted", own), "Evicted 0"),
        (succeeded().event("kubelet", "Evicted", pressure), "Disrupted 0 retryable"),
        (succeeded().event("hodei-k8s", "Evicted", own), "Completed 0"),
    ]);
}

#[test]
fn sidecars_of_either_style_never_decide() {
    for beside in [Case::sidecar, Case::native_sidecar] {
        expect([
            (beside(ready(), exited(1, "Error", 5)), "Ready SidecarFailed"),
            (beside(ready(), exited(137, "OOMKilled", 5)), "Ready SidecarFailed"),
            (beside(ready(), waiting("CrashLoopBackOff")), "Ready SidecarFailed"),
            (beside(worker(running(false)), running(true)), "Connecting"),
            (beside(completed(5), running(true)), "Completed 0 unconfirmed"),
            (beside(completed(5), exited(143, "Error", 6)).failed("", ""), "Completed 0"),
            (beside(worker(exited(3, "Error", 5)), exited(0, "Completed", 6)), "Failed 3"),
        ]);
    }
}

#[test]
fn exit_code_137_alone_is_no_proof_of_a_lack_of_memory() {
    expect([
        (worker(exited(137, "Error", 5)), "Failed 137"),
        (worker(exited(0, "OOMKilled", 5)), "OutOfMemory 0"),
    ]);
}

#[test]
fn a_disruption_is_not_the_jobs_doing_even_if_it_exits_with_0() {
    for reason in ["PreemptionByScheduler", "EvictionByEvictionAPI", "DeletionByTaintManager"] {
        expect([
            (ready().disrupted(reason, 50), "Draining Disrupted"),
            (ready().disrupted(reason, 50).deleted(50), "Terminating Disrupted"),
            (completed(50).disrupted(reason, 50).deleted(50), "Disrupted 0 retryable"),
            (worker(exited(137, "Error", 80)).disrupted(reason, 50).deleted(50), "Disrupted 137 retryable"),
            (ready().condition("DisruptionTarget", false, reason, 50), "Ready"),
        ]);
    }
}

#[test]
fn the_kubelets_own_reasons_are_told_apart() {
    let ended = |reason, message| completed(50).failed(reason, message).disrupted("TerminationByKubelet", 52);
    let refused = |reason, message| worker(waiting("")).failed(reason, message);
    expect([
        (
            ended("Terminated", "Pod was terminated in response to imminent node shutdown."),
            "Disrupted 0 retryable",
        ),
        (ended("Preempting", "Preempted in order to admit critical pod"), "Disrupted 0 retryable"),
        (ended("Evicted", "The node was low on resource: memory."), "Disrupted 0 retryable"),
        (ended("Evicted", "The node was low on resource: ephemeral-storage."), "Disrupted 0 retryable"),
        (ended("", ""), "Disrupted 0 retryable"),
        (ended("Evicted", "Usage of EmptyDir volume \"v\" exceeds the limit \"1Mi\"."), "Evicted 0"),
        (
            ended("Evicted", "Container worker exceeded its local ephemeral storage limit \"1Mi\"."),
            "Evicted 0",
        ),
        (
            refused("Evicted", "Pod was rejected: The node had condition: [DiskPressure]."),
            "NodeRejected retryable",
        ),
        (refused("NodeShutdown", "Pod was rejected as the node is shutting down."), "NodeRejected retryable"),
        (refused("NodeAffinity", "Pod Predicate NodeAffinity failed"), "NodeRejected retryable"),
        (worker(exited(255, "Unknown", 50)).failed("", ""), "Disrupted retryable"),
        (worker(exited(137, "ContainerStatusUnknown", 50)).failed("", ""), "Disrupted retryable"),
    ]);
}

#[test]
fn a_deadline_decides_only_for_a_worker_that_ran_up_to_it() {
    let limited = |case: Case| case.set("spec", "activeDeadlineSeconds", 60);
    expect([
        (limited(completed(60)).failed("DeadlineExceeded", ""), "DeadlineExceeded 0"),
        (limited(completed(61)), "DeadlineExceeded 0"),
        (limited(initializing()).failed("DeadlineExceeded", ""), "DeadlineExceeded"),
        (
            limited(completed(20)).sidecar(exited(143, "Error", 60)).failed("DeadlineExceeded", ""),
            "Completed 0",
        ),
    ]);
}

#[test]
fn a_job_that_ended_before_the_interruption_keeps_its_outcome() {
    let shut_down = completed(10).failed("Terminated", "");
    let ended = completed(10).condition("PodReadyToStartContainers", true, "", 1);
    expect([
        (completed(10).disrupted("EvictionByEvictionAPI", 50).deleted(50), "Completed 0"),
        (worker(exited(3, "Error", 10)).deleted(50).gone(), "Failed 3"),
        (completed(10).disrupted("DeletionByPodGC", 50).gone(), "Completed 0"),
        (completed(10).deleted(10).after(&ended), "Completed 0"),
        (shut_down.clone().after(&ended), "Completed 0"),
        (shut_down.after(&ready()), "Disrupted 0 retryable"),
    ]);
}

#[test]
fn a_pod_that_someone_else_deletes_is_gone() {
    // The kubelet's last call moves the time of deletion to after the exit.
    let last_version = completed(55).deleted(40).set("metadata", "deletionGracePeriodSeconds", 0);
    expect([
        (ready().deleted(50), "Terminating Gone"),
        (completed(55).deleted(50), "Gone 0 retryable"),
        (last_version.gone().after(&ready().deleted(50)), "Gone 0 retryable"),
        (ready().gone(), "Gone retryable unconfirmed"),
        (unscheduled().gone(), "Gone retryable"),
    ]);
}

#[test]
fn a_silent_node_loses_its_worker_without_confirming_it_stopped() {
    const LOST: &str = "NodeLost retryable unconfirmed";
    let marked = ready().condition("Ready", false, "", 50);
    expect_expiry(&ready().on(NodeHealth::Silent(at(50))), "Draining NodeLost", 350, LOST);
    expect_expiry(&marked, "Draining NodeLost", 350, LOST);
    expect_expiry(&marked.clone().set("status", "phase", "Unknown"), "Creating NodeLost", 350, LOST);
    expect_expiry(&initializing().on(NodeHealth::Silent(at(50))), "Creating NodeLost", 350, LOST);
    expect([
        (marked.clone().on(NodeHealth::Heard), "Ready"),
        (marked.set("spec", "readinessGates", json!([{"conditionType": "x"}])), "Ready"),
        (ready().failed("", "").disrupted("DeletionByPodGC", 50), LOST),
        (initializing().failed("", "").disrupted("DeletionByPodGC", 50), LOST),
    ]);
}

#[test]
fn a_pod_stuck_in_terminating_ends_unconfirmed() {
    let stuck = |node| ready().deleted(50).on(node);
    expect_expiry(&stuck(NodeHealth::Unknown), "Terminating Gone", 380, "NodeLost retryable unconfirmed");
    expect_expiry(
        &stuck(NodeHealth::Silent(at(20))),
        "Terminating Gone",
        320,
        "NodeLost retryable unconfirmed",
    );
    expect_expiry(&stuck(NodeHealth::Heard), "Terminating Gone", 380, "Gone retryable unconfirmed");
}

#[test]
fn a_recorded_outcome_stands_and_is_only_confirmed_later() {
    let lost = |case: Case| case.note(OUTCOME, json!(Outcome::new(Reason::NodeLost, "")));
    expect([
        (lost(ready()), "NodeLost retryable unconfirmed"),
        (lost(completed(50)), "NodeLost retryable"),
        (ready().after(&lost(ready())), "NodeLost retryable unconfirmed"),
        (ready().note(OUTCOME, "not JSON"), "Ready"),
    ]);
}

#[test]
fn a_destroyed_worker_is_terminating_until_it_stops() {
    let destroyed = |case: Case| case.note(OUTCOME, json!(Outcome::new(Reason::Destroyed, ""))).deleted(50);
    expect_expiry(&destroyed(ready()), "Terminating Destroyed", 380, "Destroyed unconfirmed");
    expect([
        (destroyed(worker(exited(143, "Error", 51))), "Destroyed 143"),
        (destroyed(unscheduled()), "Destroyed"),
    ]);
}
