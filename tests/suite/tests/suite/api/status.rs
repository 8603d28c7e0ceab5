//! Status comes from the watch, and is never behind the provider's own writes.

use futures::TryStreamExt;
use hodei_k8s::{HealthStatus, ProviderError, WorkerFilter, WorkerId, WorkerProvider, WorkerState};
use hodei_test_rig::{Fault, Rule, script};
use serde_json::json;

use crate::support::*;

fn exiting(code: u8) -> hodei_k8s::WorkerSpec {
    request(json!({"annotations": {(script::EXIT_CODE): code.to_string()}}))
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn status_and_health_make_no_call_and_an_unknown_id_is_no_guess() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let provider = world.provider(through, &[]).await;
    let worker = ready(&provider, &request(json!({}))).await;
    let calls = || proxy.requests().iter().filter(|request| !request.is_watch()).count();
    let before = calls();
    for _ in 0..100 {
        assert_eq!(provider.get_worker_status(&worker).await, Ok(WorkerState::Ready));
        assert_eq!(provider.health_check().await, Ok(HealthStatus::Healthy));
    }
    assert_eq!(calls(), before);
    let id = WorkerId::random();
    assert_eq!(provider.get_worker_status(&provider.handle(id)).await, Err(ProviderError::NotFound(id)));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn with_a_stale_watch_health_says_so_own_writes_show_and_deletions_are_found_later() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let provider = world.provider(through, &[]).await;
    let (deleted, destroyed) =
        (ready(&provider, &request(json!({}))).await, ready(&provider, &request(json!({}))).await);

    let blind = proxy.add_rule(Rule::always(Fault::Gone).method("GET").path("pods?"));
    proxy.cut_streams();
    let health = async || provider.health_check().await.unwrap();
    until("a stale watch", async || health().await != HealthStatus::Healthy).await;
    assert_has(format!("{:?}", health().await), &["is stale"]);
    assert_has(provider.metrics(), &["hodei_k8s_watch_stale{"]);

    let created = provider.create_worker(&request(json!({}))).await.unwrap();
    assert_eq!(provider.get_worker_status(&created).await, Ok(WorkerState::Creating));
    provider.destroy_worker(&destroyed).await.unwrap();
    assert_eq!(provider.worker(&destroyed).await.unwrap().status.reason.unwrap().as_str(), "Destroyed");
    world.call("DELETE", &pod_path(deleted.worker_id), json!({})).await.unwrap();
    world.await_no_pod(deleted.worker_id).await;

    proxy.remove_rule(blind);
    assert_eq!(verdict(&ending(&provider, &deleted).await), ("Gone", true));
    assert_eq!(verdict(&ending(&provider, &destroyed).await), ("Destroyed", false));
    reach(&provider, &created, "Ready").await;
    until("health", async || health().await == HealthStatus::Healthy).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_slow_reader_gets_every_final_state_even_after_it_has_been_forgotten() {
    let world = World::simulated(1).await;
    let provider =
        world.provider(json!({"ttlSecondsAfterFinished": 0, "retention": {"memory": 1}}), &[]).await;
    let mut changes = provider.changes();
    let mut expected = Vec::new();
    for code in 0..10 {
        expected
            .push((provider.create_worker(&exiting(code)).await.unwrap().worker_id, Some(i32::from(code))));
    }
    until("all to be forgotten", async || provider.list(&WorkerFilter::default()).await.is_empty()).await;
    for expected in expected {
        let worker = changes.try_next().await.unwrap().unwrap();
        assert_eq!((worker.id, worker.status.state.outcome().unwrap().exit_code), expected);
    }
    provider.shutdown().await;
    assert_eq!(changes.try_next().await, Ok(None));
    assert_eq!(provider.create_worker(&exiting(0)).await, Err(ProviderError::ShutDown));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn workers_are_listed_and_counted_by_tenant_state_reason_node_and_plugin() {
    let world = World::simulated(1).await;
    let rules = json!({"rules": [{"codes": [75], "reason": "Flake"}]});
    let provider =
        world.provider(json!({}), &[tenant("ml", json!({})), stock("exit-codes", "ml", rules)]).await;
    let running = ready(&provider, &request(json!({}))).await.worker_id;
    let mut flaky = exiting(75);
    flaky.tenant = "ml".parse().unwrap();
    assert_eq!(verdict(&outcome(&provider, &flaky).await), ("Flake", true));
    assert_eq!(verdict(&outcome(&provider, &exiting(75)).await), ("Failed", false));

    let revision = provider.plugins().statuses().remove(0).revision.unwrap();
    for (flag, value, id) in [
        ("--tenant", "ml", flaky.id),
        ("--state", "ready", running),
        ("--reason", "Flake", flaky.id),
        ("--plugin", &revision, flaky.id),
    ] {
        let listed = run(&mut world.hodei(&["list", flag, value, "-o", "json"]), "").await.json();
        assert_eq!((&listed[0]["id"], &listed[1]), (&json!(id), &json!(null)), "{flag}");
    }
    let node = &world.nodes().names()[0];
    let groups =
        run(&mut world.hodei(&["list", "--node", node, "--group-by", "reason", "-o", "json"]), "").await;
    assert_eq!(groups.json(), json!({"-": 1, "Failed": 1, "Flake": 1}));
    assert_has(
        provider.metrics(),
        &[
            r#"hodei_k8s_workers{tenant="ml",state="Terminated",reason="Flake"} 1"#,
            r#"hodei_k8s_pods_created_total{tenant="default"} 2"#,
            r#"hodei_k8s_pods_failed_total{tenant="default",reason="Failed"} 1"#,
            r#"hodei_k8s_pod_startup_duration_seconds_count{tenant="default"}"#,
            r#"hodei_k8s_api_requests_total{verb="create",resource="pods"} 3"#,
            r#"hodei_k8s_plugin_calls_total{plugin="ml/exit-codes",hook="map-state"}"#,
            r#"hodei_k8s_plugin_duration_seconds_count{plugin="ml/exit-codes",hook="map-state"}"#,
        ],
    );
}
