//! The rig's own tests, against a throwaway cluster.

mod nodes;
mod proxy;

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;

/// An admin client, and a new namespace in which pods can be made.
async fn new_namespace(purpose: &str) -> (Client, String) {
    let client = hodei_test_rig::admin_client().await.unwrap();
    let name = format!("rig-{purpose}-{:08x}", fastrand::u32(..));
    let namespace = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
    Api::<Namespace>::all(client.clone()).create(&PostParams::default(), &namespace).await.unwrap();
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &name);
    eventually("the service account", async || accounts.get_opt("default").await.unwrap()).await;
    (client, name)
}

async fn eventually<T>(what: &str, probe: impl AsyncFn() -> Option<T>) -> T {
    let found = async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    let patience = Duration::from_secs(120);
    tokio::time::timeout(patience, found).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
