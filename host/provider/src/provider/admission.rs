//! The calls for pods that other tools create.

use std::time::Duration;

use serde_json::Value;

use crate::{AdmissionMode, AuditFinding, KubernetesProvider, Name, ProviderError, Rendered, WorkerHandle};

impl KubernetesProvider {
    /// The admission webhook: answers an AdmissionReview of a Pod with another, `within` this time.
    ///
    /// A pod's refusal is part of the answer. It is an error only if `review` isn't such a review.
    pub async fn admit(
        &self,
        review: Value,
        mode: AdmissionMode,
        within: Duration,
    ) -> Result<Value, ProviderError> {
        Box::pin(self.admitter.answer(review, mode, within)).await
    }

    /// What enforcing would have done to the pods that any replica has reviewed under `audit`, by tenant and cause.
    pub async fn audit_findings(&self) -> Result<Vec<AuditFinding>, ProviderError> {
        // Another team may have taken the name of a tenant that has gone.
        let is_current = |finding: &AuditFinding| {
            let runs_there =
                |name| self.policies.tenant(name).is_some_and(|it| it.namespace == finding.namespace);
            finding.tenant.as_ref().is_none_or(runs_there)
        };
        Ok(self.admitter.audit.findings().await?.into_iter().filter(is_current).collect())
    }

    /// As [`Renderer::render_pod`](crate::Renderer::render_pod), with plugins seeing the real cluster.
    pub async fn render_pod(&self, pod: Value, tenant: Option<&Name>) -> Result<Rendered, ProviderError> {
        let creator = &self.workers.creator;
        creator.pipeline.render_pod(pod, tenant, |tenant| creator.view(tenant)).await
    }

    /// The handle for a worker's id, a unique prefix of that, or its pod's name. An admitted pod may be given as `NAMESPACE/NAME`.
    pub fn resolve(&self, name: &str) -> Result<WorkerHandle, ProviderError> {
        Ok(self.handle(self.workers.tracker.resolve(name, None)?))
    }
}
