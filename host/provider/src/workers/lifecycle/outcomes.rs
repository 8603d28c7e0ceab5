//! Makes an outcome final, and records it. No pod is deleted before its record is written.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use hodei_k8s_cluster::{ClusterError, ClusterErrorKind};
use hodei_k8s_core::{lifecycle::after_finishing, object::names, status::PodFacts};
use jiff::Timestamp;

use super::{Lifecycle, WorkerLock, patch_rights::Patching};
use crate::{
    Outcome, ProviderError, Reason, WorkerId,
    workers::{
        table::Record,
        tracker::{RETRY_FOR, annotation_patch},
    },
};

const REMOVALS: usize = 16;

impl Lifecycle {
    /// Makes `outcome` final, unless the pod has changed since `facts`. Either way the table is then up to date.
    ///
    /// Where the pod is gone or can't be patched, the record decides. A pod that `must_stop` is then deleted first.
    pub(super) async fn commit(
        &self,
        held: &WorkerLock,
        facts: &PodFacts,
        outcome: &Outcome,
        must_stop: bool,
    ) -> Result<(), ClusterError> {
        // A job that is destroyed while a sidecar finishes has written its result already.
        let outcome = &match outcome.reason {
            Reason::Destroyed => facts.with_result(outcome.clone()),
            _ => outcome.clone(),
        };
        if !facts.gone && self.patch_rights.known(&facts.namespace).is_none_or(|it| it == Patching::Allowed) {
            match self.tracker.patch(facts, annotation_patch(names::OUTCOME, Some(outcome))).await {
                Err(error) if error.kind() == ClusterErrorKind::Rbac => {
                    self.patch_rights.note(&facts.namespace, Patching::Forbidden)
                }
                Ok(true) => {
                    self.patch_rights.note(&facts.namespace, Patching::Allowed);
                    // If this fails, it is tried again before the pod is deleted.
                    return self.tracker.record_ending(facts, outcome, RETRY_FOR).await.or(Ok(()));
                }
                result => return result.map(drop),
            }
        }
        if must_stop && !facts.is_deleted() {
            if !self.remove_pod(facts, outcome, Some(&facts.version)).await? {
                return Ok(());
            }
        } else {
            self.tracker.record_ending(facts, outcome, Duration::MAX).await?;
        }
        self.tracker.update(held.id, |it| {
            _ = Arc::make_mut(&mut it.facts).outcome.get_or_insert_with(|| outcome.clone())
        });
        Ok(())
    }

    /// Records the ending and deletes the pod, if it still has any `version`. Says whether this call did.
    pub(super) async fn remove_pod(
        &self,
        facts: &PodFacts,
        outcome: &Outcome,
        version: Option<&str>,
    ) -> Result<bool, ClusterError> {
        match self.tracker.record_ending(facts, outcome, Duration::MAX).await {
            // A job that has to stop doesn't wait for Events to work again.
            Err(error) if facts.has_ended_itself() => Err(error),
            _ => self.tracker.delete(facts, version).await,
        }
    }

    /// Unless some process leads, removes the pods that have outlived their time to live.
    pub async fn remove_expired(self: &Arc<Self>) -> Result<Vec<WorkerId>, ProviderError> {
        self.tracker.await_all_first_statuses().await;
        let is_expired = |record: &&Record| {
            let (facts, settings) = (&record.facts, &self.runtime.settings);
            let is_due = |outcome| Timestamp::now() >= after_finishing(facts, settings.time_to_live(outcome));
            !facts.is_foreign()
                && !facts.is_deleted()
                && facts.has_ended_itself()
                && record.status.state.outcome().is_some_and(is_due)
        };
        let expired: Vec<_> =
            self.tracker.table().records().filter(is_expired).map(|record| record.id).collect();
        if let Ok(shared) = &self.tracker.leadership.shared
            && !expired.is_empty()
            && shared.has_leader().await?
        {
            return Ok(Vec::new());
        }
        let removals: Vec<_> = expired.iter().map(|id| self.destroy(*id, None, None)).collect();
        let results: Vec<_> = stream::iter(removals).buffer_unordered(REMOVALS).collect().await;
        results.into_iter().collect::<Result<(), _>>().map(|()| expired)
    }
}
