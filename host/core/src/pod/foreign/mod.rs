//! Another tool's pod: from the form in which it arrives to a draft, and back.

mod finish;
mod origins;

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{base::mark, fragment::check_anti_affinity, layers::Base};
use crate::{
    config::{Defaults, KubernetesConfig},
    containers::containers_mut,
    draft::{Author, Change, ClusterChoices, Draft, Path, check_shape, differences},
    object::{self, fields, injected, items, names},
    spec::{Amounts, InvalidSpec, Resources, WorkerSpec},
    tenant::EffectiveTenant,
    value::{ProviderId, WorkerId},
};

/// A pod that somebody other than the provider is about to create.
pub struct ForeignPod {
    original: Value,
    /// The real name of the container that stands for `worker`.
    main: String,
    /// The same pod as plugins get it: with that container called `worker`, and with none of our marks or `nodeName`.
    normal: Value,
    chosen: ClusterChoices,
    /// The fields of that which its creator set.
    requested: Vec<Path>,
}

impl ForeignPod {
    /// Takes in a pod that nests at most `depth` deep.
    pub fn read(original: Value, depth: usize) -> Result<Self, InvalidSpec> {
        let metadata = &original["metadata"];
        let shown = fields(metadata).filter(|(name, _)| *name != "managedFields");
        let shown: Value = shown.map(|(name, value)| (name, value.clone())).collect();
        let mut normal = json!({"apiVersion": "v1", "kind": "Pod"});
        (normal["metadata"], normal["spec"]) = (shown, original["spec"].clone());
        check_shape(&mut normal, depth).map_err(|(path, fix)| InvalidSpec::new(&path.to_string(), fix))?;
        if !(metadata.is_object() || metadata.is_null()) {
            return Err(InvalidSpec::new("metadata", "give an object"));
        } else if !normal["spec"]["containers"][0]["name"].is_string() {
            return Err(InvalidSpec::new("spec.containers", "a pod needs a container that has a name"));
        } else if !metadata["labels"][names::MANAGED].is_null() {
            return Err(InvalidSpec::new(
                &format!("metadata.labels[{}]", names::MANAGED),
                "only the provider may set this, by its right to `manage` `workers.hodei.io`: remove the label",
            ));
        } else if metadata["name"].as_str().is_some_and(names::is_of_a_worker) {
            return Err(InvalidSpec::new("metadata.name", "this is the name of a worker's pod: use another"));
        }
        remove_marks(&mut normal);
        let main = object::main_container(&normal).to_owned();
        object::swap_with_worker(&mut normal, &main);
        if let Some(account) = object::take(&mut normal, &["spec", "serviceAccount"]) {
            normal["spec"].as_object_mut().map(|spec| spec.entry("serviceAccountName").or_insert(account));
        }
        require_named_node(&mut normal)?;
        default_requests(&mut normal);
        let chosen = origins::cluster_choices(&original);
        let requested = origins::requested(&normal, &main, &chosen);
        Ok(Self { original, main, normal, chosen, requested })
    }

    /// The pod as it came.
    pub fn original(&self) -> &Value {
        &self.original
    }

    /// The real name of the container that stands for `worker`.
    pub fn main_container(&self) -> &str {
        &self.main
    }

