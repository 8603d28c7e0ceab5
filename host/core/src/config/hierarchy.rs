use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Selector;
use crate::value::{Name, label};

/// Makes a namespace for each sub-tenant, and copies objects down into it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Hierarchy {
    /// The provider's own account, in `controlNamespace`. It is bound in each new namespace.
    pub service_account: Name,
    /// Whether each gets the NetworkPolicy that lets workers reach only DNS and the control plane.
    pub network_policy: bool,
    /// Whether each gets the NetworkPolicy that lets nothing connect to workers.
    pub deny_ingress: bool,
    /// Kinds to copy beside Roles and RoleBindings. Name one of those two to give it exceptions.
    pub propagate: Vec<Propagation>,
}

impl Default for Hierarchy {
    fn default() -> Self {
        Self {
            service_account: Name::known("hodei-control-plane"),
            network_policy: true,
            deny_ingress: true,
            propagate: Vec::new(),
        }
    }
}

/// A kind of object that is copied down.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Propagation {
    /// Such as `v1`.
    pub api_version: String,
    /// Such as `configmaps`.
    pub plural: Name,
    /// Objects with these labels aren't copied.
    #[serde(default)]
    pub except: Option<Selector>,
}

impl Propagation {
    /// Every object of this kind.
    pub fn new(api_version: impl Into<String>, plural: Name) -> Self {
        Self { api_version: api_version.into(), plural, except: None }
    }
}

impl Hierarchy {
    /// Every kind that the provider writes in those namespaces, and whether it is copied down.
    pub fn kinds(&self) -> Vec<(Propagation, bool)> {
        let rbac = "rbac.authorization.k8s.io/v1";
        let own = [
            (rbac, "roles", true),
            (rbac, "rolebindings", true),
            ("v1", "serviceaccounts", false),
            ("networking.k8s.io/v1", "networkpolicies", false),
        ];
        let own = own
            .into_iter()
            .filter(|(_, plural, _)| self.propagate.iter().all(|chosen| chosen.plural.as_str() != *plural));
        let own = own
            .map(|(version, plural, is_copied)| (Propagation::new(version, Name::known(plural)), is_copied));
        own.chain(self.propagate.iter().map(|chosen| (chosen.clone(), true))).collect()
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        self.propagate.iter().filter_map(|Propagation { api_version, plural, except }| {
            let problem = match except.as_ref().map(Selector::check) {
                _ if !api_version.splitn(2, '/').all(label::is_object_name) => {
                    "write `apiVersion` as v1 or apps/v1"
                }
                _ if api_version.starts_with("hodei.io/") || plural.as_str() == "pods" => {
                    "this kind can't be copied: remove it"
                }
                checked => checked?.err()?,
            };
            Some(format!("hierarchy.propagate: {plural}: {problem}"))
        })
    }
}
