//! Runs a tenant's plugins over a request or a status.

mod call;
mod hooks;
mod prepare;
mod states;

use std::sync::Arc;

use hodei_k8s_core::{
    config::ConfigErrors,
    pod,
    status::{NodeHealth, Observation, PodEvent, PodFacts, classify},
    tenant::EffectiveTenant,
};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tracing::{Instrument, info_span};

pub(crate) use self::{
    call::Purpose,
    hooks::Reach,
    prepare::{Prepared, fingerprint_again, hold_request, prepare, signature, stages_for},
    states::{Refined, Subject, refine},
};
use crate::{
    Change, ClusterFixture, Configuration, PluginId, Plugins, ProviderError, WorkerSpec, WorkerStatus,
    plugins::{Host, Recall, Surroundings},
};

/// What a create would write.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Rendered {
    /// The Pod, with no secret value. The random part of its Secret's name is all zeros.
    pub pod: Value,
    /// Each field that a plugin changed, in order.
    #[schemars(with = "Vec<Value>")]
    pub changes: Vec<Change>,
    /// The plugins that failed and were skipped.
    pub skipped: Vec<Skipped>,
}

/// A plugin that failed under `onFailure: skip`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Skipped {
    /// The plugin.
    pub plugin: PluginId,
    /// What it did.
    pub message: String,
}

/// Runs requests through a configuration's plugins and guard, with no cluster. It is cheap to clone.
///
/// To its plugins the cluster looks empty, unless it is [`seeing`](Self::seeing) a fixture. It goes by the
/// documents alone, and knows nothing of a running provider's rollouts.
#[derive(Clone)]
pub struct Renderer {
    host: Arc<Host>,
    cluster: Arc<ClusterFixture>,
}

impl Renderer {
    /// Checks `config` and loads its plugins. Any problem is an error, and all are listed.
    pub async fn new(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        let host = Host::start(config.into(), Recall::Never, Surroundings::offline()).await?;
        ConfigErrors::check(
            Plugins(host.clone()).statuses().into_iter().filter_map(|status| status.problem).collect(),
        )?;
        Ok(Self { host, cluster: Arc::default() })
    }

    /// The same renderer, whose plugins are told that this is the cluster.
    #[must_use]
    pub fn seeing(&self, cluster: ClusterFixture) -> Self {
        Self { host: self.host.clone(), cluster: cluster.into() }
    }

    /// The pod for `spec`, or why there would be none.
    pub async fn render(&self, spec: &WorkerSpec) -> Result<Rendered, ProviderError> {
        let view = |tenant: &Arc<EffectiveTenant>| self.cluster.view(tenant);
        let span = info_span!("render", worker = %spec.id, tenant = %spec.tenant);
        let prepared =
            prepare(&self.host, spec, view, (Purpose::Preview, Reach::Pod)).instrument(span).await?;
        prepared.rendered(&self.host, spec).await
    }

    /// The status at `now` of the worker with this Pod and these Events, as the API server gives them.
    pub async fn classify(&self, pod: Value, events: &[Value], now: Timestamp) -> WorkerStatus {
        let (facts, mut kept) = (PodFacts::read(&pod), Vec::new());
        // Other pods' Events would crowd this one's out.
        events
            .iter()
            .map(PodEvent::read)
            .filter(|event| event.is_about(&facts))
            .for_each(|event| event.add_to(&mut kept));
        let patience = &self.host.patience(&facts.tenant);
        let seen = Observation {
            pod: &facts,
            events: &kept,
            node: NodeHealth::Unknown,
            departure: None,
            patience,
            now: Some(now),
        };
        let proposed = classify(seen).status;
        let Refined { status, failures, .. } = self.refined(pod, proposed, now).await;
        failures.iter().for_each(|failure| tracing::warn!("{failure}"));
        status
    }

    /// What the `map-state` plugins of this Pod's tenant make of `proposed`. Here a plugin's failure is an error.
    pub async fn refine(&self, pod: Value, proposed: WorkerStatus) -> Result<WorkerStatus, ProviderError> {
        let Refined { status, failures, .. } = self.refined(pod, proposed, Timestamp::now()).await;
        failures.into_iter().next().map_or(Ok(status), Err)
    }

    async fn refined(&self, mut pod: Value, proposed: WorkerStatus, now: Timestamp) -> Refined {
        let facts = &PodFacts::read(&pod);
        let Some(chain) = self.host.refiners(facts) else {
            return Refined { status: proposed, effects: Vec::new(), failures: Vec::new() };
        };
        pod::redact(&mut pod);
        let cluster = self.cluster.view(&chain.tenant);
        refine(&self.host, &chain, Subject { facts, pod, cluster, now, purpose: Purpose::Preview }, proposed)
            .await
    }

    /// Its tenants and plugins.
    pub fn plugins(&self) -> Plugins {
        Plugins(self.host.clone())
    }
}
