//! Each reason that one node can show.

use futures::future::join_all;
use hodei_k8s::{KubernetesProvider, Outcome, WorkerProvider};
use serde_json::{Value, json};

use crate::support::*;

const GRACEFUL: &str = "trap 'exit 0' TERM; echo up; while true; do sleep 0.2; done";

/// Gives each case a tenant whose plugin merges `pod`, runs them all, and checks how they end.
async fn check(
    world: &World,
    cases: Vec<(&str, bool, Value, Value)>,
) -> (KubernetesProvider, Vec<(hodei_k8s::WorkerId, Outcome)>) {
    let limits = json!({"secrets": ["absent"], "configMaps": ["absent"]});
    let documents = cases.iter().enumerate().flat_map(|(index, (reason, .., pod))| {
        let start = if *reason == "StartTimeout" { "8s" } else { "15m" };
        let (name, timeouts) =
            (format!("case{index}"), json!({"imagePull": "3s", "setup": "3s", "start": start}));
        [
            tenant(&name, json!({"limits": limits, "timeouts": timeouts})),
            stock("patch", &name, json!({"pod": {"spec": pod}})),
        ]
    });
    let provider = world.provider(json!({}), &documents.collect::<Vec<_>>()).await;
    let runs = cases.iter().enumerate().map(async |(index, (reason, retryable, fields, _))| {
        let spec = request(merged(json!({"tenant": format!("case{index}")}), fields.clone()));
        let outcome = outcome(&provider, &spec).await;
        assert_eq!(verdict(&outcome), (*reason, *retryable), "case {index}: {outcome:?}");
        (spec.id, outcome)
    });
    let outcomes = join_all(runs).await;
    (provider, outcomes)
}

fn sh(script: &str) -> Value {
    json!({"command": ["sh", "-c", script]})
}

