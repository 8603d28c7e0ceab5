//! Background work: acting on verdicts, following other processes' decisions, and tags that move.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use hodei_k8s_core::rollout::{Candidate, Failures, History};
use tokio::time::Instant;

use super::{Policies, Stale};
use crate::{
    ClusterError, Plugin, PluginId,
    rollout::{Progress, RolloutJudge},
    runtime::{Role, blocking},
};

const INTERVAL: Duration = Duration::from_secs(1);

async fn keep_following(policies: Weak<Policies>, judge: Arc<RolloutJudge>) {
    let (mut polled, mut stored, mut failures) = (Instant::now(), HashMap::new(), None);
    loop {
        let _ = tokio::time::timeout(INTERVAL, judge.notify.notified()).await;
        let Some(policies) = policies.upgrade() else { return };
        policies.store_progress(&mut stored).await;
        policies.store_failures(&mut failures).await;
        policies.act_on_verdicts();
        let has_news = policies.read_histories().await
            | policies.rollouts.shared.as_ref().is_some_and(|shared| shared.take_news());
        let is_due = polled.elapsed() >= policies.runtime.settings.registry.poll_interval;
        if is_due {
            polled = Instant::now();
        }
        let pulls_again = is_due && policies.slots().iter().any(|slot| slot.is_polled());
        if has_news || pulls_again {
            policies.state.lock().invalidate(Stale::All);
            // Not awaited, so that a slow registry delays no verdict.
            policies.host().tasks.spawn({
                let policies = policies.clone();
                async move { policies.reload(pulls_again).await }
            });
        }
    }
}

/// Apart from the rest, so that a slow API server delays no verdict.
async fn keep_publishing(policies: Weak<Policies>) {
    let mut has_failed = false;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(policies) = policies.upgrade() else { return };
        let error = policies.publish().await.err();
        error
            .iter()
            .filter(|_| !has_failed)
            .for_each(|error| tracing::warn!("plugins' histories weren't shared: {error}"));
        has_failed = error.is_some();
    }
}

impl Policies {
    pub(super) fn start_background_work(self: &Arc<Self>) {
        self.host().tasks.spawn(keep_following(Arc::downgrade(self), self.rollouts.judge.clone()));
        self.rollouts
            .shared
            .iter()
            .for_each(|_| self.host().tasks.spawn(keep_publishing(Arc::downgrade(self))));
    }

    async fn publish(&self) -> Result<(), ClusterError> {
        let declared = || self.desired().config.plugins.iter().map(Plugin::id).collect();
        self.rollouts.publish(|| self.slots(), declared).await
    }

    fn act_on_verdicts(self: &Arc<Self>) {
        for trial in self.slots().iter().filter_map(|slot| slot.trial.clone()) {
            let (policies, Some(verdict)) = (self.clone(), trial.evaluation.take_verdict()) else { continue };
            self.host().tasks.spawn(async move {
                while let Err(error) = policies.end_trial(&trial, &verdict).await {
                    tracing::warn!("{error}");
                    if !error.is_retryable() {
                        break;
                    }
                    tokio::time::sleep(INTERVAL).await;
                }
            });
        }
    }

    /// Takes in what `hodei-k8s plugin promote` and `rollback` have written, and says whether there was any.
    async fn read_histories(self: &Arc<Self>) -> bool {
        let (swapping, store) = (self.swapping.lock().await, self.rollouts.store.clone());
        let changed = blocking(move || store.changed_histories()).await;
        if self.rollouts.shared.is_some() {
            drop(swapping);
            for (plugin, theirs, _) in changed
                .into_iter()
                .filter(|(.., is_by_hand)| *is_by_hand && self.runtime.role == Role::Provider)
            {
                let take_over = |history: &mut History, _: &Candidate| {
                    history.clone_from(&theirs);
                    Ok(())
                };
                let taken = self.change_history(&plugin, &take_over).await;
                taken.err().iter().for_each(|error| tracing::warn!("{error}"));
            }
            return false;
        }
        let mut state = self.state.lock();
        let news = changed.into_iter().filter(|(id, history, _)| {
            state.histories.insert(id.clone(), history.clone()).as_ref() != Some(history)
        });
        let has_news = news.count() > 0;
        if has_news {
            state.invalidate(Stale::All);
        }
        has_news
    }

    /// Writes which plugins keep failing, for commands, unless that is what was `stored` last.
    async fn store_failures(&self, stored: &mut Option<HashMap<PluginId, Failures>>) {
        let each = self.slots().into_iter().map(|slot| (slot.document.id(), slot.failures()));
        let now: HashMap<_, _> = each.filter(|(_, failures)| !failures.is_empty()).collect();
        if self.runtime.role == Role::Provider && stored.replace(now.clone()).as_ref() != Some(&now) {
            let store = self.rollouts.store.clone();
            let _ = blocking(move || store.keep_failures(&now)).await;
        }
    }

    /// Publishes what is new, within `api.timeout`. What fails is tried again in the background.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(self.runtime.settings.api.timeout, self.publish()).await;
    }

    /// Writes each trial's progress, unless it is what was `stored` last.
    pub(super) async fn store_progress(&self, stored: &mut HashMap<PluginId, Progress>) {
        if self.runtime.role != Role::Provider {
            return;
        }
        let trials = self.slots().into_iter().filter_map(|slot| {
            Some((slot.document.id(), slot.trial.as_ref()?.evaluation.progress.lock().clone()))
        });
        let now: HashMap<_, _> = trials.collect();
        for (id, progress) in
            now.clone().into_iter().filter(|(id, progress)| stored.get(id) != Some(progress))
        {
            let store = self.rollouts.store.clone();
            if let Err(error) = blocking(move || store.keep_progress(&id, &progress)).await {
                tracing::debug!(%error, "a rollout's progress wasn't stored");
            }
        }
        *stored = now;
    }

    /// Writes what is still only in memory, and ends the background work.
    pub async fn shutdown(self: &Arc<Self>) {
        self.store_progress(&mut HashMap::new()).await;
        self.rollouts.recorder.flush().await;
        self.host().tasks.stop.cancel();
    }
}
