//! The stock plugins that one real node can show.

use hodei_k8s::{KubernetesProvider, WorkerProvider, WorkerSpec};
use serde_json::json;

use crate::support::*;

async fn printed(provider: &KubernetesProvider, spec: &WorkerSpec) -> Vec<String> {
    let outcome = outcome(provider, spec).await;
    let log = provider.get_worker_logs(&provider.handle(spec.id), None).await.unwrap();
    assert_eq!(outcome.reason.as_str(), "Completed", "{log:?}");
    log.into_iter().map(|entry| entry.message).collect()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_worker_starts_after_its_sidecar_and_ends_without_it() {
    let world = World::new().await;
    let serve =
        "trap exit TERM; sleep 3; echo served >/tmp/index.html; httpd -p 8080 -h /tmp; sleep 999 & wait";
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 100});
    let web = json!({"name": "web", "image": "busybox:1.35", "command": ["sh", "-c", serve], "startupProbe": probe});
    let settings = json!({"containers": [web], "env": {"WEB": "http://127.0.0.1:8080"}});
    let provider = world.provider(json!({}), &[stock("sidecar", "default", settings)]).await;
    let spec = shell("wget -qO- $WEB");
    assert_eq!(printed(&provider, &spec).await, ["served"]);
    until("the pod to end", async || world.pod(spec.id).await.unwrap()["status"]["phase"] == "Succeeded")
        .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_hardened_worker_has_its_proxy_its_bundle_its_cache_and_its_labels() {
    let world = World::new().await;
    let config_map = |name: &str, data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    world
        .apply(&[
            config_map("authorities", json!({"ca.crt": "trusted\n"})),
            config_map("costs", json!({"default": "center=4711"})),
        ])
        .await;
    let documents = [
        tenant(
            "default",
            json!({"limits": {"configMaps": ["authorities"]}, "grantable": {"cluster": ["configMaps/costs"]}}),
        ),
        stock(
            "proxy-ca",
            "default",
            json!({"httpProxy": "http://u:p$$(w)@proxy:3128", "caBundle": {"configMap": "authorities"}}),
        ),
        stock("cache-volume", "default", json!({"env": "CACHE"})),
        stock("cost-labels", "default", json!({"require": ["center"], "configMap": "costs"})),
        stock("harden", "default", json!({})),
    ];
    let provider = world.provider(json!({}), &documents).await;
    let spec = shell(
        "echo $https_proxy; cat $SSL_CERT_FILE; touch $CACHE/a; id -u; grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status",
    );
    assert_eq!(
        printed(&provider, &spec).await,
        [
            "http://u:p$$(w)@proxy:3128",
            "trusted",
            "65532",
            "CapEff:\t0000000000000000",
            "NoNewPrivs:\t1",
            "Seccomp:\t2"
        ]
    );
    assert_eq!(world.pod(spec.id).await.unwrap()["metadata"]["labels"]["center"], "4711");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_job_that_runs_out_of_memory_completes_at_the_next_size() {
    let world = World::new().await;
    let sizes =
        json!({"default": "s", "sizes": [{"name": "s", "memory": "24Mi"}, {"name": "l", "memory": "256Mi"}]});
    let provider = world.provider(json!({}), &[stock("size-class", "default", sizes)]).await;
    let spec = shell("sleep 1; dd if=/dev/zero of=/dev/null bs=100M count=1 2>/dev/null; sleep 1; echo fits");
    let first = outcome(&provider, &spec).await;
    assert_eq!(verdict(&first), ("OutOfMemory", true));
    assert_eq!(printed(&provider, &spec.retry(&first)).await, ["fits"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_real_log_names_the_reason_and_spread_defers_at_its_concurrency() {
    let world = World::new().await;
    let documents = [
        tenant("default", json!({"grantable": {"cluster": ["logs", "nodes", "workers"]}})),
        stock(
            "log-reasons",
            "default",
            json!({"rules": [{"pattern": "No space left", "reason": "DiskFull"}]}),
        ),
        stock("spread", "default", json!({"maxWorkers": 1})),
    ];
    let provider = world.provider(json!({}), &documents).await;
    let worker = provider.create_worker(&shell("sleep 1; echo a | cat >/dev/full")).await.unwrap();
    assert_has(
        provider.create_worker(&shell("true")).await.unwrap_err(),
        &["deferred", "has 1 live workers"],
    );
    assert_eq!(verdict(&ending(&provider, &worker).await), ("DiskFull", false));
    provider.create_worker(&shell("true")).await.unwrap();
}
