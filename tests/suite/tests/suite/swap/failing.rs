//! Plugins that fail, or whose jobs do.

use hodei_k8s::{KubernetesProvider, ProviderError, RolloutPhase, WorkerProvider};
use hodei_test_rig::script;

use super::*;

/// A provider-wide plugin, or one of `acme`, whose jobs exit with `code`.
fn exiting(owner: Option<&str>, code: &str, rollout: Value) -> Vec<Value> {
    let settings = json!({"pod": {"metadata": {"annotations": {(script::EXIT_CODE): code}}}});
    let rollout = merged(json!({"mode": "canary", "percent": 100, "promoteAfter": 2}), rollout);
    let plugin = document(
        "Plugin",
        "p",
        json!({"source": "stock:patch", "tenant": owner, "settings": settings, "rollout": rollout}),
    );
    vec![tenant("acme", json!({})), tenant("other", json!({})), plugin]
}

async fn run_jobs(provider: &KubernetesProvider, tenant: &str, count: usize) {
    for _ in 0..count {
        outcome(provider, &request(json!({"tenant": tenant}))).await;
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_canary_whose_jobs_fail_is_rolled_back_but_not_by_one_tenant_below_its_owner() {
    for (owner, needed) in [(Some("acme"), &["acme"][..]), (None, &["acme", "other"])] {
        let world = World::simulated(1).await;
        let provider = world.provider(json!({}), &exiting(owner, "0", json!({}))).await;
        let plugins = provider.plugins();
        run_jobs(&provider, "acme", 2).await;
        update(&plugins, &exiting(owner, "1", json!({}))).await;
        for tenant in needed {
            assert_eq!(phase(&plugins), Some(RolloutPhase::Canary));
            run_jobs(&provider, tenant, 5).await;
        }
        until("the rollback", async || phase(&plugins) == Some(RolloutPhase::RolledBack)).await;
        assert_has(
            plugins.statuses().remove(0).rollout.unwrap().reason.unwrap(),
            &["3 of 3 jobs", "exited with code 1"],
        );
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_worker_counts_towards_promotion_only_once_it_has_run_for_a_while() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[labeller("p", "default", "old")]).await;
    let plugins = provider.plugins();
    for (time, expected) in [("1h", Some(RolloutPhase::Canary)), ("2s", None)] {
        let rollout = json!({"mode": "canary", "percent": 100, "promoteAfter": 1, "goodAfter": time});
        update(&plugins, &[with(labeller("p", "default", time), json!({"rollout": rollout}))]).await;
        ready(&provider, &request(json!({}))).await;
        until("its verdict", async || phase(&plugins) == expected).await;
        assert!(plugins.statuses().remove(0).rollout.is_none_or(|rollout| rollout.good == 0));
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn neither_previews_nor_odd_requests_stop_good_ones() {
    let world = World::simulated(1).await;
    let provider = world
        .provider(json!({}), &[stock("proxy-ca", "default", json!({"httpProxy": "http://proxy:3128"}))])
        .await;
    let odd = || request(json!({"env": {"NO_PROXY": "a".repeat(300_000)}}));
    // First with no good request to go by, then with one.
    for _ in 0..2 {
        for _ in 0..6 {
            for error in [
                provider.render(&odd()).await.unwrap_err(),
                provider.create_worker(&odd()).await.unwrap_err(),
            ] {
                assert!(matches!(error, ProviderError::PluginFailed { .. }), "{error}");
            }
        }
        provider.create_worker(&request(json!({}))).await.unwrap();
    }
    assert_has(provider.metrics(), &[r#"creates_refused_total{tenant="default",cause="PluginFailed"} 12"#]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_that_always_fails_is_cut_off_for_that_tenant_alone_and_says_so_everywhere() {
    let world = World::simulated(1).await;
    let documents =
        [tenant("good", json!({})), probe("probe", json!({"settings": {"customize": [{"fail": "broken"}]}}))];
    world.write_config(json!({"sandbox": {"cutOffAfter": 2, "cutOffFor": "1h"}}), &documents);
    let served = world.serve(&["--no-authentication"]).await;
    let (api, plain) = (&served.api, json!({"image": "a"}));
    for route in ["render", "render", "render", "workers", "workers"] {
        assert_eq!(api.refusal(&format!("POST default/{route}"), plain.clone()).await, "424 PluginFailed");
    }
    let reply = api.request("POST default/workers", &plain).send().await.unwrap();
    assert!((3000..=3600).contains(&reply.headers()["retry-after"].to_str().unwrap().parse().unwrap()));
    assert_has(
        reply.text().await.unwrap(),
        &["PluginUnavailable", r#""retryable":true"#, "is cut off for", "broken"],
    );
    api.ok("POST good/workers", json!({"image": "a", "annotations": {"probe/customize": "[]"}})).await;

    let said = "plugin probe is cut off for tenant default: broken";
    assert_has(api.ok("GET /v1/status", Value::Null).await, &[said]);
    until("a line in the log", async || served.log().matches(said).count() == 1).await;
    let path = world.folder.path().join("elsewhere");
    std::fs::create_dir(&path).unwrap();
    let settings = merged(
        world.empty_store(),
        json!({"namespace": world.namespace, "kubeconfigPath": world.kubeconfig}),
    );
    write_config(&path, settings, &documents);
    until("another machine to say so", async || {
        let status = hodei_in(&path, &["plugin", "status", "-c", "hodei.yaml"]).await.ok();
        status.contains("CutOff") && status.contains(said)
    })
    .await;
}
