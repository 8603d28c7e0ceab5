//! Calls a tenant's plugins one after another. All of this runs on the sandbox's threads.

use std::sync::Arc;

use hodei_k8s_core::{config::OnFailure, draft::Draft};
use hodei_k8s_sandbox::{Context, Effect, Hook, Refusal};

use super::Skipped;
use crate::{
    Name, ProviderError,
    plugins::{Revision, Slot},
};

/// A draft, with what its plugins left beside it.
pub(super) struct Shaped {
    pub draft: Draft,
    pub effects: Vec<Effect>,
    pub skipped: Vec<Skipped>,
    /// `plugin@revision` for each plugin that wasn't skipped.
    pub revisions: Vec<String>,
}

impl Shaped {
    pub fn new(draft: Draft) -> Self {
        Self { draft, effects: Vec::new(), skipped: Vec::new(), revisions: Vec::new() }
    }

    /// Calls every `customize`, then every `place`.
    pub async fn through(
        mut self,
        chain: Arc<[Arc<Slot>]>,
        context: Arc<Context>,
        tenant: Name,
    ) -> Result<Self, ProviderError> {
        let mut serving: Vec<(&Slot, &Revision)> = Vec::new();
        for slot in chain.iter() {
            match &slot.loaded {
                Ok(revision) => serving.push((slot, revision)),
                Err(problem) => self.fail(slot, format!("it isn't loaded: {problem}"))?,
            }
        }
        // A plugin that fails leaves no edit behind, so one that fails in `place` after `customize`
        // has succeeded makes the others start over without it.
        let has_both =
            |revision: &Revision| revision.code.has(Hook::Customize) && revision.code.has(Hook::Place);
        let may_start_over =
            serving.iter().any(|(slot, r)| has_both(r) && slot.document.on_failure == OnFailure::Skip);
        let base = may_start_over.then(|| self.draft.clone());
        let mut calls = [Hook::Customize, Hook::Place]
            .into_iter()
            .flat_map(|hook| (0..chain.len()).map(move |rank| (hook, rank)));
        let all_calls = calls.clone();
        let mut serving: Vec<_> = serving.into_iter().map(Some).collect();
        while let Some((hook, rank)) = calls.next() {
            let Some(&Some((slot, revision))) = serving.get(rank) else { continue };
            if !revision.code.has(hook) {
                continue;
            }
            let (call, draft, effects) = (revision.call(&context, rank), &mut self.draft, &mut self.effects);
            let answer = match hook {
                Hook::Place => {
                    revision.metered(hook, &tenant, revision.code.place(call, draft, effects)).await
                }
                _ => revision.metered(hook, &tenant, revision.code.customize(call, draft, effects)).await,
            };
            match answer {
                Ok(None) => {}
                Ok(Some(refusal)) => return Err(refused(slot, refusal)),
                Err(failure) => {
                    self.fail(slot, failure.to_string())?;
                    serving[rank] = None;
                    if let Some(base) = base.as_ref().filter(|_| hook == Hook::Place && has_both(revision)) {
                        (self.draft, self.effects, calls) = (base.clone(), Vec::new(), all_calls.clone());
                    }
                }
            }
        }
        let name = |(_, revision): &(_, &Revision)| format!("{}@{}", revision.writer.id, revision.name);
        self.revisions = serving.iter().flatten().map(name).collect();
        Ok(self)
    }

    /// Applies the plugin's `onFailure`.
    fn fail(&mut self, slot: &Slot, message: String) -> Result<(), ProviderError> {
        let plugin = slot.document.id();
        if slot.document.on_failure != OnFailure::Skip {
            return Err(ProviderError::PluginFailed { plugin, message });
        }
        tracing::warn!("plugin {plugin} failed, and is skipped: {message}");
        self.skipped.push(Skipped { plugin, message });
        Ok(())
    }
}

fn refused(slot: &Slot, refusal: Refusal) -> ProviderError {
    let plugin = slot.document.id();
    match refusal {
        Refusal::Reject(message) => ProviderError::Rejected { plugin, message },
        Refusal::Defer(message, retry_after) => ProviderError::Deferred { plugin, message, retry_after },
    }
}
