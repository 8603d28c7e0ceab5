//! Other tools' pods, with the API server calling the webhook.

mod attempts;
mod changes;
mod containers;
mod operating;
mod plugins;
mod pods;
mod rendering;

use base64::{Engine, prelude::BASE64_STANDARD};
use hodei_k8s::{AdmissionMode, KubernetesProvider};
use serde_json::{Value, json};

use crate::support::*;

const NONE: Value = Value::Null;

/// The tenant of the world's namespace, whose pods run on the simulated nodes.
fn team(world: &World, spec: Value) -> Value {
    let defaults =
        json!({"nodeSelector": world.nodes().node_selector(), "tolerations": [world.nodes().toleration()]});
    tenant("default", merged(json!({"defaults": defaults}), spec))
}

fn job(name: &str, template: Value, spec: Value) -> Value {
    let pod = plain_pod("", template);
    let template = json!({"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": merged(json!({"template": template}), spec)})
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Waits for the Job's pod that is at this attempt.
async fn pod_of(world: &World, job: &str, attempt: u32) -> Value {
    let is_it = |pod: &Value| {
        let number = pod["metadata"]["annotations"]["hodei.io/attempt"].as_str().unwrap_or("1");
        pod["metadata"]["labels"]["job-name"] == job && number == attempt.to_string()
    };
    world.await_object(&format!("attempt {attempt} of {job}"), "pods", is_it).await
}

/// Waits until the field of the worker with this pod has this value, and returns the worker.
async fn await_worker(served: &Served, pod: &str, field: &str, value: &str) -> Value {
    let mut worker = NONE;
    until(&format!("{pod} to be {value}"), async || {
        worker = served.api.call(&format!("GET default/workers/{pod}"), NONE).await.1;
        worker[field] == value
    })
    .await;
    worker
}

async fn create(world: &World, name: &str, fields: Value) -> Value {
    world.call("POST", "pods", plain_pod(name, fields)).await.unwrap()
}

/// The pod with the patch that the library answers with.
async fn admitted(world: &World, provider: &KubernetesProvider, pod: &Value) -> Value {
    let answer =
        provider.admit(review(&world.namespace, pod), AdmissionMode::Enforce, PATIENCE).await.unwrap();
    let patch = BASE64_STANDARD
        .decode(answer["response"]["patch"].as_str().unwrap_or_else(|| panic!("{answer}")))
        .unwrap();
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    patched
}

/// kubectl as somebody who may do anything to the namespace's pods, and nothing else.
struct User(String, std::path::PathBuf);

impl User {
    async fn new(world: &World) -> Self {
        let (namespace, file) = (world.namespace.as_str(), world.folder.path().join("user"));
        let resources = "--resource=pods,pods/ephemeralcontainers,pods/resize";
        kubectl(&["-n", namespace, "create", "serviceaccount", "user"], "").await;
        kubectl(&["-n", namespace, "create", "role", "user", "--verb=*", resources], "").await;
        kubectl(
            &[
                "-n",
                namespace,
                "create",
                "rolebinding",
                "user",
                "--role=user",
                &format!("--serviceaccount={namespace}:user"),
            ],
            "",
        )
        .await;
        std::fs::write(&file, kubeconfig_of(namespace, "user").await).unwrap();
        let user = Self(namespace.to_owned(), file);
        until("the role to apply", async || user.kubectl(&["get", "pods"], &NONE).await.code == Some(0))
            .await;
        user
    }

    async fn kubectl(&self, arguments: &[&str], input: &Value) -> Ran {
        run(
            command("kubectl", &["-n", &self.0, "--kubeconfig"]).arg(&self.1).args(arguments),
            &input.to_string(),
        )
        .await
    }
}
