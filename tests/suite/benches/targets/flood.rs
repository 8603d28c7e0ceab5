//! The service while one tenant sends the largest requests that the limits allow, as fast as they are answered.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Row, Target::*, growth::items, support::*, timing::*};

/// Connections that render, and as many that send creates which wait.
const CALLERS: usize = 150;
const CREATES: usize = 150;
const SPELLS: usize = 4;
/// The service can't allocate past this.
const CAP_MEGABYTES: f64 = 1073.7;

async fn creates(api: &Api) -> Vec<Duration> {
    let mut times = Vec::new();
    for _ in 0..CREATES {
        times.push(timed(api.ok("POST calm/workers", json!({"image": "busybox:1.35", "token": "t"}))).await);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    times
}

pub async fn measure() -> Vec<Row> {
    let world = World::simulated(20).await;
    let tenants = [tenant("noisy", json!({"quota": {"workers": 0}})), tenant("calm", json!({}))];
    world.write_config(world.with_standbys("15s").await, &tenants);
    let served = world.serve(&["--no-authentication"]).await;
    #[cfg(target_os = "linux")]
    Process(served.pid()).cap_memory(CAP_MEGABYTES);
    served.await_lead(true).await;
    let standby = world.serve(&["--no-authentication"]).await;
    let largest = json!({
        "image": "a", "volumes": items("volumes", 1000), "env": items("env", 5000), "labels": items("labels", 2000),
        "annotations": items("annotations", 2000), "args": vec!["a".repeat(28); 20_000],
    });
    served.api.ok("POST noisy/render", largest.clone()).await;
    let (body, counts) = (&*largest.to_string().leak(), Arc::new([0, 0].map(AtomicUsize::new)));
    // A thread and a client of its own, so that the other tenant's calls don't queue behind it in this process.
    let flooder = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let noisy = Api { client: http_client().build().unwrap(), ..served.api.clone() };
    let (mut quiet, mut loaded) = (Vec::new(), Vec::new());
    for _ in 0..SPELLS {
        quiet.extend(creates(&served.api).await);
        let mut flood = JoinSet::new();
        for line in ["POST noisy/render", "POST noisy/workers?wait=5s"].repeat(CALLERS) {
            let (api, counts) = (noisy.clone(), counts.clone());
            flood.spawn_on(
                async move {
                    loop {
                        let reply = api.request(line, &Value::Null).body(body).send().await.unwrap();
                        let is_refused = reply.status() == 429;
                        assert!(is_refused || reply.status() == 200, "{}", reply.text().await.unwrap());
                        counts[usize::from(is_refused)].fetch_add(1, Relaxed);
                        reply.bytes().await.unwrap();
                    }
                },
                flooder.handle(),
            );
        }
        loaded.extend(creates(&served.api).await);
        assert!(flood.try_join_next().is_none(), "a caller failed");
        flood.shutdown().await;
    }
    flooder.shutdown_background();
    let has_lost = standby.api.ok("GET /v1/status", Value::Null).await["leader"] == true;
    let [served_count, refused] = [0, 1].map(|index| counts[index].load(Relaxed));
    assert!(served_count > 0, "no request of the flood was served");
    let sent = format!("{served_count} served and {refused} refused, of {} KB each", body.len() / 1000);
    let (ratio, detail) = p99_ratio(loaded, quiet);
    vec![
        Row::new(
            "peak memory under a flood",
            (Process(served.pid()).peak_megabytes(), " MB"),
            AtMost(512.0),
            sent,
        ),
        Row::new("Leases lost under it", (f64::from(u8::from(has_lost)), ""), AtMost(0.0), String::new()),
        Row::new("p99 create of another tenant, to quiet", (ratio, "×"), AtMost(3.0), detail),
    ]
}
