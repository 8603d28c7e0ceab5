//! Makes a pool's workers, with tokens from the embedder.

use std::sync::Arc;

use hodei_k8s_core::{
    marks::{self, ClaimMark},
    pool::{Member, PoolPatch},
    replicas::PoolLimit,
    tenant::EffectiveTenant,
    text,
};

use super::{PoolManager, snapshot::inputs};
use crate::runtime::AuditEntry;
use crate::{
    ProviderError, Secret, WorkerId, WorkerPool,
    pipeline::{Purpose, Wanted},
    policy::DesiredState,
};

pub(super) const NO_TOKENS: &str = "nothing supplies its workers' tokens: call `Pools::supply_tokens`, or set `warmWhen: Ready` if they need none";

/// Counts a worker among its pool's from before its pod is written.
pub(super) struct PendingWorker {
    manager: Arc<PoolManager>,
    pub id: WorkerId,
    pub replaces: Option<WorkerId>,
}

impl Drop for PendingWorker {
    fn drop(&mut self) {
        self.manager.cache.lock().pending.remove(&self.id);
        self.manager.tracker.pools_changed.notify_one();
    }
}

impl PoolManager {
    /// Counts as many of the `wanted` workers among the pool's as its `max` leaves room for, in order.
    pub(super) fn admit(
        self: &Arc<Self>,
        pool: &WorkerPool,
        tenant: &EffectiveTenant,
        wanted: impl IntoIterator<Item = Member>,
    ) -> Vec<PendingWorker> {
        let (limit, mut cache) = (PoolLimit::of(pool), self.cache.lock());
        let table = self.tracker.table();
        let mut members = table.pool_members(tenant, &pool.name);
        let pending = cache.pending.values().filter(|member| member.pool.as_ref() == Some(&limit.pool));
        members.extend(pending.map(|member| member.id).filter(|id| table.get(*id).is_none()));
        drop(table);
        let count = |member: Member| {
            let pending = PendingWorker { manager: self.clone(), id: member.id, replaces: member.replaces };
            cache.pending.insert(member.id, member);
            pending
        };
        wanted.into_iter().take_while(|member| limit.admit(&mut members, member.id)).map(count).collect()
    }
}

impl PendingWorker {
    pub async fn create(
        &self,
        desired: &DesiredState,
        pool: &WorkerPool,
        claim: Option<ClaimMark>,
        node: Option<&str>,
    ) -> Result<(), ProviderError> {
        let (creator, token) = (&self.manager.creator, tokio::sync::OnceCell::new());
        let attempt = || async {
            let mut spec = pool.template.request(self.id, &pool.tenant);
            let how = (Purpose::Real, Wanted::PodAndDraft);
            let mut prepared = creator.pipeline.prepare(&spec, |tenant| creator.view(tenant), how).await?;
            if let Some((mut origin, signature)) = prepared.origin.take() {
                origin.replaces = self.replaces;
                let inputs = inputs(marks::inputs(&desired.config, pool, &prepared.tenant), &signature);
                PoolPatch { pool, origin, inputs, claim: claim.clone(), node }
                    .apply(&mut prepared.pod, &prepared.tenant);
            }
            prepared.pool = Some(PoolLimit::of(pool));
            spec.token = token.get_or_try_init(|| self.token(pool)).await?.clone();
            creator.create_from(&spec, async { Ok(prepared) }, false).await
        };
        let result = creator.pipeline.within_limit_ranges(&pool.tenant, attempt).await;
        let entry = AuditEntry {
            who: Some("its pool"),
            tenant: Some(&pool.tenant),
            worker: Some(self.id),
            pool: Some(&pool.name),
            ..AuditEntry::default()
        };
        entry.log_result("create", result.as_ref().err());
        if let Err(error) = &result {
            creator.pipeline.policies.count_refusal(&pool.tenant, error);
            // Nobody will repeat this request, so a pod without its Secret would only wait for its time-out.
            let (id, lifecycle) = (self.id, self.manager.lifecycle.clone());
            self.manager.runtime.tasks.spawn(async move { _ = lifecycle.discard(id).await });
        }
        result
    }

    async fn token(&self, pool: &WorkerPool) -> Result<Option<Secret>, ProviderError> {
        let source = self.manager.tokens.lock().clone();
        if source.is_none() && !pool.needs_tokens() {
            return Ok(None);
        }
        let pool = pool.id();
        let source =
            source.ok_or_else(|| ProviderError::InvalidConfig(vec![format!("pool {pool}: {NO_TOKENS}")]))?;
        let token =
            tokio::time::timeout(self.manager.runtime.settings.api.timeout, source(pool, self.id)).await;
        let token = token.unwrap_or_else(|_| Err("there was no answer within `api.timeout`".into()));
        token.map_err(|why| ProviderError::NoToken(text::message(&why)))
    }
}
