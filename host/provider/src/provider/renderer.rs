//! Previews, with no cluster.

use std::sync::Arc;

use hodei_k8s_core::{
    config::ConfigErrors,
    pod,
    status::{NodeHealth, Observation, PodEvent, PodFacts, classify},
    tenant::EffectiveTenant,
};
use jiff::Timestamp;
use serde_json::Value;
use tracing::{Instrument, info_span};

use crate::{
    ClusterFixture, Configuration, Name, Plugins, ProviderError, Rendered, WorkerSpec, WorkerStatus,
    cache::PlatformFacts,
    pipeline::{Pipeline, Purpose, Refined, Subject, Wanted, refine},
    policy::Policies,
    runtime::Role,
};

/// Runs requests through a configuration's plugins and guard, with no cluster. It is cheap to clone.
///
/// To its plugins the cluster looks empty, unless it is [`seeing`](Self::seeing) a fixture. It goes by the
/// documents alone, and knows nothing of a running provider's rollouts.
#[derive(Clone)]
pub struct Renderer {
    pipeline: Arc<Pipeline>,
    cluster: Arc<ClusterFixture>,
}

impl Renderer {
    /// Checks `config` and loads its plugins. Any problem is an error, and all are listed.
    pub async fn new(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        Ok(Self::load(config.into()).await??)
    }

    /// The inner error has the plugins that don't load.
    pub(super) async fn load(config: Configuration) -> Result<Result<Self, ConfigErrors>, ProviderError> {
        let policies = Policies::offline(config, Role::Renderer).await?;
        let checked = policies
            .slots()
            .iter()
            .filter_map(|slot| slot.wanted.clone().err())
            .collect::<ConfigErrors>()
            .check();
        let platform = PlatformFacts::new(&policies.runtime.settings);
        Ok(checked
            .map(|()| Self { pipeline: Pipeline { policies, platform }.into(), cluster: Arc::default() }))
    }

    /// The same renderer, whose plugins are told that this is the cluster.
    #[must_use]
    pub fn seeing(&self, cluster: ClusterFixture) -> Self {
        Self { pipeline: self.pipeline.clone(), cluster: cluster.into() }
    }

    /// The pod for `spec`, or why there would be none.
    pub async fn render(&self, spec: &WorkerSpec) -> Result<Rendered, ProviderError> {
        let view = |tenant: &Arc<EffectiveTenant>| self.cluster.view(tenant);
        let span = info_span!("render", worker = %spec.id, tenant = %spec.tenant);
        let prepared =
            self.pipeline.prepare(spec, view, (Purpose::Preview, Wanted::Pod)).instrument(span).await?;
        prepared.rendered(self.pipeline.policies.host(), spec).await
    }

    /// Another tool's Pod as the admission webhook would leave it, or why it would be refused.
    ///
    /// Unless a `tenant` is given, the pod's namespace and its label `hodei.io/tenant` choose one.
    pub async fn render_pod(&self, pod: Value, tenant: Option<&Name>) -> Result<Rendered, ProviderError> {
        self.pipeline.render_pod(pod, tenant, |tenant| self.cluster.view(tenant)).await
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
        let timeouts = &self.pipeline.policies.timeouts(&facts.tenant);
        let seen = Observation {
            pod: &facts,
            events: &kept,
            node: NodeHealth::Unknown,
            departure: None,
            timeouts,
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
        let Some(policy) = self.pipeline.policies.refiners(facts) else {
            return Refined { status: proposed, effects: Vec::new(), failures: Vec::new() };
        };
        pod::redact(&mut pod);
        let cluster = self.cluster.view(&policy.tenant);
        refine(
            &self.pipeline.policies,
            &policy,
            Subject { facts, pod, cluster, now, purpose: Purpose::Preview },
            proposed,
        )
        .await
    }

    /// Its tenants and plugins.
    pub fn plugins(&self) -> Plugins {
        Plugins(self.pipeline.policies.clone())
    }
}
