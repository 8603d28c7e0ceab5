//! Changes a history as a promotion or a rollback says, in the cluster if it is there.

use hodei_k8s_core::{
    rollout::{Candidate, Entry, History, Verdict},
    tenant::Forest,
};

use super::{PluginSlot, Rollouts, SlotLoader, slot::Unloadable};
use crate::{
    ProviderError,
    runtime::{Role, blocking},
};

/// A change to a history, given the candidate that its document asks for.
pub(crate) type HistoryChange<'a> = &'a (dyn Fn(&mut History, &Candidate) -> Result<(), String> + Sync);

pub(crate) fn apply_verdict(
    verdict: &Verdict,
    history: &mut History,
    candidate: &Candidate,
) -> Result<(), String> {
    match verdict {
        Verdict::Promote => history.promote(candidate),
        Verdict::RollBack(reason) => history.roll_back(candidate, reason.clone())?,
    }
    Ok(())
}

impl PluginSlot {
    pub fn refusal(&self, why: impl std::fmt::Display) -> ProviderError {
        ProviderError::Conflict(format!("plugin {} can't be changed: {why}", self.document.id()))
    }
}

impl Rollouts {
    /// `None` if histories aren't shared, or this is a command and no provider has published the plugin.
    pub async fn change_published(
        &self,
        forest: &Forest,
        slot: &PluginSlot,
        local: impl Fn() -> History,
        change: HistoryChange<'_>,
    ) -> Result<Option<History>, ProviderError> {
        let Some(shared) = &self.shared else { return Ok(None) };
        let (plugin, is_command) = (slot.document.id(), self.host.runtime.role == Role::Command);
        let last = self.last_published.lock().await.get(&plugin).and_then(|last| last.entry.clone());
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
                (Err(why), _) => return Err(slot.refusal(why)),
                (Ok(own), Some(_))
                    if is_command || last == Some((own.pin.revision.clone(), own.document)) =>
                {
                    return Err(
                        slot.refusal("the provider's leader has another document for it: use the same one")
                    );
                }
                (Ok(own), _) => (own, local()),
            };
            let history = self.changed_history(forest, slot, &candidate, history, change).await?;
            published.entry = Some(Entry::new(candidate, history.clone()));
            if shared.write(&plugin, &published).await? {
                return Ok(Some(history));
            }
        }
    }

    /// It is refused if it would go back to a revision that can't serve.
    pub async fn changed_history(
        &self,
        forest: &Forest,
        slot: &PluginSlot,
        candidate: &Candidate,
        before: History,
        change: HistoryChange<'_>,
    ) -> Result<History, ProviderError> {
        let mut history = before.clone();
        change(&mut history, candidate).map_err(|why| slot.refusal(why))?;
        if let Some(pin) = history
            .current
            .as_ref()
            .filter(|_| history.current != before.current && !history.serves(candidate))
        {
            let known: Vec<_> = slot.revisions().chain(&slot.wanted).cloned().collect();
            let load = SlotLoader { rollouts: self, forest, sources: Default::default(), pulls_again: false };
            match load.load_past(&slot.document, pin, &known).await {
                // Code that is too large for the cluster is in the provider's store.
                Err(Unloadable::NoCode(_))
                    if self.host.runtime.role == Role::Command && self.shared.is_some() => {}
                Err(why) => {
                    return Err(slot.refusal(format!("revision {} can't serve: {why}", pin.revision)));
                }
                Ok(_) => {}
            }
        }
        Ok(history)
    }

    /// Fails for a command whose change to the store no running provider would take over.
    pub async fn check_reachable(&self, slot: &PluginSlot) -> Result<(), ProviderError> {
        let store = self.store.clone();
        if self.host.runtime.role != Role::Command || blocking(move || store.is_in_use()).await {
            return Ok(());
        }
        let why = self.why_unshared.as_deref().unwrap_or("no provider has written its history there: start one that has the rights in deploy/standbys.yaml");
        Err(slot.refusal(format!("no running provider uses this machine's store, and none can be reached through the cluster, since {why}")))
    }
}
