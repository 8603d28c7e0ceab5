//! Standbys, the HTTP service, and what installs and checks them.

mod browser;
mod containers;
mod doctor;
mod failover;
mod manifests;
mod replicas;
mod reporting;
mod rollouts;
mod routes;
mod transport;
mod webdriver;

use hodei_k8s::KubernetesProvider;
use serde_json::{Value, json};

use crate::support::*;

const NONE: Value = Value::Null;
const OPEN: &[&str] = &["--no-authentication"];

fn worker() -> Value {
    json!({"id": hodei_k8s::WorkerId::random(), "image": "busybox:1.35"})
}

fn path(tenant: &str, worker: &Value) -> String {
    format!("{tenant}/workers/{}", worker["id"].as_str().unwrap())
}

/// Each has a store of its own. The first leads.
async fn replica(world: &World, settings: &Value, documents: &[Value]) -> KubernetesProvider {
    world.elsewhere(settings.clone(), documents).await
}

async fn await_lead(provider: &KubernetesProvider) {
    until("the lead", async || provider.is_leader()).await;
}

fn helm(arguments: &[&str]) -> tokio::process::Command {
    let mut helm = command("helm", arguments);
    helm.args(["--kubeconfig", &variable("KUBECONFIG")]).current_dir(source(""));
    for folder in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        helm.env(folder, variable("CLUSTER_DIR") + "/helm");
    }
    helm
}
