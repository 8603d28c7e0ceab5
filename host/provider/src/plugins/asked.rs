//! What is asked for: the files and the custom resources together.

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

use super::{Host, PluginStatus};
use crate::{Configuration, Name, Plugin, PluginId, PoolId, ProviderError, WorkerPool};

/// What the cluster's custom resources say.
pub(crate) struct Heard {
    pub listing: Listing,
    /// From their statuses.
    pub histories: HashMap<Key, History>,
}

pub(crate) struct Asked {
    pub config: Configuration,
    pub forest: Forest,
    pub claims: BTreeMap<Key, Result<Claim, String>>,
    pub speaking: BTreeSet<Name>,
    /// Where each pool is in `config`, or what is wrong with it.
    pools: BTreeMap<PoolId, Result<usize, String>>,
    /// The part of `config` that isn't resources.
    files: Configuration,
    listing: Option<Listing>,
}

/// What is asked for, and as much of it as has been loaded.
pub(crate) struct Loaded {
    pub asked: Arc<Asked>,
    pub tenants: HashSet<Name>,
    pub plugins: HashMap<PluginId, (PluginStatus, History)>,
}

impl Asked {
    /// With resources, many people write tenants, so one's mistake only puts that one in doubt.
    pub(super) fn new(files: Configuration, listing: Option<Listing>) -> Result<Self, ConfigErrors> {
        let alone = || Resolution { config: files.clone(), ..Resolution::default() };
        let Resolution { config, claims, speaking } =
            listing.as_ref().map_or_else(alone, |listing| resource::resolve(&files, listing));
        let forest =
            if listing.is_some() { Forest::resolve_each(&config) } else { Forest::resolve(&config) }?;
        let flaws = config.pool_flaws(&forest);
        if listing.is_none() {
            ConfigErrors::check(flaws.iter().map(|(_, flaw)| flaw.clone()).collect())?;
        }
        let sound = config.pools.iter().enumerate().map(|(at, pool)| (pool.id(), Ok(at)));
        let pools = sound.chain(flaws.into_iter().rev().map(|(id, flaw)| (id, Err(flaw)))).collect();
        Ok(Self { config, forest, claims, speaking, pools, files, listing })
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
        let all = made.map(|(name, _)| name).chain(&self.speaking);
        all.filter(|name| **name != self.config.provider.control_namespace).collect()
    }

    /// Whether the namespace is known not to exist.
    pub fn lacks(&self, namespace: &Name) -> bool {
        let listing = self.listing.as_ref().filter(|_| self.config.provider.hierarchy.is_some());
        listing.is_some_and(|listing| !listing.namespaces.contains_key(namespace))
    }

    /// Gives each plugin that has no history the one in its resource's status.
    pub(super) fn recall(&self, said: HashMap<Key, History>, histories: &mut HashMap<PluginId, History>) {
        for (key, history) in said {
            if let Some(Ok(Claim::Plugin(id))) = self.claims.get(&key) {
                histories.entry(id.clone()).or_insert(history);
            }
        }
    }
}

impl Host {
    pub fn asked(&self) -> Arc<Asked> {
        self.state.lock().asked.clone()
    }

    /// Changes what the files ask for, unless their tenants are wrong. A reload has to follow.
    pub(super) fn want(&self, change: impl FnOnce(&mut Configuration)) -> Result<(), ProviderError> {
        let (_one_at_a_time, old) = (self.editing.lock(), self.asked());
        let mut files = old.files.clone();
        change(&mut files);
        if (&files.id, &files.provider) != (&self.id, &self.provider) {
            return Err(ProviderError::InvalidConfig(vec![
                "the provider's own settings change only at a restart".into(),
            ]));
        }
        let mut asked = Asked::new(files, old.listing.clone())?;
        // A misspelt tenant must not take the plugin away from the right one.
        let known: HashSet<_> =
            asked.forest.planned().map(|tenant| &tenant.name).chain(asked.forest.doubts().keys()).collect();
        let is_stray = |plugin: &Plugin| plugin.tenant.as_ref().is_some_and(|name| !known.contains(name));
        let strays: HashSet<_> =
            asked.files.plugins.iter().filter(|plugin| is_stray(plugin)).map(|plugin| &plugin.name).collect();
        let is_displaced = |old: &&Plugin| {
            strays.contains(&old.name)
                && !is_stray(old)
                && !asked.config.plugins.iter().any(|new| new.id() == old.id())
        };
        let displaced: Vec<_> = old.files.plugins.iter().filter(is_displaced).cloned().collect();
        asked.files.plugins.extend(displaced.clone());
        asked.config.plugins.extend(displaced);
        self.ask(&old, asked, HashMap::new());
        Ok(())
    }

    /// Takes in the custom resources, and says whether they have changed. If so, a reload has to follow.
    pub fn hear(&self, Heard { listing, histories }: Heard) -> bool {
        let (_one_at_a_time, old) = (self.editing.lock(), self.asked());
        // Only the provider's own settings could make this fail, and they have passed.
        let new =
            (old.listing.as_ref() != Some(&listing)).then(|| Asked::new(old.files.clone(), Some(listing)));
        new.and_then(Result::ok).map(|asked| self.ask(&old, asked, histories)).is_some()
    }

    /// A tenant that has gone or is in doubt takes no worker from here on, however long loading takes.
    fn ask(&self, old: &Asked, asked: Asked, histories: HashMap<Key, History>) {
        let asked = Arc::new(asked);
        {
            let mut state = self.state.lock();
            asked.recall(histories, &mut state.histories);
            state.asked = asked.clone();
            state.generation += 1;
        }
        let removed = self.chains.write().extract_if(|name, _| asked.forest.find(name).is_none()).count();
        if removed > 0 || old.owned_namespaces() != asked.owned_namespaces() {
            self.regrouped.send_modify(|count| *count += 1);
        }
        self.changed.send_modify(|_| {});
    }

    pub async fn loaded(&self) -> Loaded {
        let _swapping = self.swapping.lock().await;
        let (asked, generation) = {
            let state = self.state.lock();
            (state.asked.clone(), state.generation)
        };
        let is_current = |name: &Name| {
            self.chain(name)
                .zip(asked.forest.find(name))
                .is_some_and(|(chain, tenant)| Arc::ptr_eq(&chain.tenant, tenant))
        };
        let tenants: HashSet<_> =
            asked.forest.iter().map(|tenant| tenant.name.clone()).filter(is_current).collect();
        let is_whole = *self.changed.borrow() >= generation;
        let slots = self.slots().into_iter().filter(|slot| {
            is_whole || slot.document.tenant.as_ref().is_some_and(|name| tenants.contains(name))
        });
        let plugins =
            slots.map(|slot| (slot.document.id(), (self.status(&slot), slot.history.clone()))).collect();
        Loaded { asked, tenants, plugins }
    }
}
