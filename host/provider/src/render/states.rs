//! From a proposed status to the one that a tenant's `map-state` plugins leave.

use std::sync::Arc;

use hodei_k8s_core::{draft::Draft, status::PodFacts, tenant::EffectiveTenant};
use hodei_k8s_sandbox::{ClusterView, Context, Effect, Hook};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    WorkerId, WorkerStatus,
    plugins::{Plugins, Snapshot},
};

/// A worker whose status is to be refined.
pub(crate) struct Subject<'a> {
    pub tenant: &'a EffectiveTenant,
    pub facts: &'a PodFacts,
    /// The pod, with no secret.
    pub pod: Value,
    pub cluster: Arc<dyn ClusterView>,
    pub now: Timestamp,
}

impl Snapshot {
    /// The pod's tenant, if its plugins have a say. A recorded outcome isn't theirs to change.
    pub fn refiner(&self, facts: &PodFacts) -> Option<&Arc<EffectiveTenant>> {
        self.forest
            .get(&facts.tenant)
            .ok()
            .filter(|_| facts.outcome.is_none() && self.maps_states(&facts.tenant))
    }
}

/// Calls every `map-state`. One that fails leaves the status as it was.
pub(crate) async fn refine(
    plugins: &Plugins,
    snapshot: &Snapshot,
    Subject { tenant, facts, pod, cluster, now }: Subject<'_>,
    proposed: WorkerStatus,
) -> (WorkerStatus, Vec<Effect>) {
    let worker = facts.id.unwrap_or_else(WorkerId::random);
    let request =
        json!({"id": worker, "tenant": facts.tenant, "labels": facts.labels, "attempt": facts.attempt});
    let context = Arc::new(Context {
        worker,
        request: request.to_string(),
        tenant_path: tenant.path().cloned().collect(),
        now,
        attempt: facts.attempt,
        previous: None,
        cluster,
    });
    let (chain, name, mut status) = (snapshot.chain(&tenant.name), tenant.name.clone(), proposed.clone());
    let calls = async move {
        let (mut pod, mut effects) = (Draft::new(pod), Vec::new());
        for (rank, slot) in chain.iter().enumerate() {
            let Some(revision) = slot.loaded.as_ref().ok().filter(|r| r.code.has(Hook::MapState)) else {
                continue;
            };
            let call =
                revision.code.map_state(revision.call(&context, rank), &mut pod, &status, &mut effects);
            match revision.metered(Hook::MapState, &name, call).await {
                Ok(refined) => status = refined,
                Err(failure) => {
                    tracing::warn!("plugin {} failed in map-state: {failure}", revision.writer.id)
                }
            }
        }
        (status, effects)
    };
    plugins.sandbox.run(tenant.top(), calls).await.unwrap_or((proposed, Vec::new()))
}
