//! Loads what is asked for off the hot path, and swaps it in one tree of tenants at a time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use hodei_k8s_core::{
    rollout::History,
    tenant::{EffectiveTenant, Forest},
};

use super::{Policies, TenantPolicy};
use crate::{
    Name, Plugin, PluginId, RolloutStatus,
    rollout::{PluginSlot, SlotLoader},
    runtime::{AuditEntry, Role, blocking},
};

/// A top-level tenant with its descendants, and their plugins.
#[derive(Default)]
struct Tree<'a> {
    tenants: Vec<&'a Arc<EffectiveTenant>>,
    documents: Vec<&'a Plugin>,
}

impl Policies {
    /// Loads what is asked for, and returns once that or something later has been. Dropping this doesn't stop it.
    pub async fn reload(self: &Arc<Self>, pulls_again: bool) {
        let generation = {
            let mut state = self.state.lock();
            state.generation += 1;
            state.generation
        };
        let (policies, mut loaded) = (self.clone(), self.changed.subscribe());
        self.host().tasks.spawn(async move { _ = policies.load(generation, pulls_again).await });
        self.host().tasks.stop.run_until_cancelled(loaded.wait_for(|loaded| *loaded >= generation)).await;
    }

    /// `None` if a later load has taken over.
    async fn load(&self, generation: u64, pulls_again: bool) -> Option<()> {
        let (desired, old, histories) = {
            // A swap under way has to land first, or its history would be missed.
            let _swapping = self.swapping.lock().await;
            let state = self.state.lock();
            (state.desired.clone(), state.slots.clone(), state.histories.clone())
        };
        let (config, forest) = (&desired.config, &desired.forest);
        let flaws: HashMap<_, _> =
            forest.plugin_flaws(&config.plugins).into_iter().map(|(p, flaw)| (p.id(), flaw)).collect();
        let load = SlotLoader { rollouts: &self.rollouts, forest, sources: Default::default(), pulls_again };
        let slots = async |documents: &[&Plugin]| {
            let slot = async |document: &Plugin| {
                let id = document.id();
                let (flaw, old, history) = (flaws.get(&id), old.get(&id), histories.get(&id));
                match old {
                    Some(old) if flaw.is_none() && load.is_up_to_date(old, document, history).await => {
                        old.clone()
                    }
                    _ => Box::pin(load.slot(
                        document,
                        flaw,
                        old.map(|old| &**old),
                        history.cloned().unwrap_or_default(),
                    ))
                    .await
                    .into(),
                }
            };
            join_all(documents.iter().map(|document| slot(document)).collect::<Vec<_>>()).await
        };

        let (mut trees, mut shared, mut declared) =
            (HashMap::<&Name, Tree>::new(), Vec::new(), HashSet::new());
        forest.iter().for_each(|tenant| trees.entry(tenant.top()).or_default().tenants.push(tenant));
        for document in config.plugins.iter().filter(|document| declared.insert(document.id())) {
            match document.tenant.as_ref().and_then(|name| forest.find(name)) {
                Some(tenant) => trees.entry(tenant.top()).or_default().documents.push(document),
                None => shared.push(document),
            }
        }
        let (shared, is_only_tenant) = (slots(&shared).await, forest.planned().nth(1).is_none());
        let each = trees.values().map(|tree| async {
            let own = slots(&tree.documents).await;
            let is_in_force = |tenant: &&Arc<EffectiveTenant>| {
                let policy = self.get(&tenant.name);
                policy.is_some_and(|it| it.is_made_of(tenant, shared.iter().chain(&own), is_only_tenant))
            };
            if !tree.tenants.iter().all(is_in_force) {
                Box::pin(self.swap(generation, &tree.tenants, &shared, &own)).await;
            }
        });
        join_all(each.collect::<Vec<_>>()).await;
        self.swap(generation, &[], &[], &shared).await?;
        self.drop_undeclared(generation, forest, &declared).await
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
            let state = Some(self.state.lock()).filter(|state| state.generation == generation)?;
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
        for slot in own {
            let old = self.state.lock().slots.insert(slot.document.id(), slot.clone());
            if *self.changed.borrow() > 0 {
                audit_change(old.as_deref(), slot);
            }
            match old {
                Some(old) => report(&old, slot),
                None => {
                    slot.warning.iter().for_each(|warning| tracing::warn!(target: "hodei_k8s", "{warning}"))
                }
            }
        }
        self.changed.send_modify(|_| {});
        Some(())
    }

