//! Joins the files and the custom resources into one configuration.
//!
//! The operator speaks in the files and in `controlNamespace`. Any other namespace speaks only for the
//! tenant that owns it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    iter,
};

use jiff::Timestamp;

use super::{Key, Listing, Resource};
use crate::{
    config::{
        Configuration, Document, Home, Kind, Origin, Plugin, PluginSource, Quota, Tenant, TenantProblem,
    },
    tenant::MAX_DEPTH,
    value::{Name, PluginId, PoolId},
};

/// The most sub-tenants, plugins, and pools under a top-level tenant whose quota doesn't say.
const DEFAULT_QUOTA: u32 = 1000;

/// What a resource stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claim {
    /// This tenant.
    Tenant(Name),
    /// This plugin.
    Plugin(PluginId),
    /// This pool.
    Pool(PoolId),
}

/// The files and the resources together.
#[derive(Debug, Clone, Default)]
pub struct Resolution {
    /// The whole configuration.
    pub config: Configuration,
    /// What each resource stands for, or why it is ignored.
    pub claims: BTreeMap<Key, Result<Claim, String>>,
    /// The namespaces whose resources have to be known.
    pub source_namespaces: BTreeSet<Name>,
}

/// Never fails: a resource that oversteps affects only the tenant that it speaks for.
pub fn resolve(files: &Configuration, listing: &Listing) -> Resolution {
    let resolution = Resolution { config: files.clone(), ..Resolution::default() };
    if !files.provider.custom_resources {
        return resolution;
    }
    let mut resolver = Resolver {
        resolution,
        listing,
        index: HashMap::new(),
        owners: HashMap::new(),
        counts: HashMap::new(),
    };
    resolver.tenants();
    resolver.plugins();
    resolver.pools();
    resolver.shared_namespaces();
    resolver.resolution
}

pub(super) struct Resolver<'a> {
    pub resolution: Resolution,
    listing: &'a Listing,
    /// Where each tenant is in the configuration.
    index: HashMap<Name, usize>,
    /// The tenant that each namespace speaks for.
    pub owners: HashMap<Name, Name>,
    counts: HashMap<(Name, Kind), u32>,
}

pub(super) fn origin(key: &Key) -> Origin {
    Origin::Resource(format!("{:?} {}/{}", key.kind, key.namespace, key.name))
}

