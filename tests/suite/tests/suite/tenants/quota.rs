//! Creates at the limit.

use std::time::Duration;

use futures::future::join_all;
use hodei_k8s::{KubernetesProvider, ProviderError, WorkerHandle, WorkerProvider};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    task::JoinHandle,
};

use super::*;

const LONG: Duration = Duration::from_mins(10);

fn waiting(provider: &KubernetesProvider, spec: hodei_k8s::WorkerSpec) -> JoinHandle<WorkerHandle> {
    let provider = provider.clone();
    tokio::spawn(async move { provider.create_worker_within(&spec, LONG).await.unwrap() })
}

async fn await_gauge(provider: &KubernetesProvider, tenant: &str, reason: &str, count: usize) {
    let line = format!("hodei_k8s_creates_waiting{{tenant=\"{tenant}\",reason=\"{reason}\"}} {count}");
    until(&line, async || provider.metrics().contains(&line)).await;
}

fn family(workers: u32) -> [Value; 3] {
    [
        tenant("top", json!({"quota": {"workers": workers}})),
        tenant("a", json!({"parent": "top"})),
        tenant("b", json!({"parent": "top"})),
    ]
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_quota_is_exact_under_concurrent_creates_and_after_a_restart() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &family(50)).await;
    let specs: Vec<_> = (0..200).map(|i| request(json!({"tenant": (["top", "a", "b"][i % 3])}))).collect();
    let results = join_all(specs.iter().map(|spec| provider.create_worker(spec))).await;
    let refused = results.iter().filter(|result| matches!(result, Err(ProviderError::OverQuota(_)))).count();
    assert_eq!((refused, world.list("pods").await.len()), (150, 50));

    // The workers of a tenant that has gone still count.
    let (provider, next) =
        (world.provider(json!({}), &family(50)[..2]).await, request(json!({"tenant": "a"})));
    assert!(matches!(provider.create_worker(&next).await, Err(ProviderError::OverQuota(_))));
    let made = results.into_iter().flatten().next().unwrap();
    provider.destroy_worker(&made).await.unwrap();
    ending(&provider, &made).await;
    provider.create_worker(&next).await.unwrap();

    // Nor does a namesake elsewhere take them over.
    let elsewhere = format!("{}-b", world.namespace);
    world.add_namespace(&elsewhere).await;
    let [top, a, _] = family(50);
    let provider = world.provider(json!({}), &[top, a, tenant("b", json!({"namespace": elsewhere}))]).await;
    assert_eq!(provider.tenant(&"top".parse().unwrap()).usage().unwrap()["workers"]["used"], 50.0);
    assert_eq!(provider.tenant(&"b".parse().unwrap()).usage().unwrap()["workers"]["used"], 0.0);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn tenants_take_turns_and_a_wait_that_ends_leaks_nothing() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &family(1)).await;
    let of = |tenant: &str| request(json!({"tenant": tenant}));
    let mut holder = provider.create_worker(&of("top")).await.unwrap();
    let timed_out = provider.create_worker_within(&of("top"), Duration::from_millis(50)).await;
    assert!(matches!(timed_out, Err(ProviderError::OverQuota(_))));
    let mut waits = Vec::new();
    for (tenant, count) in [("a", 1), ("a", 2), ("a", 3), ("b", 1)] {
        waits.push(waiting(&provider, of(tenant)));
        await_gauge(&provider, tenant, "Quota", count).await;
    }
    let [cancelled, first, third, second] = waits.try_into().unwrap();
    cancelled.abort();
    await_gauge(&provider, "a", "Quota", 2).await;
    for next in [first, second] {
        provider.destroy_worker(&holder).await.unwrap();
        holder = soon("its turn", next).await.unwrap();
    }
    provider.plugins().update(|config| config.tenants[0].quota.workers = Some(2)).await.unwrap();
    soon("the raised quota", third).await.unwrap();
    assert_eq!(provider.tenant(&"top".parse().unwrap()).usage().unwrap()["workers"]["used"], 2.0);
    assert!(!provider.metrics().contains("creates_waiting{"));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_deferral_and_a_full_resource_quota_are_waited_for() {
    let world = World::simulated(1).await;
    let spread = stock("spread", "a", json!({"maxWorkers": 1, "retryAfterSeconds": 1}));
    let provider =
        world.provider(json!({"api": {"retryFor": "1s"}}), &[tenant("a", json!({})), spread]).await;
    let holder = ready(&provider, &request(json!({"tenant": "a"}))).await;
    let deferred = waiting(&provider, request(json!({"tenant": "a"})));
    await_gauge(&provider, "a", "Deferred", 1).await;
    provider.destroy_worker(&holder).await.unwrap();
    soon("the deferred create", deferred).await.unwrap();

    kubectl(&["-n", &world.namespace, "create", "quota", "full", "--hard=pods=0"], "").await;
    until("it to count", async || get(&world.namespace, "quota/full").await["status"]["used"].is_object())
        .await;
    let held = waiting(&provider, request(json!({})));
    await_gauge(&provider, "default", "ResourceQuota", 1).await;
    kubectl(&["-n", &world.namespace, "delete", "quota/full"], "").await;
    soon("the held create", held).await.unwrap();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_command_waits_only_if_it_is_asked_to() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &family(1)).await;
    let holder = provider.create_worker(&request(json!({"tenant": "a"}))).await.unwrap();
    let worker = "{image: 'busybox:1.35', tenant: b}";
    assert_has(run(&mut world.hodei(&["create", "-f", "-"]), worker).await.stderr, &["quota of 1 workers"]);
    std::fs::write(world.folder.path().join("w.yaml"), worker).unwrap();
    let mut child = world.hodei(&["create", "-f", "w.yaml", "--wait", "10m"]).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_has(soon("a word", said.next_line()).await.unwrap().unwrap(), &["waiting", "quota of 1 workers"]);
    provider.destroy_worker(&holder).await.unwrap();
    Ran::from(soon("its exit", child.wait_with_output()).await.unwrap()).ok();
}
