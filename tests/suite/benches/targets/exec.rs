//! Commands in warm workers, and the rate of claims.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use hodei_k8s::{Exec, ExecOutput, KubernetesProvider, LogOptions, PoolId, WorkerProvider};
use serde_json::{Value, json};

use crate::{Row, Target::*, support::*, timing::*};

const CLAIMS: usize = 3000;
/// Spells are short and in random order, so that the API server's garbage collections fall on both sides alike.
const SPELL: usize = 60;
const AT_ONCE: usize = 32;

/// On real containers.
pub async fn first_output() -> Vec<Row> {
    let world = World::new().await;
    let provider = world.provider(json!({}), &[pool(json!({"warm": 1, "warmWhen": "Ready"}))]).await;
    let (mut warm, mut cold) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS * 2 {
        await_warm(&provider, 1).await;
        let (spec, began) = (shell("echo hello"), Instant::now());
        let (worker, mut options) = (provider.create_worker(&spec).await.unwrap(), LogOptions::default());
        options.follow = true;
        assert_eq!(
            provider.logs(&worker, options).await.unwrap().try_next().await.unwrap().unwrap().message,
            "hello"
        );
        cold.push(began.elapsed());
        provider.destroy_worker(&worker).await.unwrap();
        world.await_no_pod(spec.id).await;

        let began = Instant::now();
        let claim = provider.pools().claim(&builders()).await.unwrap();
        let mut output = provider.exec(&claim.worker, Exec::new(["sh", "-c", "echo hello"])).await.unwrap();
        assert_eq!(output.try_next().await.unwrap(), Some(ExecOutput::Stdout("hello\n".into())));
        warm.push(began.elapsed());
        assert!(claim.was_warm);
        provider.pools().release(&claim).await.unwrap();
        world.await_no_pod(claim.worker.worker_id).await;
    }
    provider.shutdown().await;
    let (ratio, detail) = times_faster(&mut warm, &mut cold);
    vec![Row::new("a warm command's first output, to a cold pod's", ratio, AtLeast(10.0), detail)]
}

async fn await_all_warm(provider: &KubernetesProvider) {
    while provider.pools().statuses().await.iter().map(|pool| pool.warm).sum::<usize>() < CLAIMS {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// On simulated nodes. The pools are at their `max`, so that no new worker takes the API server's time.
pub async fn claims() -> Vec<Row> {
    let (world, each) = (World::simulated(40).await, CLAIMS / TENANTS);
    let documents = (0..TENANTS).flat_map(|number| {
        let name = format!("t{number}");
        [
            tenant(&name, json!({})),
            pool(json!({"tenant": name, "warm": each, "max": each, "warmWhen": "Ready"})),
        ]
    });
    let provider =
        world.provider(json!({"api": {"qps": 100_000, "burst": 100_000}}), &Vec::from_iter(documents)).await;
    await_all_warm(&provider).await;
    let pools: Vec<PoolId> =
        (0..CLAIMS).map(|number| format!("t{}/builders", number % TENANTS).parse().unwrap()).collect();
    let (pods, bare) =
        (world.list("pods").await, hodei_test_rig::client_from(&world.kubeconfig).await.unwrap());
    let (mut ours, mut theirs) = (Duration::ZERO, Duration::ZERO);
    let (calls_before, mut random) = (api_calls(&provider), fastrand::Rng::with_seed(1));
    for (pools, pods) in pools.chunks(SPELL).zip(pods.chunks(SPELL)) {
        let claim = async |pool| assert!(provider.pools().claim(pool).await.unwrap().was_warm);
        let patch = async |pod: &Value| {
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}",
                world.namespace,
                pod["metadata"]["name"].as_str().unwrap()
            );
            let marks =
                json!({"labels": {"taken": "yes"}, "annotations": {"taken-by": "a caller of the bare side"}});
            call(&bare, "PATCH", &path, json!({"metadata": marks})).await.unwrap();
        };
        let first = random.bool();
        for is_ours in [first, !first] {
            if is_ours {
                ours += timed(stream::iter(pools).for_each_concurrent(AT_ONCE, claim)).await;
            } else {
                theirs += timed(stream::iter(pods).for_each_concurrent(AT_ONCE, patch)).await;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
    let calls = (api_calls(&provider) - calls_before) / CLAIMS as f64;
    provider.shutdown().await;
    world.call("DELETE", "pods?gracePeriodSeconds=0", Value::Null).await.unwrap();
    let [ours, theirs] = [ours, theirs].map(|time| CLAIMS as f64 / time.as_secs_f64());
    vec![Row::new(
        "claims a second, to bare patches",
        (ours / theirs, "×"),
        AtLeast(0.9),
        format!("{ours:.0} against {theirs:.0}; each takes {calls:.2} calls"),
    )]
}
