//! What a control plane does to a live worker: waits for it, marks it, renews its token.

use std::sync::Arc;

use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    pod::{names, shields},
    status::{Activity, PodFacts},
};
use serde_json::{Value, json};

use super::{Fleet, TenantScope, destroy::check_deadline};
use crate::{ProviderError, Secret, WorkerId, WorkerState, WorkerStatus};

impl Fleet {
    /// Has this process apply the worker's time-outs and record its outcome.
    pub(super) fn adopt(&self, id: WorkerId) {
        if let Some(record) = self.table.lock().get_mut(id).filter(|record| !record.is_adopted) {
            record.is_adopted = true;
            record.wake.notify_one();
        }
    }

    /// The first status that `is_wanted`. It ends for a worker that has ended only if that is wanted too.
    pub async fn wait(
        self: &Arc<Self>,
        id: WorkerId,
        scope: Option<&TenantScope>,
        mut is_wanted: impl FnMut(&WorkerStatus) -> bool + Send,
    ) -> Result<WorkerStatus, ProviderError> {
        if let Some(status) = self.while_podless(id, scope, &mut is_wanted).await? {
            return Ok(status);
        }
        self.adopt(id);
        self.next_status(id, is_wanted).await
    }

    /// Patches a live worker's pod as `decide` says, until that has nothing left to change.
    pub(super) async fn amend(
        self: &Arc<Self>,
        id: WorkerId,
        decide: impl Fn(&PodFacts, &WorkerStatus) -> Result<Option<Value>, ProviderError>,
    ) -> Result<(), ProviderError> {
        self.find(id, None).await?;
        let (held, deadline) = (self.locks.lock(id).await, self.deadline());
        // What another replica has just written may not have been heard of.
        let mut is_current = self.shared().is_none();
        loop {
            self.settle(&held).await?;
            let (facts, status) = self.standing(id).ok_or(ProviderError::NotFound(id))?;
            if facts.outcome.is_some() || facts.is_going() || facts.has_stopped() {
                return Err(ProviderError::Conflict(format!(
                    "worker {id} has ended or is ending: give it no job"
                )));
            }
            match decide(&facts, &status)? {
                None if is_current => return Ok(()),
                None => self.refresh(&facts).await?,
                Some(patch) => {
                    check_deadline(id, deadline)?;
                    self.patch(&facts, patch).await?;
                }
            }
            is_current = true;
        }
    }

    pub(super) fn standing(&self, id: WorkerId) -> Option<(Arc<PodFacts>, WorkerStatus)> {
        self.table.lock().get(id).map(|record| (record.facts.clone(), record.status.clone()))
    }

    pub async fn mark(self: &Arc<Self>, id: WorkerId, activity: Activity) -> Result<(), ProviderError> {
        self.amend(id, |facts, status| {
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
            shields::set(&mut notes, facts, is_busy);
            Ok(Some(json!({"metadata": {"annotations": notes}})))
        })
        .await
    }

    pub async fn replace_token(self: &Arc<Self>, id: WorkerId, token: &Secret) -> Result<(), ProviderError> {
        let _held = self.locks.lock(id).await;
        let facts = self.find(id, None).await?;
        let refuse = |why: &str| {
            Err(ProviderError::Conflict(format!("the token of worker {id} can't be replaced: {why}")))
        };
        if !facts.secret_keys.iter().any(|key| key == names::TOKEN_VAR) {
            return refuse("it has none in a Secret, which needs `tokenDelivery: secret`");
        } else if facts.has_started() || facts.is_going() || facts.outcome.is_some() {
            return refuse("it is no longer pending");
        } else if token.expose().contains('\0') {
            return Err(ProviderError::InvalidRequest("token: a process can't be given a NUL byte".into()));
        }
        let (secrets, name) =
            (Collection::core("secrets", &facts.namespace), names::secret(id, &facts.creation));
        let patch = json!({"stringData": {(names::TOKEN_VAR): token.expose()}});
        self.cluster.patch(&secrets, &name, &patch, &[token.expose().to_owned()]).await?;
        Ok(())
    }
}
