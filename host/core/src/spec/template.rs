use std::{collections::BTreeMap, time::Duration};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Architecture, Resources, Volume, WorkerSpec, env};
use crate::value::{Name, WorkerId, duration};

/// What each worker of a pool asks for: a request without its id, its tenant and its secrets.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct WorkerTemplate {
    /// The container image.
    pub image: String,
    /// Replaces the image's entry point.
    #[serde(default)]
    pub command: Vec<String>,
    /// Arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables.
    #[serde(default, deserialize_with = "env::deserialize")]
    #[schemars(with = "crate::value::MapOrList")]
    pub env: IndexMap<String, String>,
    /// Pod labels.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Pod annotations.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    /// What a worker needs, and may use at most.
    #[serde(default)]
    pub resources: Resources,
    /// Volumes to mount in a worker.
    #[serde(default)]
    pub volumes: Vec<Volume>,
    /// The processor that the image needs.
    #[serde(default)]
    pub architecture: Option<Architecture>,
    /// Where the agent dials; the provider's `serverAddress` if unset.
    #[serde(default)]
    pub server_address: Option<String>,
    /// How long a job may take, from its claim.
    #[serde(default, with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub max_lifetime: Option<Duration>,
    /// A fragment of a pod, which is merged into each worker's before plugins run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<serde_json::Value>,
}

impl WorkerTemplate {
    /// A template that sets only the image.
    pub fn new(image: impl Into<String>) -> Self {
        Self { image: image.into(), ..Self::default() }
    }

    /// The request for one of its workers, as yet without a token.
    pub fn request(&self, id: WorkerId, tenant: &Name) -> WorkerSpec {
        let own = self.clone();
        WorkerSpec {
            id,
            tenant: tenant.clone(),
            command: own.command,
            args: own.args,
            env: own.env,
            labels: own.labels,
            annotations: own.annotations,
            resources: own.resources,
            volumes: own.volumes,
            architecture: own.architecture,
            server_address: own.server_address,
            max_lifetime: own.max_lifetime,
            pod: own.pod,
            ..WorkerSpec::new(own.image)
        }
    }
}
