//! One tenant with its plugins, at one moment. A create holds one chain throughout, so it never mixes two.

use std::sync::Arc;

use hodei_k8s_core::{
    config::{OnFailure, RolloutMode},
    tenant::{EffectiveTenant, run_order},
};
use hodei_k8s_sandbox::Hook;

use super::{Revision, Trial, slot::Slot};
use crate::{Plugin, PluginId};

pub(crate) struct Chain {
    pub tenant: Arc<EffectiveTenant>,
    /// Whether any plugin refines the states of its workers.
    pub maps_states: bool,
    /// Inherited ones included, in the order in which they run.
    slots: Vec<Arc<Slot>>,
}

/// A plugin, with the revision that one worker gets.
#[derive(Clone)]
pub(crate) struct Stage {
    slot: Arc<Slot>,
    /// `None` if no revision has ever loaded.
    pub revision: Option<Arc<Revision>>,
    /// The trial whose candidate that is.
    pub canary: Option<Arc<Trial>>,
    /// The trial whose candidate repeats its calls.
    pub shadow: Option<Arc<Trial>>,
}

impl Chain {
    pub(super) fn new(tenant: Arc<EffectiveTenant>, mut slots: Vec<Arc<Slot>>) -> Self {
        run_order(&tenant, &mut slots, |slot| &slot.document);
        let maps_states =
            slots.iter().flat_map(|slot| slot.revisions()).any(|revision| revision.code.has(Hook::MapState));
        Self { tenant, maps_states, slots }
    }

    pub fn trials(&self) -> impl Iterator<Item = &Arc<Trial>> {
        self.slots.iter().filter_map(|slot| slot.trial.as_ref())
    }

    /// The current revision of each plugin that `applies`, or the candidate of an open canary that `is_chosen`.
    pub fn stages(
        &self,
        applies: impl Fn(&Plugin) -> bool,
        is_chosen: impl Fn(&Trial) -> bool,
    ) -> Vec<Stage> {
        let stage = |slot: &Arc<Slot>| {
            let trial = slot.trial.as_ref();
            let open = |mode| trial.filter(|trial| trial.is_open() && trial.plan.mode == mode);
            let canary = open(RolloutMode::Canary).filter(|trial| is_chosen(trial));
            let taking_over = canary.or(trial.filter(|trial| trial.is_promoted()));
            let revision = taking_over.map(|trial| &trial.candidate).or(slot.current.as_ref()).cloned();
            Stage {
                slot: slot.clone(),
                revision,
                canary: canary.cloned(),
                shadow: open(RolloutMode::Shadow).cloned(),
            }
        };
        self.slots.iter().filter(|slot| applies(&slot.document)).map(stage).collect()
    }
}

impl Stage {
    pub fn id(&self) -> PluginId {
        self.slot.document.id()
    }

    pub fn may_be_skipped(&self) -> bool {
        self.slot.document.on_failure == OnFailure::Skip && !self.slot.document.is_enforcing()
    }

    pub fn is_recorded(&self) -> bool {
        self.slot.document.record
    }

    pub fn problem(&self) -> &str {
        self.slot.wanted.as_ref().err().map_or("", String::as_str)
    }
}
