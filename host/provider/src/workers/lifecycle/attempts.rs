//! Finds out how the attempt ended that another tool's new pod replaces.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use hodei_k8s_core::{
    admission::latest_failure, lifecycle::WorkerSnapshot, status::PodFacts, tenant::EffectiveTenant,
};

use super::Lifecycle;
use crate::{Outcome, workers::table::Failures};

/// A job with more pods under way than this is starting them side by side, and isn't worth a read of each.
const MAX_READS: usize = 4;
const READ_TIME: Duration = Duration::from_secs(3);

impl Lifecycle {
    /// The failed attempt at one of these `jobs` that has no successor yet, with its outcome. This writes nothing to the cluster.
    pub async fn previous_attempt(
        &self,
        tenant: &EffectiveTenant,
        jobs: &[String],
        is_real: bool,
    ) -> Option<(Arc<PodFacts>, Outcome)> {
        let offer = |wanted| self.tracker.offer_failure(tenant, jobs, wanted, is_real);
        let mut attempts = self.tracker.table().open_attempts(tenant, jobs);
        let has_failure = latest_failure(&attempts, |_| 0).is_some();
        let mut failure = if has_failure { offer(Failures::Unoffered) } else { None };
        if failure.is_none() {
            // The pod's creator may have heard of a failure before this process has.
            attempts.retain(|pod| pod.outcome.is_none() && !pod.gone && pod.queued().is_none());
            if (1..=MAX_READS).contains(&attempts.len()) {
                let reads: Vec<_> = attempts.iter().map(|pod| self.tracker.refresh(pod)).collect();
                let _ = tokio::time::timeout(READ_TIME, join_all(reads)).await;
            } else if !has_failure {
                return None;
            }
            failure = offer(Failures::Any);
        }
        let (pod, outcome) = failure?;
        let outcome = self.refined_outcome(&pod, &outcome).await.unwrap_or(outcome);
        Some((pod, outcome))
    }

    /// What `map-state` plugins make of an outcome that may not be final yet. They may leave a note in it for the retry.
    async fn refined_outcome(&self, pod: &PodFacts, foreseen: &Outcome) -> Option<Outcome> {
        let worker = self.snapshot(pod.id?)?;
        if let Some(settled) = worker.published.as_ref().or(worker.facts.outcome.as_ref()) {
            return Some(settled.clone());
        }
        let worker = WorkerSnapshot { proposed: foreseen.clone().into(), may_delete: false, ..worker };
        self.refined(pod.id?, &worker).await.ok()?.state.outcome().cloned()
    }
}
