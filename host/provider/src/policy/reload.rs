//! Loads what is asked for off the hot path, and swaps it in one tree of tenants at a time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use hodei_k8s_core::{
    rollout::History,
    tenant::{EffectiveTenant, Tree},
    value::Digest,
};

use parking_lot::MutexGuard;

use super::{
    Policies, Stale, State, TenantPolicy,
    change_log::{log_removal, log_swap},
};
use crate::{
    Name, Plugin, PluginId, PluginSource,
    rollout::{PluginSlot, SlotLoader},
    runtime::{Role, blocking},
};

impl Policies {
    /// Loads what is asked for, and returns once that or something later has been. Dropping this doesn't stop it.
    pub async fn reload(self: &Arc<Self>, pulls_again: bool) {
        let generation = {
            let mut state = self.state.lock();
            state.invalidate(if pulls_again { Stale::All } else { Stale::Trees(HashSet::new()) });
            state.generation
        };
        let (policies, mut loaded) = (self.clone(), self.changed.subscribe());
        self.host().tasks.spawn(async move {
            if policies.load(generation, pulls_again).await.is_some() {
                policies.changed.send_modify(|loaded| *loaded = generation.max(*loaded));
            }
        });
        self.host().tasks.stop.run_until_cancelled(loaded.wait_for(|loaded| *loaded >= generation)).await;
    }

    /// `None` if a later load has taken over.
    async fn load(self: &Arc<Self>, generation: u64, pulls_again: bool) -> Option<()> {
        let (desired, stale, code_files) = {
            // A swap under way has to land first, or its history would be missed.
            let _swapping = self.swapping.lock().await;
            let state = self.state_at(generation)?;
            (state.desired.clone(), state.stale.clone(), state.code_files.clone())
        };
        let (plugins, forest, trees) = (&desired.config.plugins, &desired.forest, &desired.trees);
        let loader =
            SlotLoader { rollouts: &self.rollouts, forest, sources: Default::default(), pulls_again };
        let shared = self.load_slots(&loader, plugins, &trees.other_plugins).await;
        let is_in_force = |slot: &Arc<PluginSlot>| {
            self.state.lock().slots.get(&slot.document.id()).is_some_and(|old| Arc::ptr_eq(old, slot))
        };
        let tops = match stale {
            Stale::Trees(tops)
                if shared.iter().all(is_in_force)
                    && loader.sources.still_has(self.host(), code_files).await =>
            {
                Some(tops)
            }
            _ => None,
        };
        let chosen: Vec<_> = match &tops {
            Some(tops) => tops.iter().filter_map(|top| trees.by_top.get_key_value(top)).collect(),
            None => {
                // If this load is overtaken half-way, the next has to finish its work.
                self.state_at(generation)?.stale = Stale::All;
                trees.by_top.iter().collect()
            }
        };

        let is_only_tenant = forest.planned().nth(1).is_none();
        let load_tree = async |(top, tree): (&Name, &Tree)| {
            let own = self.load_slots(&loader, plugins, &tree.plugins).await;
            let tenants: Vec<_> = tree.tenants.iter().filter_map(|name| forest.find(name)).collect();
            let is_in_force = |tenant: &&Arc<EffectiveTenant>| {
                let policy = self.get(&tenant.name);
                policy.is_some_and(|it| it.is_made_of(tenant, shared.iter().chain(&own), is_only_tenant))
            };
            if !tenants.iter().all(is_in_force) {
                Box::pin(self.swap(generation, &tenants, &shared, &own)).await;
            }
            // What hasn't simply loaded is tried again with each load.
            own.iter().any(|slot| slot.settled().is_none()).then(|| top.clone())
        };
        let unsettled = join_all(chosen.into_iter().map(load_tree).collect::<Vec<_>>()).await;
        self.swap(generation, &[], &[], &shared).await?;

        let unsettled = unsettled.into_iter().flatten().collect();
        self.finish_load(generation, unsettled, loader.sources.code_files(), tops.is_none()).await
    }

    /// Notes the trees that are left `unsettled` and the files that were `read`. A load that `is_whole` drops what has gone.
    async fn finish_load(
        self: &Arc<Self>,
        generation: u64,
        unsettled: HashSet<Name>,
        read: HashMap<PluginSource, Digest>,
        is_whole: bool,
    ) -> Option<()> {
        let _swapping = self.swapping.lock().await;
        let gone = {
            let mut state = self.state_at(generation)?;
            state.stale = Stale::Trees(unsettled);
            state.note_code_files(read, is_whole);
            if is_whole { state.drop_undeclared() } else { Vec::new() }
        };
        let own = self.clone();
        blocking(move || {
            let (store, is_kept) = (&own.rollouts.store, own.runtime.role == Role::Provider);
            gone.iter().filter(|_| is_kept).for_each(|id| store.forget(id));
            store.trim(|| own.state.lock().code_in_use());
        })
        .await;
        Some(())
    }

