//! One served provider with 1,000 tenants, as it grows from 1,000 workers to 10,000. The nodes are simulated.

use std::{ops::Range, time::Duration};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{Row, Target::*, support::*, timing::*};

const TENANTS: usize = 1000;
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

pub async fn measure() -> Vec<Row> {
    let world = World::simulated(20).await;
    let documents = (0..TENANTS).flat_map(|number| {
        let (name, parent) =
            (format!("t{number}"), (number % 10 > 0).then(|| format!("t{}", number / 10 * 10)));
        let plugin =
            json!({"tenant": name, "source": built("test-guests/relabel.wasm"), "grants": relabel_grants(), "settings": {"team": name}});
        [
            tenant(&name, json!({"parent": parent, "quota": {"workers": 100}})),
            document("Plugin", "relabel", plugin),
        ]
    });
    world.write_config(json!({"api": {"qps": 100_000}}), &documents.collect::<Vec<_>>());
    let served = world.serve(&["--no-authentication", "--max-rate=100000"]).await;
    let size = || Process(served.pid()).megabytes();
    let (first, few, small) = (grow(&served.api, 0..1000).await, change(&served).await, size());
    let (all, many, large) = (first + grow(&served.api, 1000..10_000).await, change(&served).await, size());
    vec![
        Row::new(
            "memory with 10,000 workers in 1,000 tenants",
            (large, " MB"),
            AtMost(300.0),
            format!("{small:.0} MB with 1,000"),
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
