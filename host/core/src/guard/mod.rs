//! Checks the final pod against its tenant's limits, whoever wrote each field.

mod pod_security;
mod references;
mod resources;
#[cfg(test)]
mod tests;
mod values;

use std::fmt;

use serde_json::Value;

use crate::{
    config::{KubernetesConfig, PodSecurity},
    draft::{Author, Draft, Path},
    pod::{Container, containers, items},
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
    /// Who wrote it.
    pub author: Author,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} (written by {})", one_line(&self.path.to_string(), 200), self.problem, self.author)
    }
}

/// Every violation in `draft`. `own_config_maps` are those that the host will make for this pod.
pub fn check(
    draft: &Draft,
    provider: &KubernetesConfig,
    tenant: &EffectiveTenant,
    own_config_maps: &[String],
) -> Vec<Violation> {
    let mut guard = Guard { draft, found: Vec::new() };
    guard.pod_security(tenant.policy.pod_security);
    guard.references(provider, tenant, own_config_maps);
    guard.resources(tenant);
    guard.quotas(tenant);
    guard.values();
    guard.found
}

/// The violations of a Pod Security level alone.
pub fn check_pod_security(draft: &Draft, level: PodSecurity) -> Vec<Violation> {
    let mut guard = Guard { draft, found: Vec::new() };
    guard.pod_security(level);
    guard.found
}

struct Guard<'a> {
    draft: &'a Draft,
    found: Vec<Violation>,
}

impl<'a> Guard<'a> {
    fn report(&mut self, path: Path, problem: impl Into<String>) {
        self.found.push(Violation { author: self.draft.author(&path), path, problem: problem.into() });
    }

    fn is_exempt(&self, container: &Container<'_>) -> bool {
        self.draft.sole_trusted_author(&container.path()).is_some()
    }

    /// The containers that no trusted plugin vouches for.
    fn checked_containers(&self) -> Vec<Container<'a>> {
        containers(self.draft.pod()).filter(|container| !self.is_exempt(container)).collect()
    }

    /// Each volume with its path, and whether one trusted plugin alone wrote it and every mount of it.
    fn volumes(&self) -> Vec<(Path, &'a Value, bool)> {
        let pod = self.draft.pod();
        let describe = |volume: &'a Value| {
            let path = Path::of(["spec", "volumes", volume["name"].as_str().unwrap_or_default()]);
            let exempt = self.draft.sole_trusted_author(&path).is_some_and(|plugin| {
                containers(pod).all(|container| {
                    [("volumeMounts", "mountPath"), ("volumeDevices", "devicePath")].into_iter().all(
                        |(list, key)| {
                            items(&container.value[list]).filter(|mount| mount["name"] == volume["name"]).all(
                                |mount| {
                                    let mount = container
                                        .path()
                                        .join([list, mount[key].as_str().unwrap_or_default()]);
                                    self.draft.sole_trusted_author(&mount) == Some(plugin)
                                },
                            )
                        },
                    )
                })
            });
            (path, volume, exempt)
        };
        items(&pod["spec"]["volumes"]).map(describe).collect()
    }
}
