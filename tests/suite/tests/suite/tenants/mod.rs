//! Tenant trees in the cluster: delegation, namespaces and quotas.

mod containers;
mod delegation;
mod hierarchy;
mod pools;
mod quota;

use std::path::PathBuf;

use hodei_k8s::Configuration;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::*;

const RBAC: &str = "rbac.authorization.k8s.io";

/// A control namespace, and a namespace whose tenant has been handed to a user with rights only there.
struct Department {
    world: World,
    control: String,
    home: String,
    /// The user's kubeconfig.
    user: PathBuf,
}

impl Department {
    /// With no `control`, it gets a control namespace of its own.
    async fn new(world: World, control: Option<&str>) -> Self {
        static DEFINED: OnceCell<()> = OnceCell::const_new();
        let define = || async {
            kubectl(&["apply", "-k", source("deploy/resources").to_str().unwrap()], "").await;
            kubectl(
                &[
                    "wait",
                    "--for=condition=Established",
                    "crd/providers.hodei.io",
                    "crd/tenants.hodei.io",
                    "crd/plugins.hodei.io",
                    "crd/workerpools.hodei.io",
                    "crd/tenantusages.hodei.io",
                ],
                "",
            )
            .await;
        };
        DEFINED.get_or_init(define).await;
        let [own, home] = ["control", "acme"].map(|name| format!("{}-{name}", world.namespace));
        if control.is_none() {
            kubectl(&["create", "namespace", &own], "").await;
            let role = std::fs::read_to_string(source("deploy/resources/control-role.yaml")).unwrap();
            kubectl(
                &["apply", "-f", "-"],
                &role.replace("control, namespace: hodei-system", &format!("control, namespace: {own}")),
            )
            .await;
        }
        kubectl(&["create", "namespace", &home], "").await;
        kubectl(&["-n", &home, "create", "serviceaccount", "lead"], "").await;
        kubectl(
            &[
                "-n",
                &home,
                "create",
                "rolebinding",
                "lead",
                "--clusterrole=hodei-delegate",
                &format!("--serviceaccount={home}:lead"),
            ],
            "",
        )
        .await;
        world.add_namespace(&home).await;
        let user = world.folder.path().join("user");
        std::fs::write(&user, kubeconfig_of(&home, "lead").await).unwrap();
        Self { world, control: control.map_or(own, str::to_owned), home, user }
    }

    fn config(&self, settings: Value, documents: &[Value]) -> Configuration {
        let own = json!({"customResources": true, "controlNamespace": self.control, "compiler": built("hodei-k8s")});
        self.world.config(merged(own, settings), documents)
    }

    async fn as_user(&self, namespace: &str, arguments: &[&str], input: &str) -> Ran {
        run(
            command("kubectl", &["--kubeconfig", self.user.to_str().unwrap(), "-n", namespace])
                .args(arguments),
            input,
        )
        .await
    }

    /// Applies a document as the user, and returns its status once that has `reason`.
    async fn ask(&self, namespace: &str, document: &Value, reason: &str) -> Value {
        self.as_user(namespace, &["apply", "-f", "-"], &document.to_string()).await.ok();
        await_reason(namespace, document, reason).await
    }
}

async fn apply(namespace: &str, document: &Value) {
    kubectl(&["-n", namespace, "apply", "-f", "-"], &document.to_string()).await;
}

/// Null if there is none.
async fn get(namespace: &str, object: &str) -> Value {
    serde_json::from_str(
        &kubectl(&["-n", namespace, "get", object, "-o", "json", "--ignore-not-found"], "").await,
    )
    .unwrap_or_default()
}

async fn await_reason(namespace: &str, document: &Value, reason: &str) -> Value {
    let name =
        format!("{}/{}", document["kind"].as_str().unwrap(), document["metadata"]["name"].as_str().unwrap());
    let mut status = Value::Null;
    until(&format!("{name} to be {reason}"), async || {
        let object = get(namespace, &name).await;
        if status != object["status"] {
            status = object["status"].clone();
            println!("{name}: {status}");
        }
        status["observedGeneration"] == object["metadata"]["generation"]
            && status["conditions"][0]["reason"] == reason
    })
    .await;
    status
}

fn labelling(name: &str, value: &str) -> Value {
    document(
        "Plugin",
        name,
        json!({"source": "stock:patch", "settings": {"pod": {"metadata": {"labels": {name: value}}}}}),
    )
}

fn with_spec(document: Value, spec: Value) -> Value {
    merged(document, json!({"spec": spec}))
}
