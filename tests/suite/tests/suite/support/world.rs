//! A test's own namespace, set up from `deploy/`.

use std::path::{Path, PathBuf};

use hodei_k8s::{
    Configuration, KubernetesProvider, Outcome, WorkerHandle, WorkerId, WorkerProvider, WorkerSpec,
    WorkerStatus,
};
use hodei_test_rig::{FaultProxy, NodeOptions, SimulatedNodes, admin_client, client_from};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{process::Command, sync::OnceCell};

use super::{built, command, kubectl, merged, soon, source, until, write_config};

pub struct World {
    pub namespace: String,
    pub folder: TempDir,
    /// That of the control plane's service account, never the admin's.
    pub kubeconfig: PathBuf,
    pub admin: kube::Client,
    nodes: Option<SimulatedNodes>,
}

pub async fn kubeconfig_of(namespace: &str, account: &str) -> String {
    let token = kubectl(&["-n", namespace, "create", "token", account, "--duration=2h"], "").await;
    let admin = kubectl(&["config", "view", "--raw", "--minify", "-o", "json"], "").await;
    let mut config: Value = serde_json::from_str(&admin).unwrap();
    config["users"][0]["user"] = json!({"token": token.trim()});
    config.to_string()
}

impl World {
    /// Workers run on the cluster's own node.
    pub async fn new() -> Self {
        static DEPLOYED: OnceCell<String> = OnceCell::const_new();
        let deploy = || async {
            kubectl(&["apply", "-k", source("deploy").to_str().unwrap()], "").await;
            kubeconfig_of("hodei-system", "hodei-control-plane").await
        };
        let folder = TempDir::new().unwrap();
        let kubeconfig = folder.path().join("kubeconfig");
        std::fs::write(&kubeconfig, DEPLOYED.get_or_init(deploy).await).unwrap();
        let namespace = format!("t-{:08x}", fastrand::u32(..));
        let world = Self { namespace, folder, kubeconfig, admin: admin_client().await.unwrap(), nodes: None };
        world.add_namespace(&world.namespace).await;
        world
    }

    /// Workers run on simulated nodes of this test's own.
    pub async fn simulated(count: usize) -> Self {
        let mut world = Self::new().await;
        let options = NodeOptions::new(&world.namespace).count(count).reserved();
        world.nodes = Some(SimulatedNodes::start(world.admin.clone(), options).await.unwrap());
        world
    }

    pub fn nodes(&self) -> &SimulatedNodes {
        self.nodes.as_ref().unwrap()
    }

    pub async fn add_namespace(&self, name: &str) {
        let files = ["namespaces", "service-accounts", "role", "network-policy"];
        let texts =
            files.map(|file| std::fs::read_to_string(source(&format!("deploy/{file}.yaml"))).unwrap());
        kubectl(&["apply", "-f", "-"], &texts.join("---\n").replace("hodei-workers", name)).await;
        self.await_rights(name).await;
    }

    async fn await_rights(&self, namespace: &str) {
        let client = client_from(&self.kubeconfig).await.unwrap();
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        until("the role to apply", async || call(&client, "GET", &path, Value::Null).await.is_ok()).await;
    }

