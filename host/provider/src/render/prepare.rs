//! From a request to a pod that has passed the guard. Creating and rendering share every step.

use std::sync::Arc;

use hodei_k8s_core::{
    guard,
    pod::{self, Seal, Sealed},
    tenant::{EffectiveTenant, Usage},
};
use hodei_k8s_sandbox::{ClusterView, Context, Effect};
use jiff::Timestamp;
use serde_json::Value;

use super::{Purpose, Rendered, Skipped, call::Caller, hooks::Shaped};
use crate::{
    Change, Plugin, PluginId, ProviderError, WorkerSpec,
    plugins::{Host, Stage, Trial},
};

/// A pod that lacks only its seal.
pub(crate) struct Prepared {
    pub tenant: Arc<EffectiveTenant>,
    pub effects: Vec<Effect>,
    pub skipped: Vec<Skipped>,
    /// The trials whose candidates made it.
    pub canaries: Vec<Arc<Trial>>,
    pod: Value,
    changes: Vec<Change>,
    revisions: Vec<String>,
}

fn config_maps(effects: &[Effect]) -> Vec<String> {
    let name = |effect: &Effect| match effect {
        Effect::ConfigMap { name, .. } => Some(name.clone()),
        Effect::Event { .. } => None,
    };
    effects.iter().filter_map(name).collect()
}

/// A canary's failure never reaches the worker: it is made again without it.
pub(crate) async fn prepare(
    host: &Arc<Host>,
    spec: &WorkerSpec,
    view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
    purpose: Purpose,
) -> Result<Prepared, ProviderError> {
    let chain = host.chain(&spec.tenant).ok_or_else(|| host.unknown_tenant(&spec.tenant))?;
    let applies = |plugin: &Plugin| plugin.selector.matches(&spec.labels);
    let stages = chain.stages(applies, |trial| trial.takes(spec.id));
    let canaries: Vec<Arc<Trial>> = stages.iter().filter_map(|stage| stage.canary.clone()).collect();
    let first = attempt(host, &chain.tenant, stages, spec, &view, purpose).await;
    let is_canary = |plugin: &PluginId| canaries.iter().any(|trial| trial.candidate.writer.id == *plugin);
    let (culprit, why) = match &first {
        _ if canaries.is_empty() => return first,
        Ok(prepared) => match prepared.skipped.iter().find(|skipped| is_canary(&skipped.plugin)) {
            Some(Skipped { plugin, message }) => (Some(plugin), format!("plugin {plugin} failed: {message}")),
            None => return first.map(|prepared| Prepared { canaries, ..prepared }),
        },
        Err(error @ ProviderError::PluginFailed { plugin, .. }) => {
            (Some(plugin).filter(|p| is_canary(p)), error.to_string())
        }
        Err(error @ ProviderError::Violations(_)) => (None, error.to_string()),
        Err(_) => return first,
    };
    // If this fails too, the fault isn't a canary's.
    let stable =
        Box::pin(attempt(host, &chain.tenant, chain.stages(applies, |_| false), spec, &view, purpose))
            .await?;
    let blamed =
        canaries.iter().filter(|trial| culprit.is_none_or(|plugin| trial.candidate.writer.id == *plugin));
    blamed.filter(|_| purpose == Purpose::Real).for_each(|trial| trial.count(Err(why.clone())));
    Ok(stable)
}

async fn attempt(
    host: &Arc<Host>,
    tenant: &Arc<EffectiveTenant>,
    stages: Vec<Stage>,
    spec: &WorkerSpec,
    view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
    purpose: Purpose,
) -> Result<Prepared, ProviderError> {
    let draft = pod::base(&host.id, &host.provider, tenant, spec);
    let mut shaped = Shaped::new(draft.map_err(|error| ProviderError::InvalidRequest(error.to_string()))?);
    if !stages.is_empty() {
        let context = Arc::new(Context {
            worker: spec.id,
            request: serde_json::to_string(spec).unwrap_or_default(),
            tenant_path: tenant.path().cloned().collect(),
            now: Timestamp::now(),
            attempt: spec.attempt,
            previous: spec.previous_outcome.clone(),
            cluster: view(tenant),
        });
        let caller = Caller { host: host.clone(), context, tenant: tenant.name.clone(), purpose };
        let run = host.sandbox.run(tenant.top(), shaped.through(stages, caller)).await;
        shaped = run.map_err(|error| ProviderError::Overloaded(error.to_string()))??;
    }
    let Shaped { mut draft, effects, skipped, revisions } = shaped;
    pod::fill_limits(&mut draft, tenant);
    let violations = guard::check(&draft, &host.provider, tenant, &config_maps(&effects));
    if !violations.is_empty() {
        return Err(ProviderError::Violations(violations));
    }
    let (pod, changes) = draft.into_parts();
    Ok(Prepared { tenant: tenant.clone(), effects, skipped, canaries: Vec::new(), pod, changes, revisions })
}

impl Prepared {
    pub fn usage(&self) -> Usage {
        Usage::of(&self.pod)
    }

    /// Takes the pod out, sealed.
    pub fn seal(&mut self, host: &Host, spec: &WorkerSpec, creation: &str) -> Sealed {
        let (delivery, config_maps) = (host.provider.token_delivery, &config_maps(&self.effects));
        Seal { spec, delivery, creation, plugins: &self.revisions, config_maps }.apply(self.pod.take())
    }

    pub fn rendered(mut self, host: &Host, spec: &WorkerSpec) -> Rendered {
        let pod = self.seal(host, spec, "0000000000").redacted();
        Rendered { pod, changes: self.changes, skipped: self.skipped }
    }
}
