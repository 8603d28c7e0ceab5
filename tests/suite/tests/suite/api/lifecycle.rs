//! Marks, time-outs, clean-up, and what a restart keeps.

use hodei_k8s::{ProviderError, Reason, WorkerFilter, WorkerProvider, WorkerState};
use hodei_test_rig::script;
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_restart_keeps_marks_and_outcomes_and_can_remove_the_disowned() {
    let world = World::simulated(1).await;
    let first = world.provider(json!({}), &[]).await;
    let (busy, orphan) = (ready(&first, &request(json!({}))).await, ready(&first, &request(json!({}))).await);
    let failed = request(json!({"annotations": {(script::EXIT_CODE): "3"}}));
    let before = outcome(&first, &failed).await;
    first.mark_busy(&busy).await.unwrap();
    assert_eq!(first.get_worker_status(&busy).await, Ok(WorkerState::Busy));
    assert!(matches!(first.mark_busy(&first.handle(failed.id)).await, Err(ProviderError::Conflict(_))));
    first.shutdown().await;

    let second = world.provider(json!({}), &[]).await;
    let busy = serde_json::from_str(&json!(busy).to_string()).unwrap();
    assert_eq!(second.list(&WorkerFilter::default()).await.len(), 3);
    assert_eq!(second.get_worker_status(&busy).await, Ok(WorkerState::Busy));
    assert_eq!(ending(&second, &second.handle(failed.id)).await, before);
    second.mark_idle(&busy).await.unwrap();
    assert_eq!(second.get_worker_status(&busy).await, Ok(WorkerState::Ready));

    assert_eq!(
        second.remove_disowned(|worker| worker.id != orphan.worker_id).await.unwrap(),
        [orphan.worker_id]
    );
    world.await_no_pod(orphan.worker_id).await;
    assert_eq!(world.list("pods").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn finished_pods_go_failed_ones_stay_longer_and_an_event_outlives_them() {
    let world = World::simulated(1).await;
    let provider =
        world.provider(json!({"ttlSecondsAfterFinished": 1, "ttlSecondsAfterFailed": 3600}), &[]).await;
    let [failed, completed] =
        ["3", "0"].map(|code| request(json!({"token": "t", "annotations": {(script::EXIT_CODE): code}})));
    outcome(&provider, &failed).await;
    outcome(&provider, &completed).await;
    world.await_no_pod(completed.id).await;
    until("its Secret to go", async || world.list("secrets").await.len() == 1).await;
    assert!(world.pod(failed.id).await.is_some());
    assert_eq!(ending(&provider, &provider.handle(completed.id)).await.reason, Reason::Completed);

    for _ in 0..2 {
        provider.destroy_worker(&provider.handle(failed.id)).await.unwrap();
        world.await_no_pod(failed.id).await;
    }
    assert_eq!(ending(&provider, &provider.handle(failed.id)).await.reason, Reason::Failed);
    let explained = run(&mut world.hodei(&["explain", &failed.id.to_string()]), "").await.ok();
    assert_eq!(explained, "Terminated (Failed): The worker exited with code 3; read its logs.\n");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_worker_that_no_node_takes_is_explained_then_given_up_by_its_tenants_time_out() {
    let world = World::simulated(1).await;
    let gate = json!({"pod": {"spec": {"schedulingGates": [{"name": "example.com/hold"}]}}});
    let documents = [
        tenant("hasty", json!({"timeouts": {"schedule": "3s"}})),
        tenant("gated", json!({"parent": "hasty"})),
        stock("patch", "gated", gate),
    ];
    let provider = world.provider(json!({}), &documents).await;
    let huge = |tenant: &str| request(json!({"tenant": tenant, "resources": {"cpu": 20_000}}));
    let patient = provider.create_worker(&huge("default")).await.unwrap();
    for (spec, reason) in [(huge("hasty"), "Unschedulable"), (request(json!({"tenant": "gated"})), "Gated")] {
        assert_eq!(verdict(&outcome(&provider, &spec).await), (reason, true));
        world.await_no_pod(spec.id).await;
    }

    let pod = world.pod(patient.worker_id).await.unwrap();
    let event = json!({
        "metadata": {"name": "scale"}, "reason": "NotTriggerScaleUp", "message": "max node group size reached",
        "source": {"component": "cluster-autoscaler"},
        "involvedObject": {"kind": "Pod", "namespace": world.namespace, "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]},
    });
    world.call("POST", "events", event).await.unwrap();
    soon("the Event", provider.wait_until(&patient, |status| status.message.contains("autoscaler")))
        .await
        .unwrap();
    assert_has(
        run(&mut world.hodei(&["explain", &patient.worker_id.to_string()]), "").await.ok(),
        &["Creating (Unschedulable)", "Insufficient cpu", "max node group size reached", "ask for less"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn only_a_worker_that_is_marked_idle_times_out_as_idle() {
    let world = World::simulated(1).await;
    let provider =
        world.provider(json!({}), &[tenant("default", json!({"defaults": {"idleTimeout": "1s"}}))]).await;
    let (unmarked, idle) =
        (ready(&provider, &request(json!({}))).await, ready(&provider, &request(json!({}))).await);
    provider.mark_idle(&idle).await.unwrap();
    assert_eq!(verdict(&ending(&provider, &idle).await), ("IdleTimeout", false));
    world.await_no_pod(idle.worker_id).await;
    assert_eq!(provider.get_worker_status(&unmarked).await, Ok(WorkerState::Ready));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn map_state_may_drain_or_end_a_worker_but_never_lie() {
    let world = World::simulated(1).await;
    let provider =
        world.provider(json!({"sandbox": {"cutOffAfter": 100}}), &[probe("probe", json!({}))]).await;
    let mapping = |steps| probing("default", "mapState", steps);

    let draining =
        provider.create_worker(&mapping(json!([{"when": "Ready"}, {"state": "Draining"}]))).await.unwrap();
    reach(&provider, &draining, "Draining").await;
    let ended = mapping(json!([{"when": "Ready"}, {"state": "Terminated"}, {"reason": "Unwanted"}]));
    assert_eq!(verdict(&outcome(&provider, &ended).await), ("Unwanted", false));
    world.await_no_pod(ended.id).await;

    for lie in [json!({"state": "Ready"}), json!({"reason": "Completed"}), json!({"abuse": {"panic": "no"}})]
    {
        let mut spec = mapping(json!([lie]));
        spec.annotations.insert(script::EXIT_CODE.into(), "3".into());
        let outcome = outcome(&provider, &spec).await;
        assert_eq!((outcome.reason, outcome.exit_code), (Reason::Failed, Some(3)));
    }
    assert_has(
        provider.metrics(),
        &[r#"plugin_failures_total{plugin="probe",hook="map-state",kind="denied"}"#],
    );
}
