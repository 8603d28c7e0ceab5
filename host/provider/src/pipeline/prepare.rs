//! From a request to a pod that has passed the guard. Creating and rendering share every step.

use std::{collections::BTreeMap, sync::Arc};

use hodei_k8s_core::{
    draft::{Draft, Origin},
    guard,
    marks::{Fingerprint, PodOrigin, QueueMark, QueuedDraft},
    object,
    pod::{self, ForeignPod, LimitRange, Seal, Sealed},
    replicas::PoolLimit,
    status::PodFacts,
    tenant::{EffectiveTenant, Usage},
};
use hodei_k8s_sandbox::{ClusterView, Context, Effect};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Deferral, Pipeline, Purpose,
    call::Caller,
    hooks::{Customized, Wanted},
};
use crate::{
    Author, Change, ClusterError, MemoryHold, Plugin, PluginId, ProviderError, Rendered, Skipped, WorkerSpec,
    cache::PlatformFacts,
    plugins::PluginHost,
    policy::{Stage, TenantPolicy},
    rollout::Trial,
    runtime::Runtime,
};

/// The memory of a change without its values, in bytes.
const CHANGE_SIZE: usize = 512;

/// What a pod is drafted from.
pub(super) struct Input {
    pub spec: WorkerSpec,
    /// Another tool's pod, which that request only describes.
    pub foreign: Option<Arc<ForeignPod>>,
    pub origin: Origin,
    /// About how much memory the request or the pod takes.
    pub bytes: usize,
}

impl Input {
    fn own(spec: &WorkerSpec) -> Self {
        let spec = spec.with_fragment_lifted();
        Self { bytes: spec.footprint(), spec, foreign: None, origin: Origin::default() }
    }
}

/// A pod that lacks only its seal.
pub(crate) struct Prepared {
    pub tenant: Arc<EffectiveTenant>,
    pub effects: Vec<Effect>,
    pub skipped: Vec<Skipped>,
    /// For a pool: how it was made, and by which revisions.
    pub origin: Option<(PodOrigin, String)>,
    /// Set by the pool whose worker it is.
    pub pool: Option<PoolLimit>,
    pub pod: Value,
    /// `plugin@revision` for each plugin that made it.
    pub revisions: Vec<String>,
    pub usage: Usage,
    /// What was known of its namespace when it was made.
    pub limit_range: LimitRange,
    /// Set if its request may be queued.
    pub queueing: Option<Queueing>,
    pub(super) changes: Vec<Change>,
    _memory: MemoryHold,
}

/// What a pod needs to join the queue.
pub(crate) struct Queueing {
    /// See [`QueuedDraft`].
    draft: String,
    /// The longest of its plugins' deferrals.
    pub deferral: Option<Deferral>,
}

fn config_maps(effects: &[Effect]) -> Vec<String> {
    let name = |effect: &Effect| match effect {
        Effect::ConfigMap { name, .. } => Some(name.clone()),
        Effect::Event { .. } => None,
    };
    effects.iter().filter_map(name).collect()
}

/// The plugins that would make the worker with these labels again. Only a canary's own workers go by its candidate.
pub(crate) fn stages_for(
    policy: &TenantPolicy,
    labels: &BTreeMap<String, String>,
    made_by: &[String],
) -> Vec<Stage> {
    policy.stages(|plugin| plugin.selector.matches(labels), |trial| trial.made(made_by))
}

/// Tells one set of revisions from another.
pub(crate) fn signature(stages: &[Stage]) -> String {
    stages
        .iter()
        .filter_map(|stage| Some(stage.revision.as_ref()?.label.as_str()))
        .collect::<Vec<_>>()
        .join(",")
}

impl Pipeline {
    /// Refuses a request that has too many items, and counts its memory. That comes before any work on it.
    pub fn hold_request(&self, spec: &WorkerSpec) -> Result<MemoryHold, ProviderError> {
        spec.check_counts().map_err(|error| ProviderError::InvalidRequest(error.to_string()))?;
        self.policies.hold(&spec.tenant, spec.footprint())
    }

    pub async fn prepare(
        self: &Arc<Self>,
        spec: &WorkerSpec,
        view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
        how: (Purpose, Wanted),
    ) -> Result<Prepared, ProviderError> {
        let policy =
            self.policies.get(&spec.tenant).ok_or_else(|| self.policies.unknown_tenant(&spec.tenant))?;
        let _memory = self.hold_request(spec)?;
        self.prepare_input(&policy, Input::own(spec), view, how).await
    }

