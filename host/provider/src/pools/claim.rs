//! Claims and releases.

use std::{sync::Arc, time::Duration};

use hodei_k8s_core::{
    marks::ClaimMark,
    pool::{Member, Phase},
    replicas::PoolLimit,
    status::PodFacts,
    tenant::EffectiveTenant,
    text::suggest,
};
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::PoolManager;
use crate::{
    Claim, Name, PoolId, ProviderError, WorkerHandle, WorkerId, WorkerPool, WorkerState, policy::DesiredState,
};

/// The pause between tries to undo a claim whose caller never heard of it.
const UNDO_PAUSE: Duration = Duration::from_secs(2);

/// The most steps that a named claim takes. Alone it takes two, and a repeat in another process adds some.
const ROUNDS: u32 = 20;

fn find<'a>(desired: &'a DesiredState, id: &PoolId) -> Result<&'a WorkerPool, ProviderError> {
    let unknown = || {
        // Other tenants' pools are none of the caller's business.
        let own = desired
            .pools()
            .filter(|(other, _)| other.tenant == id.tenant)
            .map(|(other, _)| other.name.as_str());
        ProviderError::UnknownPool(format!(
            "tenant {} has no pool `{}`; {}",
            id.tenant,
            id.name,
            suggest(id.name.as_str(), own)
        ))
    };
    desired.pool(id).ok_or_else(unknown)?.map_err(|flaw| ProviderError::InvalidConfig(vec![flaw.clone()]))
}

fn is_tentative(facts: &PodFacts) -> bool {
    facts.marks.claim.as_ref().is_some_and(|mark| mark.is_tentative)
}

impl PoolManager {
    pub async fn claim(self: &Arc<Self>, pool: &PoolId) -> Result<Claim, ProviderError> {
        self.runtime.tasks.check_running()?;
        let (manager, pool, (reply, answer)) = (self.clone(), pool.clone(), oneshot::channel());
        // Dropped with the channel unless the caller takes it, so that no worker stays claimed by nobody.
        struct Unreceived(Arc<PoolManager>, Option<Claim>);
        impl Drop for Unreceived {
            fn drop(&mut self) {
                self.1.take().into_iter().for_each(|claim| self.0.undo(claim.worker.worker_id, claim.id));
            }
        }
        let claiming = async move {
            let result = manager.counted(&pool, manager.claim_once(&pool, Name::random(), None).await);
            let _ = reply.send(result.map(|claim| Unreceived(manager, Some(claim))));
            Ok(())
        };
        self.runtime.tasks.finish(claiming).await?;
        answer.await.map_err(|_| ProviderError::ShutDown)??.1.take().ok_or(ProviderError::ShutDown)
    }

    /// The claim that the worker with these facts has, or had.
    fn claim_on(&self, facts: &PodFacts) -> Option<Claim> {
        let mark = facts.marks.claim.as_ref()?;
        let worker = WorkerHandle::new(facts.id?, self.runtime.id.clone());
        Some(Claim { id: mark.id.parse().ok()?, worker, was_warm: !mark.is_cold })
    }

    /// The pool's workers that have a claim, and haven't ended.
    pub(super) fn live_holders(&self, pool: &PoolId) -> impl Iterator<Item = Arc<PodFacts>> + use<> {
        self.lifecycle.claimed(pool).into_iter().filter(|facts| facts.outcome.is_none() && !facts.gone)
    }

    /// The pool's claims whose workers haven't ended, each with its time, oldest first.
    pub fn claims(&self, pool: &PoolId) -> Vec<(Timestamp, Claim)> {
        let live = self.live_holders(pool);
        let mut all: Vec<_> =
            live.filter_map(|facts| Some((facts.marks.claim.as_ref()?.at, self.claim_on(&facts)?))).collect();
        all.sort_by_key(|(at, claim)| (*at, claim.worker.worker_id));
        all
    }

    /// A claim that its caller may repeat. It goes on if the caller gives up, so that the repeat finds its worker.
    ///
    /// A worker is first won tentatively, and is confirmed only by someone who has then read that it is the only one.
    /// Confirming it and giving it up are both conditional writes to its pod, so at most one is ever confirmed.
    pub async fn claim_as(self: &Arc<Self>, pool: &PoolId, id: Name) -> Result<Claim, ProviderError> {
        let (manager, pool, asked) = (self.clone(), pool.clone(), Timestamp::now());
        // Taken here, so that a `withdraw` that follows can't come first.
        let held = self.claiming.lock((pool.clone(), id.clone())).await;
        self.withdrawals.lock().remove(&pool, &id);
        let claiming = async move {
            let _held = held;
            for _ in 0..ROUNDS {
                let mut holders = manager.lifecycle.claimed_as(&pool, &id).await?;
                // Nobody has been told of one that ended before it was confirmed.
                holders.retain(|facts| !(is_tentative(facts) && (facts.gone || facts.outcome.is_some())));
                holders.sort_by_key(|facts| (is_tentative(facts), facts.outcome.is_some(), facts.id));
                let Some((first, others)) = holders.split_first() else {
                    manager.counted(&pool, manager.claim_once(&pool, id.clone(), Some(asked)).await)?;
                    continue;
                };
                for other in others.iter().filter(|other| is_tentative(other)) {
                    manager.lifecycle.drop_duplicate_claim(other).await?;
                }
                let is_settled = !is_tentative(first)
                    || (others.is_empty() && manager.lifecycle.confirm_claim(first).await?);
                if let Some(claim) = manager.claim_on(first).filter(|_| is_settled) {
                    return Ok(claim);
                }
            }
            Err(ProviderError::Overloaded(format!(
                "claim {id} is being made by another process too: try again"
            )))
        };
        self.runtime.tasks.finish(claiming).await
    }