impl<'a> Resolver<'a> {
    fn within(
        &self,
        kind: Kind,
        namespace: &Name,
    ) -> impl Iterator<Item = (&'a Key, &'a Resource)> + use<'a> {
        let first = Key { kind, namespace: namespace.clone(), name: String::new() };
        self.listing
            .resources
            .range(first.clone()..)
            .take_while(move |(key, _)| (key.kind, &key.namespace) == (kind, &first.namespace))
    }

    /// The tenant, then its ancestors.
    fn lineage(&self, name: &Name) -> Vec<&Tenant> {
        let get = |name: &Name| self.index.get(name).map(|at| &self.resolution.config.tenants[*at]);
        iter::successors(get(name), |tenant| get(tenant.parent.as_ref()?)).take(MAX_DEPTH).collect()
    }

    /// Counts one more of `kind` at `tenant` and each ancestor, if it fits everywhere.
    pub fn count(&mut self, tenant: &Name, kind: Kind) -> Result<(), String> {
        let (what, bound): (_, fn(&Quota) -> _) = match kind {
            Kind::Plugin => ("plugins", |quota| quota.plugins),
            Kind::WorkerPool => ("pools", |quota| quota.pools),
            Kind::Tenant | Kind::Provider => ("tenants", |quota| quota.tenants),
        };
        let levels = self.lineage(tenant).into_iter().map(|tenant| {
            (tenant.name.clone(), bound(&tenant.quota).or(tenant.parent.is_none().then_some(DEFAULT_QUOTA)))
        });
        let levels: Vec<_> = levels.collect();
        for (name, bound) in &levels {
            if let Some(bound) =
                bound.filter(|bound| self.counts.get(&(name.clone(), kind)).unwrap_or(&0) >= bound)
            {
                return Err(format!(
                    "tenant {name} would exceed its quota of {bound} {what}: remove one, or raise `quota.{what}`"
                ));
            }
        }
        levels.into_iter().for_each(|(name, _)| *self.counts.entry((name, kind)).or_default() += 1);
        Ok(())
    }

    fn add(&mut self, key: &Key, tenant: Result<Tenant, String>) {
        let claim = tenant.map(|tenant| {
            let (name, tenants) = (tenant.name.clone(), &mut self.resolution.config.tenants);
            self.index.insert(name.clone(), tenants.len());
            tenants.push(tenant);
            Claim::Tenant(name)
        });
        self.resolution.claims.insert(key.clone(), claim);
    }

    fn tenants(&mut self) {
        let config = &self.resolution.config;
        let control = config.provider.control_namespace.clone();
        self.index =
            config.tenants.iter().enumerate().map(|(at, tenant)| (tenant.name.clone(), at)).collect();
        self.resolution.source_namespaces.insert(control.clone());
        for (key, resource) in self.within(Kind::Tenant, &control) {
            let is_new = |tenant: &Tenant| !self.index.contains_key(&tenant.name);
            let clash = || "a file defines this tenant too, and wins: remove one".to_owned();
            self.add(
                key,
                read_tenant(key, resource)
                    .and_then(|tenant| is_new(&tenant).then_some(tenant).ok_or_else(clash)),
            );
        }

        // A name that the operator counts on as a parent is nobody else's to take.
        let config = &self.resolution.config;
        let named = config.tenants.iter().flat_map(|tenant| iter::once(&tenant.name).chain(&tenant.parent));
        let mut taken: HashSet<Name> = named.cloned().chain([Name::default()]).collect();
        let mut namespaces: HashSet<Name> =
            config.tenants.iter().filter_map(|tenant| tenant.namespace.clone()).collect();
        namespaces.extend([config.provider.namespace.clone(), control]);
        let owned: Vec<_> = config
            .namespace_owners()
            .into_iter()
            .map(|(namespace, owner)| (namespace.clone(), owner.clone()))
            .collect();
        for parent in config.tenants.iter().filter_map(|tenant| tenant.parent.clone()).collect::<Vec<_>>() {
            let _ = self.count(&parent, Kind::Tenant);
        }

        // The first to claim a name keeps it. An object is no older than the tenant that lets it speak.
        let mut line = BTreeMap::new();
        let admit = |this: &mut Self,
                     line: &mut BTreeMap<_, _>,
                     (namespace, owner): (Name, Name),
                     since: Timestamp| {
            let exists = this.listen(&namespace, &owner);
            let own = this.within(Kind::Tenant, &namespace).filter(|_| exists);
            line.extend(own.map(|(key, resource)| {
                ((resource.created.max(since), &resource.uid, key), (resource, owner.clone()))
            }));
        };
        owned.into_iter().for_each(|owned| admit(self, &mut line, owned, Timestamp::MIN));
        while let Some(((since, _, key), (resource, parent))) = line.pop_first() {
            let tenant = read_tenant(key, resource).and_then(|mut tenant| {
                if !taken.insert(tenant.name.clone()) {
                    return Err("another tenant has this name: choose another".into());
                } else if tenant.parent.as_ref().is_some_and(|named| *named != parent) {
                    return Err(format!(
                        "parent: a Tenant in this namespace can only be a child of {parent}"
                    ));
                }
                tenant.namespace = self.namespace_for(key, &tenant, &namespaces)?;
                self.count(&parent, Kind::Tenant)?;
                (tenant.parent, tenant.is_delegated) = (Some(parent), true);
                Ok(tenant)
            });
            let owned = tenant
                .as_ref()
                .ok()
                .and_then(|tenant| Some((tenant.namespace.clone()?, tenant.name.clone())));
            self.add(key, tenant);
            if let Some(owned) = owned {
                namespaces.insert(owned.0.clone());
                admit(self, &mut line, owned, since);
            }
        }
    }

    /// Lets `namespace` speak for `owner`. Until it has been heard, that tenant's plugins aren't all known.
    fn listen(&mut self, namespace: &Name, owner: &Name) -> bool {
        let config = &mut self.resolution.config;
        let tenant = &mut config.tenants[self.index[owner]];
        let is_to_be_made = config.provider.hierarchy.is_some() && tenant.parent.is_some();
        let exists = !is_to_be_made || self.listing.namespaces.contains_key(namespace);
        let unheard = match self.listing.watched.get(namespace) {
            _ if !exists => Some(format!("its namespace, {namespace}, is being created")),
            None => Some(format!("the resources in namespace {namespace} are being listed")),
            Some(listed) => listed.clone().err(),
        };
        tenant.doubt = tenant.doubt.take().or(unheard.map(TenantProblem::Pending));
        if exists {
            self.resolution.source_namespaces.insert(namespace.clone());
            self.owners.insert(namespace.clone(), owner.clone());
        }
        exists
    }

    /// A delegate shares its parent's namespace, or gets a new one whose name goes on from that.
    fn namespace_for(
        &self,
        key: &Key,
        tenant: &Tenant,
        named: &HashSet<Name>,
    ) -> Result<Option<Name>, String> {
        let prefix = format!("{}-", key.namespace);
        let namespace = match (&tenant.namespace, &self.resolution.config.provider.hierarchy) {
            (Some(namespace), _) if *namespace == key.namespace => return Ok(None),
            (None, None) => return Ok(None),
            (Some(_), None) => {
                return Err(
                    "namespace: only the operator can give a tenant a namespace here: remove it".into()
                );
            }
            (Some(namespace), Some(_)) => namespace.clone(),
            (None, Some(_)) => format!("{prefix}{}", tenant.name)
                .parse()
                .map_err(|why| format!("namespace: {why}; name a shorter one"))?,
        };
        let is_its_own = |mark: &super::namespace::Mark| {
            mark.path.last() == Some(&tenant.name) && mark.inherits.last() == Some(&key.namespace)
        };
        if !namespace.as_str().starts_with(&prefix) {
            Err(format!("namespace: its name must begin with `{prefix}`"))
        } else if named.contains(&namespace)
            || self
                .listing
                .namespaces
                .get(&namespace)
                .is_some_and(|mark| !mark.as_ref().is_some_and(is_its_own))
        {
            Err(format!("namespace: {namespace} exists, and isn't this tenant's: name another"))
        } else {
            Ok(Some(namespace))
        }
    }

    /// A higher authority comes first, so that no descendant can use up its place or its quota.
    pub fn by_authority(&self, kind: Kind) -> Vec<(&'a Key, &'a Resource)> {
        let rank = |key: &Key| self.owners.get(&key.namespace).map_or(0, |owner| self.lineage(owner).len());
        let mut all: Vec<_> = self
            .resolution
            .source_namespaces
            .iter()
            .flat_map(|namespace| self.within(kind, namespace))
            .collect();
        all.sort_by_cached_key(|(key, resource)| (rank(key), resource.created, *key));
        all
    }

    /// The tenant that a plugin's or a pool's resource belongs to, if its namespace may speak for that one.
    pub fn tenant_of(&self, key: &Key, resource: &Resource) -> Result<Option<Name>, String> {
        let named = resource.spec["tenant"].as_str().map(str::parse::<Name>).transpose();
        let (named, owner) =
            (named.map_err(|why| format!("tenant: {why}"))?, self.owners.get(&key.namespace));
        if let Some((owner, named)) = owner.zip(named.as_ref()) {
            let home = self.lineage(named).into_iter().find(|tenant| tenant.namespace.is_some());
            if home.is_none_or(|home| home.name != *owner) {
                return Err(format!(
                    "tenant: a {:?} in this namespace can only belong to {owner}, or to a sub-tenant that shares it",
                    key.kind
                ));
            }
        }
        Ok(named.or(owner.cloned()))
    }

    fn plugins(&mut self) {
        let files = &self.resolution.config.plugins;
        let mut taken: HashSet<PluginId> = files.iter().map(Plugin::id).collect();
        for tenant in files.iter().filter_map(|plugin| plugin.tenant.clone()).collect::<Vec<_>>() {
            let _ = self.count(&tenant, Kind::Plugin);
        }
        for (key, resource) in self.by_authority(Kind::Plugin) {
            let claim = self.plugin(key, resource, &mut taken).map(|plugin| {
                let id = plugin.id();
                self.resolution.config.plugins.push(plugin);
                Claim::Plugin(id)
            });
            self.resolution.claims.insert(key.clone(), claim);
        }
    }

    /// A namespace that two tenants name speaks for neither. Plugins in it must not just be left out.
    fn shared_namespaces(&mut self) {
        let provider = &self.resolution.config.provider;
        let neutral = [provider.namespace.clone(), provider.control_namespace.clone()];
        let owned: HashSet<Name> =
            self.resolution.config.namespace_owners().into_keys().cloned().chain(neutral).collect();
        for at in 0..self.resolution.config.tenants.len() {
            let named = self.resolution.config.tenants[at].namespace.clone();
            let Some(namespace) = named.filter(|namespace| !owned.contains(namespace)) else { continue };
            if self.within(Kind::Plugin, &namespace).next().is_some() {
                let why = format!(
                    "namespace: {namespace} holds Plugins, so only one tenant may name it; a child shares it by naming none"
                );
                self.resolution.config.tenants[at].doubt = Some(TenantProblem::Wrong(why));
            }
            self.resolution.source_namespaces.insert(namespace);
        }
    }

    /// One that is wrong, but its own tenant's, is kept with its flaw: it is never just left out.
    fn plugin(
        &mut self,
        key: &Key,
        resource: &Resource,
        taken: &mut HashSet<PluginId>,
    ) -> Result<Plugin, String> {
        let name: Name = key.name.parse().map_err(|why| format!("{why}"))?;
        let read = resource.spec::<Plugin>();
        let (tenant, owner) = (self.tenant_of(key, resource)?, self.owners.get(&key.namespace).cloned());
        let blank = || Plugin::new(name.clone(), PluginSource::Stock(name.clone()));
        let home = Some(Home { namespace: key.namespace.clone(), is_delegated: owner.is_some() });
        let mut plugin =
            Plugin { tenant, origin: origin(key), home, ..read.clone().unwrap_or_else(|_| blank()) };
        plugin.name = name;
        if !taken.insert(plugin.id()) {
            return Err(format!(
                "the operator defines plugin {} too, and wins: rename this one",
                plugin.id()
            ));
        }
        let counted = plugin.tenant.as_ref().map_or(Ok(()), |tenant| self.count(tenant, Kind::Plugin));
        let flaw = read.err().or(counted.err().filter(|_| owner.is_some()));
        let flaw = flaw.or((plugin.trusted && owner.is_some())
            .then(|| "trusted: only the operator can set it: remove it".into()));
        plugin.trusted &= owner.is_none();
        plugin.unreadable = flaw.map(|why| plugin.problem(why));
        Ok(plugin)
    }
}

/// One whose spec is wrong keeps its name and its place, in doubt.
fn read_tenant(key: &Key, resource: &Resource) -> Result<Tenant, String> {
    let name = key.name.parse().map_err(|why| format!("{why}"))?;
    let field = |name: &str| resource.spec[name].as_str().and_then(|text| text.parse().ok());
    let mut tenant = resource.spec().unwrap_or_else(|why| Tenant {
        parent: field("parent"),
        namespace: field("namespace"),
        doubt: Some(TenantProblem::Wrong(why)),
        ..Tenant::default()
    });
    if resource.is_deleting {
        tenant.doubt = Some(TenantProblem::Wrong("it is being deleted".into()));
    }
    Ok(Tenant { name, origin: origin(key), ..tenant })
}
