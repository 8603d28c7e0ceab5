//! From a proposed status to the one that a tenant's `map-state` plugins leave.

use std::sync::Arc;

use hodei_k8s_core::{
    draft::{Draft, Origin},
    object,
    status::PodFacts,
};
use hodei_k8s_sandbox::{ClusterView, Context, Effect, Hook};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Purpose, call::Caller};
use crate::{
    Plugin, ProviderError, WorkerId, WorkerStatus,
    plugins::Answer,
    policy::{Policies, TenantPolicy},
};

/// A worker whose status is to be refined.
pub(crate) struct Subject<'a> {
    pub facts: &'a PodFacts,
    /// The pod, with no secret.
    pub pod: Value,
    pub cluster: Arc<dyn ClusterView>,
    pub now: Timestamp,
    pub purpose: Purpose,
}

impl Policies {
    /// The policy of the pod's tenant, if its plugins have a say. A recorded outcome isn't theirs to change.
    pub fn refiners(&self, facts: &PodFacts) -> Option<Arc<TenantPolicy>> {
        self.get(&facts.tenant).filter(|policy| policy.maps_states && facts.outcome.is_none())
    }
}

pub(crate) struct Refined {
    pub status: WorkerStatus,
    pub effects: Vec<Effect>,
    pub failures: Vec<ProviderError>,
}

/// Calls every `map-state`. One that fails leaves the status as it was.
pub(crate) async fn refine(
    policies: &Arc<Policies>,
    policy: &TenantPolicy,
    Subject { facts, mut pod, cluster, now, purpose }: Subject<'_>,
    proposed: WorkerStatus,
) -> Refined {
    let worker = facts.id.unwrap_or_else(WorkerId::random);
    let request =
        json!({"id": worker, "tenant": facts.tenant, "labels": facts.labels, "attempt": facts.attempt});
    let context = Arc::new(Context {
        worker,
        request: request.to_string(),
        origin: Origin {
            main_container: Some(object::main_container_as_worker(&mut pod)),
            ..Origin::default()
        },
        tenant_path: policy.tenant.path().cloned().collect(),
        now,
        attempt: facts.attempt,
        previous: None,
        cluster,
    });
    let caller = Caller { policies: policies.clone(), context, tenant: policy.tenant.name.clone(), purpose };
    // The request is gone, but the pod tells which plugins it chose. Its labels stand in for later ones.
    let applies = |plugin: &Plugin| {
        let made_it = |label: &String| label.split('@').next() == Some(&plugin.id().to_string());
        plugin.selector.matches(&facts.labels) || facts.plugins.iter().any(made_it)
    };
    let (stages, mut status) = (policy.stages(applies, |trial| trial.made(&facts.plugins)), proposed.clone());
    let is_foreign = facts.is_foreign();
    let calls = async move {
        let (mut pod, mut effects, mut failures) = (Draft::new(pod), Vec::new(), Vec::new());
        for (rank, stage) in stages.iter().enumerate() {
            let Some(revision) = stage.revision.as_deref().filter(|r| r.has(Hook::MapState)) else {
                continue;
            };
            match caller
                .call((rank, stage, revision), (Hook::MapState, Some(&status)), &mut pod, &mut effects)
                .await
            {
                // Only its owner may end another tool's pod.
                Ok(Answer::Status(refined))
                    if is_foreign
                        && refined.state.outcome().is_some()
                        && status.state.outcome().is_none() => {}
                Ok(Answer::Status(refined)) => status = refined,
                Ok(_) => {}
                Err(failure) => {
                    let error = ProviderError::PluginFailed {
                        plugin: stage.id(),
                        message: format!("in map-state, {failure}"),
                    };
                    stage
                        .canary
                        .iter()
                        .filter(|_| purpose == Purpose::Real)
                        .for_each(|trial| trial.evaluation.count_failure(&error.to_string()));
                    failures.push(error);
                }
            }
        }
        Refined { status, effects, failures }
    };
    policies.host().sandbox.run(policy.tenant.top(), calls).await.unwrap_or_else(|error| Refined {
        status: proposed,
        effects: Vec::new(),
        failures: vec![ProviderError::Overloaded(error.to_string())],
    })
}
