//! Creates workers: runs the pipeline, takes quota, and writes the pod.

mod admit;
mod assess;
mod files_key;
mod waiting;
mod write;

use std::sync::Arc;

use hodei_k8s_core::{marks, pod, tenant::EffectiveTenant};
use hodei_k8s_sandbox::ClusterView;

use super::{Lifecycle, Tracker, tracker::pods};
use crate::{
    ProviderError, WorkerSpec,
    pipeline::{Pipeline, Prepared, Purpose, Wanted},
    quota::SharedQuota,
    runtime::Runtime,
};

pub(crate) struct Creator {
    pub pipeline: Arc<Pipeline>,
    pub(super) runtime: Arc<Runtime>,
    pub(super) tracker: Arc<Tracker>,
    pub(super) lifecycle: Arc<Lifecycle>,
    /// `None` if this process runs alone.
    pub shared_quota: Option<Arc<SharedQuota<Tracker>>>,
}

impl Creator {
    pub async fn prepare(&self, spec: &WorkerSpec, purpose: Purpose) -> Result<Prepared, ProviderError> {
        self.pipeline.prepare(spec, |tenant| self.view(tenant), (purpose, Wanted::Pod)).await
    }

    /// The cluster, as the plugins see it that make one of the tenant's workers.
    pub fn view(&self, tenant: &Arc<EffectiveTenant>) -> Arc<dyn ClusterView> {
        self.lifecycle.views.of(tenant, None)
    }

    pub fn config_map_watches(&self) -> usize {
        self.lifecycle.views.config_maps.count()
    }

    fn is_decided(&self, spec: &WorkerSpec) -> bool {
        self.tracker.table().is_decided(spec.id, &spec.tenant)
    }

    /// Whether its pod has to be held back by a gate, and can be.
    async fn needs_gate(&self, spec: &WorkerSpec, prepared: &Prepared) -> Result<bool, ProviderError> {
        // Nobody else knows the id of a pool's new worker, so nobody can have cancelled it.
        Ok(prepared.pool.is_none()
            && !pod::has_secret(spec, self.runtime.settings.token_delivery)
            && self.lifecycle.may_lift_gates(&prepared.tenant.namespace).await?)
    }

    /// Has the API server judge the pod that a create would write.
    pub async fn dry_run(&self, spec: &WorkerSpec) -> Result<(), ProviderError> {
        let attempt = || async {
            let mut prepared = self.prepare(spec, Purpose::Preview).await?;
            if self.needs_gate(spec, &prepared).await? {
                marks::add_create_gate(&mut prepared.pod);
            }
            let pod = prepared.seal(&self.runtime, spec, "0000000000").redacted();
            let reply = self.tracker.cluster.dry_run(&pods(&prepared.tenant.namespace), &pod).await;
            Ok(reply.map_err(|refusal| prepared.explain_refusal(&self.pipeline.platform, refusal))?)
        };
        self.pipeline.within_limit_ranges(&spec.tenant, attempt).await
    }
}