    /// The workers with a claim that is being withdrawn, once this process is no longer making it.
    ///
    /// If none is confirmed, another replica may still be making it. It is then released when it lands.
    pub async fn withdrawn_holders(&self, pool: &PoolId, id: &Name) -> Result<Vec<WorkerId>, ProviderError> {
        let at = Timestamp::now();
        let _held = self.claiming.lock((pool.clone(), id.clone())).await;
        let holders = self.lifecycle.claimed_as(pool, id).await?;
        if holders.iter().all(|it| is_tentative(it)) && self.tracker.policies.desired().pool(pool).is_some() {
            self.withdrawals.lock().add(pool, id, at);
        }
        Ok(holders.iter().filter_map(|facts| facts.id).collect())
    }

    fn counted(&self, pool: &PoolId, result: Result<Claim, ProviderError>) -> Result<Claim, ProviderError> {
        let outcome = result.as_ref().map_or("Refused", |claim| if claim.was_warm { "Warm" } else { "Cold" });
        if self.tracker.policies.desired().pool(pool).is_some() {
            let labels = [
                ("tenant", pool.tenant.to_string()),
                ("pool", pool.name.to_string()),
                ("result", outcome.into()),
            ];
            self.runtime.metrics.claims.get_or_create(&labels).inc();
        }
        result
    }

    /// `asked` is set if its caller can repeat the claim. Any other is undone if it fails.
    async fn claim_once(
        self: &Arc<Self>,
        id: &PoolId,
        name: Name,
        asked: Option<Timestamp>,
    ) -> Result<Claim, ProviderError> {
        let (desired, policies) = (self.tracker.policies.desired(), &self.tracker.policies);
        let pool = find(&desired, id)?;
        let policy = policies.get(&id.tenant).ok_or_else(|| policies.unknown_tenant(&id.tenant))?;
        let is_undone = asked.is_none();
        let mark = ClaimMark {
            id: name.to_string(),
            at: Timestamp::now(),
            is_cold: false,
            is_tentative: !is_undone,
            asked,
        };
        let claim = |worker, was_warm| Claim {
            id: name.clone(),
            worker: WorkerHandle::new(worker, self.runtime.id.clone()),
            was_warm,
        };
        let mut tried = Vec::new();
        while let Some(worker) = self.pick_warm(pool, &policy.tenant, &tried) {
            let is_won = self.lifecycle.claim(worker, pool, &mark).await;
            self.cache.lock().being_claimed.remove(&worker);
            // The patch may have landed, whatever went wrong after it.
            if is_won.inspect_err(|_| {
                if is_undone {
                    self.undo(worker, name.clone())
                }
            })? {
                return Ok(claim(worker, true));
            }
            tried.push(worker);
        }
        let new = Member::pending(WorkerId::random(), id.clone(), Phase::Busy, None, Timestamp::now());
        let full = || ProviderError::OverQuota(PoolLimit::of(pool).refusal());
        let pending = self.admit(pool, &policy.tenant, [new]).pop().ok_or_else(full)?;
        pending.create(&desired, pool, Some(ClaimMark { is_cold: true, ..mark.clone() }), None).await?;
        Ok(claim(pending.id, false))
    }

    /// A warm worker that no other claim here is trying for: the oldest, of those that haven't drifted if there are any.
    fn pick_warm(&self, pool: &WorkerPool, tenant: &EffectiveTenant, tried: &[WorkerId]) -> Option<WorkerId> {
        let (now, mut cache) = (Timestamp::now(), self.cache.lock());
        let table = self.tracker.table();
        let open = table.of_tenant(tenant).filter(|record| {
            record.facts.marks.pool.as_ref() == Some(&pool.name)
                && record.status.state == WorkerState::Ready
                && !(tried.contains(&record.id) || cache.being_claimed.contains(&record.id))
                && Member::of(&record.facts, &record.status).is_some_and(|member| member.is_warm(now))
        });
        let rank = |facts: &PodFacts| {
            (
                facts.marks.drift.as_ref().is_some_and(|drift| !drift.fields.is_empty()),
                facts.created,
                facts.id,
            )
        };
        let id = open.min_by_key(|record| rank(&record.facts))?.id;
        cache.being_claimed.insert(id);
        Some(id)
    }

    fn undo(&self, worker: WorkerId, claim: Name) {
        let lifecycle = self.lifecycle.clone();
        self.runtime.tasks.spawn(async move {
            while lifecycle
                .release(worker, claim.as_str(), false)
                .await
                .is_err_and(|error| error.is_retryable())
            {
                tokio::time::sleep(UNDO_PAUSE).await;
            }
        });
    }

    pub async fn release(&self, workers: Vec<WorkerId>, claim: &Name) -> Result<(), ProviderError> {
        let (lifecycle, claim) = (self.lifecycle.clone(), claim.clone());
        let releasing = async move {
            for worker in workers {
                lifecycle.release(worker, claim.as_str(), true).await?;
            }
            Ok(())
        };
        self.runtime.tasks.finish(releasing).await
    }
}
