//! Takes what is wrong out of a configuration, so that the rest can still be checked.

use std::{collections::HashSet, sync::Arc};

use super::{EffectiveTenant, Tenant, UnknownTenant};
use crate::{
    config::{ConfigErrors, Configuration, Document, GrantLimits, KubernetesConfig, WorkerPool},
    draft::{ClusterGrant, Path, WriteGrant},
    tenant::Forest,
    value::{Name, PoolId},
};

/// Returns every problem that can be told without plugins' code. What is left is good only for finding more.
pub fn set_flaws_aside(config: &mut Configuration) -> ConfigErrors {
    let mut problems = ConfigErrors::default();
    if let Err(own) = Forest::resolve_each(config) {
        problems.add(own);
        config.provider = KubernetesConfig::default().with_local_settings_of(&config.provider);
        (config.provider.custom_resources, config.provider.high_availability) = (false, None);
    }
    let Ok(forest) = Forest::resolve_each(config) else { return problems };
    problems.add(forest.problems.clone());
    let mut seen = HashSet::new();
    config.tenants.retain(|tenant| seen.insert(tenant.name.clone()));
    for tenant in config.tenants.iter_mut().filter(|tenant| forest.in_doubt().contains_key(&tenant.name)) {
        let write = Some(["metadata", "spec"].map(|part| WriteGrant(Path::of([part]))).into());
        let grantable = GrantLimits { write, cluster: Some(vec![ClusterGrant("*".into())]) };
        *tenant = Tenant { grantable, ..Tenant::new(tenant.name.clone()) };
    }

    let Ok(repaired) = Forest::resolve_each(config) else { return problems };
    let (pools, flaws): (HashSet<_>, Vec<_>) = repaired.pool_flaws(&config.pools).into_iter().unzip();
    config.pools.retain(|pool| !pools.contains(&pool.id()) && !forest.in_doubt().contains_key(&pool.tenant));
    problems.add(flaws.into_iter().collect());
    let flawed = repaired.plugin_flaws(&config.plugins).into_iter().map(|(plugin, flaw)| (plugin.id(), flaw));
    let (plugins, flaws): (HashSet<_>, Vec<_>) = flawed.unzip();
    config.plugins.retain(|plugin| !plugins.contains(&plugin.id()));
    problems.add(flaws.into_iter().collect());
    problems
}

impl Forest {
    /// Everything that is wrong with these pools.
    pub fn pool_flaws(&self, pools: &[WorkerPool]) -> Vec<(PoolId, ConfigErrors)> {
        pool_flaws(pools, |name| self.get(name))
    }
}

pub(super) fn pool_flaws<'a>(
    pools: &[WorkerPool],
    tenant: impl Fn(&Name) -> Result<&'a Arc<EffectiveTenant>, UnknownTenant>,
) -> Vec<(PoolId, ConfigErrors)> {
    let (mut seen, mut all) = (HashSet::new(), Vec::new());
    for pool in pools {
        let mut flaws = pool.unreadable.clone().map_or_else(|| pool.flaws(), |why| vec![why]);
        flaws.extend(match tenant(&pool.tenant) {
            Ok(tenant) => pool.lack_of_time(tenant.policy.max_lifetime),
            Err(error) => Some(format!("tenant: {error}")),
        });
        flaws.extend((!seen.insert(pool.id())).then(|| "it is defined twice: keep one".into()));
        all.extend(flaws.into_iter().map(|flaw| (pool.id(), pool.problem(flaw))));
    }
    all
}
