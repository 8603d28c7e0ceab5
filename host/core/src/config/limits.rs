use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    draft::{ClusterGrant, Grants, WriteGrant},
    spec::counts,
    value::{Quantity, SigningKey, duration},
};

/// What a tenant's workers may be. What is unset is inherited, or takes a safe default.
///
/// In each list `*` stands for any characters, a leading `!` excludes, and a leading `+` adds to the usual list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// The Pod Security level.
    pub pod_security: Option<PodSecurity>,
    /// Images, matched on the normalized reference.
    pub images: Option<Vec<String>>,
    /// The most that all of one worker's containers may have together.
    pub resources: Ceiling,
    /// The longest that a worker may live.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub max_lifetime: Option<Duration>,
    /// Label keys.
    pub labels: Option<Vec<String>>,
    /// Annotation keys.
    pub annotations: Option<Vec<String>>,
    /// Secrets.
    pub secrets: Option<Vec<String>>,
    /// ConfigMaps.
    pub config_maps: Option<Vec<String>>,
    /// Volume claims, their data sources, and resource claims.
    pub claims: Option<Vec<String>>,
    /// Kinds of volume, such as `nfs`. If unset: any for a `privileged` tenant, else those that other limits bound.
    pub volume_types: Option<Vec<String>>,
    /// Service accounts.
    pub service_accounts: Option<Vec<String>>,
    /// Whether a request's `pod` may mount the service account's token.
    pub service_account_token: Option<bool>,
    /// The keys of taints that may be tolerated.
    pub tolerations: Option<Vec<String>>,
    /// Priority classes.
    pub priority_classes: Option<Vec<String>>,
    /// Runtime classes.
    pub runtime_classes: Option<Vec<String>>,
    /// The hosts, or repositories, from which its plugins may be pulled.
    pub registries: Option<Vec<String>>,
    /// Its plugins need a cosign signature by one of these.
    pub signing_keys: Option<Vec<SigningKey>>,
}

/// A level of Kubernetes' Pod Security Standards, from the loosest to the tightest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PodSecurity {
    /// Anything, access to the node included.
    Privileged,
    /// No known way to escalate privileges.
    Baseline,
    /// Baseline, not root, and no capabilities.
    Restricted,
}

impl fmt::Display for PodSecurity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        })
    }
}

/// The most that one worker may have. What is unset has no bound of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ceiling {
    /// Processor cores.
    pub cpu: Option<Quantity>,
    /// Memory.
    #[serde(deserialize_with = "Quantity::optional_bytes")]
    pub memory: Option<Quantity>,
    /// Ephemeral storage.
    #[serde(alias = "ephemeral-storage", deserialize_with = "Quantity::optional_bytes")]
    pub disk: Option<Quantity>,
    /// GPUs.
    #[serde(alias = "gpu")]
    pub gpus: Option<Quantity>,
}

/// What the workers of a tenant and its descendants may request together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Quota {
    /// Workers.
    pub workers: Option<u32>,
    /// Processor cores.
    pub cpu: Option<Quantity>,
    /// Memory.
    #[serde(deserialize_with = "Quantity::optional_bytes")]
    pub memory: Option<Quantity>,
    /// GPUs.
    pub gpus: Option<u32>,
    /// Pods that wait in the queue; 5,000 at the top if unset.
    pub queued: Option<u32>,
    /// Descendants. It bounds those that delegates make; 1,000 at the top if unset.
    pub tenants: Option<u32>,
    /// Plugins, likewise.
    pub plugins: Option<u32>,
    /// Pools, likewise.
    pub pools: Option<u32>,
}

/// A bound on grants. What is unset is bounded as it was.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GrantLimits {
    /// The parts of the pod that may be written.
    pub write: Option<Vec<WriteGrant>>,
    /// The `cluster` calls that may be made.
    pub cluster: Option<Vec<ClusterGrant>>,
}

impl GrantLimits {
    /// Says so if it lists too many. `field` is what its document calls it.
    pub(crate) fn problem(&self, field: &str) -> Option<String> {
        let count = self.write.iter().flatten().count().max(self.cluster.iter().flatten().count());
        Some(format!("{field}: {}", counts::excess(count, counts::PATTERNS)?))
    }

    /// What is left of `grants` within this bound.
    pub(crate) fn narrow(&self, grants: Grants) -> Grants {
        fn both<T>(grants: Vec<T>, bound: Option<&Vec<T>>, intersect: fn(&T, &T) -> Option<T>) -> Vec<T> {
            let Some(bound) = bound else { return grants };
            grants.iter().flat_map(|grant| bound.iter().filter_map(|limit| intersect(grant, limit))).collect()
        }
        Grants {
            write: both(grants.write, self.write.as_ref(), WriteGrant::intersect),
            cluster: both(grants.cluster, self.cluster.as_ref(), ClusterGrant::intersect),
        }
    }
}
