//! Tells the provider's other processes, through the cluster, what serves here and how it is doing.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::{
    rollout::{Candidate, Entry, Failures, History, Provenance},
    value::Digest,
};
use jiff::Timestamp;
use serde_json::json;

use super::{Host, Recall, slot::Slot};
use crate::{
    PluginId,
    blocking::blocking,
    rollout::{Published, SharedHistories},
};

const WRITES: usize = 8;
/// The most tenants whose failures are published for one plugin.
const MAX_FAILURES: usize = 50;
/// A failure that lasts is published again this long before it would lapse.
const RENEWAL: Duration = Duration::from_mins(5);

/// What this process has told others of one plugin.
#[derive(Default, Clone)]
pub(super) struct Told {
    /// The revision and document that the cluster's entry was for, when that was last this process's own.
    pub entry: Option<(String, Digest)>,
    failures: Failures,
}

impl Slot {
    /// What its history is published for: the candidate or, if that doesn't load, the last good revision.
    fn subject(&self) -> Option<&hodei_k8s_core::rollout::Pin> {
        self.wanted.as_ref().ok().map(|wanted| &wanted.pin).or(self.history.current.as_ref())
    }

    pub(super) fn is_subject_of(&self, entry: &Entry) -> bool {
        self.subject().is_some_and(|pin| entry.is_for(&pin.revision, self.digest))
    }

    /// `published`, with this process's news. `None` if it has none.
    fn news(
        &self,
        published: &Published,
        told: &Told,
        failures: &Failures,
        leads: bool,
    ) -> Option<Published> {
        // An entry for another document stays unless this one is the newer: it hasn't been published before.
        let is_newer = |entry: &Entry| {
            let is_told =
                told.entry.as_ref().zip(self.subject()).is_some_and(|((revision, document), pin)| {
                    (revision, *document) == (&pin.revision, self.digest)
                });
            self.wanted.is_ok() && !self.is_subject_of(entry) && !is_told
        };
        let pin = self.subject().filter(|_| leads && published.entry.as_ref().is_none_or(is_newer));
        let entry = pin.map(|pin| {
            Entry::new(Candidate { pin: pin.clone(), document: self.digest }, self.history.clone())
        });
        let progress = if leads {
            self.trial.as_ref().map(|trial| json!(*trial.progress.lock()))
        } else {
            published.progress.clone()
        };

        let (mut all, now) = (published.failures.clone(), Timestamp::now());
        all.retain(|tenant, it| {
            it.until > now && (failures.contains_key(tenant) || !told.failures.contains_key(tenant))
        });
        for (tenant, failing) in failures {
            let is_due = |known: &hodei_k8s_core::rollout::Failing| {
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

impl Host {
    /// Writes this process's failures to the cluster and, if it leads, its histories, code and counts.
    pub async fn publish(&self) -> Result<(), ClusterError> {
        let Some(shared) = self.histories.as_ref().filter(|_| self.memory.recall == Recall::Keep) else {
            return Ok(());
        };
        let (mut told, leads) = (self.told.lock().await, shared.state.leads());
        let slots = self.slots();
        let each = slots.iter().map(|slot| {
            let before = told.get(&slot.document.id()).cloned().unwrap_or_default();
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
        *told = results
            .into_iter()
            .map(|(id, result)| (id, result.unwrap_or_else(|(_, before)| before)))
            .collect();
        if leads {
            let asked: std::collections::HashSet<_> =
                self.asked().config.plugins.iter().map(crate::Plugin::id).collect();
            shared.keep_only(|plugin| asked.contains(plugin) || told.contains_key(plugin)).await?;
        }
        shared.code.keep_only(shared.needed_code(), leads).await?;
        failure.map_or(Ok(()), Err)
    }

    async fn publish_one(
        &self,
        shared: &SharedHistories,
        slot: &Arc<Slot>,
        mut told: Told,
        leads: bool,
    ) -> Result<Told, ClusterError> {
        let (id, failures) = (slot.document.id(), slot.failures());
        if leads {
            self.publish_code(shared, &slot.history).await?;
        }
        let mut news = slot.news(&shared.get(&id), &told, &failures, leads);
        while let Some(new) = news.take() {
            if !shared.write(&id, &new).await? {
                news = slot.news(&shared.read(&id).await?, &told, &failures, leads);
            }
        }
        let published = shared.get(&id);
        let own = published.entry.as_ref().filter(|entry| slot.is_subject_of(entry));
        told.entry = own.map(|entry| (entry.revision.clone(), entry.document)).or(told.entry);
        Ok(Told { failures, ..told })
    }

    async fn publish_code(&self, shared: &SharedHistories, history: &History) -> Result<(), ClusterError> {
        for pin in history.current.iter().chain(&history.previous) {
            if !matches!(pin.provenance, Provenance::Registry { .. }) && !shared.code.has(pin.code) {
                let (store, digest) = (self.store.clone(), pin.code);
                shared.code.put(digest, blocking(move || store.blob(digest)).await).await?;
            }
        }
        Ok(())
    }

    /// The history that the cluster has for the `candidate`, which another process may have given its verdict on.
    pub(super) fn published_history(&self, plugin: &PluginId, candidate: &Candidate) -> Option<History> {
        let published = self.histories.as_ref()?.get(plugin);
        let entry = published
            .entry
            .as_ref()
            .filter(|entry| entry.is_for(&candidate.pin.revision, candidate.document));
        entry.map(|entry| entry.history.clone())
    }
}

pub(super) type ToldOfEach = HashMap<PluginId, Told>;