    /// A canary's failure never reaches the worker: it is made again without it.
    pub(super) async fn prepare_input(
        self: &Arc<Self>,
        policy: &TenantPolicy,
        input: Input,
        view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
        how: (Purpose, Wanted),
    ) -> Result<Prepared, ProviderError> {
        let input = &Arc::new(input);
        let spec = &input.spec;
        let applies = |plugin: &Plugin| plugin.selector.matches(&spec.labels);
        let stages = policy.stages(applies, |trial| trial.takes(spec.id));
        let canaries: Vec<Arc<Trial>> = stages.iter().filter_map(|stage| stage.canary.clone()).collect();
        let first = self.attempt(&policy.tenant, stages, input, &view, how).await;
        let is_canary = |plugin: &PluginId| canaries.iter().any(|trial| trial.candidate.writer.id == *plugin);
        let (culprit, why) = match &first {
            _ if canaries.is_empty() => return first,
            Ok(prepared) => match prepared.skipped.iter().find(|skipped| is_canary(&skipped.plugin)) {
                Some(Skipped { plugin, message }) => {
                    (Some(plugin), format!("plugin {plugin} failed: {message}"))
                }
                None => return first,
            },
            Err(
                error @ (ProviderError::PluginFailed { plugin, .. }
                | ProviderError::PluginUnavailable { plugin, .. }),
            ) => (Some(plugin).filter(|p| is_canary(p)), error.to_string()),
            Err(error @ ProviderError::Violations(_)) => (None, error.to_string()),
            Err(_) => return first,
        };
        // If this fails too, the fault isn't a canary's.
        let stable =
            Box::pin(self.attempt(&policy.tenant, policy.stages(applies, |_| false), input, &view, how))
                .await?;
        let blamed =
            canaries.iter().filter(|trial| culprit.is_none_or(|plugin| trial.candidate.writer.id == *plugin));
        blamed.filter(|_| how.0 == Purpose::Real).for_each(|trial| trial.evaluation.count_failure(&why));
        Ok(stable)
    }

    /// What `customize` makes today of the request of a pool's worker, at the time at which that was made.
    pub async fn fingerprint_again(
        self: &Arc<Self>,
        policy: &TenantPolicy,
        (spec, facts, at): (&WorkerSpec, &PodFacts, Timestamp),
        view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
    ) -> Result<Fingerprint, ProviderError> {
        let input = Arc::new(Input::own(spec));
        let stages = stages_for(policy, &input.spec.labels, &facts.plugins);
        let (tenant, how) = (&policy.tenant, (Purpose::Preview, Wanted::Draft));
        let shaping = self.clone().shape(tenant.clone(), stages, (input, at), view(tenant), how, |_| {});
        let mut customized = self.policies.host().in_turn(tenant.top(), shaping).await??;
        match customized.skipped.pop() {
            // A transient failure must not count as a difference.
            Some(Skipped { plugin, message }) => Err(ProviderError::PluginFailed { plugin, message }),
            None => Ok(customized.fingerprint(&policy.tenant)),
        }
    }

    async fn shape(
        self: Arc<Self>,
        tenant: Arc<EffectiveTenant>,
        stages: Vec<Stage>,
        (input, now): (Arc<Input>, Timestamp),
        cluster: Arc<dyn ClusterView>,
        (purpose, wanted): (Purpose, Wanted),
        finish: impl Fn(&mut Draft),
    ) -> Result<Customized, ProviderError> {
        let (runtime, spec) = (&self.policies.runtime, &input.spec);
        let draft = match &input.foreign {
            Some(pod) => pod.draft(&runtime.id, &runtime.settings, &tenant, spec),
            None => pod::base(&runtime.id, &runtime.settings, &tenant, spec),
        };
        let customized = Customized::new(
            draft.map_err(|error| ProviderError::InvalidRequest(error.to_string()))?,
            spec.queue,
        );
        if stages.is_empty() {
            return Ok(customized.without_plugins(wanted, finish));
        }
        let context = Arc::new(Context {
            worker: spec.id,
            request: serde_json::to_string(spec).unwrap_or_default(),
            origin: input.origin.clone(),
            tenant_path: tenant.path().cloned().collect(),
            now,
            attempt: spec.attempt,
            previous: spec.previous_outcome.clone(),
            cluster,
        });
        customized
            .through(
                stages,
                Caller { policies: self.policies.clone(), context, tenant: tenant.name.clone(), purpose },
                wanted,
                finish,
            )
            .await
    }

    /// All of the work is done in the tenant's turn.
    async fn attempt(
        self: &Arc<Self>,
        tenant: &Arc<EffectiveTenant>,
        stages: Vec<Stage>,
        input: &Arc<Input>,
        view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
        how: (Purpose, Wanted),
    ) -> Result<Prepared, ProviderError> {
        let work = self.clone().shape_and_guard(tenant.clone(), stages, input.clone(), view(tenant), how);
        self.policies.host().in_turn_for(tenant.top(), input.bytes, work).await?
    }

