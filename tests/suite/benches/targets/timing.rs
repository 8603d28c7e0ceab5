//! What the rows share.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use hodei_k8s::{KubernetesProvider, Plugin, PluginSource, Renderer, WorkerSpec};
use serde_json::{Value, json};

use crate::support::*;

/// Quiet and loaded spells alternate, so that a drift of the machine hits both.
pub const ROUNDS: usize = 10;
/// How many tenants there are in the rows that measure the webhook, the queue and claims.
pub const TENANTS: usize = 1000;
const RENDERS: usize = 5000;

/// What the guest `relabel` needs beside its label.
fn relabel_grants() -> Value {
    json!({"write": ["spec.containers[worker].image"]})
}

/// A tenant's plugin, from a test guest that `./x bench` has built.
pub fn guest(name: &str, tenant: &str, settings: Value) -> Plugin {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("test-guests");
    let mut plugin =
        Plugin::new(name.parse().unwrap(), PluginSource::File(folder.join(format!("{name}.wasm"))));
    plugin.grants = serde_json::from_value(relabel_grants()).unwrap();
    (plugin.tenant, plugin.settings) = (Some(tenant.parse().unwrap()), settings);
    plugin
}

/// The plugin with other bytes: an empty custom section, named for `number`, is added to its file.
pub fn variant(mut plugin: Plugin, folder: &Path, number: usize) -> Plugin {
    let (wasm, path) =
        (std::fs::read(plugin.source.to_string()).unwrap(), folder.join(format!("{number}.wasm")));
    std::fs::write(&path, [wasm, format!("\0\x05\x04{number:04}").into_bytes()].concat()).unwrap();
    plugin.source = PluginSource::File(path);
    plugin
}

/// The times of one spell of renders, one after another.
pub async fn renders(renderer: &Renderer, spec: &WorkerSpec) -> Vec<Duration> {
    let (renderer, spec) = (renderer.clone(), spec.clone());
    let spell = tokio::spawn(async move {
        let mut times = Vec::with_capacity(RENDERS);
        for _ in 0..RENDERS {
            let began = Instant::now();
            renderer.render(&spec).await.unwrap();
            times.push(began.elapsed());
        }
        times
    });
    spell.await.unwrap()
}

pub fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    *times.select_nth_unstable(times.len() * percent / 100).1
}

/// The loaded p99 over the quiet one, and both in words.
pub fn p99_ratio(mut loaded: Vec<Duration>, mut quiet: Vec<Duration>) -> (f64, String) {
    let (loaded, median, quiet) =
        (percentile(&mut loaded, 99), percentile(&mut quiet, 50), percentile(&mut quiet, 99));
    (loaded.div_duration_f64(quiet), format!("{loaded:.0?} against {quiet:.0?}; quiet median {median:.0?}"))
}

pub async fn timed<T>(work: impl Future<Output = T>) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

/// How many times the median of `slow` is that of `fast`, and both in words.
pub fn times_faster(fast: &mut [Duration], slow: &mut [Duration]) -> ((f64, &'static str), String) {
    let (fast, slow) = (percentile(fast, 50), percentile(slow, 50));
    ((slow.div_duration_f64(fast), "×"), format!("{fast:.1?} against {slow:.1?}"))
}

/// The guest `relabel`, as a document.
pub fn relabel(tenant: &str, team: &str) -> Value {
    let source = built("test-guests/relabel.wasm");
    document(
        "Plugin",
        "relabel",
        json!({"tenant": tenant, "source": source, "grants": relabel_grants(), "settings": {"team": team}}),
    )
}

/// The tenant `three`, with its plugins.
pub fn three_plugins() -> [Value; 4] {
    let owner = json!({"pod": {"metadata": {"annotations": {"owner": "platform"}}}});
    [
        tenant("three", json!({})),
        relabel("three", "platform"),
        stock("harden", "three", json!({})),
        stock("patch", "three", owner),
    ]
}

/// Tenants `t0` and on, in trees of ten. Each has these `fields`, and a plugin with settings of its own.
pub fn many_tenants(count: usize, fields: Value) -> Vec<Value> {
    let each = |number: usize| {
        let (name, parent) =
            (format!("t{number}"), (!number.is_multiple_of(10)).then(|| format!("t{}", number / 10 * 10)));
        [tenant(&name, merged(json!({"parent": parent}), fields.clone())), relabel(&name, &name)]
    };
    (0..count).flat_map(each).collect()
}

/// How many requests the provider has sent to the API server.
pub fn api_calls(provider: &KubernetesProvider) -> f64 {
    let metrics = provider.metrics();
    let counts = metrics.lines().filter(|line| line.starts_with("hodei_k8s_api_requests_total"));
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
