//! What differs between clusters.

use serde_json::Value;

use super::base::NON_ROOT;
use crate::draft::{Author, Draft, Path};

/// The cluster that a pod is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Platform {
    /// The minor version of Kubernetes 1.
    pub minor: u32,
    /// Whether it gives each pod a user from its namespace's range, and refuses others.
    pub assigns_users: bool,
}

impl Default for Platform {
    /// The newest version whose Pod Security Standards the guard knows.
    fn default() -> Self {
        Self { minor: 37, assigns_users: false }
    }
}

impl Platform {
    /// The minor version in the API server's `/version`.
    pub fn minor_of(version: &Value) -> Option<u32> {
        // A server that emulates an older version applies that one's rules.
        let minor = version["emulationMinor"].as_str().or(version["minor"].as_str())?;
        minor.trim_end_matches('+').parse().ok()
    }

    /// Leaves the user to the cluster where it assigns one, unless a tenant has chosen it.
    pub fn adapt(self, draft: &mut Draft) {
        let user = Path::of(["spec", "securityContext", "runAsUser"]);
        let is_stand_in = || {
            draft.get(&user) == Some(&NON_ROOT.into()) && !matches!(draft.author(&user), Author::Tenant(_))
        };
        if self.assigns_users && draft.foreign.is_none() && is_stand_in() {
            draft.pod_mut()["spec"]["securityContext"]
                .as_object_mut()
                .map(|context| context.remove("runAsUser"));
        }
    }
}
