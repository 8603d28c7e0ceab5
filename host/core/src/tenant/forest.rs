//! Works out what each tenant inherits, and which tenants are in doubt.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{EffectiveTenant, MAX_DEPTH};
use crate::{
    config::{ConfigErrors, Configuration, Defaults, Document, Tenant, TenantProblem},
    text::suggest,
    value::Name,
};

/// Every tenant of a configuration.
#[derive(Debug, Clone, Default)]
pub struct Forest {
    /// Those whose policy is known, whether or not they take workers yet.
    tenants: BTreeMap<Name, Arc<EffectiveTenant>>,
    in_doubt: BTreeMap<Name, String>,
    /// Those in doubt that only wait for a namespace: their own, or an ancestor's.
    pending: BTreeSet<Name>,
    /// The owner of each namespace that has one.
    owners: HashMap<Name, Name>,
    pub(super) problems: ConfigErrors,
}

/// A name that no worker can be made for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownTenant(String);

impl UnknownTenant {
    fn new<'a>(name: &Name, known: impl Iterator<Item = &'a Name>) -> Self {
        Self(format!("there is no tenant `{name}`; {}", suggest(name.as_str(), known.map(Name::as_str))))
    }
}

impl Forest {
    /// Checks `config`, its plugins aside. Any problem is an error.
    pub fn resolve(config: &Configuration) -> Result<Self, ConfigErrors> {
        Self::resolve_each(config)?.checked()
    }

    /// As [`resolve`](Self::resolve), but a tenant's problem only puts it and its descendants in doubt.
    pub fn resolve_each(config: &Configuration) -> Result<Self, ConfigErrors> {
        Self::resolve_again(config, None)
    }

    /// Fails if any tenant has a problem.
    pub fn checked(self) -> Result<Self, ConfigErrors> {
        self.problems.clone().check().map(|()| self)
    }

    /// As [`resolve_each`](Self::resolve_each), after an `earlier` configuration of the same provider and its forest.
    ///
    /// A tenant for which nothing has changed is the very same `Arc`, by which later steps know to skip it.
    pub fn resolve_again(
        config: &Configuration,
        earlier: Option<(&Configuration, &Self)>,
    ) -> Result<Self, ConfigErrors> {
        let earlier = earlier.filter(|(before, _)| before.provider == config.provider);
        let documents: HashMap<_, _> =
            earlier.iter().flat_map(|(before, _)| &before.tenants).map(|it| (&it.name, it)).collect();

        let provider = &config.provider;
        let defaults = Defaults::of(provider);
        let invalid = defaults.validate(["baseLabels", "baseAnnotations", "defaultResources"]).err();
        let invalid = invalid.iter().map(ToString::to_string).chain(provider.problems());
        invalid.map(|what| config.problem(what)).collect::<ConfigErrors>().check()?;
        let root = EffectiveTenant::root(provider);

        let mut forest = Self::default();
        let (implicit, owners, mut declared) =
            (Tenant::default(), config.namespace_owners(), BTreeMap::new());
        forest.owners =
            owners.iter().map(|(namespace, owner)| ((*namespace).clone(), (*owner).clone())).collect();
        for tenant in &config.tenants {
            if declared.insert(&tenant.name, tenant).is_some() {
                forest.refuse(tenant, tenant.problem("it is defined twice: keep one"));
            }
        }
        declared.entry(&implicit.name).or_insert(&implicit);
        for tenant in declared.values() {
            let chain = ancestry(tenant, &declared).unwrap_or_else(|why| {
                forest.refuse(tenant, tenant.problem(why));
                Vec::new()
            });
            for tenant in chain.into_iter().rev() {
                let namespace = tenant.namespace.as_ref();
                if provider.uses_control_namespace() && namespace == Some(&provider.control_namespace) {
                    forest.refuse(
                        tenant,
                        tenant.problem("namespace: no worker runs in `controlNamespace`: name another"),
                    );
                }
                let owns_namespace = namespace.is_some_and(|namespace| owners.contains_key(namespace));
                let is_as_before = |_: &_| *documents.get(&tenant.name).unwrap_or(&&implicit) == tenant;
                forest.add(
                    tenant,
                    &root,
                    owns_namespace,
                    earlier.map(|(_, forest)| forest).filter(is_as_before),
                );
            }
        }
        Ok(forest)
    }

    fn refuse(&mut self, tenant: &Tenant, problems: ConfigErrors) {
        if !self.in_doubt.contains_key(&tenant.name) {
            self.in_doubt.insert(tenant.name.clone(), problems.clone().lines().join("; "));
            self.problems.add(problems);
        }
    }

