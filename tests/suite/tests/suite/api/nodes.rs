//! What nodes do to workers.

use hodei_k8s::{KubernetesProvider, WorkerHandle, WorkerProvider};
use hodei_test_rig::{NodeOptions, SimulatedNodes, script};
use serde_json::json;

use crate::support::*;

async fn node_of(provider: &KubernetesProvider, worker: &WorkerHandle) -> String {
    provider.worker(worker).await.unwrap().node.unwrap()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn pressure_preemption_and_shutdown_are_disruptions() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[]).await;
    let pressed = ready(&provider, &request(json!({}))).await;
    world.nodes().evict_for_pressure(&world.namespace, &pod_name(pressed.worker_id)).await.unwrap();
    assert_eq!(verdict(&ending(&provider, &pressed).await), ("Disrupted", true));

    let large = json!({"resources": {"cpu": 6000}});
    let preempted = ready(&provider, &request(large.clone())).await;
    let class = &world.namespace;
    kubectl(&["create", "priorityclass", class, "--value=1000"], "").await;
    let documents = [
        tenant("default", json!({"limits": {"priorityClasses": [class]}})),
        stock("patch", "default", json!({"pod": {"spec": {"priorityClassName": class}}})),
    ];
    let urgent = ready(&world.provider(json!({}), &documents).await, &request(large)).await;
    let outcome = ending(&provider, &preempted).await;
    assert_eq!(verdict(&outcome), ("Disrupted", true));
    assert_has(outcome.message, &["Preemption"]);

    world.nodes().shut_down(&node_of(&provider, &urgent).await).await.unwrap();
    assert_eq!(verdict(&ending(&provider, &urgent).await), ("Disrupted", true));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_lost_node_ends_its_worker_unconfirmed_until_it_comes_back() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({"timeouts": {"nodeLost": "2s"}}), &[]).await;
    let worker = ready(&provider, &request(json!({}))).await;
    let node = node_of(&provider, &worker).await;
    world.nodes().lose(&node).await.unwrap();
    let outcome = ending(&provider, &worker).await;
    assert_eq!((verdict(&outcome), outcome.confirmed_stopped), (("NodeLost", true), false));
    assert!(provider.worker(&worker).await.unwrap().finished.is_some(), "its use would be counted on");

    until("its deletion", async || {
        !world.pod(worker.worker_id).await.unwrap()["metadata"]["deletionTimestamp"].is_null()
    })
    .await;
    world.nodes().revive(&node).await.unwrap();
    until("the confirmation", async || ending(&provider, &worker).await.confirmed_stopped).await;
    assert_eq!(verdict(&ending(&provider, &worker).await), ("NodeLost", true));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pod_stuck_in_terminating_ends_unconfirmed() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({"timeouts": {"nodeLost": "2s"}}), &[]).await;
    let worker = ready(&provider, &request(json!({"annotations": {(script::STOP_AFTER_MS): "30000"}}))).await;
    provider.destroy_worker(&worker).await.unwrap();
    assert_eq!(provider.get_worker_status(&worker).await.unwrap().name(), "Terminating");
    world.nodes().lose(&node_of(&provider, &worker).await).await.unwrap();
    let outcome = ending(&provider, &worker).await;
    assert_eq!((verdict(&outcome), outcome.confirmed_stopped), (("Destroyed", false), false));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn spot_fallback_prefers_spot_and_avoids_it_after_a_disruption() {
    let world = World::simulated(1).await;
    let set = hodei_test_rig::SET_LABEL;
    let options = NodeOptions::new(&format!("{}-spot", world.namespace))
        .label(set, &world.namespace)
        .taint(set, &world.namespace, "NoSchedule")
        .label("karpenter.sh/capacity-type", "spot");
    let spot = SimulatedNodes::start(world.admin.clone(), options).await.unwrap();
    let provider = world.provider(json!({}), &[stock("spot-fallback", "default", json!({}))]).await;

    let spec = request(json!({}));
    let first = ready(&provider, &spec).await;
    assert_eq!(node_of(&provider, &first).await, spot.names()[0]);
    world.evict(&pod_name(spec.id)).await;
    let second = ready(&provider, &spec.retry(&ending(&provider, &first).await)).await;
    assert_eq!(node_of(&provider, &second).await, world.nodes().names()[0]);
}
