//! Upgrades two replicas under load, and then uses all that they offer while things break. All nodes but one are simulated.

mod faults;
mod load;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use self::{faults::Faults, load::Load, support::*};

const CALLERS: usize = 12;

/// A worker's pods by UID, each with the resource version at which it was first seen to run.
type Pods = HashMap<String, Option<u64>>;

/// Each worker's pods, as an admin sees them come.
async fn note_pods(world: &World, seen: &RefCell<HashMap<String, Pods>>) {
    let pods = watcher(
        kube::Api::<Pod>::namespaced(world.admin.clone(), &world.namespace),
        watcher::Config::default(),
    );
    let note = async |pod: Result<Pod, _>| match pod {
        Ok(pod) => {
            let mut seen = seen.borrow_mut();
            let began = seen
                .entry(pod.labels()["hodei.io/worker-id"].clone())
                .or_default()
                .entry(pod.uid().unwrap())
                .or_default();
            if pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running")) {
                began.get_or_insert_with(|| pod.resource_version().unwrap().parse().unwrap());
            }
        }
        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
    };
    pods.touched_objects().for_each(note).await;
}

/// At no moment has the tenant `queued` more pods under way than its quota allows.
async fn check_quota(world: &World) {
    let config = watcher::Config::default().labels("hodei.io/tenant=queued");
    let mut events =
        watcher(kube::Api::<Pod>::namespaced(world.admin.clone(), &world.namespace), config).boxed();
    let mut under_way = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => under_way.clear(),
            Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                let (name, pod) = (pod.name_any(), json!(pod));
                let is_under_way = pod["spec"]["schedulingGates"][0].is_null()
                    && pod["metadata"]["deletionTimestamp"].is_null()
                    && matches!(pod["status"]["phase"].as_str(), Some("Pending" | "Running"));
                _ = if is_under_way { under_way.insert(name) } else { under_way.remove(&name) };
            }
            Ok(watcher::Event::Delete(pod)) => _ = under_way.remove(&pod.name_any()),
            Ok(watcher::Event::InitDone) => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        assert!(under_way.len() <= faults::QUOTA, "over the quota: {under_way:?}");
    }
}

/// If something stays, says what it is and what the provider makes of it.
async fn await_nothing_left(world: &World, served: &Served) {
    let (deadline, left) = (Instant::now() + PATIENCE, async || {
        [world.list("pods").await, world.list("secrets").await].concat()
    });
    while let Some(first) = left().await.first() {
        if Instant::now() > deadline {
            for line in ["GET /v1/status", "GET default/plan", "GET default/workers"] {
                println!("{line}: {}", served.api.ok(line, Value::Null).await);
            }
            panic!(
                "{} objects are left; the first: {} {}",
                left().await.len(),
                first["metadata"],
                first["status"]
            );
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Megabytes, tasks and open files.
async fn gauge(served: &Served) -> [f64; 3] {
    let (process, metrics) = (Process(served.pid()), served.api.ok("GET /metrics", Value::Null).await);
    let tasks = metrics.as_str().unwrap().lines().find(|line| line.starts_with("hodei_k8s_tasks")).unwrap();
    [process.megabytes(), tasks.rsplit(' ').next().unwrap().parse().unwrap(), process.open_files() as f64]
}

fn assert_flat(gauges: &[[f64; 3]]) {
    let quarter = gauges.len() / 4;
    for (at, (name, slack)) in [("MB", 0.0), ("tasks", 10.0), ("open files", 10.0)].into_iter().enumerate() {
        let [early, late] = [&gauges[quarter..2 * quarter], &gauges[3 * quarter..]].map(|spell| {
            let mut values: Vec<_> = spell.iter().map(|gauge| gauge[at]).collect();
            *values.select_nth_unstable_by(spell.len() / 2, f64::total_cmp).1
        });
        println!("{name}: {early:.0} in the second quarter, {late:.0} in the last");
        assert!(late <= early * 1.15 + slack, "{name} grew");
    }
}

#[tokio::main]
async fn main() {
    let minutes = std::env::args().find_map(|word| word.parse().ok()).expect("run this through ./x soak");
    let (world, seen) = (World::simulated(4).await, RefCell::default());
    let mut faults = Faults::start(&world).await;
    let load = Load::new(faults.apis.clone(), Instant::now() + Duration::from_mins(minutes));
    let soak = async {
        let breaking = async {
            let mut gauges = Vec::new();
            faults.upgrade().await;
            load.is_upgraded.set(true);
            while !load.is_over() {
                faults.next().await;
                gauges.push(gauge(&faults.steady).await);
            }
            gauges
        };
        let (_, (), gauges) =
            tokio::join!(join_all((0..CALLERS).map(|_| load.run(&world))), load.run_commands(), breaking);
        faults.remove_pool();
        await_nothing_left(&world, &faults.steady).await;
        gauges
    };
    let gauges = tokio::select! {
        gauges = soak => gauges,
        () = note_pods(&world, &seen) => panic!("the watch ended"), () = check_quota(&world) => panic!("the watch ended"),
    };
    println!("faults: {}", json!(faults.counts));
    load.assert_accounted_for(&seen.into_inner());
    assert_flat(&gauges);
    assert!(!faults.steady.log().contains("panicked"));
}