    async fn shape_and_guard(
        self: Arc<Self>,
        tenant: Arc<EffectiveTenant>,
        stages: Vec<Stage>,
        input: Arc<Input>,
        cluster: Arc<dyn ClusterView>,
        how: (Purpose, Wanted),
    ) -> Result<Prepared, ProviderError> {
        let (tenant, runtime) = (&tenant, &self.policies.runtime);
        let request_bytes = input.spec.footprint();
        let (at, signature) = (Timestamp::now(), (how.1 == Wanted::PodAndDraft).then(|| signature(&stages)));
        let counted: Vec<_> = stages
            .iter()
            .filter(|_| how.0 == Purpose::Real)
            .filter_map(|stage| stage.revision.clone())
            .collect();
        let (platform, limit_range) = (self.platform.get(), self.platform.limit_range(&tenant.namespace));
        let finish = |draft: &mut Draft| {
            platform.adapt(draft);
            pod::fill_limits(draft, tenant, &limit_range);
            pod::hide_gpus(draft, tenant, &runtime.settings.gpu);
        };
        let mut customized =
            self.clone().shape(tenant.clone(), stages, (input.clone(), at), cluster, how, finish).await?;
        let origin =
            signature.map(|signature| (PodOrigin::new(at, customized.fingerprint(tenant)), signature));
        let Customized { draft, effects, skipped, revisions, deferrals, .. } = customized;
        let violations = guard::check(&draft, &runtime.settings, tenant, &config_maps(&effects), platform);
        for revision in counted {
            let own = violations.iter().find(
                |violation| matches!(&violation.author, Author::Plugin(id) if *id == revision.writer.id),
            );
            revision.count_guard(&tenant.name, own.map(ToString::to_string));
        }
        if !violations.is_empty() {
            return Err(ProviderError::Violations(violations));
        }
        // Whether another tool's pod is gated is settled here, since answering reserves no quota.
        let may_wait =
            |deferrals: &Vec<_>| input.foreign.is_none() || tenant.has_quota() || !deferrals.is_empty();
        let queueing = deferrals.filter(may_wait).map(|deferrals| {
            let unplaced = deferrals.iter().filter_map(|deferral| deferral.plugin.clone()).collect();
            let deferral = deferrals.into_iter().max_by_key(|deferral| deferral.until);
            QueuedDraft::save(&draft, &input.spec, input.origin.clone(), unplaced)
                .map(|draft| Queueing { draft, deferral })
        });
        let queueing = queueing.transpose().map_err(ProviderError::InvalidRequest)?;
        let (pod, changes) = draft.into_parts();
        let values =
            changes.iter().flat_map(|change| change.before.iter().chain(&change.after)).chain([&pod]);
        let data = effects.iter().map(|effect| match effect {
            Effect::ConfigMap { data, .. } => data.iter().map(|(key, value)| key.len() + value.len()).sum(),
            Effect::Event { message, .. } => message.len(),
        });
        let bytes = values
            .map(object::footprint)
            .chain(data)
            .chain(queueing.iter().map(|it| it.draft.len()))
            .sum::<usize>()
            + changes.len() * CHANGE_SIZE;
        // A create holds its request twice beside the pod.
        runtime.in_flight.check_size(bytes + 2 * request_bytes)?;
        let (_memory, usage) =
            (self.policies.hold(&tenant.name, bytes)?, Usage::of(&pod, &runtime.settings.gpu));
        Ok(Prepared {
            tenant: tenant.clone(),
            effects,
            skipped,
            origin,
            pool: None,
            pod,
            changes,
            revisions,
            usage,
            limit_range,
            queueing,
            _memory,
        })
    }
}

impl Prepared {
    /// Takes in the API server's refusal of this pod, and adds which plugins' containers it may be about.
    pub fn explain_refusal(&self, platform: &PlatformFacts, refusal: ClusterError) -> ClusterError {
        platform.learn(&self.tenant.namespace, &refusal);
        hodei_k8s_cluster::blame_plugins(
            refusal,
            self.changes.iter().filter_map(|change| Some((change.added_container()?, &change.plugin))),
        )
    }

    /// Puts the pod in the queue, if its request allows that.
    pub fn gate(&mut self) {
        if let Some(Queueing { draft, deferral }) = self.queueing.take() {
            let since = Timestamp::now();
            deferral
                .map_or(QueueMark { since, ..QueueMark::default() }, |deferral| deferral.mark(since))
                .gate(&mut self.pod, draft);
        }
    }

    /// Takes the pod out, sealed.
    pub fn seal(&mut self, runtime: &Runtime, spec: &WorkerSpec, creation: &str) -> Sealed {
        let (delivery, config_maps) = (runtime.settings.token_delivery, &config_maps(&self.effects));
        Seal { spec, delivery, creation, plugins: &self.revisions, config_maps }.apply(self.pod.take())
    }

    /// Sealing a large request takes long enough to be done in its tenant's turn.
    pub async fn rendered(
        mut self,
        host: &Arc<PluginHost>,
        spec: &WorkerSpec,
    ) -> Result<Rendered, ProviderError> {
        const LARGE: usize = 64 << 10;
        let owner = self.tenant.top().clone();
        if self.queueing.as_ref().is_some_and(|queueing| queueing.deferral.is_some()) {
            self.gate();
        }
        let finish = move |host: &PluginHost, spec: &WorkerSpec| {
            let pod = self.seal(&host.runtime, spec, "0000000000").redacted();
            Rendered { pod, changes: self.changes, skipped: self.skipped, warnings: Vec::new() }
        };
        if spec.footprint() < LARGE {
            return Ok(finish(host, spec));
        }
        let (own, spec) = (host.clone(), spec.clone());
        host.in_turn(&owner, async move { finish(&own, &spec) }).await
    }
}
