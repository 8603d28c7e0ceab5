//! Decides what becomes of a gated pod whose turn has come.

use std::sync::Arc;

use hodei_k8s_core::{
    marks::{LatePlacement, QueuedDraft},
    object::names,
    status::PodFacts,
    tenant::EffectiveTenant,
};
use jiff::Timestamp;

use super::{Releaser, is_passing};
use crate::{Name, ProviderError, WorkerId, pipeline::Deferral, workers::Tracker};

/// A gated pod's turn. Dropping it ends the turn, and a pod that is still gated takes its place again.
pub(super) struct Turn {
    tracker: Arc<Tracker>,
    pub id: WorkerId,
    pub deferred_until: Option<Timestamp>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.tracker.end_release(self.id, self.deferred_until);
    }
}

pub(super) enum Verdict {
    /// As of that time, by which the order of releases can be told.
    Release(LatePlacement, Timestamp),
    Defer(Deferral),
    /// For this reason.
    Refuse(String),
}

pub(super) struct Judged {
    pub turn: Turn,
    pub facts: Arc<PodFacts>,
    pub tenant: Arc<EffectiveTenant>,
    pub verdict: Verdict,
}

impl Releaser {
    /// Lets others pass a pod that can't be read or released, and says why.
    pub(super) async fn put_off(&self, turn: &mut Turn, error: ProviderError) {
        let deferral = Deferral::from(error);
        turn.deferred_until = Some(deferral.until);
        self.workers.tracker.note_release_failure(turn.id, deferral.why).await;
    }

    /// Pods that no longer wait are left out.
    pub(super) async fn judge_all(self: &Arc<Self>, top: &Name, ids: Vec<WorkerId>) -> Vec<Judged> {
        let (tracker, mut all) = (&self.workers.tracker, Vec::new());
        let turns: Vec<_> =
            ids.into_iter().map(|id| Turn { tracker: tracker.clone(), id, deferred_until: None }).collect();
        for mut turn in turns.into_iter().take_while(|_| self.is_active()) {
            match self.judge(top, turn.id).await {
                Ok(Some((facts, tenant, verdict))) => all.push(Judged { turn, facts, tenant, verdict }),
                Ok(None) => {}
                Err(error) if !is_passing(&error) => self.put_off(&mut turn, error).await,
                Err(error) => {
                    // Those behind it mustn't overtake it.
                    self.pause(top, &error);
                    break;
                }
            }
        }
        all
    }

    async fn judge(
        self: &Arc<Self>,
        top: &Name,
        id: WorkerId,
    ) -> Result<Option<(Arc<PodFacts>, Arc<EffectiveTenant>, Verdict)>, ProviderError> {
        let (tracker, creator) = (&self.workers.tracker, self.workers.creator.clone());
        let Some(facts) = tracker.facts(id) else { return Ok(None) };
        let Some((mark, policy)) = facts.queued().zip(tracker.policies.get(&facts.tenant)) else {
            return Ok(None);
        };
        let cached = mark.draft.as_deref().and_then(QueuedDraft::whole);
        let pod = if cached.is_none() { Some(tracker.read_pod(&facts).await?) } else { None };
        let (tenant, own) = (policy.tenant.clone(), facts.clone());
        let recheck = async move {
            let saved = cached.or_else(|| QueuedDraft::read(pod?))?;
            Some(creator.pipeline.recheck(&policy, (id, &own), saved, creator.view(&policy.tenant)).await)
        };
        let verdict =
            match (tracker.policies.host().in_turn(top, recheck).await?, tenant.could_ever_hold(facts.usage))
            {
                (None, _) => {
                    Verdict::Refuse(format!("its annotation {} is missing or damaged", names::QUEUED_DRAFT))
                }
                (Some(Err(error @ (ProviderError::Violations(_) | ProviderError::Rejected { .. }))), _) => {
                    Verdict::Refuse(error.to_string())
                }
                (_, Err(why)) => Verdict::Refuse(format!(
                    "it can never fit the quota of tenant {} ({} {})",
                    why.tenant, why.bound, why.what
                )),
                // A plugin that fails may be mended, so that costs no job its place.
                (Some(Err(error)), _) => Verdict::Defer(error.into()),
                // It was only asked about again, or was too large for a quota that has been raised since.
                (Some(Ok(_)), _) if !tracker.quota.is_charged(id) => return Ok(None),
                (Some(Ok(placement)), _) => {
                    tracker.note_leaving_queue(id);
                    Verdict::Release(placement, Timestamp::now())
                }
            };
        let verdict = match verdict {
            Verdict::Refuse(why) if facts.is_foreign() => Verdict::Defer(Deferral::instead_of_refusal(&why)),
            verdict => verdict,
        };
        Ok(Some((facts, tenant, verdict)))
    }
}