    /// What its creator should be told, whatever plugins do.
    pub fn warning(&self) -> Option<String> {
        let is_bound = self.original["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty());
        is_bound.then(|| "`nodeName` is replaced by an affinity for that node, since it would skip the queue and taints".into())
    }

    fn worker(&self) -> &Value {
        let mut containers = items(&self.normal["spec"]["containers"]);
        containers.find(|container| container["name"] == names::WORKER).unwrap_or(&Value::Null)
    }

    /// The main container's amounts whose paths are `wanted`.
    fn resources(&self, is_wanted: impl Fn(&Path) -> bool) -> Resources {
        let amounts = |side: &str| {
            let [cpu, memory, disk] = Amounts::NAMES.map(|name| {
                let amount = self.worker()["resources"][side][name].as_str()?.parse().ok();
                amount.filter(|_| is_wanted(&super::layers::worker().join(["resources", side, name])))
            });
            Amounts { cpu, memory, disk }
        };
        Resources { requests: amounts("requests"), limits: amounts("limits"), ..Resources::default() }
    }

    /// The request that plugins are shown for it. It has no variables, and may always be queued.
    pub fn request(&self, id: WorkerId, tenant: &EffectiveTenant) -> WorkerSpec {
        let (metadata, worker) = (&self.normal["metadata"], self.worker());
        WorkerSpec {
            id,
            tenant: tenant.name.clone(),
            command: Deserialize::deserialize(&worker["command"]).unwrap_or_default(),
            args: Deserialize::deserialize(&worker["args"]).unwrap_or_default(),
            labels: Deserialize::deserialize(&metadata["labels"]).unwrap_or_default(),
            annotations: Deserialize::deserialize(&metadata["annotations"]).unwrap_or_default(),
            resources: self.resources(|path| self.requested.contains(path)),
            max_lifetime: self.normal["spec"]["activeDeadlineSeconds"].as_u64().map(Duration::from_secs),
            queue: true,
            priority: metadata["annotations"][names::PRIORITY]
                .as_str()
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            ..WorkerSpec::new(worker["image"].as_str().unwrap_or_default())
        }
    }

    /// Its draft, in which the tenant's defaults fill in what it leaves unset. `spec` is from [`Self::request`].
    pub fn draft(
        &self,
        provider_id: &ProviderId,
        provider: &KubernetesConfig,
        tenant: &EffectiveTenant,
        spec: &WorkerSpec,
    ) -> Result<Draft, InvalidSpec> {
        // Deployments often repel their own pods, and whoever creates pods in a namespace has a say over the others there.
        check_anti_affinity(&self.normal["spec"], tenant, true)
            .map_err(|(place, fix)| InvalidSpec::new(&place, fix))?;
        let mut pod = self.normal.clone();
        mark(&mut pod, provider_id, tenant, spec);
        pod["metadata"]["namespace"] = json!(tenant.namespace);
        pod["metadata"]["labels"][names::ADMITTED] = "true".into();
        // A LimitRange's amounts lie under the tenants' defaults, and the creator's on top.
        let filled =
            (Author::Provider, Defaults { resources: self.resources(|_| true), ..Defaults::default() });
        let own = Defaults {
            resources: spec.resources.clone(),
            max_lifetime: spec.max_lifetime,
            ..Defaults::default()
        };
        let (own, tenants) = ((Author::Request, own), tenant.defaults.iter().map(|layer| &**layer));
        let tenants = tenants.filter(|(author, _)| *author != Author::Provider);
        let origins = self.requested.iter().map(|path| (path.clone(), Author::Request)).collect();
        let mut base = Base::new(pod, origins, [&filled].into_iter().chain(tenants).chain([&own]).collect());
        base.layered_fields();
        base.resources();
        base.hardware(provider, spec);
        base.lifetime(tenant, "spec.activeDeadlineSeconds")?;
        base.user();
        let mut draft = base.into_draft(provider)?;
        draft.foreign = Some(self.chosen.clone());
        Ok(draft)
    }

    /// The fields of the `shaped` draft that defaults and limits have filled in, and that no plugin's `changes` are about.
    pub fn filled_fields(&self, shaped: &Value, changes: &[Change]) -> Vec<Path> {
        let changed: std::collections::HashSet<_> = changes.iter().map(|change| &change.path).collect();
        let is_own = |path: &Path| match &path.0[..] {
            [metadata, _, key] if metadata == "metadata" => names::is_mark(key),
            [_, field, ..] => field == "schedulingGates" || field == "namespace",
            _ => true,
        };
        let all = differences(&self.normal, shaped).into_iter().map(|(path, ..)| path);
        all.filter(|path| !is_own(path) && !changed.contains(path)).collect()
    }
}

/// A pod may be a copy of one that we have marked, and its marks would then be taken for true.
fn remove_marks(pod: &mut Value) {
    for map in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(keys)) = pod.pointer_mut(map) {
            keys.retain(|key, _| !names::is_mark(key) && key != injected::LAST_APPLIED);
        }
    }
    if let Some(Value::Array(gates)) = pod.pointer_mut("/spec/schedulingGates") {
        gates.retain(|gate| gate["name"] != names::QUEUE_GATE && gate["name"] != names::CREATE_GATE);
    }
}

/// The API server has a request default to its limit before any webhook. A pod from a file hasn't been there.
fn default_requests(pod: &mut Value) {
    for resources in containers_mut(&mut pod["spec"]).filter_map(|container| container.get_mut("resources")) {
        for (name, limit) in fields(&resources["limits"].clone()) {
            if resources["requests"][name].is_null() {
                resources["requests"][name] = limit.clone();
            }
        }
    }
}

/// Kubernetes lets no pod with `nodeName` have a gate. This is how it places a DaemonSet's pods.
fn require_named_node(pod: &mut Value) -> Result<(), InvalidSpec> {
    let Some(node) = object::take(pod, &["spec", "nodeName"]).filter(|node| node != "") else {
        return Ok(());
    };
    let rule = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    let malformed = || InvalidSpec::new("spec.affinity", "it doesn't have the shape of a node affinity");
    let steps = ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
    let required = steps.into_iter().try_fold(&mut pod["spec"], |value, step| {
        Some(value.as_object_mut()?.entry(step).or_insert_with(|| json!({})))
    });
    let required = required.and_then(Value::as_object_mut).ok_or_else(malformed)?;
    for term in required
        .entry("nodeSelectorTerms")
        .or_insert_with(|| json!([{}]))
        .as_array_mut()
        .ok_or_else(malformed)?
    {
        let rules = term.as_object_mut().ok_or_else(malformed)?.entry("matchFields").or_insert(Value::Null);
        super::layers::push(rules, rule.clone());
    }
    Ok(())
}
