//! From another tool's pod to the one that the webhook lets in. The webhook and `render --pod` share every step.

use std::sync::Arc;

use hodei_k8s_core::{
    draft::{Origin, Path},
    marks::ForeignMark,
    object::{self, injected, names},
    pod::ForeignPod,
    tenant::EffectiveTenant,
    text::quoted,
};
use hodei_k8s_sandbox::{ClusterView, Effect};
use serde_json::{Value, json};

use super::{Deferral, Pipeline, Purpose, Wanted, prepare::Input};
use crate::{Name, Outcome, ProviderError, Rendered, WorkerId, policy::TenantPolicy};

/// A pod that is about to be created.
pub(crate) struct Arrival {
    pub pod: Value,
    pub origin: Origin,
    pub mark: ForeignMark,
    /// The number of the attempt that it follows, and how that ended.
    pub previous: Option<(u32, Outcome)>,
}

/// What has become of one that passed the guard.
pub(crate) struct Admitted {
    pub id: WorkerId,
    pub source: Arc<ForeignPod>,
    pub rendered: Rendered,
    /// What defaults and limits filled in. It is worked out only for a preview.
    pub filled: Vec<Path>,
    /// Why a plugin keeps it in the queue.
    pub deferral: Option<Deferral>,
    pub is_gated: bool,
}

impl Pipeline {
    /// The tenant that the pod's label names, or else the one whose `namespace` it is in. No error names other tenants.
    pub fn policy_of_pod(
        &self,
        pod: &Value,
        namespace: Option<&Name>,
    ) -> Result<Arc<TenantPolicy>, ProviderError> {
        let (forest, label) =
            (&self.policies.desired().forest, pod["metadata"]["labels"][names::TENANT].as_str());
        let name = label.map_or_else(
            || Some(namespace.map(|it| forest.owner_of(it)).unwrap_or_default()),
            |it| it.parse().ok(),
        );
        match name.as_ref().map(|name| (name, self.policies.get(name))) {
            Some((_, Some(policy))) if namespace.is_none_or(|it| *it == policy.tenant.namespace) => {
                return Ok(policy);
            }
            Some((name, None)) if forest.find(name).is_some() || forest.in_doubt().contains_key(name) => {
                return Err(self.policies.unknown_tenant(name));
            }
            _ => {}
        }
        let (key, place) =
            (names::TENANT, namespace.map(|it| format!(" in namespace {it}")).unwrap_or_default());
        Err(ProviderError::UnknownTenant(match label {
            Some(label) => format!(
                "the label {key} names {}, and no such tenant runs its pods{place}: correct it",
                quoted(label)
            ),
            None => format!(
                "a pod{place} belongs to no tenant: give it the label {key}, or give a tenant that namespace"
            ),
        }))
    }

    /// Applies the tenant's defaults, plugins and guard, and gates the pod if it has to wait for its turn.
    pub async fn admit(
        self: &Arc<Self>,
        policy: &TenantPolicy,
        Arrival { pod, mut origin, mark, previous }: Arrival,
        view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
        purpose: Purpose,
    ) -> Result<Admitted, ProviderError> {
        let (host, tenant, depth) =
            (self.policies.host(), policy.tenant.clone(), self.policies.runtime.settings.sandbox.depth);
        // It is held as it came, as plugins get it, and as the paths that its creator set.
        let bytes = object::footprint(&pod);
        let _memory = self.policies.hold(&tenant.name, 3 * bytes)?;
        let read = async move {
            ForeignPod::read(pod, depth).map(|pod| (pod.request(WorkerId::random(), &tenant), Arc::new(pod)))
        };
        let read = host.in_turn_for(policy.tenant.top(), bytes, read).await?;
        let (mut spec, source) = read.map_err(|error| ProviderError::InvalidRequest(error.to_string()))?;
        if let Some((attempt, outcome)) = previous {
            (spec.attempt, spec.previous_outcome) = (attempt.saturating_add(1), Some(outcome));
        }
        origin.main_container = Some(source.main_container().to_owned());
        let id = spec.id;
        let input = Input { spec, origin, foreign: Some(source.clone()), bytes };
        let mut prepared = self.prepare_input(policy, input, view, (purpose, Wanted::Pod)).await?;
        policy
            .tenant
            .could_ever_hold(prepared.usage)
            .map_err(|why| ProviderError::OverQuota(why.to_string()))?;
        let bytes = object::footprint(&prepared.pod);
        let finish = async move {
            let filled =
                (purpose == Purpose::Preview).then(|| source.filled_fields(&prepared.pod, &prepared.changes));
            let deferral = prepared.queueing.as_ref().and_then(|it| it.deferral.clone());
            let is_gated = prepared.queueing.is_some();
            prepared.gate();
            let mut pod = source.finish(prepared.pod.take(), &prepared.revisions);
            mark.add_to(&mut pod);
            let skipped = prepared
                .skipped
                .iter()
                .map(|it| format!("plugin {} failed, and is skipped: {}", it.plugin, it.message));
            let events = prepared.effects.iter().filter_map(|effect| match effect {
                Effect::Event { reason, message } => Some(format!("{reason}: {message}")),
                Effect::ConfigMap { .. } => None,
            });
            let warnings = source.warning().into_iter().chain(skipped).chain(events).collect();
            let rendered = Rendered { pod, changes: prepared.changes, skipped: prepared.skipped, warnings };
            Admitted { id, source, rendered, filled: filled.unwrap_or_default(), deferral, is_gated }
        };
        host.in_turn_for(policy.tenant.top(), bytes, finish).await
    }

    /// The pod as the webhook would leave it on a first attempt. A `tenant` overrides its namespace and its label.
    pub async fn render_pod(
        self: &Arc<Self>,
        mut pod: Value,
        tenant: Option<&Name>,
        view: impl Fn(&Arc<EffectiveTenant>) -> Arc<dyn ClusterView>,
    ) -> Result<Rendered, ProviderError> {
        let namespace =
            pod["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).map(str::parse).transpose();
        let namespace =
            namespace.map_err(|why| ProviderError::InvalidRequest(format!("metadata.namespace: {why}")))?;
        let policy = match tenant {
            Some(name) => self.policies.get(name).ok_or_else(|| self.policies.unknown_tenant(name))?,
            None => self.policy_of_pod(&pod, namespace.as_ref())?,
        };
        // In a pod that exists, the node is the scheduler's choice, and the network's status came later too.
        let exists = pod["metadata"]["uid"].is_string();
        let node = exists.then(|| object::take(&mut pod, &["spec", "nodeName"])).flatten();
        for key in injected::NETWORK_STATUS.iter().filter(|_| exists) {
            object::take(&mut pod, &["metadata", "annotations", key]);
        }
        let settings = self.policies.runtime.settings.admission.clone().unwrap_or_default();
        let mark = ForeignMark::for_new(&pod, &policy.tenant.namespace, &settings);
        let mut rendered = self
            .admit(
                &policy,
                Arrival { pod, origin: Origin::default(), mark, previous: None },
                view,
                Purpose::Preview,
            )
            .await?
            .rendered;
        node.into_iter().for_each(|node| rendered.pod["spec"]["nodeName"] = json!(node));
        Ok(rendered)
    }
}
