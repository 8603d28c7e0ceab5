//! Ends a worker on request. The outcome is written first, so that a crash can't make it `Gone`.

use std::sync::Arc;

use hodei_k8s_core::{lifecycle::destroyed_by, status::record::Cancellation};

use super::{Lifecycle, WorkerLock, check_deadline};
use crate::{
    Outcome, ProviderError, WorkerId,
    workers::{TenantScope, table::PROPAGATION},
};

impl Lifecycle {
    pub async fn destroy(
        self: &Arc<Self>,
        id: WorkerId,
        scope: Option<&TenantScope>,
        caller: Option<&str>,
    ) -> Result<(), ProviderError> {
        let turn = self.tracker.turn_of(scope.filter(|_| self.tracker.facts_in(id, scope).is_none())).await?;
        let (lifecycle, scope, outcome) = (self.clone(), scope.cloned(), destroyed_by(caller));
        self.runtime
            .tasks
            .finish(async move {
                let scope = scope.as_ref();
                lifecycle.tracker.search(id, scope).await?;
                drop(turn);
                if lifecycle.tracker.facts_in(id, scope).is_none() {
                    lifecycle.cancel(id, scope).await?;
                }
                if lifecycle.tracker.facts_in(id, scope).is_some() {
                    let held = lifecycle.locks.lock(id).await;
                    lifecycle.end(&held, outcome).await?;
                }
                Ok(())
            })
            .await
    }

    /// Stops the creates of an id that has no pod, wherever they are.
    ///
    /// A create writes its pod, then looks for a cancellation, and only then writes the Secret or lifts the gate
    /// that holds the pod back. This writes the cancellation, waits for it to spread, and then looks for a pod. So one of
    /// the two finds the other.
    async fn cancel(&self, id: WorkerId, scope: Option<&TenantScope>) -> Result<(), ProviderError> {
        self.tracker.record_cancellation(id, scope).await?;
        tokio::time::sleep(PROPAGATION).await;
        for pod in self.tracker.search_pods(id, scope).await? {
            if self.tracker.facts(id).is_none()
                && !pod.is_deleted()
                && self.tracker.table().is_cancelled(id, &pod.tenant)
            {
                self.tracker.remove_late_copy(pod, Some(Cancellation::outcome())).await?;
            }
        }
        Ok(())
    }

    /// Destroys what a create that failed has left, or may yet leave.
    pub async fn discard(self: &Arc<Self>, id: WorkerId) -> Result<(), ProviderError> {
        let has_left_any = self.tracker.table().may_have_pod(id);
        if has_left_any { self.destroy(id, None, None).await } else { Ok(()) }
    }

    /// Deletes the worker's pod. It ends as `outcome`, unless it has ended or is going already.
    pub(in crate::workers) async fn end(
        &self,
        held: &WorkerLock,
        outcome: Outcome,
    ) -> Result<(), ProviderError> {
        self.tracker.adopt(held.id);
        let deadline = self.deadline();
        loop {
            self.reconcile(held).await?;
            let state =
                self.tracker.table().get(held.id).map(|record| (record.facts.clone(), record.outcome()));
            match state.filter(|(facts, _)| !facts.is_deleted()) {
                None => return Ok(()),
                Some((facts, Some(ended))) => _ = self.remove_pod(&facts, &ended, None).await?,
                Some((facts, None)) => self.commit(held, &facts, &outcome, true).await?,
            }
            check_deadline(held.id, deadline)?;
        }
    }
}