fn helper(script: &str) -> Value {
    merged(json!({"name": "helper", "image": "busybox:1.35"}), sh(script))
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_job_that_runs_ends_for_its_own_reason() {
    let world = World::new().await;
    let (none, small) = (json!({}), json!({"resources": {"memory": "24Mi"}}));
    let native = merged(helper(GRACEFUL), json!({"restartPolicy": "Always"}));
    let hog = "sleep 1; tail /dev/zero";
    let (provider, outcomes) = check(
        &world,
        vec![
            ("Failed", false, sh("echo first; echo last words; exit 3"), none.clone()),
            ("InitFailed", false, sh("true"), json!({"initContainers": [helper("echo no luck; exit 1")]})),
            ("Completed", false, sh("true"), json!({"containers": [helper(GRACEFUL)]})),
            ("Completed", false, sh("sleep 2"), json!({"containers": [helper("exit 9")]})),
            ("Completed", false, sh("true"), json!({"initContainers": [native]})),
            ("OutOfMemory", false, merged(sh(&format!("{hog}; sleep 1; exit 0")), small), none.clone()),
            ("StartError", false, json!({"command": ["/absent"]}), none.clone()),
            ("DeadlineExceeded", false, merged(sh(GRACEFUL), json!({"maxLifetime": "5s"})), none),
        ],
    )
    .await;
    assert_eq!((outcomes[0].1.exit_code, outcomes[0].1.confirmed_stopped), (Some(3), true));
    until("the sidecar to be stopped", async || {
        world.pod(outcomes[2].0).await.unwrap()["status"]["phase"] != "Running"
    })
    .await;
    assert_eq!(verdict(&ending(&provider, &provider.handle(outcomes[2].0)).await), ("Completed", false));

    for (index, lines) in [(0, &["first", "last words"][..]), (1, &["no luck"])] {
        let worker = provider.handle(outcomes[index].0);
        provider.destroy_worker(&worker).await.unwrap();
        world.await_no_pod(worker.worker_id).await;
        let kept = provider.worker(&worker).await.unwrap().last_lines;
        assert_eq!(kept.iter().map(|line| &line.message).collect::<Vec<_>>(), lines);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_worker_that_can_not_start_is_given_up_and_deleted() {
    let world = World::new().await;
    let worker = |fields: Value| json!({"containers": [merged(json!({"name": "worker"}), fields)]});
    let unready = worker(json!({"readinessProbe": {"exec": {"command": ["false"]}}}));
    let (_provider, outcomes) = check(
        &world,
        vec![
            ("ImageInvalid", false, json!({"image": "Not::An-Image"}), json!({})),
            (
                "ImageInvalid",
                false,
                json!({"image": "absent:1"}),
                worker(json!({"imagePullPolicy": "Never"})),
            ),
            ("ImageUnavailable", true, json!({"image": "localhost:1/absent:1"}), json!({})),
            (
                "ConfigError",
                false,
                json!({}),
                worker(json!({"envFrom": [{"secretRef": {"name": "absent"}}]})),
            ),
            (
                "MountFailed",
                false,
                json!({"volumes": [{"name": "v", "mountPath": "/v", "configMap": "absent"}]}),
                json!({}),
            ),
            ("StartTimeout", true, sh(GRACEFUL), unready),
            ("StartTimeout", true, json!({}), json!({"initContainers": [helper(GRACEFUL)]})),
        ],
    )
    .await;
    for (id, _) in outcomes {
        world.await_no_pod(id).await;
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn overrunning_its_own_storage_is_the_jobs_fault() {
    let filling = sh(&format!("head -c 9000000 /dev/zero >/scratch/big; {GRACEFUL}"));
    let volume =
        json!({"volumes": [{"name": "scratch", "mountPath": "/scratch", "emptyDir": {"sizeLimit": "1Mi"}}]});
    check(&World::new().await, vec![("Evicted", false, merged(filling, volume), json!({}))]).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn who_ended_a_worker_counts_even_if_it_then_exits_0() {
    let world = World::new().await;
    let manual = [
        tenant("manual", json!({})),
        stock("patch", "manual", json!({"pod": {"spec": {"schedulerName": "none"}}})),
    ];
    let provider = world.provider(json!({}), &manual).await;
    let listening = async || {
        let worker = ready(&provider, &shell(GRACEFUL)).await;
        until("its trap", async || !provider.get_worker_logs(&worker, None).await.unwrap().is_empty()).await;
        worker
    };
    let (drained, deleted, destroyed) = tokio::join!(listening(), listening(), listening());
    world.evict(&pod_name(drained.worker_id)).await;
    world.call("DELETE", &pod_path(deleted.worker_id), json!({})).await.unwrap();
    provider.destroy_worker(&destroyed).await.unwrap();
    for (worker, expected) in
        [(drained, ("Disrupted", true)), (deleted, ("Gone", true)), (destroyed, ("Destroyed", false))]
    {
        let outcome = ending(&provider, &worker).await;
        assert_eq!(
            (verdict(&outcome), outcome.exit_code, outcome.confirmed_stopped),
            (expected, Some(0), true)
        );
    }

    // Bound as by a scheduler that is wrong about the node's room.
    let spec = request(json!({"tenant": "manual", "resources": {"cpu": 9000}}));
    let worker = provider.create_worker(&spec).await.unwrap();
    let node =
        kubectl(&["get", "nodes", "-l", "!sim.test/set", "-o", "jsonpath={.items[0].metadata.name}"], "")
            .await;
    let binding = json!({"metadata": {"name": pod_name(spec.id)}, "target": {"name": node}});
    world.call("POST", &format!("{}/binding", pod_path(spec.id)), binding).await.unwrap();
    assert_eq!(verdict(&ending(&provider, &worker).await), ("NodeRejected", true));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_lifetime_holds_with_no_provider_running() {
    let world = World::new().await;
    let capped = [tenant("default", json!({"limits": {"maxLifetime": "4s"}}))];
    let provider = world.provider(json!({}), &capped).await;
    assert_has(
        provider.create_worker(&request(json!({"maxLifetime": "1h"}))).await.unwrap_err(),
        &["at most 4s"],
    );
    let worker = provider.create_worker(&shell(GRACEFUL)).await.unwrap();
    provider.shutdown().await;
    until("the kubelet", async || world.pod(worker.worker_id).await.unwrap()["status"]["phase"] == "Failed")
        .await;
    assert_eq!(
        verdict(&ending(&world.provider(json!({}), &capped).await, &worker).await),
        ("DeadlineExceeded", false)
    );
}
