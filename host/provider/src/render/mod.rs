//! From a request to a pod that has passed the guard. Creating and rendering share every step.

mod hooks;
mod states;

use std::sync::Arc;

use hodei_k8s_core::{
    config::ConfigErrors,
    guard,
    pod::{self, Seal, Sealed},
    status::{NodeHealth, Observation, PodEvent, PodFacts, classify},
    tenant::{EffectiveTenant, Usage},
};
use hodei_k8s_sandbox::{ClusterView, Context, Effect};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tracing::{Instrument, info_span};

pub(crate) use self::states::{Subject, refine};
use crate::{
    Change, Configuration, PluginId, PluginStatus, ProviderError, WorkerSpec, WorkerStatus,
    plugins::{Plugins, Snapshot},
    view::Fixtures,
};

/// What a create would write.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Rendered {
    /// The Pod, with no secret value. The random part of its Secret's name is all zeros.
    pub pod: Value,
    /// Each field that a plugin changed, in order.
    pub changes: Vec<Change>,
    /// The plugins that failed and were skipped.
    pub skipped: Vec<Skipped>,
}

/// A plugin that failed under `onFailure: skip`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The plugin.
    pub plugin: PluginId,
    /// What it did.
    pub message: String,
}

/// Runs requests through a configuration's plugins and guard, with no cluster. It is cheap to clone.
///
/// To its plugins the cluster looks empty: no nodes, no workers and no ConfigMaps.
#[derive(Clone)]
pub struct Renderer(Arc<Plugins>);

impl Renderer {
    /// Checks `config` and loads its plugins. Any problem is an error, and all are listed.
    pub async fn new(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        let plugins = Plugins::start(config.into()).await?;
        ConfigErrors::check(plugins.snapshot().problems())?;
        Ok(Self(plugins))
    }

    /// The pod for `spec`, or why there would be none.
    pub async fn render(&self, spec: &WorkerSpec) -> Result<Rendered, ProviderError> {
        let view = |tenant: &Arc<EffectiveTenant>| Fixtures::default().view(tenant);
        let (snapshot, span) =
            (self.0.snapshot(), info_span!("render", worker = %spec.id, tenant = %spec.tenant));
        Ok(prepare(&self.0, &snapshot, spec, view).instrument(span).await?.rendered(&self.0, spec))
    }

    /// The status at `now` of the worker with this Pod and these Events, as the API server gives them.
    pub async fn classify(&self, mut pod: Value, events: &[Value], now: Timestamp) -> WorkerStatus {
        let (snapshot, facts, mut kept) = (self.0.snapshot(), PodFacts::read(&pod), Vec::new());
        // Other pods' Events would crowd this one's out.
        events
            .iter()
            .map(PodEvent::read)
            .filter(|event| event.is_about(&facts))
            .for_each(|event| event.add_to(&mut kept));
        let patience = &snapshot.forest.patience(&facts.tenant);
        let seen =
            Observation { pod: &facts, events: &kept, node: NodeHealth::Unknown, patience, now: Some(now) };
        let proposed = classify(seen).status;
        let Some(tenant) = snapshot.refiner(&facts) else { return proposed };
        pod::redact(&mut pod);
        let subject = Subject { tenant, facts: &facts, pod, cluster: Fixtures::default().view(tenant), now };
        refine(&self.0, &snapshot, subject, proposed).await.0
    }

    /// How each plugin is doing.
    pub fn plugins(&self) -> Vec<PluginStatus> {
        self.0.snapshot().statuses()
    }
}

/// A pod that lacks only its seal.
pub(crate) struct Prepared {
    pub tenant: Arc<EffectiveTenant>,
    pub effects: Vec<Effect>,
    pub skipped: Vec<Skipped>,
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

pub(crate) async fn prepare(
    plugins: &Plugins,
    snapshot: &Snapshot,
    spec: &WorkerSpec,
    view: impl FnOnce(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
) -> Result<Prepared, ProviderError> {
    let tenant =
        snapshot.forest.get(&spec.tenant).map_err(|error| ProviderError::UnknownTenant(error.to_string()))?;
    let draft = pod::base(&plugins.id, &plugins.provider, tenant, spec)
        .map_err(|error| ProviderError::InvalidRequest(error.to_string()))?;
    let mut shaped = hooks::Shaped::new(draft);
    let chain = snapshot.chain(&tenant.name);
    if !chain.is_empty() {
        let context = Arc::new(Context {
            worker: spec.id,
            request: serde_json::to_string(spec).unwrap_or_else(|_| json!({}).to_string()),
            tenant_path: tenant.path().cloned().collect(),
            now: Timestamp::now(),
            attempt: spec.attempt,
            previous: spec.previous_outcome.clone(),
            cluster: view(tenant),
        });
        let run =
            plugins.sandbox.run(tenant.top(), shaped.through(chain, context, tenant.name.clone())).await;
        shaped = run.map_err(|error| ProviderError::Overloaded(error.to_string()))??;
    }
    let hooks::Shaped { mut draft, effects, skipped, revisions } = shaped;
    pod::fill_limits(&mut draft, tenant);
    let violations = guard::check(&draft, &plugins.provider, tenant, &config_maps(&effects));
    if !violations.is_empty() {
        return Err(ProviderError::Violations(violations));
    }
    let (pod, changes) = draft.into_parts();
    Ok(Prepared { tenant: tenant.clone(), effects, skipped, pod, changes, revisions })
}

impl Prepared {
    pub fn usage(&self) -> Usage {
        Usage::of(&self.pod)
    }

    /// Takes the pod out, sealed.
    pub fn seal(&mut self, plugins: &Plugins, spec: &WorkerSpec, creation: &str) -> Sealed {
        let (delivery, config_maps) = (plugins.provider.token_delivery, &config_maps(&self.effects));
        Seal { spec, delivery, creation, plugins: &self.revisions, config_maps }.apply(self.pod.take())
    }

    pub fn rendered(mut self, plugins: &Plugins, spec: &WorkerSpec) -> Rendered {
        let pod = self.seal(plugins, spec, "0000000000").redacted();
        Rendered { pod, changes: self.changes, skipped: self.skipped }
    }
}
