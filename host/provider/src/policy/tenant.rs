//! One tenant with its plugins, at one moment. A create holds one policy throughout, so it never mixes two.

use std::{sync::Arc, time::Duration};

use hodei_k8s_core::{
    config::{OnFailure, RolloutMode},
    rollout::{JobEvent, branch},
    tenant::{EffectiveTenant, run_order},
};
use hodei_k8s_sandbox::Hook;

use crate::{
    Plugin, PluginId, ProviderError,
    plugins::Revision,
    rollout::{PluginSlot, Trial},
};

pub(crate) struct TenantPolicy {
    pub tenant: Arc<EffectiveTenant>,
    /// Whether any plugin refines the states of its workers.
    pub maps_states: bool,
    /// Inherited ones included, in the order in which they run.
    slots: Vec<Arc<PluginSlot>>,
    /// There is no other tenant, so this one's jobs are the operator's own.
    is_only_tenant: bool,
}

/// A plugin, with the revision that one worker gets.
#[derive(Clone)]
pub(crate) struct Stage {
    slot: Arc<PluginSlot>,
    /// `None` if no revision has ever loaded.
    pub revision: Option<Arc<Revision>>,
    /// The trial whose candidate that is.
    pub canary: Option<Arc<Trial>>,
    /// The trial whose candidate repeats its calls.
    pub shadow: Option<Arc<Trial>>,
}

impl TenantPolicy {
    pub(super) fn new(
        tenant: Arc<EffectiveTenant>,
        mut slots: Vec<Arc<PluginSlot>>,
        is_only_tenant: bool,
    ) -> Self {
        run_order(&tenant, &mut slots, |slot| &slot.document);
        let maps_states =
            slots.iter().flat_map(|slot| slot.revisions()).any(|revision| revision.has(Hook::MapState));
        Self { tenant, maps_states, slots, is_only_tenant }
    }

    /// Whether it has this very `tenant`, and just those of `slots` that apply to that.
    pub(super) fn is_made_of<'a>(
        &self,
        tenant: &Arc<EffectiveTenant>,
        slots: impl Iterator<Item = &'a Arc<PluginSlot>>,
        is_only_tenant: bool,
    ) -> bool {
        let applies = |slot: &&Arc<PluginSlot>| {
            slot.document.tenant.as_ref().is_none_or(|owner| tenant.path().any(|name| name == owner))
        };
        let count_own =
            |count, slot| self.slots.iter().any(|own| Arc::ptr_eq(own, slot)).then_some(count + 1);
        Arc::ptr_eq(&self.tenant, tenant)
            && self.is_only_tenant == is_only_tenant
            && slots.filter(applies).try_fold(0, count_own) == Some(self.slots.len())
    }

    pub fn trials(&self) -> impl Iterator<Item = &Arc<Trial>> {
        self.slots.iter().filter_map(|slot| slot.trial.as_ref())
    }

    /// Counts a step of a job that was `made_by` these revisions: for a canary, or for what canaries are compared with.
    pub fn count_job(&self, made_by: &[String], event: &JobEvent) {
        for slot in &self.slots {
            let owner = slot.document.tenant.as_ref();
            let Some((serving, branch)) = slot.current.as_ref().zip(branch(owner, self.tenant.path())) else {
                continue;
            };
            let mut baseline = serving.jobs.lock();
            match &slot.trial {
                Some(trial) if trial.made(made_by) => {
                    trial.evaluation.count_job(
                        branch,
                        event,
                        &baseline,
                        owner.or(self.is_only_tenant.then_some(branch)),
                    );
                }
                _ if made_by.contains(&serving.label) => baseline.count(branch, event),
                _ => {}
            }
        }
    }

    /// The current revision of each plugin that `applies`, or the candidate of an open canary that `is_chosen`.
    pub fn stages(
        &self,
        applies: impl Fn(&Plugin) -> bool,
        is_chosen: impl Fn(&Trial) -> bool,
    ) -> Vec<Stage> {
        let stage = |slot: &Arc<PluginSlot>| {
            let trial = slot.trial.as_ref();
            let open =
                |mode| trial.filter(|trial| trial.evaluation.is_open() && trial.evaluation.plan.mode == mode);
            let canary = open(RolloutMode::Canary).filter(|trial| is_chosen(trial));
            let taking_over = canary.or(trial.filter(|trial| trial.evaluation.is_promoted()));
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

    pub fn document(&self) -> &Plugin {
        &self.slot.document
    }

    pub fn may_be_skipped(&self) -> bool {
        self.slot.document.on_failure == OnFailure::Skip && !self.slot.document.is_enforcing()
    }

    pub fn is_recorded(&self) -> bool {
        self.slot.document.record
    }

    /// Why it has no revision.
    pub fn absence(&self) -> ProviderError {
        let (plugin, PluginSlot { wanted, warning, lacks_code, .. }) = (self.id(), &*self.slot);
        if let Some(why) = warning.as_ref().filter(|_| *lacks_code) {
            return ProviderError::PluginUnavailable {
                plugin,
                message: why.to_string(),
                retry_after: Duration::from_secs(10),
            };
        }
        let why = wanted.as_ref().err().or(warning.as_ref()).cloned().unwrap_or_default();
        ProviderError::PluginFailed { plugin, message: format!("it isn't loaded: {why}") }
    }
}
