//! The writes that lift our scheduling gates: a create's, and the queue's.

use hodei_k8s_core::{marks::LatePlacement, object::names, status::PodFacts, tenant::Usage};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{Lifecycle, WorkerLock, check_deadline, patch_rights::Patching};
use crate::{ClusterError, ClusterErrorKind, Name, ProviderError, WorkerId};

impl Lifecycle {
    /// Whether this process could lift a gate in the namespace.
    pub(in crate::workers) async fn may_lift_gates(&self, namespace: &Name) -> Result<bool, ClusterError> {
        if let Some(answer) = self.patch_rights.known(namespace).filter(|it| *it != Patching::Refused) {
            return Ok(answer == Patching::Allowed);
        }
        let is_allowed = match self.tracker.cluster.may(Some(namespace), "", "pods", "patch").await {
            Err(error) if error.kind() == ClusterErrorKind::Rbac => false,
            answer => answer?,
        };
        self.patch_rights.note(namespace, if is_allowed { Patching::Allowed } else { Patching::Forbidden });
        Ok(is_allowed)
    }

    /// Lifts the gate of the worker's create, if its pod has that and is still wanted.
    pub(in crate::workers) async fn lift_create_gate(&self, held: &WorkerLock) -> Result<(), ProviderError> {
        let deadline = self.deadline();
        let is_due = |facts: &PodFacts| facts.marks.has_create_gate && self.is_wanted(held.id, facts);
        while let Some(facts) = self.tracker.facts(held.id).filter(|facts| is_due(facts)) {
            check_deadline(held.id, deadline)?;
            let marks = &facts.marks;
            let pod = if marks.other_gates.is_empty() {
                Value::Null
            } else {
                self.tracker.read_pod(&facts).await?
            };
            let reply = self.tracker.patch(&facts, marks.finish_create_patch(&pod)).await;
            if reply.as_ref().is_err_and(|error| error.kind() == ClusterErrorKind::Rbac) {
                self.patch_rights.note(&facts.namespace, Patching::Forbidden);
            }
            reply?;
        }
        Ok(())
    }

    fn is_wanted(&self, id: WorkerId, facts: &PodFacts) -> bool {
        facts.outcome.is_none()
            && !facts.is_deleted()
            && !self.tracker.table().is_cancelled(id, &facts.tenant)
    }

    /// Lifts the queue's gate as of `at`, unless the worker has ended, has lost the gate or no longer has this `usage`. Says whether this call did.
    pub async fn lift_gate(
        &self,
        (id, usage): (WorkerId, Usage),
        placement: &LatePlacement,
        at: Timestamp,
    ) -> Result<bool, ClusterError> {
        let (_held, deadline) = (self.locks.lock(id).await, self.deadline());
        while Instant::now() < deadline {
            let is_wanted = |facts: &PodFacts| facts.usage == usage && self.is_wanted(id, facts);
            let Some(facts) = self.tracker.facts(id).filter(|facts| is_wanted(facts)) else { break };
            let Some(mut patch) = facts.queued().map(|mark| mark.release_patch(at)) else { break };
            let pod = if placement.needs_pod() { self.tracker.read_pod(&facts).await? } else { Value::Null };
            placement.add_to(&mut patch, &pod);
            if self.tracker.patch(&facts, patch).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Starts the time-outs of a pod whose gate somebody else has removed. It is counted against quota already.
    pub(super) async fn note_removed_gate(&self, facts: &PodFacts) -> Result<(), ClusterError> {
        let Some(mark) = &facts.marks.queue else { return Ok(()) };
        match self.tracker.patch(facts, mark.release_patch(Timestamp::now())).await {
            Ok(false) => return Ok(()),
            Ok(true) => {}
            Err(error) if error.kind().is_transient() => return Err(error),
            Err(_) => self.patch_rights.note(&facts.namespace, Patching::Refused),
        }
        let message = format!(
            "Somebody else removed the scheduling gate {}. The pod counts against its tenant's quota, even if it doesn't fit",
            names::QUEUE_GATE
        );
        self.tracker.emit_event(facts, "Warning", "GateRemoved", &message).await;
        Ok(())
    }
}
