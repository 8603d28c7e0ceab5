//! Jobs that wait as gated pods, and creates that wait in memory beside them.

mod containers;
mod gates;
mod order;
mod plugins;

use hodei_k8s::{KubernetesProvider, WorkerHandle, WorkerProvider, WorkerSpec};
use serde_json::{Value, json};

use crate::support::*;

/// A request of tenant `a` that may be queued.
fn job(fields: Value) -> WorkerSpec {
    request(merged(json!({"tenant": "a", "queue": true}), fields))
}

fn with_quota(quota: Value) -> Value {
    tenant("a", json!({"quota": quota}))
}

/// Creates a job that has to wait.
async fn queued(provider: &KubernetesProvider, fields: Value) -> WorkerHandle {
    let worker = provider.create_worker(&job(fields)).await.unwrap();
    let status = provider.worker(&worker).await.unwrap().status;
    assert_eq!(
        (status.state.name(), status.reason.as_ref().map(|reason| reason.as_str())),
        ("Creating", Some("Queued")),
        "{status:?}"
    );
    worker
}

async fn message(provider: &KubernetesProvider, worker: &WorkerHandle) -> String {
    provider.worker(worker).await.unwrap().status.message
}

async fn remove(provider: &KubernetesProvider, worker: &WorkerHandle) {
    provider.destroy_worker(worker).await.unwrap();
    ending(provider, worker).await;
}

fn workers_used(provider: &KubernetesProvider) -> Value {
    provider.tenant(&"a".parse().unwrap()).usage().unwrap()["workers"]["used"].clone()
}