    async fn drop_undeclared(
        &self,
        generation: u64,
        forest: &Forest,
        declared: &HashSet<PluginId>,
    ) -> Option<()> {
        let _swapping = self.swapping.lock().await;
        let (gone, in_use): (Vec<_>, _) = {
            let mut state = Some(self.state.lock()).filter(|state| state.generation == generation)?;
            for (_, slot) in state.slots.extract_if(.., |id, _| !declared.contains(id)) {
                audit(&slot.document, None, "Removed", None);
            }
            let gone = state.histories.extract_if(|id, _| !declared.contains(id)).map(|(id, _)| id).collect();
            let pins =
                state.histories.values().flat_map(|history| history.current.iter().chain(&history.previous));
            let wanted = state.slots.values().filter_map(|slot| Some(&slot.wanted.as_ref().ok()?.pin));
            (gone, pins.chain(wanted).map(|pin| pin.code).collect())
        };
        let removed: Vec<_> =
            self.current.write().extract_if(|name, _| forest.find(name).is_none()).collect();
        if !removed.is_empty() {
            self.tenants_changed.send_modify(|count| *count += 1);
        }
        let (store, is_kept) = (self.rollouts.store.clone(), self.runtime.role == Role::Provider);
        blocking(move || {
            gone.iter().filter(|_| is_kept).for_each(|id| store.forget(id));
            store.trim(in_use);
        })
        .await;
        self.changed.send_replace(generation);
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

fn audit(document: &Plugin, revision: Option<&str>, reason: &str, detail: Option<&str>) {
    let (who, id, tenant) = (document.place(), document.id(), document.tenant.as_ref());
    AuditEntry {
        who: Some(&who),
        tenant,
        plugin: Some(&id),
        revision,
        reason: Some(reason),
        detail,
        ..AuditEntry::default()
    }
    .log("pluginChange");
}

fn audit_change(old: Option<&PluginSlot>, new: &PluginSlot) {
    let (before, now) = (old.map(|old| old.status(Default::default())), new.status(Default::default()));
    let stage = |rollout: &RolloutStatus| (rollout.candidate.clone(), rollout.phase);
    let (revision, problem, rollout) =
        before.map(|it| (it.revision, it.problem, it.rollout)).unwrap_or_default();
    let is_edited =
        old.is_some_and(|old| old.digest != new.digest) && now.rollout.is_none() && now.problem.is_none();
    if now.revision.is_some() && (now.revision != revision || is_edited) {
        audit(&new.document, now.revision.as_deref(), "Serving", None);
    }
    if let Some(next) = now.rollout.filter(|next| rollout.as_ref().map(stage) != Some(stage(next))) {
        audit(&new.document, Some(&next.candidate), &format!("{:?}", next.phase), next.reason.as_deref());
    }
    if now.problem.is_some() && now.problem != problem {
        audit(&new.document, None, "NotLoaded", now.problem.as_deref());
    }
}

/// Logs what a swap changed.
fn report(old: &PluginSlot, new: &PluginSlot) {
    let (old, new) = (old.status(Default::default()), new.status(Default::default()));
    for news in [&new.problem, &new.warning]
        .into_iter()
        .zip([&old.problem, &old.warning])
        .filter(|(new, old)| new != old)
    {
        news.0.iter().for_each(|problem| tracing::warn!("{problem}"));
    }
    if let Some(revision) = new.revision.as_ref().filter(|_| new.revision != old.revision) {
        tracing::info!("plugin {} now serves revision {revision}", new.plugin);
    }
    let stage = |rollout: &RolloutStatus| (rollout.candidate.clone(), rollout.phase);
    if let Some(rollout) =
        new.rollout.filter(|rollout| old.rollout.as_ref().map(stage) != Some(stage(rollout)))
    {
        let reason = rollout.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        tracing::info!(
            "revision {} of plugin {} is now {:?}{reason}",
            rollout.candidate,
            new.plugin,
            rollout.phase
        );
    }
}
