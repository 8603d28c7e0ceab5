use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GrantLimits, KubernetesConfig, Limits, Origin, Quota, Timeouts, Toleration};
use crate::{
    spec::{InvalidSpec, Resources, check_counts, check_keys, counts},
    value::{Name, duration},
};

/// A team, with the defaults and limits of its workers. It serializes as a Tenant document's `spec`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Tenant {
    /// Its name.
    #[serde(skip)]
    pub name: Name,
    /// The tenant whose defaults, limits and plugins it inherits.
    pub parent: Option<Name>,
    /// Where its workers run, if not where its parent's do.
    pub namespace: Option<Name>,
    /// What its workers get unless they ask otherwise.
    pub defaults: Defaults,
    /// What its workers may be. A child can only tighten them.
    pub limits: Limits,
    /// What its workers and its descendants' may use together.
    pub quota: Quota,
    /// Its share of its parent's quota while jobs wait, against its siblings' weights; 1 if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<std::num::NonZeroU32>,
    /// The most that its plugins may be granted.
    pub grantable: GrantLimits,
    /// When its workers are given up on.
    pub timeouts: Timeouts,
    /// Whether deleting its resource also removes its workers, its descendants and the namespaces made for them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cascade: bool,
    #[serde(skip)]
    pub(crate) origin: Origin,
    /// Its parent's namespace defines it, not the operator.
    #[serde(skip)]
    pub(crate) is_delegated: bool,
    #[serde(skip)]
    pub(crate) doubt: Option<TenantProblem>,
}

/// Why a tenant takes no new workers.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum TenantProblem {
    /// Its resource can't be gone by.
    Wrong(String),
    /// Its namespace isn't ready.
    Pending(String),
}

impl Tenant {
    /// A top-level tenant with safe default limits.
    pub fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    /// Each span of time in it that would end every worker at once.
    pub(crate) fn zero_times(&self) -> impl Iterator<Item = String> + use<> {
        let lifetimes = [
            ("defaults.maxLifetime", self.defaults.max_lifetime),
            ("defaults.idleTimeout", self.defaults.idle_timeout),
            ("limits.maxLifetime", self.limits.max_lifetime),
        ];
        let zeros = lifetimes.into_iter().filter(|(_, time)| time.is_some_and(|time| time.as_secs() == 0));
        zeros
            .map(|(field, _)| format!("{field}: use 1s or more, or leave it out"))
            .chain(self.timeouts.problems())
    }
}

/// What a tenant's workers get unless they ask otherwise. The nearest tenant wins, key by key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Defaults {
    /// Pod labels.
    pub labels: BTreeMap<String, String>,
    /// Pod annotations.
    pub annotations: BTreeMap<String, String>,
    /// The worker's resources.
    pub resources: Resources,
    /// Labels that the node must have.
    pub node_selector: BTreeMap<String, String>,
    /// Tolerations, added to the inherited ones.
    pub tolerations: Vec<Toleration>,
    /// Pull secrets, added to the inherited ones.
    pub image_pull_secrets: Vec<String>,
    /// The service account.
    pub service_account: Option<String>,
    /// The user to run as. Under `restricted` it is 65532 if unset.
    pub run_as_user: Option<u32>,
    /// How long a worker may live.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub max_lifetime: Option<Duration>,
    /// How long a worker may stay marked idle.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub idle_timeout: Option<Duration>,
}

impl Defaults {
    /// The provider's defaults, which lie under every tenant's.
    pub(crate) fn of(provider: &KubernetesConfig) -> Self {
        Self {
            labels: provider.base_labels.clone(),
            annotations: provider.base_annotations.clone(),
            resources: provider.default_resources.clone(),
            node_selector: provider.node_selector.clone(),
            tolerations: provider.tolerations.clone(),
            image_pull_secrets: provider.image_pull_secrets.clone(),
            service_account: Some(provider.service_account.clone()),
            ..Self::default()
        }
    }

    /// Takes what the document calls the labels, the annotations and the resources.
    pub(crate) fn validate(&self, [labels, annotations, resources]: [&str; 3]) -> Result<(), InvalidSpec> {
        check_counts([
            (labels, self.labels.len(), counts::KEYS),
            (annotations, self.annotations.len(), counts::KEYS),
            ("nodeSelector", self.node_selector.len(), counts::KEYS),
            ("tolerations", self.tolerations.len(), counts::ITEMS),
            ("imagePullSecrets", self.image_pull_secrets.len(), counts::ITEMS),
        ])?;
        check_keys(labels, self.labels.keys())?;
        check_keys(annotations, self.annotations.keys())?;
        self.resources.validate(resources)
    }
}
