//! One served provider with 1,000 tenants, as it grows from 1,000 workers to 10,000. The nodes are simulated.

use std::{ops::Range, time::Duration};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{Row, Target::*, support::*, timing::*};

const CHANGES: usize = 4000;

fn id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

fn path(number: usize) -> String {
    format!("t{}/workers/{}", number % TENANTS, id(number))
}

/// Until each is Ready.
async fn grow(api: &Api, numbers: Range<usize>) -> Duration {
    let start = async |number: usize| {
        api.ok(
            &format!("POST t{}/workers", number % TENANTS),
            json!({"id": id(number), "image": "busybox", "token": "t"}),
        )
        .await;
        assert_eq!(
            api.ok(&format!("GET {}?until=Ready&wait=2m", path(number)), Value::Null).await["state"],
            "Ready"
        );
    };
    timed(stream::iter(numbers).for_each_concurrent(64, start)).await
}

/// The provider's own processor time for one change of a worker.
async fn change(served: &Served) -> Duration {
    let (process, api) = (Process(served.pid()), &served.api);
    let flip = async |number: usize| {
        for mark in ["busy", "idle", "busy", "idle"] {
            api.ok(&format!("POST {}/{mark}", path(number)), Value::Null).await;
        }
    };
    let before = process.processor_time();
    stream::iter(0..CHANGES / 4).for_each_concurrent(8, flip).await;
    (process.processor_time() - before) / CHANGES as u32
}

/// Has another tool's pods come through the webhook and the queue, until each is Ready.
async fn admit(world: &World, served: &Served, count: usize) {
    world.register(served, "enforce").await;
    let simulated =
        json!({"nodeSelector": world.nodes().node_selector(), "tolerations": [world.nodes().toleration()]});
    let start = async |number: usize| {
        let tenant = format!("t{}", number % TENANTS);
        let pod = plain_pod(
            &format!("pod-{number}"),
            json!({"metadata": {"labels": {"hodei.io/tenant": tenant}}, "spec": simulated}),
        );
        world.call("POST", "pods", pod).await.unwrap();
    };
    stream::iter(0..count).for_each_concurrent(32, start).await;
    let deadline = std::time::Instant::now() + 4 * PATIENCE;
    while served.api.ok("GET /v1/workers?limit=0&state=Ready", Value::Null).await["total"] != 2 * count {
        assert!(
            std::time::Instant::now() < deadline,
            "{}",
            served.api.ok("GET /v1/overview", Value::Null).await["failing"]
        );
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

pub async fn measure() -> Vec<Row> {
    let world = World::simulated(40).await;
    let settings = json!({"api": {"qps": 100_000}, "admission": {}});
    world.write_config(settings, &many_tenants(TENANTS, json!({"quota": {"workers": 1000}})));
    let served = world.serve_webhook(&["--max-rate=100000"]).await;
    let size = || Process(served.pid()).megabytes();
    let (first, few, small) = (grow(&served.api, 0..1000).await, change(&served).await, size());
    let (all, many, large) = (first + grow(&served.api, 1000..10_000).await, change(&served).await, size());
    let (mut pages, listed) = (Vec::new(), "GET /v1/workers?limit=50&search=READY");
    for _ in 0..ROUNDS {
        pages.push(
            timed(async { assert_eq!(served.api.ok(listed, Value::Null).await["total"], 10_000) }).await,
        );
    }
    admit(&world, &served, 10_000).await;
    vec![
        Row::new(
            "memory with 10,000 workers and 10,000 admitted pods",
            (size(), " MB"),
            AtMost(250.0),
            format!("{small:.0} MB with 1,000 workers, {large:.0} MB with 10,000"),
        ),
        Row::new(
            "the web page's search among 10,000 workers",
            (percentile(&mut pages, 50).as_secs_f64() * 1e3, " ms"),
            Plain,
            String::new(),
        ),
        Row::new(
            "a change among 10,000 workers, to among 1,000",
            (many.div_duration_f64(few), "×"),
            AtMost(1.3),
            format!("{many:.0?} against {few:.0?}"),
        ),
        Row::new(
            "starting 10,000 workers, to 1,000",
            (all.div_duration_f64(first), "×"),
            AtMost(13.0),
            format!("{all:.1?} against {first:.1?}"),
        ),
    ]
}
