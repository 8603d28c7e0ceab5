//! What happens to a pod while it is gated.

use std::time::Duration;

use hodei_k8s::Timestamp;

use super::*;

async fn set_gates(world: &World, worker: &WorkerHandle, gates: Value) {
    world
        .call("PATCH", &pod_path(worker.worker_id), json!({"spec": {"schedulingGates": gates}}))
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn only_the_queues_own_time_out_runs_while_a_job_waits() {
    let world = World::simulated(1).await;
    let documents = [
        tenant("top", json!({"quota": {"workers": 1}})),
        tenant(
            "a",
            json!({"parent": "top", "timeouts": {"schedule": "3s"}, "defaults": {"nodeSelector": {"no": "such"}}}),
        ),
        tenant("brief", json!({"parent": "top", "timeouts": {"queue": "5s"}})),
    ];
    let provider = world.provider(json!({}), &documents).await;
    let holder = ready(&provider, &job(json!({"tenant": "top"}))).await;
    let patient = queued(&provider, json!({})).await;
    let brief = provider.create_worker(&job(json!({"tenant": "brief"}))).await.unwrap();
    assert_eq!(verdict(&ending(&provider, &brief).await), ("QueueTimeout", true));
    world.await_no_pod(brief.worker_id).await;

    assert_has(message(&provider, &patient).await, &["waits in the queue"]);
    let freed = Timestamp::now();
    remove(&provider, &holder).await;
    assert_eq!(verdict(&ending(&provider, &patient).await), ("Unschedulable", true));
    assert!(Timestamp::now() >= freed + Duration::from_secs(3), "its time-out ran while it waited");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_guard_runs_again_on_small_and_large_pods_and_a_cancelled_job_never_starts() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[with_quota(json!({"workers": 1}))]).await;
    let holder = ready(&provider, &job(json!({}))).await;
    let bulk = json!({"env": {"LARGE": "x".repeat(60_000)}, "token": "the-token"});
    let cancelled = queued(&provider, json!({})).await;
    let forbidden = [
        queued(&provider, json!({"image": "alpine"})).await,
        queued(&provider, merged(bulk.clone(), json!({"image": "alpine"}))).await,
    ];
    let allowed = queued(&provider, bulk).await;
    assert!(!world.pod(allowed.worker_id).await.unwrap().to_string().contains("the-token"));
    assert_eq!(workers_used(&provider), 1.0);

    provider.destroy_worker(&cancelled).await.unwrap();
    let ended = ending(&provider, &cancelled).await;
    assert_eq!((verdict(&ended), ended.confirmed_stopped), (("Destroyed", false), true));
    let limits = serde_json::from_value(json!({"images": ["busybox:*"]})).unwrap();
    provider.plugins().update(|config| config.tenants[0].limits = limits).await.unwrap();
    remove(&provider, &holder).await;
    for worker in &forbidden {
        let outcome = ending(&provider, worker).await;
        assert_eq!(verdict(&outcome), ("Refused", false));
        assert_has(outcome.message, &["alpine", "limits.images"]);
    }
    reach(&provider, &allowed, "Ready").await;
    assert!(
        world.pod(allowed.worker_id).await.unwrap()["metadata"]["annotations"]["k8s.hodei.io/draft"]
            .is_null()
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pod_whose_gate_somebody_removes_is_counted_and_an_event_says_so() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[with_quota(json!({"workers": 1}))]).await;
    let holder = ready(&provider, &job(json!({}))).await;
    let (next, jumper) = (queued(&provider, json!({})).await, queued(&provider, json!({})).await);
    set_gates(&world, &jumper, Value::Null).await;
    reach(&provider, &jumper, "Ready").await;
    world.await_event(&pod_name(jumper.worker_id), "GateRemoved").await;
    assert_eq!(workers_used(&provider), 2.0);

    remove(&provider, &holder).await;
    assert_has(message(&provider, &next).await, &["quota of tenant a"]);
    remove(&provider, &jumper).await;
    reach(&provider, &next, "Ready").await;
    assert_eq!(world.list("events").await.iter().filter(|event| event["reason"] == "GateRemoved").count(), 1);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pod_that_another_gate_holds_takes_no_quota_until_that_is_lifted() {
    let world = World::simulated(1).await;
    let gate = json!({"pod": {"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}});
    let patch =
        merged(stock("patch", "a", gate), json!({"spec": {"selector": {"matchLabels": {"kueue": "yes"}}}}));
    let provider = world.provider(json!({}), &[with_quota(json!({"workers": 1})), patch]).await;
    let held = queued(&provider, json!({"labels": {"kueue": "yes"}})).await;
    assert_has(message(&provider, &held).await, &["kueue.x-k8s.io/admission"]);
    let other = ready(&provider, &job(json!({}))).await;

    set_gates(&world, &held, json!([{"name": "hodei.io/queue"}])).await;
    until("it to wait for quota", async || message(&provider, &held).await.contains("quota of tenant a"))
        .await;
    remove(&provider, &other).await;
    reach(&provider, &held, "Ready").await;

    // Kueue's own gate comes from a webhook, after ours has been decided on.
    remove(&provider, &held).await;
    until("the quota to be free", async || workers_used(&provider) == 0.0).await;
    let labelled =
        ready(&provider, &job(json!({"queue": true, "labels": {"kueue.x-k8s.io/queue-name": "a"}}))).await;
    assert_has(
        &world.pod(labelled.worker_id).await.unwrap()["metadata"]["annotations"],
        &["hodei.io/queued"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_provider_that_may_not_patch_pods_says_why_a_job_stays() {
    let world = World::simulated(1).await;
    world.use_minimal_role().await;
    let provider = world.provider(json!({}), &[with_quota(json!({"workers": 1}))]).await;
    let holder = ready(&provider, &job(json!({}))).await;
    let stuck = queued(&provider, json!({})).await;
    remove(&provider, &holder).await;
    until("the reason", async || message(&provider, &stuck).await.contains("patch")).await;
}