    /// `None` if a later load has taken over from that of this `generation`.
    fn state_at(&self, generation: u64) -> Option<MutexGuard<'_, State>> {
        Some(self.state.lock()).filter(|state| state.generation == generation)
    }

    /// Loads the `plugins` at these `places`. Of two with one id, the first counts.
    async fn load_slots(
        &self,
        loader: &SlotLoader<'_>,
        plugins: &[Plugin],
        places: &[usize],
    ) -> Vec<Arc<PluginSlot>> {
        let (documents, mut seen) = (places.iter().map(|at| &plugins[*at]), HashSet::new());
        let flaws = loader.forest.plugin_flaws(documents.clone());
        let flaws: HashMap<_, _> = flaws.into_iter().map(|(plugin, flaw)| (plugin.id(), flaw)).collect();
        let slot = async |document: &Plugin| {
            let id = document.id();
            let (flaw, (old, history)) = (flaws.get(&id), {
                let state = self.state.lock();
                (state.slots.get(&id).cloned(), state.histories.get(&id).cloned())
            });
            match old {
                Some(old)
                    if flaw.is_none() && loader.is_up_to_date(&old, document, history.as_ref()).await =>
                {
                    old
                }
                _ => Box::pin(loader.slot(document, flaw, old.as_deref(), history.unwrap_or_default()))
                    .await
                    .into(),
            }
        };
        let firsts = documents.filter(|document| seen.insert(document.id()));
        join_all(firsts.map(slot).collect::<Vec<_>>()).await
    }

    /// Puts `own` in force, and gives `tenants` their new policies in one step.
    async fn swap(
        &self,
        generation: u64,
        tenants: &[&Arc<EffectiveTenant>],
        shared: &[Arc<PluginSlot>],
        own: &[Arc<PluginSlot>],
    ) -> Option<()> {
        let _swapping = self.swapping.lock().await;
        let news: Vec<_> = {
            let state = self.state_at(generation)?;
            let is_news = |slot: &&Arc<PluginSlot>| {
                *state.histories.get(&slot.document.id()).unwrap_or(&History::default()) != slot.history
            };
            own.iter().filter(is_news).collect()
        };
        for slot in news {
            let id = slot.document.id();
            if let Err(error) = self.remember(&id, slot.history.clone(), false).await
                && self.rollouts.shared.is_none()
            {
                tracing::warn!("plugin {id} won't be remembered after a restart: {error}");
            }
        }

        let mut by_owner: HashMap<Option<&Name>, Vec<Arc<PluginSlot>>> = HashMap::new();
        shared
            .iter()
            .chain(own)
            .for_each(|slot| by_owner.entry(slot.document.tenant.as_ref()).or_default().push(slot.clone()));
        let is_only_tenant = self.desired().forest.planned().nth(1).is_none();
        let policy = |tenant: &&Arc<EffectiveTenant>| {
            let owners = [None].into_iter().chain(tenant.path().map(Some));
            Arc::new(TenantPolicy::new(
                (*tenant).clone(),
                owners.filter_map(|owner| by_owner.get(&owner)).flatten().cloned().collect(),
                is_only_tenant,
            ))
        };
        let new: Vec<_> = tenants.iter().map(policy).collect();
        let replaced: Vec<_> = {
            let mut policies = self.current.write();
            // A tenant may have gone while the histories were written.
            let desired = self.desired();
            let insert = |policy: &Arc<TenantPolicy>| {
                let name = &policy.tenant.name;
                desired.forest.find(name).and_then(|_| policies.insert(name.clone(), policy.clone()))
            };
            new.iter().map(insert).collect()
        };
        let is_as_before = |(new, old): (&Arc<TenantPolicy>, &Option<Arc<TenantPolicy>>)| {
            let facts = |policy: &'_ TenantPolicy| {
                (policy.tenant.namespace.clone(), policy.tenant.timeouts, policy.tenant.lineage.clone())
            };
            old.as_ref().is_some_and(|old| facts(old) == facts(new))
        };
        if !new.iter().zip(&replaced).all(is_as_before) {
            self.tenants_changed.send_modify(|count| *count += 1);
        }
        let at_start = *self.changed.borrow() == 0;
        for slot in own {
            let old = self.state.lock().slots.insert(slot.document.id(), slot.clone());
            log_swap(old.as_deref(), slot, at_start);
        }
        self.changed.send_modify(|_| {});
        Some(())
    }

    /// The caller holds `swapping`. A command writes only a history that `is_for_provider`, which then takes it over.
    pub(super) async fn remember(
        &self,
        plugin: &PluginId,
        history: History,
        is_for_provider: bool,
    ) -> std::io::Result<()> {
        self.state.lock().histories.insert(plugin.clone(), history.clone());
        let (store, plugin) = (self.rollouts.store.clone(), plugin.clone());
        if is_for_provider || self.runtime.role == Role::Provider {
            blocking(move || store.keep_history(&plugin, &history, is_for_provider)).await?;
        }
        Ok(())
    }
}

impl State {
    /// Takes in the files that a load has `read`. One that `is_whole` may follow the removal of a plugin.
    fn note_code_files(&mut self, read: HashMap<PluginSource, Digest>, is_whole: bool) {
        let has_new = read.keys().any(|source| !self.code_files.contains_key(source));
        self.code_files = read;
        // Each load reads all of these, so a file that a plugin has left for another mustn't stay among them.
        if has_new || is_whole {
            let named: HashSet<_> = self.desired.config.plugins.iter().map(|plugin| &plugin.source).collect();
            self.code_files.retain(|source, _| named.contains(source));
        }
    }

    /// Drops the plugins that are no longer asked for, and returns those of them that had a history.
    fn drop_undeclared(&mut self) -> Vec<PluginId> {
        let declared: HashSet<_> = self.desired.config.plugins.iter().map(Plugin::id).collect();
        self.slots
            .extract_if(.., |id, _| !declared.contains(id))
            .for_each(|(_, slot)| log_removal(&slot.document));
        self.histories.extract_if(|id, _| !declared.contains(id)).map(|(id, _)| id).collect()
    }

    fn code_in_use(&self) -> HashSet<Digest> {
        let pins =
            self.histories.values().flat_map(|history| history.current.iter().chain(&history.previous));
        let wanted = self.slots.values().filter_map(|slot| Some(&slot.wanted.as_ref().ok()?.pin));
        pins.chain(wanted).map(|pin| pin.code).collect()
    }
}
