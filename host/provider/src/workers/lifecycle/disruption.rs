//! The writes that take a worker out of service. Each holds only for the version of the pod that it was decided on.

use std::time::Duration;

use hodei_k8s_cluster::ClusterErrorKind as Kind;
use hodei_k8s_core::{config::Cause, marks::Drain, object::names, status::PodFacts, value::duration};
use jiff::Timestamp;
use serde::Serialize;

use super::Lifecycle;
use crate::{
    ClusterError, Outcome, ProviderError, WorkerId,
    workers::tracker::{annotation_patch, pods},
};

impl Lifecycle {
    /// Sets or removes one of the provider's JSON annotations, and says whether the pod was still as `facts` have it.
    pub async fn annotate(
        &self,
        facts: &PodFacts,
        key: &str,
        value: Option<impl Serialize>,
    ) -> Result<bool, ClusterError> {
        let (patch, Some(id)) = (annotation_patch(key, value), facts.id) else { return Ok(false) };
        let _held = self.locks.lock(id).await;
        self.tracker.patch(facts, patch).await
    }

    /// Says whether the pod was still as `facts` have it.
    pub async fn evict(&self, facts: &PodFacts) -> Result<bool, ClusterError> {
        let Some(id) = facts.id else { return Ok(false) };
        let _held = self.locks.lock(id).await;
        match self
            .tracker
            .cluster
            .evict(&pods(&facts.namespace), &facts.name(), &facts.uid, &facts.version)
            .await
        {
            Err(error) if !matches!(error.kind(), Kind::Conflict | Kind::NotFound) => Err(error),
            reply => self.tracker.refresh(facts).await.map(|()| reply.is_ok()),
        }
    }

    /// Ends the worker as `outcome`, and says whether the pod was still as `facts` have it.
    pub async fn abandon(&self, facts: &PodFacts, outcome: &Outcome) -> Result<bool, ClusterError> {
        let Some(id) = facts.id else { return Ok(false) };
        let held = self.locks.lock(id).await;
        self.commit(&held, facts, outcome, true).await?;
        Ok(self.tracker.facts(id).is_some_and(|now| now.outcome.as_ref() == Some(outcome)))
    }

    pub async fn interrupt(&self, id: WorkerId, within: Duration, why: &str) -> Result<(), ProviderError> {
        let now = Timestamp::now();
        let deadline = now.checked_add(within.min(duration::MAX)).unwrap_or(Timestamp::MAX);
        let why = format!("{} (by {deadline:.0})", hodei_k8s_core::text::one_line(why, 500));
        let drain = Drain { deadline: Some(deadline), ..Drain::new(Cause::Interrupted, &why, now) };
        self.patch_live(id, |facts, _| {
            let earlier = facts.marks.drain.as_ref().and_then(|drain| drain.deadline);
            Ok(earlier
                .is_none_or(|earlier| earlier > deadline)
                .then(|| annotation_patch(names::DRAIN, Some(&drain))))
        })
        .await?;
        if let Some(facts) =
            self.tracker.facts(id).filter(|facts| facts.marks.drain.as_deref() == Some(&drain))
        {
            self.announce_step(&facts, "Draining", Cause::Interrupted.into(), &why).await;
        }
        Ok(())
    }

    pub async fn protect(&self, id: WorkerId, is_protected: bool) -> Result<(), ProviderError> {
        self.patch_live(id, |facts, _| {
            Ok((facts.marks.is_protected != is_protected)
                .then(|| annotation_patch(names::DO_NOT_DISRUPT, Some(is_protected))))
        })
        .await
    }

    /// Counts and logs a step of disruption, and leaves an Event.
    pub async fn announce_step(&self, facts: &PodFacts, step: &str, reason: crate::Reason, why: &str) {
        let pool = facts.marks.pool.as_ref().map(ToString::to_string).unwrap_or_default();
        let labels = [
            ("tenant", facts.tenant.to_string()),
            ("pool", pool),
            ("step", step.to_owned()),
            ("reason", reason.to_string()),
        ];
        self.runtime.metrics.disruptions.get_or_create(&labels).inc();
        tracing::info!(pod = facts.name(), "{step} ({reason}): {why}");
        let kind = if step == "EvictionRefused" { "Warning" } else { "Normal" };
        self.tracker.emit_event(facts, kind, step, &format!("{reason}: {why}")).await;
    }
}
