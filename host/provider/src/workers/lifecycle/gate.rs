//! The writes that take a pod out of the queue.

use hodei_k8s_core::{marks::LatePlacement, object::names, status::PodFacts, tenant::Usage};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::Lifecycle;
use crate::{ClusterError, WorkerId};

impl Lifecycle {
    /// Lifts our gate as of `at`, unless the worker has ended, has lost the gate or no longer has this `usage`. Says whether this call did.
    pub async fn lift_gate(
        &self,
        (id, usage): (WorkerId, Usage),
        placement: &LatePlacement,
        at: Timestamp,
    ) -> Result<bool, ClusterError> {
        let (_held, deadline) = (self.locks.lock(id).await, self.deadline());
        while Instant::now() < deadline {
            let is_wanted = |facts: &PodFacts| {
                facts.outcome.is_none()
                    && facts.usage == usage
                    && !facts.is_deleted()
                    && !self.tracker.table().is_cancelled(id, &facts.tenant)
            };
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
            Err(_) => _ = self.unpatchable.lock().insert(facts.namespace.clone(), Instant::now()),
        }
        let message = format!(
            "Somebody else removed the scheduling gate {}. The pod counts against its tenant's quota, even if it doesn't fit",
            names::QUEUE_GATE
        );
        self.tracker.emit_event(facts, "Warning", "GateRemoved", &message).await;
        Ok(())
    }
}
