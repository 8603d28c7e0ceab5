//! The desired state: the files and the custom resources together.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use hodei_k8s_core::{
    config::ConfigErrors,
    resource::{self, Claim, Key, Listing, Resolution, Resource},
    rollout::History,
    tenant::Forest,
};
use serde_json::Value;

use super::Policies;
use crate::{Configuration, Name, Plugin, PluginId, PluginStatus, PoolId, ProviderError, WorkerPool};

/// What the cluster's custom resources say.
pub(crate) struct ResourceSnapshot {
    pub listing: Listing,
    /// From their statuses.
    pub histories: HashMap<Key, History>,
}

pub(crate) struct DesiredState {
    pub config: Configuration,
    pub forest: Forest,
    pub claims: BTreeMap<Key, Result<Claim, String>>,
    pub source_namespaces: BTreeSet<Name>,
    /// Where each pool is in `config`, or what is wrong with it.
    pools: BTreeMap<PoolId, Result<usize, String>>,
    /// The part of `config` that isn't resources.
    files: Configuration,
    listing: Option<Listing>,
}

/// What is asked for, and as much of it as has been loaded.
pub(crate) struct Loaded {
    pub desired: Arc<DesiredState>,
    pub tenants: HashSet<Name>,
    pub plugins: HashMap<PluginId, (PluginStatus, History)>,
}

impl DesiredState {
    /// With resources, many people write tenants, so one's mistake only puts that one in doubt.
    pub(super) fn new(
        files: Configuration,
        listing: Option<Listing>,
        earlier: Option<&Self>,
    ) -> Result<Self, ConfigErrors> {
        let alone = || Resolution { config: files.clone(), ..Resolution::default() };
        let Resolution { config, claims, source_namespaces } =
            listing.as_ref().map_or_else(alone, |listing| resource::resolve(&files, listing));
        let forest =
            Forest::resolve_again(&config, earlier.map(|earlier| (&earlier.config, &earlier.forest)))?;
        let forest = if listing.is_some() { forest } else { forest.checked()? };
        let flaws = forest.pool_flaws(&config.pools);
        if listing.is_none() {
            flaws.iter().map(|(_, flaw)| flaw.clone()).collect::<ConfigErrors>().check()?;
        }
        let sound = config.pools.iter().enumerate().map(|(at, pool)| (pool.id(), Ok(at)));
        let pools =
            sound.chain(flaws.into_iter().rev().map(|(id, flaw)| (id, Err(flaw.to_string())))).collect();
        Ok(Self { config, forest, claims, source_namespaces, pools, files, listing })
    }

    /// Every pool, or what is wrong with it.
    pub fn pools(&self) -> impl Iterator<Item = (&PoolId, Result<&WorkerPool, &String>)> {
        self.pools.iter().map(|(id, at)| (id, at.as_ref().map(|at| &self.config.pools[*at])))
    }

    pub fn pool(&self, id: &PoolId) -> Option<Result<&WorkerPool, &String>> {
        Some(self.pools.get(id)?.as_ref().map(|at| &self.config.pools[*at]))
    }

    /// Whether it goes by the resource as `object` has it.
    pub fn is_of(&self, key: &Key, object: &Value) -> bool {
        self.listing.as_ref().and_then(|listing| listing.resources.get(key)) == Some(&Resource::read(object))
    }

    /// The tenant that a resource stands for.
    pub fn tenant_of(&self, key: &Key) -> Option<&Name> {
        match self.claims.get(key)? {
            Ok(Claim::Tenant(name)) => Some(name),
            _ => None,
        }
    }

    /// Where workers may be even if their tenant is in doubt, or has gone.
    pub(super) fn owned_namespaces(&self) -> BTreeSet<&Name> {
        let made =
            self.listing.iter().flat_map(|listing| &listing.namespaces).filter(|(_, mark)| mark.is_some());
        let all = made.map(|(name, _)| name).chain(&self.source_namespaces);
        all.filter(|name| **name != self.config.provider.control_namespace).collect()
    }

    /// Whether the namespace is known not to exist.
    pub fn lacks(&self, namespace: &Name) -> bool {
        let listing = self.listing.as_ref().filter(|_| self.config.provider.hierarchy.is_some());
        listing.is_some_and(|listing| !listing.namespaces.contains_key(namespace))
    }

    /// Gives each plugin that has no history the one in its resource's status.
    pub(super) fn add_histories(
        &self,
        from_statuses: HashMap<Key, History>,
        histories: &mut HashMap<PluginId, History>,
    ) {
        for (key, history) in from_statuses {
            if let Some(Ok(Claim::Plugin(id))) = self.claims.get(&key) {
                histories.entry(id.clone()).or_insert(history);
            }
        }
    }
}

