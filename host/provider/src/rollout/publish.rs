//! Tells the provider's other processes, through the cluster, what serves here and how it is doing.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::{
    rollout::{Candidate, Entry, Failing, Failures, History, PinnedRevision},
    tenant::Provenance,
    value::Digest,
};
use jiff::Timestamp;
use serde_json::json;

use super::{Rollouts, shared_histories::Published, slot::PluginSlot};
use crate::{
    PluginId,
    rollout::SharedHistories,
    runtime::{Role, blocking},
};

const WRITES: usize = 8;
/// The most tenants whose failures are published for one plugin.
const MAX_FAILURES: usize = 50;
/// A failure that lasts is published again this long before it would lapse.
const RENEWAL: Duration = Duration::from_mins(5);

/// What this process has told others of one plugin.
#[derive(Default, Clone)]
pub(super) struct LastPublished {
    /// The revision and document that the cluster's entry was for, when that was last this process's own.
    pub entry: Option<(String, Digest)>,
    failures: Failures,
}

impl PluginSlot {
    /// What its history is published for: the candidate or, if that doesn't load, the last good revision.
    fn subject(&self) -> Option<&PinnedRevision> {
        self.wanted.as_ref().ok().map(|wanted| &wanted.pin).or(self.history.current.as_ref())
    }

    fn is_subject_of(&self, entry: &Entry) -> bool {
        self.subject().is_some_and(|pin| entry.is_for(&pin.revision, self.digest))
    }

    /// `published`, with this process's news. `None` if it has none.
    fn news(
        &self,
        published: &Published,
        last: &LastPublished,
        failures: &Failures,
        leads: bool,
    ) -> Option<Published> {
        // An entry for another document stays unless this one is the newer: it hasn't been published before.
        let is_newer = |entry: &Entry| {
            let was_published =
                last.entry.as_ref().zip(self.subject()).is_some_and(|((revision, document), pin)| {
                    (revision, *document) == (&pin.revision, self.digest)
                });
            self.wanted.is_ok() && !self.is_subject_of(entry) && !was_published
        };
        let pin = self.subject().filter(|_| leads && published.entry.as_ref().is_none_or(is_newer));
        let entry = pin.map(|pin| {
            Entry::new(Candidate { pin: pin.clone(), document: self.digest }, self.history.clone())
        });
        let progress = if leads {
            self.trial.as_ref().map(|trial| json!(*trial.evaluation.progress.lock()))
        } else {
            published.progress.clone()
        };

        let (mut all, now) = (published.failures.clone(), Timestamp::now());
        all.retain(|tenant, it| {
            it.until > now && (failures.contains_key(tenant) || !last.failures.contains_key(tenant))
        });
        for (tenant, failing) in failures {
            let is_due = |known: &Failing| {
                known.revision != failing.revision
                    || failing.until.duration_since(known.until).unsigned_abs() > RENEWAL
                        && known.until < failing.until
            };
            if all.get(tenant).map_or(all.len() < MAX_FAILURES, is_due) {
                all.insert(tenant.clone(), failing.clone());
            }
        }
        let is_carried_over = leads && published.entry.is_some() && !published.is_stored();
        (entry.is_some() || is_carried_over || progress != published.progress || all != published.failures)
            .then(|| {
                let mut new = published.clone();
                (new.entry, new.progress, new.failures) = (entry.or(new.entry), progress, all);
                new
            })
    }
}

impl Rollouts {
    /// Writes this process's failures to the cluster and, if it leads, its histories, code and counts.
    ///
    /// The leader also deletes the histories of plugins that are neither loaded nor `declared`.
    pub async fn publish(
        &self,
        slots: impl FnOnce() -> Vec<Arc<PluginSlot>>,
        declared: impl FnOnce() -> HashSet<PluginId>,
    ) -> Result<(), ClusterError> {
        let Some(shared) = self.shared.as_ref().filter(|_| self.host.runtime.role == Role::Provider) else {
            return Ok(());
        };
        let (mut last, leads) = (self.last_published.lock().await, shared.state.leads());
        let slots = slots();
        let each = slots.iter().map(|slot| {
            let before = last.get(&slot.document.id()).cloned().unwrap_or_default();
            async move {
                (
                    slot.document.id(),
                    self.publish_one(shared, slot, before.clone(), leads)
                        .await
                        .map_err(|error| (error, before)),
                )
            }
        });
        let results: Vec<_> = stream::iter(each.collect::<Vec<_>>()).buffer_unordered(WRITES).collect().await;
        let failure = results.iter().find_map(|(_, result)| Some(result.as_ref().err()?.0.clone()));
        *last = results
            .into_iter()
            .map(|(id, result)| (id, result.unwrap_or_else(|(_, before)| before)))
            .collect();
        if leads {
            let declared = declared();
            shared.keep_only(|plugin| declared.contains(plugin) || last.contains_key(plugin)).await?;
        }
        shared.code.keep_only(shared.needed_code(), leads).await?;
        failure.map_or(Ok(()), Err)
    }

    async fn publish_one(
        &self,
        shared: &SharedHistories,
        slot: &Arc<PluginSlot>,
        mut last: LastPublished,
        leads: bool,
    ) -> Result<LastPublished, ClusterError> {
        let (id, failures) = (slot.document.id(), slot.failures());
        if leads {
            self.publish_code(shared, &slot.history).await?;
        }
        let mut news = slot.news(&shared.get(&id), &last, &failures, leads);
        while let Some(new) = news.take() {
            if !shared.write(&id, &new).await? {
                news = slot.news(&shared.read(&id).await?, &last, &failures, leads);
            }
        }
        let published = shared.get(&id);
        let own = published.entry.as_ref().filter(|entry| slot.is_subject_of(entry));
        last.entry = own.map(|entry| (entry.revision.clone(), entry.document)).or(last.entry);
        Ok(LastPublished { failures, ..last })
    }

    async fn publish_code(&self, shared: &SharedHistories, history: &History) -> Result<(), ClusterError> {
        for pin in history.current.iter().chain(&history.previous) {
            if !matches!(pin.provenance, Provenance::Registry { .. }) && !shared.code.has(pin.code) {
                let (store, digest) = (self.host.store.clone(), pin.code);
                shared.code.put(digest, blocking(move || store.blob(digest)).await).await?;
            }
        }
        Ok(())
    }

    /// The history that the cluster has for the `candidate`, which another process may have given its verdict on.
    pub(super) fn published_history(&self, plugin: &PluginId, candidate: &Candidate) -> Option<History> {
        let published = self.shared.as_ref()?.get(plugin);
        let entry = published
            .entry
            .as_ref()
            .filter(|entry| entry.is_for(&candidate.pin.revision, candidate.document));
        entry.map(|entry| entry.history.clone())
    }
}
