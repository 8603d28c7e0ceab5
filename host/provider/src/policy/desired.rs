//! The desired state: the files and the custom resources together.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use hodei_k8s_core::{
    config::ConfigErrors,
    resource::{self, Claim, Key, Listing, Resolution, Resource},
    rollout::History,
    tenant::{Edit, Forest, Trees},
};
use serde_json::Value;

use super::{Policies, Stale};
use crate::{Configuration, Name, Plugin, PluginId, PluginStatus, PoolId, ProviderError, WorkerPool};

/// What the cluster's custom resources say.
pub(crate) struct ResourceSnapshot {
    pub listing: Listing,
    /// From their statuses.
    pub histories: HashMap<Key, History>,
}

#[derive(Clone)]
pub(crate) struct DesiredState {
    pub config: Configuration,
    pub forest: Forest,
    pub trees: Trees,
    pub claims: BTreeMap<Key, Result<Claim, String>>,
    pub source_namespaces: BTreeSet<Name>,
    /// Where each pool is in `config`, or what is wrong with it.
    pools: BTreeMap<PoolId, Result<usize, String>>,
    /// With custom resources: the part of `config` that isn't those, and what the cluster has.
    parts: Option<(Configuration, Listing)>,
}

/// What is asked for, and as much of it as has been loaded.
pub(crate) struct Loaded {
    pub desired: Arc<DesiredState>,
    pub tenants: HashSet<Name>,
    pub plugins: HashMap<PluginId, (PluginStatus, History)>,
}

fn places(pools: &[WorkerPool]) -> impl Iterator<Item = (PoolId, Result<usize, String>)> {
    pools.iter().enumerate().map(|(at, pool)| (pool.id(), Ok(at)))
}

impl DesiredState {
    /// With resources, many people write tenants, so one's mistake only puts that one in doubt.
    pub(super) fn new(
        files: Configuration,
        listing: Option<Listing>,
        earlier: Option<&Self>,
    ) -> Result<Self, ConfigErrors> {
        let (Resolution { config, claims, source_namespaces }, parts) = match listing {
            Some(listing) => (resource::resolve(&files, &listing), Some((files, listing))),
            None => (Resolution { config: files, ..Resolution::default() }, None),
        };
        let forest =
            Forest::resolve_again(&config, earlier.map(|earlier| (&earlier.config, &earlier.forest)))?;
        let forest = if parts.is_some() { forest } else { forest.checked()? };
        let flaws = forest.pool_flaws(&config.pools);
        if parts.is_none() {
            flaws.iter().map(|(_, flaw)| flaw.clone()).collect::<ConfigErrors>().check()?;
        }
        let flaws = flaws.into_iter().rev().map(|(id, flaw)| (id, Err(flaw.to_string())));
        let (pools, trees) = (places(&config.pools).chain(flaws).collect(), Trees::of(&config, &forest));
        Ok(Self { config, forest, trees, claims, source_namespaces, pools, parts })
    }

    /// The part of `config` that isn't resources.
    fn files(&self) -> &Configuration {
        self.parts.as_ref().map_or(&self.config, |(files, _)| files)
    }

    fn listing(&self) -> Option<&Listing> {
        self.parts.as_ref().map(|(_, listing)| listing)
    }

    /// What leads to these `files`, if that is only an edit. What a resource may say can depend on any tenant.
    fn edit<'a>(&self, files: &'a Configuration) -> Option<Edit<'a>> {
        self.parts.is_none().then(|| Edit::between(&self.config, (&self.forest, &self.trees), files))?
    }

    fn apply(&mut self, edit: Edit<'_>) {
        edit.apply(&mut self.config, &mut self.forest);
        self.pools = places(&self.config.pools).collect();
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
        self.listing().and_then(|listing| listing.resources.get(key)) == Some(&Resource::read(object))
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
        let made = self
            .listing()
            .into_iter()
            .flat_map(|listing| &listing.namespaces)
            .filter(|(_, mark)| mark.is_some());
        let all = made.map(|(name, _)| name).chain(&self.source_namespaces);
        all.filter(|name| **name != self.config.provider.control_namespace).collect()
    }

    /// Whether the namespace is known not to exist.
    pub fn lacks(&self, namespace: &Name) -> bool {
        let listing = self.listing().filter(|_| self.config.provider.hierarchy.is_some());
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
        let (mut spare, old) = (self.editing.lock(), self.desired());
        let mut files = spare.take().unwrap_or_else(|| old.files().clone());
        change(&mut files);
        let Some(mut edit) = old.edit(&files) else { return self.set_files(&old, files) };
        drop(old);
        {
            let mut state = self.state.lock();
            state.invalidate(Stale::Trees(std::mem::take(&mut edit.trees)));
            // This copies the rest only if somebody still reads the old state.
            Arc::make_mut(&mut state.desired).apply(edit);
        }
        *spare = Some(files);
        self.changed.send_modify(|_| {});
        Ok(())
    }

    /// The same for files that have been read anew, in which even an unchanged document may have other lines.
    pub(super) fn replace_files(&self, change: impl FnOnce(&mut Configuration)) -> Result<(), ProviderError> {
        let (mut spare, old) = (self.editing.lock(), self.desired());
        let mut files = spare.take().unwrap_or_else(|| old.files().clone());
        change(&mut files);
        self.set_files(&old, files)
    }

    /// The caller holds `editing`.
    fn set_files(&self, old: &DesiredState, files: Configuration) -> Result<(), ProviderError> {
        if (&files.id, &files.provider) != (&self.runtime.id, &self.runtime.settings) {
            return Err(ProviderError::InvalidConfig(vec![
                "the provider's own settings change only at a restart".into(),
            ]));
        }
        let mut desired = DesiredState::new(files, old.listing().cloned(), Some(old))?;
        // A misspelt tenant must not take the plugin away from the right one.
        let known = desired.forest.names();
        let is_stray = |plugin: &Plugin| plugin.tenant.as_ref().is_some_and(|name| !known.contains(name));
        let strays: HashSet<_> = desired
            .files()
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
        let displaced: Vec<_> = old.files().plugins.iter().filter(is_displaced).cloned().collect();
        if !displaced.is_empty() {
            desired.parts.iter_mut().for_each(|(files, _)| files.plugins.extend(displaced.clone()));
            desired.config.plugins.extend(displaced);
            desired.trees = Trees::of(&desired.config, &desired.forest);
        }
        self.set_desired(old, desired, HashMap::new());
        Ok(())
    }

    /// Takes in the custom resources, and says whether they have changed. If so, a reload has to follow.
    pub fn set_resources(&self, ResourceSnapshot { listing, histories }: ResourceSnapshot) -> bool {
        let (_one_at_a_time, old) = (self.editing.lock(), self.desired());
        // Only the provider's own settings could make this fail, and they have passed.
        let new = (old.listing() != Some(&listing))
            .then(|| DesiredState::new(old.files().clone(), Some(listing), Some(&old)));
        new.and_then(Result::ok).map(|desired| self.set_desired(&old, desired, histories)).is_some()
    }

    /// A tenant that has gone or is in doubt takes no worker from here on, however long loading takes.
    fn set_desired(&self, old: &DesiredState, desired: DesiredState, histories: HashMap<Key, History>) {
        let desired = Arc::new(desired);
        {
            let mut state = self.state.lock();
            desired.add_histories(histories, &mut state.histories);
            state.desired = desired.clone();
            state.invalidate(Stale::All);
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
        let documents = desired.config.plugins.iter().rev().filter(|_| !is_whole);
        let wanted: HashMap<_, _> = documents.map(|plugin| (plugin.id(), plugin)).collect();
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