    /// From now on the provider has only the design's minimal Role.
    pub async fn use_minimal_role(&self) {
        let rules = json!([
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get", "list", "watch", "delete"]},
            {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
        ]);
        let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "minimal"}));
        self.apply(&[
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
            json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "minimal"},
                "subjects": [{"kind": "ServiceAccount", "name": "minimal", "namespace": self.namespace}],
            }),
        ])
        .await;
        std::fs::write(&self.kubeconfig, kubeconfig_of(&self.namespace, "minimal").await).unwrap();
        self.await_rights(&self.namespace).await;
    }

    /// A proxy with the provider's rights, and the settings that lead through it.
    pub async fn proxy(&self) -> (FaultProxy, Value) {
        let proxy = FaultProxy::start(client_from(&self.kubeconfig).await.unwrap(), 7).await.unwrap();
        let path = self.folder.path().join("proxy-kubeconfig");
        proxy.write_kubeconfig(&path).unwrap();
        (proxy, json!({"kubeconfigPath": path}))
    }

    pub fn write_config(&self, provider: Value, documents: &[Value]) -> PathBuf {
        let mut defaults = json!({"namespace": self.namespace, "kubeconfigPath": self.kubeconfig});
        if let Some(nodes) = &self.nodes {
            defaults["nodeSelector"] = json!(nodes.node_selector());
            defaults["tolerations"] = json!([nodes.toleration()]);
        }
        write_config(self.folder.path(), merged(defaults, provider), documents)
    }

    pub fn config(&self, provider: Value, documents: &[Value]) -> Configuration {
        hodei_k8s::load(self.write_config(provider, documents)).unwrap()
    }

    pub async fn provider(&self, provider: Value, documents: &[Value]) -> KubernetesProvider {
        KubernetesProvider::start(self.config(provider, documents)).await.unwrap()
    }

    /// A provider as on another machine, or after a restart that lost its store.
    pub async fn elsewhere(&self, provider: Value, documents: &[Value]) -> KubernetesProvider {
        self.provider(merged(provider, self.empty_store()), documents).await
    }

    /// The setting for a store that nothing has used.
    pub fn empty_store(&self) -> Value {
        json!({"storeDir": self.folder.path().join(fastrand::u32(..).to_string())})
    }

    /// The command, with the configuration that was last written.
    pub fn hodei(&self, arguments: &[&str]) -> Command {
        let mut hodei = command(built("hodei-k8s"), arguments);
        hodei.arg("-c").arg(self.folder.path().join("hodei.yaml")).current_dir(Path::new(self.folder.path()));
        hodei
    }

    pub async fn apply(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        kubectl(&["-n", &self.namespace, "apply", "-f", "-"], &list.to_string()).await;
    }

    /// A call as admin, below this namespace in the core group.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> kube::Result<Value> {
        call(&self.admin, method, &format!("/api/v1/namespaces/{}/{path}", self.namespace), body).await
    }

    pub async fn list(&self, plural: &str) -> Vec<Value> {
        serde_json::from_value(self.call("GET", plural, Value::Null).await.unwrap()["items"].take()).unwrap()
    }

    pub async fn pod(&self, id: WorkerId) -> Option<Value> {
        match self.call("GET", &pod_path(id), Value::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            reply => Some(reply.unwrap()),
        }
    }

    pub async fn await_no_pod(&self, id: WorkerId) {
        until("the pod to go", async || self.pod(id).await.is_none()).await;
    }

    /// Evicts the pod as a drain would.
    pub async fn evict(&self, pod: &str) {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.call("POST", &format!("pods/{pod}/eviction"), eviction).await.unwrap();
    }

    /// Waits for an object among the namespace's `kind` that `is_it`, and returns it.
    pub async fn await_object(&self, what: &str, kind: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        until(what, async || {
            found = self.list(kind).await.into_iter().find(&is_it);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Waits for an Event about the object with this name, and returns its message.
    pub async fn await_event(&self, about: &str, reason: &str) -> String {
        let is_it = |event: &Value| event["reason"] == reason && event["involvedObject"]["name"] == about;
        let event = self.await_object(&format!("{reason} on {about}"), "events", is_it).await;
        event["message"].as_str().unwrap().to_owned()
    }
}

pub fn pod_name(id: WorkerId) -> String {
    format!("hodei-worker-{id}")
}

pub fn pod_path(id: WorkerId) -> String {
    format!("pods/{}", pod_name(id))
}

pub async fn call(client: &kube::Client, method: &str, path: &str, body: Value) -> kube::Result<Value> {
    let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    client
        .request(
            http::Request::builder()
                .method(method)
                .uri(path)
                .header("content-type", kind)
                .body(body)
                .unwrap(),
        )
        .await
}

/// Waits for the state with this name, and fails if the worker ends in another way.
pub async fn reach(provider: &KubernetesProvider, worker: &WorkerHandle, state: &str) -> WorkerStatus {
    let status =
        soon(state, provider.wait_until(worker, |status| status.state.name() == state)).await.unwrap();
    assert_eq!(status.state.name(), state, "{status:?}");
    status
}

pub async fn ready(provider: &KubernetesProvider, spec: &WorkerSpec) -> WorkerHandle {
    let worker = provider.create_worker(spec).await.unwrap();
    reach(provider, &worker, "Ready").await;
    worker
}

pub async fn ending(provider: &KubernetesProvider, worker: &WorkerHandle) -> Outcome {
    soon("the worker to end", provider.wait(worker)).await.unwrap()
}

pub async fn outcome(provider: &KubernetesProvider, spec: &WorkerSpec) -> Outcome {
    ending(provider, &provider.create_worker(spec).await.unwrap()).await
}

/// The reason, and whether it is retryable.
pub fn verdict(outcome: &Outcome) -> (&str, bool) {
    (outcome.reason.as_str(), outcome.retryable)
}
