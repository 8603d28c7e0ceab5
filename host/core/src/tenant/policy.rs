//! A tenant's limits, with its ancestors' worked in.

use std::{sync::Arc, time::Duration};

use super::{Allowed, List};
use crate::{
    config::{Ceiling, KubernetesConfig, PodSecurity, Tenant},
    draft::{ClusterGrant, Grants, Path, WriteGrant},
    value::{Name, SigningKey, duration},
};

#[derive(Debug, Clone)]
pub(crate) struct Policy {
    pub pod_security: PodSecurity,
    pub ceiling: Ceiling,
    pub max_lifetime: Option<Duration>,
    pub service_account_token: bool,
    pub grantable: Grants,
    /// Each tenant from the top down that names signing keys. A plugin needs one of each tenant's.
    pub signers: Vec<(Name, Vec<SigningKey>)>,
    /// Whether the operator has listed registries for it. Only then may a delegate name one.
    pub has_registries: bool,
    lists: [Allowed; List::ALL.len()],
    /// The lists without what any tenant was let add for a namespace of its own.
    shared_lists: [Allowed; List::ALL.len()],
}

impl Policy {
    /// What top-level tenants start from.
    pub(super) fn of(provider: &KubernetesConfig) -> Self {
        let write =
            [Path::of(["metadata", "labels"]), Path::of(["metadata", "annotations"]), Path::of(["spec"])];
        Self {
            pod_security: PodSecurity::Baseline,
            ceiling: provider.max_resources.clone(),
            max_lifetime: provider.max_lifetime,
            service_account_token: false,
            grantable: Grants {
                write: write.map(WriteGrant).into(),
                cluster: super::basic_grants::CLUSTER.map(|name| ClusterGrant(name.to_owned())).into(),
            },
            signers: Vec::new(),
            has_registries: false,
            lists: Default::default(),
            shared_lists: Default::default(),
        }
    }

    pub fn list(&self, list: List) -> &Allowed {
        &self.lists[list as usize]
    }

    /// The policy of `tenant`, whose parent has this one, and each way in which it tries to loosen it.
    pub(super) fn tighten(&self, tenant: &Tenant, owns_namespace: bool) -> (Self, Vec<String>) {
        let limits = &tenant.limits;
        let too_long = List::ALL.into_iter().filter_map(|list| list.problem(limits));
        let problems: Vec<_> = too_long.chain(tenant.grantable.problem("grantable")).collect();
        if !problems.is_empty() {
            return (self.clone(), problems);
        }
        let is_top = tenant.parent.is_none();
        let above =
            tenant.parent.as_ref().map_or_else(|| "the provider".to_owned(), |name| format!("tenant {name}"));
        let mut loosened = Vec::new();
        let mut refuse = |field: &str, what: String| {
            loosened.push(format!(
                "{field}: {what} goes beyond what {above} allows: tighten it, or loosen it there"
            ));
        };

        let mut policy = self.clone();
        match limits.pod_security {
            Some(level) if level < self.pod_security && !is_top => {
                refuse("limits.podSecurity", format!("`{level}`"))
            }
            level => policy.pod_security = level.unwrap_or(self.pod_security),
        }
        match limits.service_account_token {
            Some(true) if !(self.service_account_token || is_top) => {
                refuse("limits.serviceAccountToken", "`true`".into())
            }
            given => policy.service_account_token = given.unwrap_or(self.service_account_token),
        }
        let (ceiling, given) = (&mut policy.ceiling, &limits.resources);
        for (name, bound, given) in [
            ("cpu", &mut ceiling.cpu, &given.cpu),
            ("memory", &mut ceiling.memory, &given.memory),
            ("disk", &mut ceiling.disk, &given.disk),
            ("gpus", &mut ceiling.gpus, &given.gpus),
        ] {
            if let Err(amount) = lower(bound, given) {
                refuse(&format!("limits.resources.{name}"), amount.to_string());
            }
        }
        if let Err(time) = lower(&mut policy.max_lifetime, &limits.max_lifetime) {
            refuse("limits.maxLifetime", duration::print(time));
        }
        if tenant.namespace.is_some() && !owns_namespace {
            policy.lists.clone_from(&self.shared_lists);
        }
        for list in List::ALL {
            let takes_default = match list {
                List::VolumeTypes => {
                    policy.pod_security > PodSecurity::Privileged && self.list(list).is_unset()
                }
                _ => is_top,
            };
            let Some(level) =
                list.given(limits, takes_default).or_else(|| takes_default.then(|| list.default_level()))
            else {
                continue;
            };
            let index = list as usize;
            if owns_namespace && list.is_namespaced() {
                policy.lists[index] = Allowed::default();
            }
            let beyond = policy.lists[index].beyond(list, &level);
            let level = Arc::new(level);
            policy.lists[index].push(level.clone());
            policy.shared_lists[index].push(level);
            beyond.into_iter().for_each(|pattern| refuse(&format!("limits.{}", list.names().0), pattern));
        }
        policy.has_registries |= limits.registries.is_some() && !tenant.is_delegated;
        policy.signers.extend(limits.signing_keys.clone().map(|keys| (tenant.name.clone(), keys)));
        tenant.grantable.write.iter().for_each(|write| policy.grantable.write.clone_from(write));
        tenant.grantable.cluster.iter().for_each(|cluster| policy.grantable.cluster.clone_from(cluster));
        if !is_top {
            policy.grantable.beyond(&self.grantable).into_iter().for_each(|grant| refuse("grantable", grant));
        }
        (policy, loosened)
    }
}

/// Lowers `bound` to `given`, or returns `given` if that is higher.
fn lower<T: Ord + Clone>(bound: &mut Option<T>, given: &Option<T>) -> Result<(), T> {
    match given {
        Some(given) if bound.as_ref().is_some_and(|bound| given > bound) => return Err(given.clone()),
        Some(given) => *bound = Some(given.clone()),
        None => {}
    }
    Ok(())
}
