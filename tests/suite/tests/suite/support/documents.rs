//! Configurations and requests, written as a user would.

use std::path::{Path, PathBuf};

use hodei_k8s::{Configuration, ProviderError, Renderer, WorkerSpec};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::built;

pub fn document(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "hodei.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn tenant(name: &str, spec: Value) -> Value {
    document("Tenant", name, spec)
}

/// A Plugin document for the test guest `probe`, with more fields from `spec`. It lists what the probe asks for.
pub fn probe(name: &str, spec: Value) -> Value {
    let grants = json!({"write": spec["settings"]["write"], "cluster": spec["settings"]["cluster"]});
    document(
        "Plugin",
        name,
        merged(json!({"source": built("test-guests/probe.wasm"), "grants": grants}), spec),
    )
}

pub fn stock(name: &str, tenant: &str, settings: Value) -> Value {
    document(
        "Plugin",
        name,
        json!({"source": format!("stock:{name}"), "tenant": tenant, "settings": settings}),
    )
}

pub fn merged(mut base: Value, over: Value) -> Value {
    let (Some(fields), Some(new)) = (base.as_object_mut(), over.as_object()) else { return over };
    for (key, value) in new {
        let old = fields.remove(key).unwrap_or_default();
        fields.insert(key.clone(), merged(old, value.clone()));
    }
    base
}

/// Writes `hodei.yaml`. Its time limits leave room for a busy machine.
pub fn write_config(folder: &Path, provider: Value, documents: &[Value]) -> PathBuf {
    let defaults = json!({
        "stockDir": built("plugins"),
        "storeDir": Path::new(env!("CARGO_TARGET_TMPDIR")).join("hodei-k8s/store"),
        "sandbox": {"time": "60s", "clusterTimeout": "30s"},
    });
    let provider = document("Provider", "main", merged(defaults, provider));
    let texts: Vec<_> =
        [&provider].into_iter().chain(documents).map(|document| format!("{document:#}\n")).collect();
    let (draft, path) = (folder.join(".draft"), folder.join("hodei.yaml"));
    std::fs::write(&draft, texts.join("---\n")).unwrap();
    std::fs::rename(draft, &path).unwrap();
    path
}

pub fn configuration(provider: Value, documents: &[Value]) -> Configuration {
    hodei_k8s::load(write_config(TempDir::new().unwrap().path(), provider, documents)).unwrap()
}

pub async fn renderer(provider: Value, documents: &[Value]) -> Renderer {
    Renderer::new(configuration(provider, documents)).await.unwrap()
}

pub async fn load_error(config: Configuration) -> String {
    Renderer::new(config).await.err().expect("it loaded").to_string()
}

pub fn request(fields: Value) -> WorkerSpec {
    serde_json::from_value(merged(json!({"image": "busybox:1.35"}), fields)).unwrap()
}

pub fn shell(script: &str) -> WorkerSpec {
    request(json!({"command": ["sh", "-c", script]}))
}

/// A request that has the probe take `steps` in `hook`.
pub fn probing(tenant: &str, hook: &str, steps: Value) -> WorkerSpec {
    request(json!({"tenant": tenant, "annotations": {format!("probe/{hook}"): steps.to_string()}}))
}

/// What the probe found out.
#[track_caller]
pub fn findings<T: std::fmt::Debug>(result: Result<T, ProviderError>) -> Value {
    match result {
        Err(ProviderError::Rejected { message, .. }) => serde_json::from_str(&message).expect(&message),
        other => panic!("the probe reported nothing: {other:?}"),
    }
}
