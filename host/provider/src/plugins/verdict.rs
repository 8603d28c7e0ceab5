//! Promotions and rollbacks: by hand, by a resource's annotation, or as a trial has found.

use std::sync::Arc;

use hodei_k8s_core::rollout::{Candidate, Entry, History, Verdict, read_verdict};

use super::{
    Host, Recall, Trial,
    slot::{Load, Slot, Unloadable},
};
use crate::{PluginId, ProviderError, blocking::blocking, leader::Sharing, rollout::SharedHistories};

type Change<'a> = &'a (dyn Fn(&mut History, &Candidate) -> Result<(), String> + Sync);

fn apply(verdict: &Verdict, history: &mut History, candidate: &Candidate) -> Result<(), String> {
    match verdict {
        Verdict::Promote => history.promote(candidate),
        Verdict::RollBack(reason) => history.roll_back(candidate, reason.clone())?,
    }
    Ok(())
}

fn refusal(slot: &Slot, why: impl std::fmt::Display) -> ProviderError {
    ProviderError::Conflict(format!("plugin {} can't be changed: {why}", slot.document.id()))
}

impl Host {
    pub(super) async fn decide(
        self: &Arc<Self>,
        plugin: &PluginId,
        verdict: Verdict,
    ) -> Result<(), ProviderError> {
        self.change_history(plugin, &|history, candidate| apply(&verdict, history, candidate)).await
    }

    /// Of two processes' verdicts on one trial, a rollback wins.
    pub(super) async fn end_trial(
        self: &Arc<Self>,
        trial: &Arc<Trial>,
        verdict: &Verdict,
    ) -> Result<(), ProviderError> {
        let change = |history: &mut History, candidate: &Candidate| match history.rejected {
            None if trial.is_for(candidate) => apply(verdict, history, candidate),
            _ => Ok(()),
        };
        self.change_history(&trial.candidate.writer.id, &change).await
    }

    /// Acts, once, on the `value` of the verdict annotation of a plugin's resource.
    pub async fn obey(self: &Arc<Self>, plugin: &PluginId, value: Option<&str>) -> Result<(), ProviderError> {
        let change = |history: &mut History, candidate: &Candidate| {
            if let Some(value) = value.filter(|_| history.annotation.as_deref() != value) {
                match read_verdict(value, &candidate.pin.revision)? {
                    Verdict::RollBack(_) if history.rejected.is_some() => {}
                    verdict => apply(&verdict, history, candidate)?,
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
        change: Change<'_>,
    ) -> Result<(), ProviderError> {
        let published = match &self.histories {
            Some(shared) => self.change_published(shared, &*self.slot(plugin)?, change).await?,
            None => None,
        };
        let (swapping, slot) = (self.swapping.lock().await, self.slot(plugin)?);
        let (is_published, is_command) = (published.is_some(), self.memory.recall == Recall::Read);
        let history = match published {
            Some(history) => history,
            None => {
                let (candidate, history) =
                    (slot.candidate().map_err(|why| refusal(&slot, why))?, self.history(plugin));
                let history = self.changed_history(&slot, &candidate, history, change).await?;
                let memory = self.memory.clone();
                if is_command && !blocking(move || memory.is_in_use()).await {
                    return Err(refusal(&slot, self.why_unreachable()));
                }
                history
            }
        };
        let kept = self.remember(plugin, history, is_command && !is_published).await;
        // No load that began with the old history may swap.
        self.state.lock().generation += 1;
        drop(swapping);
        self.reload(false).await;
        let lost = |error| {
            ProviderError::InvalidConfig(vec![format!(
                "the change to plugin {plugin} wasn't stored: {error}"
            )])
        };
        kept.or_else(|error| is_published.then_some(()).ok_or_else(|| lost(error)))
    }

    fn why_unreachable(&self) -> String {
        let why = match (&self.sharing, &self.history_problem) {
            (Sharing::Alone(why), _) | (_, Some(why)) => why,
            _ => {
                "no provider has written its history there: start one that has the rights in deploy/standbys.yaml"
            }
        };
        format!("no running provider uses this machine's store, and the cluster can't tell one, since {why}")
    }

    fn history(&self, plugin: &PluginId) -> History {
        self.state.lock().histories.get(plugin).cloned().unwrap_or_default()
    }

    /// `None` if this is a command, and no provider has published the plugin.
    async fn change_published(
        &self,
        shared: &SharedHistories,
        slot: &Slot,
        change: Change<'_>,
    ) -> Result<Option<History>, ProviderError> {
        let (plugin, is_command) = (slot.document.id(), self.memory.recall == Recall::Read);
        let told = self.told.lock().await.get(&plugin).and_then(|told| told.entry.clone());
        loop {
            let mut published = shared.read(&plugin).await?;
            let (candidate, history) = match (slot.candidate(), published.entry.take()) {
                (Ok(own), Some(entry)) if entry.is_for(&own.pin.revision, own.document) => {
                    (own, entry.history)
                }
                (_, None) if is_command => return Ok(None),
                // This machine needn't have the same code.
                (_, Some(Entry { candidate: Some(pin), document, history, .. }))
                    if is_command && document == slot.digest =>
                {
                    (Candidate { pin, document }, history)
                }
                (Err(why), _) => return Err(refusal(slot, why)),
                (Ok(own), Some(_))
                    if is_command || told == Some((own.pin.revision.clone(), own.document)) =>
                {
                    return Err(refusal(
                        slot,
                        "the provider's leader has another document for it: use the same one",
                    ));
                }
                (Ok(own), _) => (own, self.history(&plugin)),
            };
            let history = self.changed_history(slot, &candidate, history, change).await?;
            published.entry = Some(Entry::new(candidate, history.clone()));
            if shared.write(&plugin, &published).await? {
                return Ok(Some(history));
            }
        }
    }

    /// It is refused if it would go back to a revision that can't serve.
    async fn changed_history(
        &self,
        slot: &Slot,
        candidate: &Candidate,
        before: History,
        change: Change<'_>,
    ) -> Result<History, ProviderError> {
        let mut history = before.clone();
        change(&mut history, candidate).map_err(|why| refusal(slot, why))?;
        if let Some(pin) = history
            .current
            .as_ref()
            .filter(|_| history.current != before.current && !history.serves(candidate))
        {
            let asked = self.asked();
            let known: Vec<_> = slot.revisions().chain(&slot.wanted).cloned().collect();
            let load =
                Load { host: self, forest: &asked.forest, sources: Default::default(), pulls_again: false };
            match load.again(&slot.document, pin, &known).await {
                // Code that is too large for the cluster is in the provider's store.
                Err(Unloadable::NoCode(_))
                    if self.memory.recall == Recall::Read && self.histories.is_some() => {}
                Err(why) => {
                    return Err(refusal(slot, format!("revision {} can't serve: {why}", pin.revision)));
                }
                Ok(_) => {}
            }
        }
        Ok(history)
    }
}
