//! Ends a worker on request. The outcome is written first, so that a crash can't make it `Gone`.

use std::sync::Arc;

use hodei_k8s_core::status::record::Cancellation;
use tokio::time::Instant;

use super::{Fleet, TenantScope, locks::Held, table::PROPAGATION};
use crate::{Outcome, ProviderError, Reason, WorkerId};

pub(super) fn destroyed() -> Outcome {
    Outcome::new(Reason::Destroyed, "The control plane destroyed the worker")
}

impl Fleet {
    pub async fn destroy(
        self: &Arc<Self>,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Result<(), ProviderError> {
        let turn = self.turn_of(scope.filter(|_| self.facts_in(id, scope).is_none())).await?;
        let (fleet, scope) = (self.clone(), scope.cloned());
        self.finish(async move {
            let scope = scope.as_ref();
            fleet.search(id, scope).await?;
            drop(turn);
            if fleet.facts_in(id, scope).is_none() {
                fleet.cancel(id, scope).await?;
            }
            if fleet.facts_in(id, scope).is_some() {
                let held = fleet.locks.lock(id).await;
                fleet.end(&held, destroyed()).await?;
            }
            Ok(())
        })
        .await
    }

    /// Stops the creates of an id that has no pod, wherever they are.
    ///
    /// A create writes its pod, then looks for a cancellation, and only then writes the Secret without which the
    /// pod can't start. This writes the cancellation, waits for it to spread, and then looks for a pod. So one of
    /// the two finds the other.
    async fn cancel(
        self: &Arc<Self>,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Result<(), ProviderError> {
        self.record_cancellation(id, scope).await?;
        tokio::time::sleep(PROPAGATION).await;
        for pod in self.search_pods(id, scope).await? {
            if self.facts(id).is_none() && !pod.is_going() && self.table.lock().is_cancelled(id, &pod.tenant)
            {
                self.remove_late_copy(&pod, Some(Cancellation::outcome())).await?;
            }
        }
        Ok(())
    }

    /// Destroys what a create that failed has left, or may yet leave.
    pub async fn discard(self: &Arc<Self>, id: WorkerId) -> Result<(), ProviderError> {
        let has_left_any = self.table.lock().may_have_pod(id);
        if has_left_any { self.destroy(id, None).await } else { Ok(()) }
    }

    /// Deletes the worker's pod. It ends as `outcome`, unless it has ended or is going already.
    pub(super) async fn end(self: &Arc<Self>, held: &Held, outcome: Outcome) -> Result<(), ProviderError> {
        self.adopt(held.id);
        let deadline = self.deadline();
        loop {
            self.settle(held).await?;
            let standing =
                self.table.lock().get(held.id).map(|record| (record.facts.clone(), record.outcome()));
            match standing.filter(|(facts, _)| !facts.is_going()) {
                None => return Ok(()),
                Some((facts, Some(ended))) => _ = self.remove_pod(&facts, &ended, None).await?,
                Some((facts, None)) => self.commit(held, &facts, &outcome, true).await?,
            }
            check_deadline(held.id, deadline)?;
        }
    }

    /// Until when a write is tried again on a pod that keeps changing.
    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.write_time() * 2
    }

    /// The longest that one write takes.
    pub fn write_time(&self) -> std::time::Duration {
        self.plugins.provider.api.retry_for + self.plugins.provider.api.timeout
    }
}

pub(super) fn check_deadline(id: WorkerId, deadline: Instant) -> Result<(), ProviderError> {
    let late = || ProviderError::Overloaded(format!("the pod of worker {id} keeps changing: try again"));
    (Instant::now() < deadline).then_some(()).ok_or_else(late)
}
