//! Callers of the service, each with a token and a role of its own.

use serde_json::json;

use super::{Api, Served, World, kubectl};

pub async fn token_of(namespace: &str, account: &str, options: &[&str]) -> Option<String> {
    kubectl(&["-n", namespace, "create", "serviceaccount", account], "").await;
    Some(
        kubectl(&[&["-n", namespace, "create", "token", account], options].concat(), "")
            .await
            .trim()
            .to_owned(),
    )
}

impl World {
    /// Serves the configuration that was last written, to tokens for the audience `hodei`.
    pub async fn serve_with_authentication(&self, options: &[&str]) -> Served {
        let reviewer = "--serviceaccount=hodei-system:hodei-control-plane";
        kubectl(
            &[
                "create",
                "clusterrolebinding",
                &self.namespace,
                "--clusterrole=system:auth-delegator",
                reviewer,
            ],
            "",
        )
        .await;
        self.serve(&[&["--audience=hodei", "--verbose"], options].concat()).await
    }
}

impl Served {
    /// A new account in the `control` namespace that has every verb on these `parts` of one tenant.
    pub async fn caller(&self, (control, name): (&str, &str), tenant: &str, parts: &[&str]) -> Api {
        let (rbac, resources) =
            ("rbac.authorization.k8s.io", Vec::from_iter(parts.iter().map(|part| format!("tenants/{part}"))));
        let rule = json!({"apiGroups": ["hodei.io"], "resources": resources, "verbs": ["*"], "resourceNames": [tenant]});
        let role = json!({"apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": {"name": name}, "rules": [rule]});
        kubectl(&["-n", control, "apply", "-f", "-"], &role.to_string()).await;
        kubectl(
            &[
                "-n",
                control,
                "create",
                "rolebinding",
                name,
                "--role",
                name,
                "--serviceaccount",
                &format!("{control}:{name}"),
            ],
            "",
        )
        .await;
        Api { token: token_of(control, name, &["--audience=hodei"]).await, ..self.api.clone() }
    }
}

/// What the manual's role for a caller has.
pub const USUAL_RIGHTS: &[&str] = &["workers", "logs", "pools", "claims"];
