//! Releases a claim that another replica was still making when it was withdrawn here.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hodei_k8s_core::status::PodFacts;
use jiff::Timestamp;
use tokio::time::sleep;

use super::PoolManager;
use crate::{Name, PoolId, ProviderError};

const TICK: Duration = Duration::from_millis(500);
/// Longer than a claim takes when each of its calls is repeated for as long as it may be.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);
const MAX_PER_POOL: usize = 10_000;

/// The claims that were withdrawn before any worker was confirmed for them, with the time of that.
#[derive(Default)]
pub(super) struct Withdrawals(HashMap<PoolId, HashMap<Name, Timestamp>>);

impl Withdrawals {
    pub fn add(&mut self, pool: &PoolId, claim: &Name, at: Timestamp) {
        let claims = self.0.entry(pool.clone()).or_default();
        if claims.len() < MAX_PER_POOL {
            claims.insert(claim.clone(), at);
        }
    }

    /// Notes that the claim is wanted again.
    pub fn remove(&mut self, pool: &PoolId, claim: &Name) {
        self.0.get_mut(pool).map(|claims| claims.remove(claim));
    }

    /// Forgets those that are old, and returns the pools that have any left.
    fn expire(&mut self, now: Timestamp) -> Vec<PoolId> {
        self.0.retain(|_, claims| {
            claims.retain(|_, at| now.duration_since(*at).unsigned_abs() < REMEMBERED_FOR);
            !claims.is_empty()
        });
        self.0.keys().cloned().collect()
    }

    /// Whether the worker's claim began before it was withdrawn. One that began later is a new claim with the same id.
    fn covers(&self, pool: &PoolId, worker: &PodFacts) -> bool {
        let Some(mark) = &worker.marks.claim else { return false };
        let withdrawn = mark.id.parse().ok().and_then(|id: Name| self.0.get(pool)?.get(&id));
        withdrawn.zip(mark.asked).is_some_and(|(at, asked)| asked < *at)
    }
}

impl PoolManager {
    pub(super) async fn keep_releasing_withdrawn(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            let pools = self.withdrawals.lock().expire(Timestamp::now());
            for pool in pools {
                let late: Vec<_> =
                    self.live_holders(&pool).filter(|it| self.withdrawals.lock().covers(&pool, it)).collect();
                for worker in late {
                    if let Err(error) = self.release_late(&worker).await {
                        tracing::debug!(%error, "a withdrawn claim is released later");
                    }
                }
            }
        }
    }

    async fn release_late(&self, worker: &PodFacts) -> Result<(), ProviderError> {
        let Some((id, mark)) = worker.id.zip(worker.marks.claim.as_ref()) else { return Ok(()) };
        // If it ended unconfirmed, the other replica would go on to claim another worker.
        if mark.is_tentative && !self.lifecycle.confirm_claim(worker).await? {
            return Ok(());
        }
        // A repeat of the claim may have been told of it, so it goes to no other job.
        self.lifecycle.release(id, &mark.id, false).await
    }
}
