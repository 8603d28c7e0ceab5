//! How a plugin is doing, for people and for health.

use hodei_k8s_core::{config::RolloutMode, rollout::Failures};

use super::PluginSlot;
use crate::{Comparison, PluginStatus, RolloutPhase, RolloutStatus};

impl PluginSlot {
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
            let progress = trial.evaluation.progress.lock().clone();
            let (good, failed, reason) =
                (progress.tally.good, progress.tally.failures(), progress.tally.last_failure);
            let phase = if trial.evaluation.plan.mode == RolloutMode::Shadow {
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
            problem: self.wanted.as_ref().err().map(ToString::to_string),
            warning: self.warning.as_ref().map(ToString::to_string),
            rollout: on_trial.or(rejected),
            cut_off,
            refused,
        }
    }
}
