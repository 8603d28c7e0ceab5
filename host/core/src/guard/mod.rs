//! Checks the final pod against its tenant's limits, whoever wrote each field.

mod combinations;
mod counts;
mod gpus;
mod pod_security;
mod references;
mod resources;
mod secret_variables;
#[cfg(test)]
mod tests;
mod values;
mod volumes;

use std::fmt;

use crate::{
    config::{KubernetesConfig, PodSecurity},
    containers::{Container, containers},
    draft::{Author, Draft, Path},
    pod::Platform,
    tenant::EffectiveTenant,
    text::one_line,
};

/// One way in which a pod breaks its tenant's limits.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The field.
    pub path: Path,
    /// What is wrong with it, and which limit says so.
    pub problem: String,
    /// The name of that limit, such as `images` or `quota`. It is `validity` for a rule that holds for every tenant.
    pub limit: &'static str,
    /// Who wrote it.
    pub author: Author,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} (written by {})", one_line(&self.path.to_string(), 200), self.problem, self.author)
    }
}

/// The most violations that are listed.
pub(crate) const MAX_VIOLATIONS: usize = 100;
/// The limit on how many items a pod has. If it is broken, nothing else is checked.
pub(crate) const COUNTS: &str = "counts";
const VALIDITY: &str = "validity";

/// The violations in `draft`. `own_config_maps` are those that the host will make for this pod.
pub fn check(
    draft: &Draft,
    provider: &KubernetesConfig,
    tenant: &EffectiveTenant,
    own_config_maps: &[String],
    platform: Platform,
) -> Vec<Violation> {
    let mut guard = Guard { draft, found: Vec::new(), limit: VALIDITY };
    guard.checking(COUNTS).counts();
    if !guard.found.is_empty() {
        return guard.found;
    }
    guard.checking("podSecurity").pod_security(tenant.policy.pod_security, platform.minor);
    guard.checking("images").references(provider, tenant, own_config_maps);
    guard.checking("volumeTypes").volume_types(tenant);
    guard.checking(VALIDITY).secret_variables();
    guard.checking("resources").resources(&provider.gpu, tenant);
    guard.checking("quota").quotas(&provider.gpu, tenant);
    guard.checking("resources").uncounted_gpus(&provider.gpu, tenant);
    guard.checking(VALIDITY).values();
    guard.combinations();
    guard.found
}

/// The violations of a Pod Security level alone, as Kubernetes 1.`minor` defines it.
pub fn check_pod_security(draft: &Draft, level: PodSecurity, minor: u32) -> Vec<Violation> {
    let mut guard = Guard { draft, found: Vec::new(), limit: VALIDITY };
    guard.checking("podSecurity").pod_security(level, minor);
    guard.found
}

struct Guard<'a> {
    draft: &'a Draft,
    found: Vec<Violation>,
    /// The limit that is being checked.
    limit: &'static str,
}

impl<'a> Guard<'a> {
    fn checking(&mut self, limit: &'static str) -> &mut Self {
        self.limit = limit;
        self
    }

    fn report(&mut self, path: Path, problem: impl Into<String>) {
        if !self.is_full() {
            self.found.push(Violation {
                author: self.draft.author(&path),
                path,
                problem: problem.into(),
                limit: self.limit,
            });
        }
    }

    fn is_full(&self) -> bool {
        self.found.len() >= MAX_VIOLATIONS
    }

    fn is_exempt(&self, container: &Container<'_>) -> bool {
        self.draft.sole_trusted_author(&container.path()).is_some()
    }

    /// The containers that no trusted plugin vouches for.
    fn checked_containers(&self) -> Vec<Container<'a>> {
        containers(self.draft.pod()).filter(|container| !self.is_exempt(container)).collect()
    }
}