impl Policies {
    pub fn desired(&self) -> Arc<DesiredState> {
        self.state.lock().desired.clone()
    }

    /// Changes what the files ask for, unless their tenants are wrong. A reload has to follow.
    pub fn edit_files(&self, change: impl FnOnce(&mut Configuration)) -> Result<(), ProviderError> {
        let (_one_at_a_time, old) = (self.editing.lock(), self.desired());
        let mut files = old.files.clone();
        change(&mut files);
        if (&files.id, &files.provider) != (&self.runtime.id, &self.runtime.settings) {
            return Err(ProviderError::InvalidConfig(vec![
                "the provider's own settings change only at a restart".into(),
            ]));
        }
        let mut desired = DesiredState::new(files, old.listing.clone(), Some(&old))?;
        // A misspelt tenant must not take the plugin away from the right one.
        let known: HashSet<_> = desired
            .forest
            .planned()
            .map(|tenant| &tenant.name)
            .chain(desired.forest.in_doubt().keys())
            .collect();
        let is_stray = |plugin: &Plugin| plugin.tenant.as_ref().is_some_and(|name| !known.contains(name));
        let strays: HashSet<_> = desired
            .files
            .plugins
            .iter()
            .filter(|plugin| is_stray(plugin))
            .map(|plugin| &plugin.name)
            .collect();
        let is_displaced = |old: &&Plugin| {
            strays.contains(&old.name)
                && !is_stray(old)
                && !desired.config.plugins.iter().any(|new| new.id() == old.id())
        };
        let displaced: Vec<_> = old.files.plugins.iter().filter(is_displaced).cloned().collect();
        desired.files.plugins.extend(displaced.clone());
        desired.config.plugins.extend(displaced);
        self.set_desired(&old, desired, HashMap::new());
        Ok(())
    }

    /// Takes in the custom resources, and says whether they have changed. If so, a reload has to follow.
    pub fn set_resources(&self, ResourceSnapshot { listing, histories }: ResourceSnapshot) -> bool {
        let (_one_at_a_time, old) = (self.editing.lock(), self.desired());
        // Only the provider's own settings could make this fail, and they have passed.
        let new = (old.listing.as_ref() != Some(&listing))
            .then(|| DesiredState::new(old.files.clone(), Some(listing), Some(&old)));
        new.and_then(Result::ok).map(|desired| self.set_desired(&old, desired, histories)).is_some()
    }

    /// A tenant that has gone or is in doubt takes no worker from here on, however long loading takes.
    fn set_desired(&self, old: &DesiredState, desired: DesiredState, histories: HashMap<Key, History>) {
        let desired = Arc::new(desired);
        {
            let mut state = self.state.lock();
            desired.add_histories(histories, &mut state.histories);
            state.desired = desired.clone();
            state.generation += 1;
        }
        let removed = self.current.write().extract_if(|name, _| desired.forest.find(name).is_none()).count();
        if removed > 0 || old.owned_namespaces() != desired.owned_namespaces() {
            self.tenants_changed.send_modify(|count| *count += 1);
        }
        self.changed.send_modify(|_| {});
    }

    pub async fn loaded(&self) -> Loaded {
        let _swapping = self.swapping.lock().await;
        let (desired, generation) = {
            let state = self.state.lock();
            (state.desired.clone(), state.generation)
        };
        let is_current = |name: &Name| {
            self.get(name)
                .zip(desired.forest.find(name))
                .is_some_and(|(policy, tenant)| Arc::ptr_eq(&policy.tenant, tenant))
        };
        let tenants: HashSet<_> =
            desired.forest.iter().map(|tenant| tenant.name.clone()).filter(is_current).collect();
        let is_whole = *self.changed.borrow() >= generation;
        // A tenant that hasn't changed is current before its changed plugins have loaded. Of two with one id, the first counts.
        let wanted: HashMap<_, _> =
            desired.config.plugins.iter().rev().map(|plugin| (plugin.id(), plugin)).collect();
        let is_loaded = |plugin: &Plugin| {
            plugin.tenant.as_ref().is_some_and(|name| tenants.contains(name))
                && wanted.get(&plugin.id()) == Some(&plugin)
        };
        let slots = self.slots().into_iter().filter(|slot| is_whole || is_loaded(&slot.document));
        let plugins = slots
            .map(|slot| (slot.document.id(), (self.rollouts.status(&slot), slot.history.clone())))
            .collect();
        Loaded { desired, tenants, plugins }
    }
}
