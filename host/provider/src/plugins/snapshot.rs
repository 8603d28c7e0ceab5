//! The tenants and plugin revisions of one moment. It never changes, so a create can't see two.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use hodei_k8s_core::tenant::{EffectiveTenant, Forest, run_order};
use hodei_k8s_sandbox::Hook;
use serde::Serialize;

use super::Revision;
use crate::{Name, Plugin, PluginId};

/// A Plugin document, and what came of loading it.
pub(crate) struct Slot {
    pub document: Plugin,
    pub loaded: Result<Arc<Revision>, String>,
}

pub(crate) struct Snapshot {
    pub forest: Arc<Forest>,
    pub slots: Vec<Arc<Slot>>,
    /// Each tenant's plugins, inherited ones included, in the order in which they run.
    chains: HashMap<Name, Arc<[Arc<Slot>]>>,
}

/// How a plugin is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginStatus {
    /// The plugin.
    pub plugin: PluginId,
    /// The revision that serves, unless none has loaded.
    pub revision: Option<String>,
    /// Why its document doesn't load.
    pub problem: Option<String>,
    /// The tenants for which it is cut off, each with its last failure.
    pub cut_off: BTreeMap<Name, String>,
}

impl Snapshot {
    pub(super) fn new(forest: Arc<Forest>, slots: Vec<Arc<Slot>>) -> Self {
        let mut owned: HashMap<Option<&Name>, Vec<Arc<Slot>>> = HashMap::new();
        for slot in &slots {
            owned.entry(slot.document.tenant.as_ref()).or_default().push(slot.clone());
        }
        let chain = |tenant: &Arc<EffectiveTenant>| {
            let owners = [None].into_iter().chain(tenant.path().map(Some));
            let mut chain: Vec<_> = owners.filter_map(|owner| owned.get(&owner)).flatten().cloned().collect();
            run_order(tenant, &mut chain, |slot| &slot.document);
            (tenant.name.clone(), chain.into())
        };
        Self { chains: forest.iter().map(chain).collect(), forest, slots }
    }

    pub fn chain(&self, tenant: &Name) -> Arc<[Arc<Slot>]> {
        self.chains.get(tenant).cloned().unwrap_or_default()
    }

    /// Whether any plugin refines the states of `tenant`'s workers.
    pub fn maps_states(&self, tenant: &Name) -> bool {
        let maps =
            |slot: &Arc<Slot>| slot.loaded.as_ref().is_ok_and(|revision| revision.code.has(Hook::MapState));
        self.chains.get(tenant).is_some_and(|chain| chain.iter().any(maps))
    }

    /// Why each plugin that doesn't load doesn't, with its file and line.
    pub fn problems(&self) -> Vec<String> {
        self.slots
            .iter()
            .filter_map(|slot| Some(slot.document.problem(slot.loaded.as_ref().err()?)))
            .collect()
    }

    pub fn statuses(&self) -> Vec<PluginStatus> {
        let status = |slot: &Arc<Slot>| PluginStatus {
            plugin: slot.document.id(),
            revision: slot.loaded.as_ref().ok().map(|revision| revision.name.clone()),
            problem: slot.loaded.as_ref().err().map(|why| slot.document.problem(why)),
            cut_off: slot.loaded.as_ref().map(|revision| revision.cut_off()).unwrap_or_default(),
        };
        self.slots.iter().map(status).collect()
    }
}
