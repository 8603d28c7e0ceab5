//! How loading, and changing one tenant, grow with the number of tenants.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use hodei_k8s::{Configuration, Renderer, Tenant};
use serde_json::json;

use crate::{Row, Target::*, support::*, timing::*};

/// Trees of ten. Each tenant has a plugin with the same code, and settings of its own.
async fn load(count: usize, store: &Path) -> (Renderer, Duration) {
    let mut config = Configuration::default();
    config.provider.store_dir = Some(store.join(count.to_string()));
    for number in 0..count {
        let name = format!("t{number}");
        let mut tenant = Tenant::new(name.parse().unwrap());
        tenant.parent = (number % 10 > 0).then(|| format!("t{}", number / 10 * 10).parse().unwrap());
        config.tenants.push(tenant);
        config.plugins.push(guest("relabel", &name, json!({"team": name})));
    }
    let began = Instant::now();
    (Renderer::new(config).await.unwrap(), began.elapsed())
}

async fn change(renderer: &Renderer, workers: u32) -> Duration {
    timed(async {
        renderer.plugins().update(|config| config.tenants[1].quota.workers = Some(workers)).await.unwrap()
    })
    .await
}

async fn add(renderer: &Renderer, number: u32) -> Duration {
    let tenant = Tenant::new(format!("new{number}").parse().unwrap());
    timed(async { renderer.plugins().update(|config| config.tenants.push(tenant)).await.unwrap() }).await
}

/// The median time of `work` among many tenants over that among few, and both in words.
async fn growth(
    renderers: [&Renderer; 2],
    work: impl AsyncFn(&Renderer, u32) -> Duration,
) -> ((f64, &'static str), String) {
    let mut times = <[Vec<_>; 2]>::default();
    for number in 0..50 {
        for (renderer, times) in renderers.into_iter().zip(&mut times) {
            times.push(work(renderer, number).await);
        }
    }
    let [few, many] = times.map(|mut times| percentile(&mut times, 50));
    ((many.div_duration_f64(few), "×"), format!("{many:.1?} against {few:.1?}"))
}

/// The same tenants as a file, through `check`.
async fn check(count: usize, folder: &Path) -> Duration {
    write_config(folder, json!({}), &many_tenants(count, json!({})));
    let began = Instant::now();
    hodei_in(folder, &["check", "-c", "hodei.yaml"]).await.ok();
    began.elapsed()
}

pub async fn measure() -> Vec<Row> {
    let store = tempfile::tempdir().unwrap();
    let (_, one) = load(1, store.path()).await;
    let ((few, _), (many, time)) = (load(100, store.path()).await, load(1000, store.path()).await);
    let detail = format!("from an empty store; one tenant, which is one compilation, takes {one:.0?}");
    let loading =
        Row::new("1,000 tenants with a plugin each load in", (time.as_secs_f64(), "s"), AtMost(2.0), detail);

    check(1, store.path()).await;
    let (thousand, more) = (check(1000, store.path()).await, check(10_000, store.path()).await);
    let detail = format!("{more:.2?} against {thousand:.2?}");
    let checking = Row::new(
        "checking 10,000 tenants, to 1,000",
        (more.div_duration_f64(thousand), "×"),
        AtMost(13.0),
        detail,
    );

    let (changing, detail) = growth([&few, &many], change).await;
    let changing = Row::new("changing one of 1,000 tenants, to one of 100", changing, AtMost(1.5), detail);
    let (adding, detail) = growth([&few, &many], add).await;
    vec![
        loading,
        checking,
        changing,
        Row::new("adding a tenant to 1,000, to adding one to 100", adding, Plain, detail),
    ]
}
