//! How a plugin is doing, for people and for health.

use std::collections::BTreeMap;

use hodei_k8s_core::{config::RolloutMode, rollout::Failures};
use serde::Serialize;

use super::{Host, slot::Slot};
use crate::{Comparison, Name, PluginId};

/// How a plugin is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginStatus {
    /// The plugin.
    pub plugin: PluginId,
    /// The revision that serves, unless none has loaded.
    pub revision: Option<String>,
    /// The one that a rollback would go back to.
    pub previous: Option<String>,
    /// Why its document doesn't load.
    pub problem: Option<String>,
    /// What else is amiss, such as a registry that is down.
    pub warning: Option<String>,
    /// The revision that its document asks for, if that loads and isn't the one that serves.
    pub rollout: Option<RolloutStatus>,
    /// The tenants for which it is cut off, each with its last failure.
    pub cut_off: BTreeMap<Name, String>,
    /// The tenants for whose every worker the guard refuses what it writes, each with why.
    pub refused: BTreeMap<Name, String>,
}

impl PluginStatus {
    /// A sentence for each tenant for which it is cut off or refused.
    pub fn failures(&self) -> Vec<String> {
        let cut_off = self.cut_off.iter().map(|(tenant, why)| describe(&self.plugin, tenant, true, why));
        cut_off
            .chain(self.refused.iter().map(|(tenant, why)| describe(&self.plugin, tenant, false, why)))
            .collect()
    }
}

pub(super) fn describe(plugin: &PluginId, tenant: &Name, is_cut_off: bool, why: &str) -> String {
    let what = if is_cut_off { "is cut off" } else { "keeps breaking the limits" };
    format!("plugin {plugin} {what} for tenant {tenant}: {why}")
}

/// Where a rollout stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutStatus {
    /// The new revision.
    pub candidate: String,
    /// What is being done with it.
    pub phase: RolloutPhase,
    /// A canary's workers that completed, or ran for `goodAfter`.
    pub good: u64,
    /// A canary's failures, and those of its jobs.
    pub failed: u64,
    /// Why it was rolled back, or else its last failure.
    pub reason: Option<String>,
    /// How a shadow differs from the revision that serves.
    pub comparison: Comparison,
}

/// What is being done with a new revision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum RolloutPhase {
    /// It repeats real calls, and changes nothing.
    Shadow,
    /// It serves a share of the workers.
    Canary,
    /// It was given up, and stays so until it or its document changes.
    RolledBack,
}

impl Host {
    pub(super) fn status(&self, slot: &Slot) -> PluginStatus {
        let id = slot.document.id();
        let mut reported = self.state.lock().failures.get(&id).cloned().unwrap_or_default();
        reported.extend(self.histories.iter().flat_map(|shared| shared.get(&id).failures.clone()));
        slot.status(reported)
    }
}

impl Slot {
    /// `failures` are those that other processes have seen.
    pub fn status(&self, mut failures: Failures) -> PluginStatus {
        let (serving, now) = (self.current.as_ref().map(|it| &it.pin.revision), jiff::Timestamp::now());
        failures.retain(|_, it| Some(&it.revision) == serving && it.until > now);
        failures.extend(self.failures());
        let [cut_off, refused] = [true, false].map(|is_cut_off| {
            let chosen = failures.iter().filter(|(_, it)| it.is_cut_off == is_cut_off);
            chosen.map(|(tenant, it)| (tenant.clone(), it.why.clone())).collect()
        });
        let on_trial = self.trial.as_ref().map(|trial| {
            let progress = trial.progress.lock().clone();
            let (good, failed, reason) =
                (progress.tally.good, progress.tally.failures(), progress.tally.last_failure);
            let phase = if trial.plan.mode == RolloutMode::Shadow {
                RolloutPhase::Shadow
            } else {
                RolloutPhase::Canary
            };
            let (candidate, comparison) = (trial.candidate.pin.revision.clone(), progress.comparison);
            RolloutStatus { candidate, phase, good, failed, reason, comparison }
        });
        let rejected =
            self.history.rejected.clone().filter(|_| self.wanted.is_ok()).map(|rejection| RolloutStatus {
                candidate: rejection.revision,
                phase: RolloutPhase::RolledBack,
                good: 0,
                failed: 0,
                reason: Some(rejection.reason),
                comparison: Comparison::default(),
            });
        PluginStatus {
            plugin: self.document.id(),
            revision: self.current.as_ref().map(|revision| revision.pin.revision.clone()),
            previous: self.history.previous.as_ref().map(|pin| pin.revision.clone()),
            problem: self.wanted.as_ref().err().cloned(),
            warning: self.warning.clone(),
            rollout: on_trial.or(rejected),
            cut_off,
            refused,
        }
    }
}
