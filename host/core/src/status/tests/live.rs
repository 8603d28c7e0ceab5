//! What workers wait for, how long, and how that is explained.

use super::*;
use crate::{
    object::names::{ACTIVITY, IDLE_TIMEOUT},
    testing::ID,
};

const NOT_STARTED: &str = "StartTimeout retryable unconfirmed";
const YEAR: i64 = 365 * 24 * 3600;

fn refused(message: &str) -> Case {
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    unscheduled().add("status", "conditions", condition)
}

fn mounting(message: &str) -> Case {
    worker(waiting("ContainerCreating")).event("kubelet", "FailedMount", message)
}

fn lacks_secret(name: &str) -> Case {
    let mut status = waiting("CreateContainerConfigError");
    status["state"]["waiting"]["message"] = format!("secret \"{name}\" not found").into();
    worker(status)
}

#[test]
fn each_wait_ends_at_its_own_time_out_unless_paused() {
    let ungated = unscheduled().condition("PodScheduled", false, "SchedulingGated", 0);
    let [gated, unfinished] = ["a.example/b", "hodei.io/create"]
        .map(|name| ungated.clone().set("spec", "schedulingGates", json!([{"name": name}])));
    let pulling = worker(waiting("ImagePullBackOff"));
    let init_pulling = worker(waiting("PodInitializing")).init(waiting("ErrImagePull"));
    let (waits, no_image) = ("Creating ImageUnavailable", "ImageUnavailable retryable unconfirmed");
    expect_expiry(&unscheduled(), "Creating", 600, "Unschedulable retryable unconfirmed");
    expect_expiry(&refused("full"), "Creating Unschedulable", 600, "Unschedulable retryable unconfirmed");
    expect_expiry(&gated, "Creating Gated", 600, "Gated retryable unconfirmed");
    expect_expiry(&ungated, "Creating", 600, "Unschedulable retryable unconfirmed");
    expect_expiry(&unfinished, "Creating", 600, "Gated retryable unconfirmed");
    expect_expiry(&pulling, waits, 300, no_image);
    expect_expiry(&init_pulling, waits, 300, no_image);
    expect_expiry(&pulling.clone().init(exited(0, "Completed", 200)), waits, 500, no_image);
    expect_expiry(&pulling.set("status", "startTime", json!(at(550))), waits, 850, no_image);
    expect_expiry(&lacks_secret("absent"), "Creating ConfigError", 120, "ConfigError unconfirmed");
    expect_expiry(&worker(waiting("PodInitializing")).init(running(false)), "Creating", 900, NOT_STARTED);
    expect_expiry(&worker(running(false)), "Connecting", 900, NOT_STARTED);
}

#[test]
fn only_an_invalid_image_ends_a_worker_while_time_outs_are_paused() {
    let none = ResolvedTimeouts::default().with(&yaml("imagePull: 0s"));
    let paused = |reason| brief(&worker(waiting(reason)).verdict(&none, None).status);
    assert_eq!(paused("ErrImageNeverPull"), "ImageInvalid unconfirmed");
    assert_eq!(paused("ErrImagePull"), "Creating ImageUnavailable");
}

#[test]
fn a_create_cut_short_is_not_the_requests_fault() {
    expect_expiry(&lacks_secret(&format!("hodei-worker-{ID}-x1")), "Creating", 900, NOT_STARTED);
    let own =
        format!("MountVolume.SetUp failed for volume \"v\" : configmap \"hodei-worker-{ID}-a\" not found");
    expect([(mounting(&own), "Creating"), (lacks_secret("hodei-worker-config"), "Creating ConfigError")]);
}

#[test]
fn only_a_mount_that_still_fails_is_a_failed_mount() {
    let failing = || mounting("MountVolume.SetUp failed for volume \"v\" : configmap \"absent\" not found");
    let vague = "Unable to attach or mount volumes: timed out waiting for the condition";
    expect_expiry(&failing(), "Creating MountFailed", 120, "MountFailed unconfirmed");
    expect([
        (failing().event("kubelet", "FailedMount", vague), "Creating MountFailed"),
        (mounting(vague), "Creating"),
        (mounting("MountVolume.WaitForAttach failed for volume \"v\""), "Creating"),
        (failing().event("kubelet", "Pulling", "Pulling image"), "Creating"),
        (failing().condition("PodReadyToStartContainers", true, "", 5), "Creating"),
        (failing().set("metadata", "uid", "a namesake's"), "Creating"),
    ]);
}

#[test]
fn no_default_ends_a_worker_that_may_have_a_job() {
    let unready = || worker(running(false));
    for (case, state) in [
        (ready(), "Ready"),
        (ready().note(ACTIVITY, Activity::Busy), "Busy"),
        (ready().note(ACTIVITY, Activity::Idle(at(5))), "Ready"),
        (unready().after(&ready()), "Connecting"),
        (unready().condition("Ready", false, "", 50), "Connecting"),
        (unready().note(ACTIVITY, Activity::Busy), "Connecting"),
    ] {
        assert_eq!(brief(&case.status(YEAR)), state);
    }
}

#[test]
fn the_idle_timeout_counts_only_while_marked_idle() {
    let case = || ready().note(IDLE_TIMEOUT, 60);
    expect_expiry(&case().note(ACTIVITY, Activity::Idle(at(500))), "Ready", 560, "IdleTimeout unconfirmed");
    expect([(case(), "Ready"), (case().note(ACTIVITY, Activity::Busy), "Busy")]);
}

#[test]
fn the_explanation_quotes_the_scheduler_once_and_the_autoscalers_last_word() {
    let pending = |why: &str| {
        refused(why)
            .event("default-scheduler", "FailedScheduling", why)
            .event("cluster-autoscaler", "TriggeredScaleUp", "pod triggered scale-up")
            .event("cluster-autoscaler", "NotTriggerScaleUp", "max node group size reached")
    };
    assert_eq!(
        pending("0/3 nodes are available").status(100).explanation(),
        "No node takes the pod: the scheduler says \"0/3 nodes are available\", and cluster-autoscaler says \
         \"max node group size reached\"; ask for less, loosen its placement, or add nodes."
    );
    assert_has(pending(&"1 node had a taint, ".repeat(80)).status(100).explanation(), "max node group size");
}

#[test]
fn the_explanation_warns_of_a_second_run_only_if_there_was_a_first() {
    assert_has(refused("full").status(YEAR).explanation(), "(given up after 10m); ask for less");
    assert_has(worker(waiting("ErrImagePull")).status(YEAR).explanation(), "check the image's name");
    assert_has(ready().on(NodeHealth::Silent(at(5))).status(YEAR).explanation(), "it may still run");
}

#[test]
fn events_stay_few_and_the_latest_of_each_kind_wins() {
    let mut events = Vec::new();
    let event = |reason: &str, time| PodEvent::read(&json!({"reason": reason, "eventTime": at(time)}));
    (0..50).for_each(|time| event(&format!("R{time}"), time).add_to(&mut events));
    event("R49", 3).add_to(&mut events);
    assert_eq!((events.len(), events.last()), (12, Some(&event("R49", 49))));
}

#[test]
fn versions_compare_as_numbers() {
    let version = |text: &str| ready().set("metadata", "resourceVersion", text).facts();
    assert!(version("10").is_newer_than(&version("9")));
    assert!(!version("10").is_newer_than(&version("10")));
}
