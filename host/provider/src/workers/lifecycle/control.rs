//! What a control plane does to a live worker: waits for it, marks it, renews its token.

use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    object::names,
    status::{Activity, PodFacts},
};
use serde_json::{Value, json};

use super::{Lifecycle, check_deadline};
use crate::{ProviderError, Secret, WorkerId, WorkerState, WorkerStatus};

impl Lifecycle {
    /// Patches a live worker's pod as `decide` says, until that has nothing left to change.
    pub(super) async fn patch_live(
        &self,
        id: WorkerId,
        decide: impl Fn(&PodFacts, &WorkerStatus) -> Result<Option<Value>, ProviderError>,
    ) -> Result<(), ProviderError> {
        self.tracker.find(id, None).await?;
        let (held, deadline) = (self.locks.lock(id).await, self.deadline());
        // What another replica has just written may not have been heard of.
        let mut is_current = self.tracker.leadership.shared.is_err();
        loop {
            self.reconcile(&held).await?;
            let (facts, status) = self.tracker.facts_and_status(id).ok_or(ProviderError::NotFound(id))?;
            if facts.outcome.is_some() || facts.is_deleted() || facts.has_stopped() {
                return Err(ProviderError::Conflict(format!(
                    "worker {id} has ended or is ending: give it no job"
                )));
            }
            match decide(&facts, &status)? {
                None if is_current => return Ok(()),
                None => self.tracker.refresh(&facts).await?,
                Some(patch) => {
                    check_deadline(id, deadline)?;
                    self.tracker.patch(&facts, patch).await?;
                }
            }
            is_current = true;
        }
    }

    pub async fn mark(&self, id: WorkerId, activity: Activity) -> Result<(), ProviderError> {
        self.patch_live(id, |facts, status| {
            // Only its release ends a claim. The first mark still says that its agent has registered.
            let activity = if facts.marks.claim.is_some() { Activity::Busy } else { activity };
            let is_busy = activity == Activity::Busy;
            // Marking it idle again doesn't restart its idle time.
            if facts.activity.is_some_and(|now| (now == Activity::Busy) == is_busy) {
                return Ok(None);
            } else if is_busy && !facts.may_have_job() && status.state == WorkerState::Draining {
                return Err(ProviderError::Conflict(format!("worker {id} is draining: give it no job")));
            }
            let mut notes = json!({(names::ACTIVITY): activity.to_string()});
            facts.marks.set_eviction_protection(&mut notes, is_busy);
            Ok(Some(json!({"metadata": {"annotations": notes}})))
        })
        .await
    }

    pub async fn replace_token(&self, id: WorkerId, token: &Secret) -> Result<(), ProviderError> {
        let _held = self.locks.lock(id).await;
        let facts = self.tracker.find(id, None).await?;
        let refuse = |why: &str| {
            Err(ProviderError::Conflict(format!("the token of worker {id} can't be replaced: {why}")))
        };
        if !facts.secret_keys.iter().any(|key| key == names::TOKEN_VAR) {
            return refuse("it has none in a Secret, which needs `tokenDelivery: secret`");
        } else if facts.has_started() || facts.is_deleted() || facts.outcome.is_some() {
            return refuse("it is no longer pending");
        } else if token.expose().contains('\0') {
            return Err(ProviderError::InvalidRequest("token: a process can't be given a NUL byte".into()));
        }
        let (secrets, name) =
            (Collection::core("secrets", &facts.namespace), names::secret(id, &facts.creation));
        let patch = json!({"stringData": {(names::TOKEN_VAR): token.expose()}});
        self.tracker.cluster.patch(&secrets, &name, &patch, &[token.expose().to_owned()]).await?;
        Ok(())
    }
}
