//! The forest of tenants, and what each inherits.

mod allowed;
mod ledger;
mod plugins;
mod policy;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

pub(crate) use allowed::{Allowed, List};
pub use ledger::{Ledger, OverQuota, Usage};
pub use plugins::run_order;
pub(crate) use policy::Policy;

use crate::{
    config::{ConfigErrors, Configuration, Defaults, Patience, Quota, Tenant},
    draft::Author,
    text::suggest,
    value::Name,
};

/// The longest chain of tenants, from a top-level one down.
const MAX_DEPTH: usize = 16;

/// A tenant with everything that it inherits.
#[derive(Debug)]
pub struct EffectiveTenant {
    /// Its name.
    pub name: Name,
    /// Each tenant from the top down to this one, with its quota.
    pub lineage: Vec<(Name, Quota)>,
    /// Where its workers run.
    pub namespace: Name,
    /// Whether no other tenant names that namespace, and it isn't the provider's.
    pub owns_namespace: bool,
    /// When its workers are given up on.
    pub patience: Patience,
    /// The provider's defaults, then each tenant's from the top down.
    pub(crate) defaults: Vec<Arc<(Author, Defaults)>>,
    pub(crate) policy: Policy,
}

impl EffectiveTenant {
    /// Each name from the top-level tenant down to this one.
    pub fn path(&self) -> impl DoubleEndedIterator<Item = &Name> {
        self.lineage.iter().map(|(name, _)| name)
    }

    /// The top-level tenant, with which this one shares the sandbox.
    pub fn top(&self) -> &Name {
        self.path().next().unwrap_or(&self.name)
    }

    fn child(&self, tenant: &Tenant, owns_namespace: bool, problems: &mut Vec<String>) -> Self {
        let names = ["defaults.labels", "defaults.annotations", "defaults.resources"];
        problems.extend(tenant.defaults.validate(names).err().map(|error| tenant.problem(error)));
        let (policy, loosened) = self.policy.tighten(tenant, owns_namespace);
        problems.extend(loosened.into_iter().map(|what| tenant.problem(what)));
        let defaults = Arc::new((Author::Tenant(tenant.name.clone()), tenant.defaults.clone()));
        Self {
            name: tenant.name.clone(),
            lineage: self
                .lineage
                .iter()
                .cloned()
                .chain([(tenant.name.clone(), tenant.quota.clone())])
                .collect(),
            namespace: tenant.namespace.as_ref().unwrap_or(&self.namespace).clone(),
            owns_namespace,
            patience: self.patience.with(&tenant.timeouts),
            defaults: self.defaults.iter().cloned().chain([defaults]).collect(),
            policy,
        }
    }
}

/// Every tenant of a configuration.
#[derive(Debug)]
pub struct Forest {
    tenants: BTreeMap<Name, Arc<EffectiveTenant>>,
}

/// A name that is no tenant's.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no tenant `{name}`; {hint}")]
pub struct UnknownTenant {
    name: Name,
    hint: String,
}

impl UnknownTenant {
    /// The error for `name`, which is none of `known`.
    pub fn new<'a>(name: &Name, known: impl Iterator<Item = &'a Name>) -> Self {
        Self { name: name.clone(), hint: suggest(name.as_str(), known.map(Name::as_str)) }
    }
}

impl Forest {
    /// Checks `config`, its plugins aside, and works out what each tenant inherits.
    pub fn resolve(config: &Configuration) -> Result<Self, ConfigErrors> {
        let provider = &config.provider;
        let defaults = Defaults::of(provider);
        let invalid = defaults.validate(["baseLabels", "baseAnnotations", "defaultResources"]).err();
        let invalid = invalid.iter().map(ToString::to_string).chain(provider.sandbox.problems());
        let mut problems: Vec<String> = invalid.map(|what| config.problem(what)).collect();
        let root = EffectiveTenant {
            name: Name::default(),
            lineage: Vec::new(),
            namespace: provider.namespace.clone(),
            owns_namespace: false,
            patience: Patience::default().with(&provider.timeouts),
            defaults: vec![Arc::new((Author::Provider, defaults))],
            policy: Policy::of(provider),
        };

        let implicit = Tenant::default();
        let mut declared = BTreeMap::new();
        let mut namers: HashMap<&Name, usize> = HashMap::from([(&provider.namespace, 1)]);
        for tenant in &config.tenants {
            if declared.insert(&tenant.name, tenant).is_some() {
                problems.push(tenant.problem("it is defined twice: keep one"));
            }
            tenant.namespace.iter().for_each(|namespace| *namers.entry(namespace).or_default() += 1);
        }
        declared.entry(&implicit.name).or_insert(&implicit);

        let mut tenants: BTreeMap<Name, Arc<EffectiveTenant>> = BTreeMap::new();
        for tenant in declared.values() {
            let chain = ancestry(tenant, &declared).unwrap_or_else(|why| {
                problems.push(tenant.problem(why));
                Vec::new()
            });
            for tenant in chain.into_iter().rev() {
                if !tenants.contains_key(&tenant.name) {
                    let parent =
                        tenant.parent.as_ref().and_then(|name| tenants.get(name)).map_or(&root, |p| p);
                    let owns = tenant.namespace.as_ref().is_some_and(|namespace| namers[namespace] == 1);
                    tenants.insert(tenant.name.clone(), Arc::new(parent.child(tenant, owns, &mut problems)));
                }
            }
        }
        ConfigErrors::check(problems).map(|()| Self { tenants })
    }

    /// The tenant called `name`.
    pub fn get(&self, name: &Name) -> Result<&Arc<EffectiveTenant>, UnknownTenant> {
        self.tenants.get(name).ok_or_else(|| UnknownTenant::new(name, self.tenants.keys()))
    }

    /// Every tenant, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<EffectiveTenant>> {
        self.tenants.values()
    }
}

/// `tenant`, then its parent, and so on to the top.
fn ancestry<'a>(
    tenant: &'a Tenant,
    declared: &BTreeMap<&Name, &'a Tenant>,
) -> Result<Vec<&'a Tenant>, String> {
    let mut chain = vec![tenant];
    while let Some(name) = &chain[chain.len() - 1].parent {
        let parent = declared
            .get(name)
            .ok_or_else(|| format!("parent: {}", UnknownTenant::new(name, declared.keys().copied())))?;
        if chain.iter().any(|link| link.name == *name) {
            return Err(format!("parent: the chain of parents comes back to {name}: break the cycle"));
        }
        if chain.len() == MAX_DEPTH {
            return Err(format!("parent: tenants nest at most {MAX_DEPTH} deep"));
        }
        chain.push(parent);
    }
    Ok(chain)
}