    /// Its parent has been added or refused already. An `earlier` forest had the same document.
    fn add(&mut self, tenant: &Tenant, root: &EffectiveTenant, owns_namespace: bool, earlier: Option<&Self>) {
        if self.tenants.contains_key(&tenant.name) || self.in_doubt.contains_key(&tenant.name) {
            return;
        }
        let doubted_parent = tenant.parent.as_ref().filter(|parent| self.in_doubt.contains_key(parent));
        let inherited = doubted_parent
            .map(|parent| tenant.problem(format!("its parent, {parent}, is in doubt")).to_string());
        let parent =
            tenant.parent.as_ref().map_or(Some(root), |name| self.tenants.get(name).map(|parent| &**parent));
        let mut problems = Vec::new();
        let has_same_parent = |earlier: &&Self| {
            tenant.parent.as_ref().is_none_or(|name| {
                self.find(name).zip(earlier.find(name)).is_some_and(|(now, before)| Arc::ptr_eq(now, before))
            })
        };
        let same = earlier.filter(has_same_parent).and_then(|earlier| earlier.find(&tenant.name));
        let same = same.filter(|before| before.owns_namespace == owns_namespace).cloned();
        let effective = same.or_else(|| Some(Arc::new(parent?.child(tenant, owns_namespace, &mut problems))));
        match &tenant.doubt {
            Some(TenantProblem::Wrong(why)) => return self.refuse(tenant, tenant.problem(why)),
            _ if !problems.is_empty() => return self.refuse(tenant, problems.into_iter().collect()),
            Some(TenantProblem::Pending(why)) => {
                _ = self.in_doubt.insert(tenant.name.clone(), tenant.problem(why).to_string())
            }
            None => self.in_doubt.extend(inherited.map(|why| (tenant.name.clone(), why))),
        }
        if doubted_parent.map_or(tenant.doubt.is_some(), |parent| self.pending.contains(parent)) {
            self.pending.insert(tenant.name.clone());
        }
        self.tenants.extend(effective.map(|effective| (tenant.name.clone(), effective)));
    }

    /// Puts `tenant` in the place of its namesake.
    pub(super) fn replace(&mut self, tenant: Arc<EffectiveTenant>) {
        self.tenants.insert(tenant.name.clone(), tenant);
    }

    /// The tenant called `name`, unless it is in doubt.
    pub fn find(&self, name: &Name) -> Option<&Arc<EffectiveTenant>> {
        self.tenants.get(name).filter(|_| !self.in_doubt.contains_key(name))
    }

    /// As [`find`](Self::find), but says why there is none, which takes a look at every tenant's name.
    pub fn get(&self, name: &Name) -> Result<&Arc<EffectiveTenant>, UnknownTenant> {
        self.find(name).ok_or_else(|| match self.in_doubt.get(name) {
            Some(why) => UnknownTenant(format!("tenant {name} is in doubt, and takes no new workers: {why}")),
            None => UnknownTenant::new(name, self.tenants.keys()),
        })
    }

    /// The tenant of a pod in `namespace` that names none: the namespace's owner, or else `default`.
    pub fn owner_of(&self, namespace: &Name) -> Name {
        self.owners.get(namespace).cloned().unwrap_or_default()
    }

    /// Every tenant that takes workers, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<EffectiveTenant>> {
        self.planned().filter(|tenant| !self.in_doubt.contains_key(&tenant.name))
    }

    /// Those, and the ones that only wait for a namespace.
    pub fn planned(&self) -> impl Iterator<Item = &Arc<EffectiveTenant>> {
        self.tenants.values()
    }

    /// The one of those that is called `name`.
    pub fn get_planned(&self, name: &Name) -> Option<&Arc<EffectiveTenant>> {
        self.tenants.get(name)
    }

    /// Whether the tenant is in doubt only until a namespace has been made or listed.
    pub fn is_pending(&self, name: &Name) -> bool {
        self.pending.contains(name)
    }

    /// The namespaces that the tenant or an ancestor owns, whose delegates are in charge of it.
    pub fn delegated_namespaces(&self, name: &Name) -> impl Iterator<Item = &Name> {
        let path = self.find(name).into_iter().flat_map(|tenant| tenant.path());
        path.filter_map(|name| self.find(name)).filter(|it| it.owns_namespace).map(|it| &it.namespace)
    }

    /// Every tenant's name, whether or not it is in doubt.
    pub fn names(&self) -> BTreeSet<&Name> {
        self.tenants.keys().chain(self.in_doubt.keys()).collect()
    }

    /// Each tenant that takes no new workers, and why.
    pub fn in_doubt(&self) -> &BTreeMap<Name, String> {
        &self.in_doubt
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
