//! What reaches the worker's process.

use std::sync::Arc;

use hodei_k8s::{HealthStatus, KubernetesProvider, ProviderType, WorkerHandle, WorkerProvider, WorkerState};
use serde_json::json;

use crate::support::*;

async fn output(provider: &dyn WorkerProvider, worker: &WorkerHandle) -> String {
    let entries = provider.get_worker_logs(worker, None).await.unwrap();
    entries.iter().map(|entry| format!("{}\n", entry.message)).collect()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn values_arrive_byte_for_byte_and_a_plugin_can_still_refer_to_them() {
    const ODD: &str = "a$(HODEI_WORKER_ID)$$b $ \\n \"é\" ${X} $";
    let world = World::new().await;
    let refers = json!({"pod": {"spec": {"containers": [{"name": "worker", "env": [{"name": "COPY", "value": "<$(PLAIN)>"}]}]}}});
    for delivery in ["secret", "env"] {
        let provider = world
            .provider(json!({"tokenDelivery": delivery}), &[stock("patch", "default", refers.clone())])
            .await;
        let spec = request(json!({
            "command": ["sh", "-c", r#"printf '%s\n' "$0" "$1" "$PLAIN" "$HIDDEN" "$HODEI_OTP_TOKEN" "$COPY""#, ODD],
            "args": [ODD], "env": {"PLAIN": ODD}, "secretEnv": {"HIDDEN": ODD}, "token": ODD,
        }));
        outcome(&provider, &spec).await;
        let expected = format!("{ODD}\n").repeat(5) + &format!("<{ODD}>\n");
        assert_eq!(output(&provider, &provider.handle(spec.id)).await, expected, "{delivery}");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_whole_trait_works_with_the_minimal_role() {
    let world = World::new().await;
    world.use_minimal_role().await;
    let config = world.config(json!({"tokenDelivery": "env", "serverAddress": "http://plane:50051"}), &[]);
    let concrete = KubernetesProvider::start(config).await.unwrap();
    let provider: Arc<dyn WorkerProvider> = Arc::new(concrete.clone());
    assert_eq!(
        (provider.provider_id().as_str(), provider.provider_type()),
        ("main", ProviderType::Kubernetes)
    );
    assert!(provider.capabilities().gpu_support);

    let mut spec = shell(
        "trap exit TERM; echo $HODEI_OTP_TOKEN $HODEI_SERVER_ADDRESS $(ls /var/run/secrets 2>&-); sleep 999 & wait",
    );
    spec.token = Some("once".into());
    let worker = provider.create_worker(&spec).await.unwrap();
    until("Ready", async || provider.get_worker_status(&worker).await.unwrap() == WorkerState::Ready).await;
    until("its log", async || output(&*provider, &worker).await == "once http://plane:50051\n").await;
    assert_eq!(provider.health_check().await.unwrap(), HealthStatus::Healthy);
    assert_has(concrete.mark_busy(&worker).await.unwrap_err(), &["lacks the right to patch pods"]);

    provider.destroy_worker(&worker).await.unwrap();
    world.await_no_pod(spec.id).await;
    assert_eq!(verdict(&ending(&concrete, &worker).await), ("Destroyed", false));
    for (spec, reason) in
        [(shell("exit 3"), "Failed"), (request(json!({"image": "Not::An-Image"})), "ImageInvalid")]
    {
        assert_eq!(verdict(&outcome(&concrete, &spec).await), (reason, false));
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_token_can_be_replaced_while_the_pod_is_pending() {
    let world = World::new().await;
    let gate = json!({"pod": {"spec": {"schedulingGates": [{"name": "example.com/hold"}]}}});
    let provider = world.provider(json!({}), &[stock("patch", "default", gate)]).await;
    let mut spec = shell("echo $HODEI_OTP_TOKEN");
    spec.token = Some("expired".into());
    let worker = provider.create_worker(&spec).await.unwrap();
    assert_eq!(output(&provider, &worker).await, "");

    provider.replace_token(&worker, &"fresh".into()).await.unwrap();
    world.call("PATCH", &pod_path(spec.id), json!({"spec": {"schedulingGates": null}})).await.unwrap();
    ending(&provider, &worker).await;
    assert_eq!(output(&provider, &worker).await, "fresh\n");
    assert_has(provider.replace_token(&worker, &"late".into()).await.unwrap_err(), &["no longer pending"]);
}
