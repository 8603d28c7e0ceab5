//! Carries out the verdict on a gated pod.

use std::sync::Arc;

use hodei_k8s_core::{marks::LatePlacement, object::names, status::PodFacts, text::message};
use jiff::Timestamp;
use tokio::time::sleep;

use super::{
    Releaser, TICK, is_passing,
    judge::{Judged, Verdict},
};
use crate::{ClusterErrorKind, Name, Outcome, ProviderError, Reason, pipeline::Deferral, quota::Calls};

/// A release's reservation is named after its pod, so that the next leader takes it over.
const RESERVATION: &str = "release-";

impl Releaser {
    pub(super) async fn carry_out(self: &Arc<Self>, top: &Name, mut judged: Judged) {
        let result = match &judged.verdict {
            Verdict::Release(placement, at) => self.release(&judged, placement, *at).await,
            Verdict::Defer(deferral) => {
                judged.turn.deferred_until = Some(deferral.until);
                self.note_deferral(&judged, deferral.clone()).await
            }
            Verdict::Refuse(why) => self.refuse(&judged, why).await,
        };
        match result {
            Ok(()) => {}
            Err(error @ ProviderError::OverQuota(_)) => {
                self.pause(top, &error);
                self.finish_earlier_releases(top);
            }
            Err(error) if is_passing(&error) => self.pause(top, &error),
            Err(error) => self.put_off(&mut judged.turn, error).await,
        }
    }

    /// A leader that died may have reserved room for other pods than those that this one would choose.
    fn finish_earlier_releases(self: &Arc<Self>, top: &Name) {
        let reserved = self
            .workers
            .creator
            .shared_quota
            .iter()
            .flat_map(|shared| shared.reserved_workers(top, RESERVATION));
        let ids = self.workers.tracker.quota.take(reserved.collect());
        if !ids.is_empty() {
            self.start_batch(top.clone(), ids);
        }
    }

    async fn release(
        &self,
        judged: &Judged,
        placement: &LatePlacement,
        at: Timestamp,
    ) -> Result<(), ProviderError> {
        let (Judged { facts, tenant, .. }, id, tracker) = (judged, judged.turn.id, &self.workers.tracker);
        let reservation = match self.workers.creator.shared_quota.as_ref().filter(|_| tenant.has_quota()) {
            Some(shared) => Some(
                shared
                    .reserve((id, &format!("{RESERVATION}{}", facts.uid)), tenant, facts.usage, None)
                    .await?,
            ),
            None => None,
        };
        let (turn, mut is_in_doubt) = (tracker.turn(tenant, Calls::Releases).await?, false);
        let lifted = loop {
            if !self.is_active() {
                reservation.into_iter().filter(|_| is_in_doubt).for_each(|reservation| reservation.keep());
                return Ok(());
            }
            match self.workers.lifecycle.lift_gate((id, facts.usage), placement, at).await {
                // It keeps its quota until it is known whether the gate is lifted.
                Err(error) if error.is_in_doubt() || (is_in_doubt && error.kind().is_transient()) => {
                    is_in_doubt = true
                }
                lifted => break lifted,
            }
            sleep(TICK).await;
        };
        drop((turn, reservation));
        match lifted {
            Ok(true) => self.announce(facts, placement, at).await,
            Ok(false) => {}
            // Another tool's pod is only put off, since it isn't ours to end.
            Err(error) if error.kind() == ClusterErrorKind::Invalid && !facts.is_foreign() => {
                self.refuse(judged, &error.to_string()).await?
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn announce(&self, facts: &PodFacts, placement: &LatePlacement, at: Timestamp) {
        let tracker = &self.workers.tracker;
        let waited = facts.queued().map_or(0.0, |mark| at.duration_since(mark.since).as_secs_f64().max(0.0));
        tracker
            .runtime
            .metrics
            .queue_wait
            .get_or_create(&[("tenant", facts.tenant.to_string())])
            .observe(waited);
        if !placement.lost.is_empty() {
            let fields = placement.lost.join(" and ");
            let message = format!(
                "A plugin that had deferred the pod set {fields}, which Kubernetes can't change in a pod that exists"
            );
            tracker.emit_event(facts, "Warning", "PlacementIncomplete", &message).await;
        }
    }

    /// Only a new reason is worth a write.
    async fn note_deferral(
        &self,
        Judged { facts, tenant, .. }: &Judged,
        deferral: Deferral,
    ) -> Result<(), ProviderError> {
        if let Some(mark) = facts.queued().filter(|mark| mark.deferred.as_ref() != Some(&deferral.why)) {
            let _turn = self.workers.tracker.turn(tenant, Calls::Releases).await?;
            self.workers.lifecycle.annotate(facts, names::QUEUED, Some(deferral.mark(mark.since))).await?;
        }
        Ok(())
    }

    async fn refuse(&self, Judged { facts, tenant, .. }: &Judged, why: &str) -> Result<(), ProviderError> {
        let _turn = self.workers.tracker.turn(tenant, Calls::Releases).await?;
        if self.is_active() {
            let outcome =
                Outcome::new(Reason::Refused, message(&format!("It was refused in the queue, since {why}")));
            self.workers.lifecycle.abandon(facts, &outcome).await?;
        }
        Ok(())
    }
}
