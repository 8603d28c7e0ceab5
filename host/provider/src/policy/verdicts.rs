//! Promotions and rollbacks: by hand, by a resource's annotation, or as a trial has found.

use std::sync::Arc;

use hodei_k8s_core::rollout::{Candidate, History, Verdict, read_verdict};

use super::{Policies, Stale};
use crate::{
    PluginId, ProviderError,
    rollout::{HistoryChange, Trial, apply_verdict},
    runtime::Role,
};

impl Policies {
    pub async fn decide(self: &Arc<Self>, plugin: &PluginId, verdict: Verdict) -> Result<(), ProviderError> {
        self.change_history(plugin, &|history, candidate| apply_verdict(&verdict, history, candidate)).await
    }

    /// Of two processes' verdicts on one trial, a rollback wins.
    pub(super) async fn end_trial(
        self: &Arc<Self>,
        trial: &Arc<Trial>,
        verdict: &Verdict,
    ) -> Result<(), ProviderError> {
        let change = |history: &mut History, candidate: &Candidate| match history.rejected {
            None if trial.is_for(candidate) => apply_verdict(verdict, history, candidate),
            _ => Ok(()),
        };
        self.change_history(&trial.candidate.writer.id, &change).await
    }

    /// Acts, once, on the `value` of the verdict annotation of a plugin's resource.
    pub async fn apply_verdict_annotation(
        self: &Arc<Self>,
        plugin: &PluginId,
        value: Option<&str>,
    ) -> Result<(), ProviderError> {
        let change = |history: &mut History, candidate: &Candidate| {
            if let Some(value) = value.filter(|_| history.annotation.as_deref() != value) {
                match read_verdict(value, &candidate.pin.revision)? {
                    Verdict::RollBack(_) if history.rejected.is_some() => {}
                    verdict => apply_verdict(&verdict, history, candidate)?,
                }
            }
            history.annotation = value.map(str::to_owned);
            Ok(())
        };
        self.change_history(plugin, &change).await
    }

    /// Returns once the change serves here, and is where every other process looks.
    pub(super) async fn change_history(
        self: &Arc<Self>,
        plugin: &PluginId,
        change: HistoryChange<'_>,
    ) -> Result<(), ProviderError> {
        let (desired, local) = (self.desired(), || self.history(plugin));
        let published =
            self.rollouts.change_published(&desired.forest, &*self.slot(plugin)?, local, change).await?;
        let (swapping, slot) = (self.swapping.lock().await, self.slot(plugin)?);
        let (is_published, is_command) = (published.is_some(), self.runtime.role == Role::Command);
        let history = match published {
            Some(history) => history,
            None => {
                let (candidate, history) =
                    (slot.candidate().map_err(|why| slot.refusal(why))?, self.history(plugin));
                let history = self
                    .rollouts
                    .changed_history(&self.desired().forest, &slot, &candidate, history, change)
                    .await?;
                self.rollouts.check_reachable(&slot).await?;
                history
            }
        };
        let kept = self.remember(plugin, history, is_command && !is_published).await;
        // No load that began with the old history may swap.
        self.state.lock().invalidate(Stale::All);
        drop(swapping);
        self.reload(false).await;
        let lost = |error| {
            ProviderError::InvalidConfig(vec![format!(
                "the change to plugin {plugin} wasn't stored: {error}"
            )])
        };
        kept.or_else(|error| is_published.then_some(()).ok_or_else(|| lost(error)))
    }

    fn history(&self, plugin: &PluginId) -> History {
        self.state.lock().histories.get(plugin).cloned().unwrap_or_default()
    }
}
