//! Hands a warm worker to one caller, and takes it back. The pod's resource version decides every race.

use std::sync::Arc;

use hodei_k8s_core::{
    marks::ClaimMark,
    object::names,
    pool::{self, Member},
    status::PodFacts,
};
use jiff::Timestamp;
use serde_json::Value;

use super::{Lifecycle, check_deadline};
use crate::{
    ClusterError, Name, Outcome, PoolId, ProviderError, Reason, WorkerId, WorkerPool, WorkerState,
    workers::tracker::{annotation_patch, pods},
};

impl Lifecycle {
    /// Whether `claim` now has the worker. A drain, or another process, may have come first.
    pub async fn claim(
        &self,
        id: WorkerId,
        pool: &WorkerPool,
        claim: &ClaimMark,
    ) -> Result<bool, ClusterError> {
        let held = self.locks.lock(id).await;
        self.reconcile(&held).await?;
        let Some((facts, status)) = self.tracker.facts_and_status(id) else { return Ok(false) };
        if status.state != WorkerState::Ready
            || !Member::of(&facts, &status).is_some_and(|m| m.is_warm(claim.at))
        {
            return Ok(false);
        }
        self.tracker.patch(&facts, pool::claim_patch(&facts, pool, claim)).await?;
        // A repeated patch conflicts with its own first try, so the pod has to tell.
        let is_won = self.is_claimed_by(id, &claim.id);
        if is_won {
            self.tracker.adopt(id);
            let _ = self.reconcile(&held).await;
        }
        Ok(is_won)
    }

    fn is_claimed_by(&self, id: WorkerId, claim: &str) -> bool {
        self.tracker
            .facts(id)
            .is_some_and(|facts| facts.marks.claim.as_ref().is_some_and(|mark| mark.id == claim))
    }

    /// The pool's workers that have a claim, and those that had one when they ended.
    pub fn claimed(&self, pool: &PoolId) -> Vec<Arc<PodFacts>> {
        let (scope, table) = (self.tracker.scope(&pool.tenant), self.tracker.table());
        let is_it = |facts: &Arc<PodFacts>| {
            facts.marks.claim.is_some() && facts.marks.pool.as_ref() == Some(&pool.name) && scope.shows(facts)
        };
        table
            .labelled_as(&pool.tenant)
            .map(|record| &record.facts)
            .filter(|facts| is_it(facts))
            .cloned()
            .collect()
    }

    /// Those that have this claim, after asking the cluster, since another process may have made it a moment ago.
    pub async fn claimed_as(&self, pool: &PoolId, claim: &Name) -> Result<Vec<Arc<PodFacts>>, ClusterError> {
        let known = || {
            let mut all = self.claimed(pool);
            all.retain(|facts| facts.marks.claim.as_ref().is_some_and(|mark| mark.id == claim.as_str()));
            all
        };
        let mut listed = Vec::new();
        if let Some(namespace) = self.tracker.scope(&pool.tenant).namespace() {
            let claimed = pods(namespace).labelled(format!("{}={claim}", names::CLAIM));
            listed.extend(
                self.tracker
                    .cluster
                    .first_page(&claimed)
                    .await?
                    .into_iter()
                    .filter_map(|pod| self.tracker.observe_pod(pod, false)),
            );
        }
        for facts in
            known().iter().filter(|facts| !facts.gone && facts.id.is_some_and(|id| !listed.contains(&id)))
        {
            self.tracker.refresh(facts).await?;
        }
        Ok(known())
    }

    /// Confirms the tentative claim on a pod that is still as `facts` have it, and says whether it was.
    pub async fn confirm_claim(&self, facts: &PodFacts) -> Result<bool, ClusterError> {
        let (Some(id), Some(mark)) = (facts.id, &facts.marks.claim) else { return Ok(false) };
        let _held = self.locks.lock(id).await;
        self.tracker
            .patch(
                facts,
                annotation_patch(names::CLAIM, Some(ClaimMark { is_tentative: false, ..(**mark).clone() })),
            )
            .await
    }

    /// Ends a worker that a repeat of a claim has won beside the first, unless its pod has changed since `facts`.
    pub async fn drop_duplicate_claim(&self, facts: &PodFacts) -> Result<(), ProviderError> {
        let Some(id) = facts.id else { return Ok(()) };
        let held = self.locks.lock(id).await;
        let outcome = Outcome::new(Reason::Destroyed, "The same claim had another worker already");
        // Its record then names no claim.
        let mut patch = annotation_patch(names::OUTCOME, Some(&outcome));
        for map in ["labels", "annotations"] {
            patch["metadata"][map][names::CLAIM] = Value::Null;
        }
        if self.tracker.patch(facts, patch).await? { self.end(&held, outcome).await } else { Ok(()) }
    }

    /// Ends the claim, unless it is over: the worker goes back if `may_return`, its pool has `reuse` and it is fit to, or else is destroyed.
    pub async fn release(&self, id: WorkerId, claim: &str, may_return: bool) -> Result<(), ProviderError> {
        let (held, deadline) = (self.locks.lock(id).await, self.deadline());
        // Another process may have made the claim a moment ago.
        self.tracker.search(id, None).await?;
        match self.tracker.facts(id) {
            Some(facts) if !facts.gone && !self.is_claimed_by(id, claim) => {
                self.tracker.refresh(&facts).await?
            }
            _ => {}
        }
        loop {
            self.reconcile(&held).await?;
            let Some((facts, status)) =
                self.tracker.facts_and_status(id).filter(|_| self.is_claimed_by(id, claim))
            else {
                return Ok(());
            };
            let now = Timestamp::now();
            let Some(member) = Member::of(&facts, &status) else {
                // A standby's own `reconcile` deletes no pod.
                let released = facts.outcome.clone().filter(|outcome| outcome.reason == Reason::Destroyed);
                return if let Some(outcome) = released { self.end(&held, outcome).await } else { Ok(()) };
            };
            let desired = self.tracker.policies.desired();
            let is_reused =
                member.pool.as_ref().and_then(|pool| desired.pool(pool)?.ok()).is_some_and(|pool| pool.reuse);
            check_deadline(id, deadline)?;
            // Either write holds only while the pod has this claim.
            if may_return
                && is_reused
                && facts.activity.is_some()
                && member.is_healthy
                && member.has_room(now)
            {
                self.tracker.patch(&facts, pool::release_patch(&facts, now)).await?;
            } else if facts.is_deleted() {
                return Ok(());
            } else {
                self.tracker.adopt(id);
                self.commit(&held, &facts, &Outcome::new(Reason::Destroyed, "The worker was released"), true)
                    .await?;
            }
        }
    }
}
