//! The handle to warm pools.

use std::sync::Arc;

use futures::FutureExt;

use crate::{
    Claim, Name, PlannedDisruption, PoolId, PoolStatus, ProviderError, Secret, Timestamp, WorkerId,
    pools::PoolManager, runtime::AuditEntry,
};

/// A provider's warm pools. It is cheap to clone.
#[derive(Clone)]
pub struct Pools(pub(crate) Arc<PoolManager>, pub(crate) Option<Arc<str>>);

impl Pools {
    /// Sets what is asked for each new worker's token. Until this is called, only pools with `warmWhen: Ready` make workers.
    ///
    /// `None` is for an agent that needs no token. An error, or no answer within `api.timeout`, backs the pool off.
    pub fn supply_tokens<F>(&self, source: impl Fn(PoolId, WorkerId) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Option<Secret>, String>> + Send + 'static,
    {
        self.0.set_token_source(Arc::new(move |pool, worker| source(pool, worker).boxed()));
    }

    /// Hands a worker that is ready and idle to this caller alone or, if there is none, creates one for it.
    ///
    /// If the future is dropped, a worker that it has won meanwhile is released.
    pub async fn claim(&self, pool: &PoolId) -> Result<Claim, ProviderError> {
        self.audited(pool, self.0.claim(pool)).await
    }

    /// As [`claim`](Self::claim), with an id of your own. Repeating it, in any process, gives the same worker.
    ///
    /// If you never hear the answer, the claim stands: repeat it, or [`withdraw`](Self::withdraw) it.
    pub async fn claim_as(&self, pool: &PoolId, id: Name) -> Result<Claim, ProviderError> {
        self.audited(pool, self.0.claim_as(pool, id)).await
    }

    async fn audited(
        &self,
        pool: &PoolId,
        claim: impl Future<Output = Result<Claim, ProviderError>>,
    ) -> Result<Claim, ProviderError> {
        let (who, tenant, pool) = (self.1.as_deref(), Some(&pool.tenant), Some(&pool.name));
        let pending = AuditEntry { who, tenant, pool, ..AuditEntry::default() }.pending("claim");
        let result = claim.await;
        let (worker, claim) = result.as_ref().ok().map(|claim| (claim.worker.worker_id, &claim.id)).unzip();
        AuditEntry { worker, claim, ..pending.into_entry() }.log_result("claim", result.as_ref().err());
        result
    }

    async fn end_claim(&self, workers: Vec<WorkerId>, claim: &Name) -> Result<(), ProviderError> {
        let facts = workers.first().and_then(|id| self.0.tracker.facts(*id));
        let (tenant, pool) = facts.as_ref().map(|facts| (&facts.tenant, facts.marks.pool.as_ref())).unzip();
        let (who, worker) = (self.1.as_deref(), workers.first().copied());
        let entry = AuditEntry {
            who,
            tenant,
            pool: pool.flatten(),
            worker,
            claim: Some(claim),
            ..AuditEntry::default()
        };
        entry.around("release", self.0.release(workers, claim)).await
    }

    /// The pool's claims whose workers haven't ended, oldest first.
    pub fn claims(&self, pool: &PoolId) -> Vec<Claim> {
        self.0.claims(pool).into_iter().map(|(_, claim)| claim).collect()
    }

    /// Releases each of the pool's claims that `is_wanted` disowns, and returns those. It is also told when each was made.
    pub async fn remove_disowned(
        &self,
        pool: &PoolId,
        mut is_wanted: impl FnMut(&Claim, Timestamp) -> bool,
    ) -> Result<Vec<Claim>, ProviderError> {
        let all = self.0.claims(pool).into_iter();
        let disowned: Vec<_> =
            all.filter(|(at, claim)| !is_wanted(claim, *at)).map(|(_, claim)| claim).collect();
        for claim in &disowned {
            self.release(claim).await?;
        }
        Ok(disowned)
    }

    /// Ends a claim. The worker is destroyed, unless its pool has `reuse`. A claim that is over is no error.
    pub async fn release(&self, claim: &Claim) -> Result<(), ProviderError> {
        if claim.worker.provider_id != self.0.runtime.id {
            return Err(ProviderError::NotFound(claim.worker.worker_id));
        }
        self.end_claim(vec![claim.worker.worker_id], &claim.id).await
    }

    /// Releases whichever of the pool's workers were claimed with this id. It is no error if none was.
    pub async fn withdraw(&self, pool: &PoolId, id: &Name) -> Result<(), ProviderError> {
        self.end_claim(self.0.withdrawn_holders(pool, id).await?, id).await
    }

    /// How each pool is doing.
    pub async fn statuses(&self) -> Vec<PoolStatus> {
        self.0.inspected_statuses(None).await
    }

    /// Each worker that is due or draining, with its next step or what holds it back. Nothing is written.
    pub async fn plan(&self) -> Vec<PlannedDisruption> {
        self.0.preview(None).await
    }
}
