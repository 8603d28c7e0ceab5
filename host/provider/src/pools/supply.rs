//! Makes a pool's workers, with tokens from the embedder.

use std::sync::Arc;

use hodei_k8s_core::{
    pool::{self, ClaimMark, Enlistment, Member},
    text,
};

use super::{Keeper, survey::inputs};
use crate::{
    PoolId, ProviderError, WorkerId, WorkerPool,
    plugins::Asked,
    render::{self, Purpose, Reach},
};

pub(super) const NO_TOKENS: &str = "nothing supplies its workers' tokens: call `Pools::supply_tokens`";

/// Counts a worker among its pool's from before its pod is written.
pub(super) struct Coming {
    keeper: Arc<Keeper>,
    pub id: WorkerId,
    replaces: Option<WorkerId>,
}

impl Drop for Coming {
    fn drop(&mut self) {
        self.keeper.memory.lock().coming.remove(&self.id);
        self.keeper.fleet.stirred.notify_one();
    }
}

impl Coming {
    /// `memory` is the keeper's own.
    pub fn new(keeper: &Arc<Keeper>, memory: &mut super::keeper::Memory, member: Member) -> Self {
        let coming = Self { keeper: keeper.clone(), id: member.id, replaces: member.replaces };
        memory.coming.insert(member.id, member);
        coming
    }

    pub async fn create(
        &self,
        asked: &Asked,
        pool: &WorkerPool,
        claim: Option<ClaimMark>,
        node: Option<&str>,
    ) -> Result<(), ProviderError> {
        let (fleet, token) = (&self.keeper.fleet, tokio::sync::OnceCell::new());
        let attempt = || async {
            let mut spec = pool.template.request(self.id, &pool.tenant);
            let how = (Purpose::Real, Reach::PodAndDraft);
            let mut prepared =
                render::prepare(&fleet.plugins, &spec, |tenant| fleet.view(tenant), how).await?;
            if let Some((mut making, signature)) = prepared.making.take() {
                making.replaces = self.replaces;
                let inputs = inputs(pool::inputs(&asked.config, pool, &prepared.tenant), &signature);
                Enlistment { pool, making, inputs, claim: claim.clone(), node }
                    .apply(&mut prepared.pod, &prepared.tenant);
            }
            spec.token = token.get_or_try_init(|| self.token(pool.id())).await?.clone();
            fleet.create_from(&spec, async { Ok(prepared) }, false).await
        };
        let result = fleet.plugins.within_limit_ranges(&pool.tenant, attempt).await;
        if let Err(error) = &result {
            fleet.plugins.count_refusal(&pool.tenant, error);
            // Nobody will repeat this request, so a pod without its Secret would only wait for its time-out.
            let id = self.id;
            fleet.spawn(|fleet| async move { _ = fleet.discard(id).await });
        }
        result
    }

    async fn token(&self, pool: PoolId) -> Result<Option<crate::Secret>, ProviderError> {
        let source = self.keeper.tokens.lock().clone();
        let source =
            source.ok_or_else(|| ProviderError::InvalidConfig(vec![format!("pool {pool}: {NO_TOKENS}")]))?;
        let token =
            tokio::time::timeout(self.keeper.fleet.plugins.provider.api.timeout, source(pool, self.id)).await;
        let token = token.unwrap_or_else(|_| Err("there was no answer within `api.timeout`".into()));
        token.map_err(|why| ProviderError::NoToken(text::message(&why)))
    }
}
