use hodei_k8s::{InvalidValue, Name};
use hodei_k8s_core::yaml;
use serde_json::{Value, json};

use crate::{
    failure::Result,
    options::Global,
    output::{self, Format},
};

/// The files of `deploy/`, so that both ways give the same rights.
const FILES: [&str; 2] =
    [include_str!("../../../deploy/role.yaml"), include_str!("../../../deploy/worker-ingress.yaml")];
const RBAC: &str = "rbac.authorization.k8s.io";

/// Print what a tenant's own namespace needs, for `kubectl apply`
///
/// That is the namespace, the workers' account, the provider's rights there, and a policy that keeps connections out of workers.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hodei-k8s tenant manifests acme --delegate-group acme-leads | kubectl apply -f -"
)]
pub struct Manifests {
    /// The namespace that the tenant names
    #[arg(value_name = "NAMESPACE")]
    name: Name,
    /// The service account that the provider runs as; the chart's has the name of its release
    #[arg(long, value_name = "NAMESPACE/NAME", default_value = "hodei-system/hodei-control-plane", value_parser = parse_account)]
    provider_account: (Name, Name),
    /// Hand the tenant over to this group
    #[arg(long, value_name = "GROUP")]
    delegate_group: Vec<String>,
    /// Hand the tenant over to this user
    #[arg(long, value_name = "USER")]
    delegate_user: Vec<String>,
}

fn parse_account(text: &str) -> std::result::Result<(Name, Name), String> {
    let (namespace, name) = text.split_once('/').ok_or("give its namespace too, as in hodei-system/hodei")?;
    let parse = |text: &str| text.parse().map_err(|why: InvalidValue| why.to_string());
    Ok((parse(namespace)?, parse(name)?))
}

impl Manifests {
    pub fn run(self, global: &Global) -> Result {
        let account = global.configuration()?.provider.service_account;
        let mut objects = vec![
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}, "automountServiceAccountToken": false}),
        ];
        for file in FILES {
            for document in yaml::documents(file.as_bytes())? {
                objects.push(document.read()?);
            }
        }
        let (namespace, name) = &self.provider_account;
        for subjects in objects.iter_mut().filter_map(|object| object.get_mut("subjects")) {
            *subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": namespace}]);
        }
        let subjects = |kind, names: Vec<String>| {
            names.into_iter().map(move |name| json!({"apiGroup": RBAC, "kind": kind, "name": name}))
        };
        let delegates: Vec<Value> =
            subjects("Group", self.delegate_group).chain(subjects("User", self.delegate_user)).collect();
        if !delegates.is_empty() {
            let role = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": "hodei-delegate"});
            objects.push(json!({"apiVersion": format!("{RBAC}/v1"), "kind": "RoleBinding", "metadata": {"name": "hodei-delegates"}, "roleRef": role, "subjects": delegates}));
        }
        objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = json!(self.name));
        objects.insert(0, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}));
        let documents: Result<Vec<_>> = objects.iter().map(|object| Format::Yaml.text(object)).collect();
        output::line(documents?.join("\n---\n"))
    }
}
