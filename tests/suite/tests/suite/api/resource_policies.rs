//! LimitRanges and ResourceQuotas beside a tenant's own limits.

use hodei_k8s::{KubernetesProvider, WorkerProvider};
use serde_json::{Value, json};

use crate::support::*;

fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "policy"}, "spec": spec})
}

fn helper() -> Value {
    stock("sidecar", "default", json!({"containers": [{"name": "helper", "image": "busybox:1.35"}]}))
}

/// The error of a create, once the API server has begun to say this of it.
async fn refusal(provider: &KubernetesProvider, fields: Value, says: &str) -> hodei_k8s::ProviderError {
    let spec = request(fields);
    until(says, async || provider.dry_run(&spec).await.is_err_and(|error| error.to_string().contains(says)))
        .await;
    provider.create_worker_within(&spec, PATIENCE * 2).await.unwrap_err()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_tenants_ceiling_works_under_a_limit_range() {
    let world = World::simulated(1).await;
    let range = json!({"type": "Container", "min": {"cpu": "50m", "memory": "32Mi"}, "max": {"cpu": "1"}, "maxLimitRequestRatio": {"memory": "4"}});
    world.apply(&[object("LimitRange", json!({"limits": [range]}))]).await;
    refusal(&world.provider(json!({}), &[]).await, json!({"resources": {"cpu": 2}}), "maximum cpu").await;
    let documents =
        [tenant("default", json!({"limits": {"resources": {"cpu": 8, "memory": "1Gi"}}})), helper()];
    let worker =
        world.provider(json!({}), &documents).await.create_worker(&request(json!({}))).await.unwrap();
    let spec = world.pod(worker.worker_id).await.unwrap()["spec"].take();
    for list in ["containers", "initContainers"] {
        let resources = &spec[list][0]["resources"];
        assert_eq!([&resources["requests"]["cpu"], &resources["limits"]["cpu"]], ["50m", "1"]);
        assert_eq!(
            [&resources["requests"]["memory"], &resources["limits"]["memory"]],
            ["134217728", "536870912"]
        );
    }
    let doctor = async || run(&mut world.hodei(&["doctor"]), "").await.stdout;
    assert_has(doctor().await, &["ok    a pod of tenant default"]);
    world.write_config(json!({}), &[tenant("default", json!({"limits": {"resources": {"cpu": "10m"}}}))]);
    assert_has(doctor().await, &["FAIL  a pod of tenant default", "minimum cpu"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_resource_quota_refuses_for_good_what_it_could_never_hold_and_names_the_plugin() {
    let world = World::simulated(1).await;
    world.apply(&[object("ResourceQuota", json!({"hard": {"requests.cpu": "300m"}}))]).await;
    let provider = world.provider(json!({}), &[]).await;
    let large =
        soon("a refusal", refusal(&provider, json!({"resources": {"cpu": "900m"}}), "exceeded quota")).await;
    assert!(!large.is_retryable());
    assert_has(large, &["more than the whole ResourceQuota"]);

    let provider = world.provider(json!({}), &[helper()]).await;
    let bare = refusal(&provider, json!({"resources": {"cpu": "200m"}}), "must specify").await.to_string();
    assert!(
        bare.ends_with("set the resources of container `helper` in plugin default/sidecar, which added it"),
        "{bare}"
    );
}
