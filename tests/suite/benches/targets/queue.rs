//! The queue: what one decision costs, and how fast gates are lifted. The nodes are simulated.

use std::{
    cmp::Reverse,
    collections::HashSet,
    future::ready,
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, StreamExt, stream};
use hodei_k8s::{KubernetesProvider, Reason, Timestamp, WorkerId, WorkerProvider};
use hodei_k8s_core::{
    queue::{Decision, Job, JobKey, QuotaQueue},
    tenant::{Forest, Ledger, Usage},
};
use hodei_test_rig::client_from;
use serde_json::{Value, json};

use crate::{Row, Target::*, support::*, timing::*};

const JOBS: usize = 15_000;
/// The two sides take turns, since the API server slows as pods start.
const SPELLS: usize = 10;
const AT_ONCE: usize = 32;

fn tenants(workers: usize) -> Vec<Value> {
    let team = |number| tenant(&format!("t{number}"), json!({"parent": "top", "weight": 1 + number % 3}));
    [tenant("top", json!({"quota": {"workers": workers, "queued": JOBS}}))]
        .into_iter()
        .chain((0..TENANTS).map(team))
        .collect()
}

/// Each is the decision that starts a job and the one that finds no room for another, while as many jobs keep waiting.
fn decision_times(waiting: usize) -> Vec<Duration> {
    let forest = Forest::resolve(&configuration(json!({}), &tenants(100))).unwrap();
    let (mut queue, mut ledger, mut random) =
        (QuotaQueue::default(), Ledger::default(), fastrand::Rng::with_seed(1));
    let mut submit = |queue: &mut QuotaQueue| {
        let tenant = forest.find(&format!("t{}", random.usize(..TENANTS)).parse().unwrap()).unwrap();
        let pod = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": random.u32(1..=4).to_string()}}}]}});
        let key = JobKey { id: WorkerId::random(), ticket: None };
        queue.join(
            tenant,
            Usage::of(&pod, &Default::default()),
            Job { priority: Reverse(random.i32(0..10)), since: Timestamp::now(), key, urgent_from: None },
        );
    };
    (0..waiting).for_each(|_| submit(&mut queue));
    let (mut running, mut times) = (std::collections::VecDeque::new(), Vec::new());
    while times.len() < 1000 {
        let (began, mut started) = (Instant::now(), 0);
        while let Some(Decision::Start(key)) = queue.decide(&ledger, Timestamp::now()) {
            queue.start(key, &mut ledger);
            running.push_back(key.id);
            started += 1;
        }
        times.extend((started == 1).then(|| began.elapsed()));
        (0..started).for_each(|_| submit(&mut queue));
        ledger.release(running.pop_front().unwrap());
    }
    times
}

pub fn decisions() -> Vec<Row> {
    let (mut long, mut short) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        long.extend(decision_times(JOBS));
        short.extend(decision_times(JOBS / 10));
    }
    let (long, short) = (percentile(&mut long, 50), percentile(&mut short, 50));
    vec![Row::new(
        "a decision among 15,000 jobs, to one among 1,500",
        (long.div_duration_f64(short), "×"),
        AtMost(2.0),
        format!("{long:.0?} against {short:.0?}"),
    )]
}

async fn set_quota(provider: &KubernetesProvider, workers: usize) {
    provider.plugins().update(|config| config.tenants[0].quota.workers = Some(workers as u32)).await.unwrap();
}

/// Gated copies of a pod of the provider's, which isn't told of them.
async fn bare_pods(world: &World, mut pod: Value) -> Vec<String> {
    pod["metadata"]["labels"]["hodei.io/provider-id"] = "bare".into();
    let names: Vec<_> = (0..JOBS).map(|_| pod_name(WorkerId::random())).collect();
    let create = async |name: &String| {
        let metadata = json!({"name": name, "labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]});
        world.call("POST", "pods", json!({"metadata": metadata, "spec": pod["spec"]})).await.unwrap();
    };
    stream::iter(&names).for_each_concurrent(AT_ONCE, create).await;
    names
}

pub async fn releases() -> Vec<Row> {
    let world = World::simulated(20).await;
    let settings = merged(
        world.with_standbys("60s").await,
        json!({"api": {"qps": 100_000, "burst": 100_000}, "timeouts": {"schedule": "2h"}}),
    );
    let provider = world.provider(settings, &tenants(1)).await;
    let submit = async |number: usize| {
        provider
            .create_worker(&request(json!({"tenant": format!("t{}", number % TENANTS), "queue": true})))
            .await
            .unwrap()
    };
    submit(0).await;
    stream::iter(0..JOBS).for_each_concurrent(AT_ONCE, async |number| _ = submit(number).await).await;
    let waiting = provider.queue().await;
    assert_eq!(waiting.len(), JOBS);
    let names = bare_pods(&world, world.pod(waiting[0].id).await.unwrap()).await;

    // The baseline reads a watch of its pods, as any controller has to.
    let (client, pods) = (
        client_from(&world.kubeconfig).await.unwrap(),
        format!("/api/v1/namespaces/{}/pods", world.namespace),
    );
    let version =
        world.call("GET", "pods?limit=1", Value::Null).await.unwrap()["metadata"]["resourceVersion"].take();
    let path = format!(
        "{pods}?watch=true&labelSelector=hodei.io/provider-id%3Dbare&resourceVersion={}",
        version.as_str().unwrap()
    );
    let events = client.request_stream(http::Request::get(path).body(Vec::new()).unwrap()).await.unwrap();
    let watch = tokio::spawn(
        events.lines().for_each(|line| ready(_ = line.map(|line| serde_json::from_str::<Value>(&line)))),
    );
    let lift = async |name: &String| {
        _ = call(&client, "PATCH", &format!("{pods}/{name}"), json!({"spec": {"schedulingGates": null}}))
            .await
            .unwrap()
    };

    let (mut own, mut bare) = (Duration::ZERO, Duration::ZERO);
    let (mut changes, mut left) = (provider.changes(), HashSet::new());
    for (spell, names) in names.chunks(JOBS / SPELLS).enumerate() {
        let released = (spell + 1) * names.len();
        let ours = timed(async {
            set_quota(&provider, released + 1).await;
            while left.len() <= released {
                let worker = soon("a release", changes.next()).await.unwrap().unwrap();
                left.extend((worker.status.reason != Some(Reason::Queued)).then_some(worker.id));
            }
        });
        let theirs = timed(stream::iter(names).for_each_concurrent(AT_ONCE, lift));
        if spell % 2 == 0 {
            own += ours.await;
            bare += theirs.await;
        } else {
            bare += theirs.await;
            own += ours.await;
        }
    }
    assert!(provider.queue().await.is_empty());
    watch.abort();
    provider.shutdown().await;
    let [own, bare] = [own, bare].map(|time| JOBS as f64 / time.as_secs_f64());
    vec![Row::new(
        "releases from the queue, to bare kube-rs",
        (own / bare, "×"),
        AtLeast(0.9),
        format!("{own:.0} against {bare:.0} a second"),
    )]
}
