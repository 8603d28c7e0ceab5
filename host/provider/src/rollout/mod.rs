//! Which revision of each plugin serves: histories, canaries, shadows and replay.

mod canary;
mod history_store;
mod publish;
pub(crate) mod replay;
mod shared_code;
mod shared_histories;
mod slot;
mod status;
#[cfg(test)]
mod tests;
mod trial;
mod verdict;

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_core::rollout::{Failures, History};
use tokio::sync::{Mutex as AsyncMutex, Notify};

pub(crate) use self::{
    canary::{Progress, RolloutJudge},
    slot::{PluginSlot, SlotLoader},
    trial::Trial,
    verdict::{HistoryChange, apply_verdict},
};
use self::{
    history_store::HistoryStore, publish::LastPublished, replay::Recorder, shared_histories::SharedHistories,
};
use crate::{
    PluginId, PluginStatus, ProviderError,
    leader::Leadership,
    plugins::PluginHost,
    runtime::{Role, blocking},
};

/// Where plugins' histories are kept: in the store and, given the rights, in the cluster.
pub(crate) struct Rollouts {
    pub host: Arc<PluginHost>,
    pub store: Arc<HistoryStore>,
    /// `None` if they are only in the store.
    pub shared: Option<SharedHistories>,
    /// Why they are only there.
    pub why_unshared: Option<String>,
    pub judge: Arc<RolloutJudge>,
    pub recorder: Recorder,
    /// Held while this process publishes.
    last_published: AsyncMutex<HashMap<PluginId, LastPublished>>,
    /// For a command: what the provider that shares its store has said.
    stored_failures: HashMap<PluginId, Failures>,
}

impl Rollouts {
    /// Also returns the histories that it has found.
    pub async fn start(
        host: Arc<PluginHost>,
        leadership: &Leadership,
    ) -> Result<(Self, HashMap<PluginId, History>), ProviderError> {
        let (runtime, role) = (&host.runtime, host.runtime.role);
        let store = Arc::new(HistoryStore::new(host.store.clone(), runtime));
        let reader = store.clone();
        let (stored, stored_failures) =
            blocking(move || (reader.changed_histories(), reader.failures())).await;
        let mut histories: HashMap<_, _> =
            stored.into_iter().map(|(plugin, history, _)| (plugin, history)).collect();
        let shared = match &leadership.shared {
            Ok(state) => SharedHistories::start(state.clone()).await?.map_err(|error| {
                format!("plugins' histories are only in the store: apply deploy/standbys.yaml; {error}")
            }),
            Err(why) => Err(why.clone()),
        };
        let (why_unshared, shared) = (shared.as_ref().err().cloned(), shared.ok());
        // The store is only a cache of these.
        let published = shared.iter().flat_map(SharedHistories::all);
        histories
            .extend(published.filter_map(|(plugin, it)| Some((plugin, it.entry.as_ref()?.history.clone()))));
        let recorder =
            Recorder::start(host.store.clone(), store.scope.clone(), runtime.settings.recording_size);
        let judge = Arc::new(RolloutJudge { notify: Notify::new(), enabled: role != Role::Command });
        Ok((
            Self {
                host,
                store,
                shared,
                why_unshared,
                judge,
                recorder,
                last_published: AsyncMutex::default(),
                stored_failures,
            },
            histories,
        ))
    }

    /// How the plugin is doing, here and in the provider's other processes.
    pub fn status(&self, slot: &PluginSlot) -> PluginStatus {
        let id = slot.document.id();
        let mut reported = self.stored_failures.get(&id).cloned().unwrap_or_default();
        reported.extend(self.shared.iter().flat_map(|shared| shared.get(&id).failures.clone()));
        slot.status(reported)
    }
}
