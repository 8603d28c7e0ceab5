//! Makes an outcome final, and clears the pod away. No pod is deleted before its record is written.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use hodei_k8s_cluster::{ClusterError, ClusterErrorKind};
use hodei_k8s_core::{
    pod::names,
    status::{NodeHealth, PodFacts},
};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::{
    Fleet,
    disruption::noting,
    events::RETRY_FOR,
    locks::Held,
    settle::{Next, Seen},
};
use crate::{Outcome, ProviderError, Reason, WorkerId};

/// How long sidecars may outlive their worker.
const SIDECAR_GRACE: Duration = Duration::from_secs(10);
/// How long a refused right to patch is taken to stay refused.
const UNPATCHABLE_FOR: Duration = Duration::from_mins(1);
const REMOVALS: usize = 16;

fn after(facts: &PodFacts, time: Duration) -> Timestamp {
    facts.finished_at().unwrap_or(facts.created).checked_add(time).unwrap_or(Timestamp::MAX)
}

impl Fleet {
    /// Makes `outcome` final, unless the pod has changed since `facts`. Either way the table is then up to date.
    ///
    /// Where the pod is gone or can't be patched, the record decides. A pod that `must_stop` is then deleted first.
    pub(super) async fn commit(
        self: &Arc<Self>,
        held: &Held,
        facts: &PodFacts,
        outcome: &Outcome,
        must_stop: bool,
    ) -> Result<(), ClusterError> {
        let refused = self.table.lock().unpatchable.get(&facts.namespace).copied();
        if !facts.gone && refused.is_none_or(|at| at.elapsed() > UNPATCHABLE_FOR) {
            match self.patch(facts, noting(names::OUTCOME, Some(outcome))).await {
                Err(error) if error.kind() == ClusterErrorKind::Rbac => {
                    self.table.lock().unpatchable.insert(facts.namespace.clone(), Instant::now());
                }
                // If this fails, it is tried again before the pod is deleted.
                Ok(true) => return self.record_ending(facts, outcome, RETRY_FOR).await.or(Ok(())),
                result => return result.map(drop),
            }
        }
        if must_stop && !facts.is_going() {
            if !self.remove_pod(facts, outcome, Some(&facts.version)).await? {
                return Ok(());
            }
        } else {
            self.record_ending(facts, outcome, Duration::MAX).await?;
        }
        if let Some(record) = self.table.lock().get_mut(held.id) {
            Arc::make_mut(&mut record.facts).outcome.get_or_insert_with(|| outcome.clone());
        }
        Ok(())
    }

    /// Records the ending and deletes the pod, if it still has any `version`. Says whether this call did.
    pub(super) async fn remove_pod(
        self: &Arc<Self>,
        facts: &PodFacts,
        outcome: &Outcome,
        version: Option<&str>,
    ) -> Result<bool, ClusterError> {
        match self.record_ending(facts, outcome, Duration::MAX).await {
            // A job that has to stop doesn't wait for Events to work again.
            Err(error) if facts.has_ended_itself() => Err(error),
            _ => self.delete(facts, version).await,
        }
    }

    fn time_to_live(&self, outcome: &Outcome) -> Duration {
        let provider = &self.plugins.provider;
        let seconds = provider.ttl_seconds_after_failed.filter(|_| outcome.is_failure());
        Duration::from_secs(seconds.unwrap_or(provider.ttl_seconds_after_finished).into())
    }

    /// Deletes the pod of a worker that has ended: at once if it might still run, else after its time to live.
    pub(super) async fn clear_away(
        self: &Arc<Self>,
        held: &Held,
        seen: &Seen,
        ended: &Outcome,
    ) -> Result<Next, ClusterError> {
        let facts = &seen.facts;
        if facts.gone {
            self.table.lock().retire(held.id);
        } else if facts.is_going() && matches!(seen.node, NodeHealth::Silent(_)) {
            // Its node may never confirm the deletion.
            self.table.lock().release(held.id);
        }
        if facts.is_going() && seen.is_ours {
            self.record_ending(facts, ended, Duration::MAX).await?;
        }
        if facts.is_going() || !seen.is_ours {
            return Ok(Next::Wait(None));
        }
        let ttl =
            if self.plugins.asked().config.keeps_pods() { Duration::MAX } else { self.time_to_live(ended) };
        let is_kept = facts.has_ended_itself() && ended.reason != Reason::Destroyed;
        if !is_kept || Timestamp::now() >= after(facts, ttl) {
            return self.remove_pod(facts, ended, Some(&facts.version)).await.map(|_| Next::Again);
        }
        if !facts.is_finished() && Timestamp::now() < after(facts, SIDECAR_GRACE) {
            return Ok(Next::Wait(Some(after(facts, ttl.min(SIDECAR_GRACE)))));
        }
        // A deadline stops the sidecars and, unlike a deletion, leaves the logs.
        if !facts.is_finished() && !self.table.lock().unpatchable.contains_key(&facts.namespace) {
            self.patch(facts, json!({"spec": {"activeDeadlineSeconds": 1}})).await?;
        }
        Ok(Next::Wait(Some(after(facts, ttl))))
    }

    /// Unless some process leads, removes the pods that have outlived their time to live.
    pub async fn remove_expired(self: &Arc<Self>) -> Result<Vec<WorkerId>, ProviderError> {
        self.await_all_first_statuses().await;
        let is_expired = |record: &&super::table::Record| {
            let (facts, outcome) = (&record.facts, record.status.state.outcome());
            let is_due = |outcome| {
                facts.has_ended_itself() && Timestamp::now() >= after(facts, self.time_to_live(outcome))
            };
            !facts.is_going() && outcome.is_some_and(is_due)
        };
        let expired: Vec<_> =
            self.table.lock().records().filter(is_expired).map(|record| record.id).collect();
        if let Some(shared) = self.shared().filter(|_| !expired.is_empty())
            && shared.has_leader().await?
        {
            return Ok(Vec::new());
        }
        let removals: Vec<_> = expired.iter().map(|id| self.destroy(*id, None)).collect();
        let results: Vec<_> = stream::iter(removals).buffer_unordered(REMOVALS).collect().await;
        results.into_iter().collect::<Result<(), _>>().map(|()| expired)
    }
}
