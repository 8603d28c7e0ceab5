//! Nodes as places for workers: whether one is going away, and whether a pod suits it.

use serde_json::Value;

use crate::{
    config::GpuSettings,
    object::{fields, items, names},
    tenant::Usage,
    text::{glob, message},
    value::ProviderId,
};

/// The taints of autoscalers and termination handlers.
const DEPARTURES: [&str; 6] = [
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "ToBeDeletedByClusterAutoscaler",
    "aws-node-termination-handler/*",
    "cloud.google.com/impending-node-termination",
    "remediator.kubernetes.azure.com/unschedulable",
];

/// A node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeInfo {
    /// Its name.
    pub name: String,
    /// Why it is going away, if it is.
    pub departure: Option<String>,
    labels: Value,
    taints: Value,
    room: Usage,
    is_ready: bool,
}

impl NodeInfo {
    /// Reads a Node as the API server sends it.
    pub fn read(node: &Value, gpu: &GpuSettings) -> Self {
        let (name, spec) = (message(node["metadata"]["name"].as_str().unwrap_or_default()), &node["spec"]);
        let mut keys = items(&spec["taints"]).filter_map(|taint| taint["key"].as_str());
        let tainted = keys.find(|key| DEPARTURES.iter().any(|pattern| glob(pattern, key)));
        let sign = tainted
            .map(|key| format!("has the taint {key}"))
            .or((spec["unschedulable"] == true).then(|| "is cordoned".into()));
        Self {
            departure: sign.map(|sign| message(&format!("Node {name} is going away: it {sign}"))),
            name,
            labels: node["metadata"]["labels"].clone(),
            taints: spec["taints"].clone(),
            room: Usage::offered(&node["status"]["allocatable"], gpu),
            is_ready: items(&node["status"]["conditions"])
                .any(|c| c["type"] == "Ready" && c["status"] == "True"),
        }
    }

    pub(super) fn holds(&self, usage: Usage) -> bool {
        usage.fits_in(self.room)
    }

    /// An empty term matches no node.
    fn meets(&self, term: &Value) -> bool {
        let name = Value::from(self.name.as_str());
        let by_label = items(&term["matchExpressions"])
            .map(|rule| (rule, &self.labels[rule["key"].as_str().unwrap_or_default()]));
        let mut rules = by_label.chain(items(&term["matchFields"]).map(|rule| (rule, &name))).peekable();
        rules.peek().is_some() && rules.all(|(rule, value)| obeys(rule, value))
    }
}

fn obeys(rule: &Value, value: &Value) -> bool {
    let number = |value: &Value| value.as_str()?.parse::<i64>().ok();
    let numbers = number(value).zip(number(&rule["values"][0]));
    match rule["operator"].as_str().unwrap_or_default() {
        "In" => items(&rule["values"]).any(|listed| listed == value),
        "NotIn" => items(&rule["values"]).all(|listed| listed != value),
        "Exists" => !value.is_null(),
        "DoesNotExist" => value.is_null(),
        "Gt" => numbers.is_some_and(|(label, bound)| label > bound),
        "Lt" => numbers.is_some_and(|(label, bound)| label < bound),
        _ => false,
    }
}

/// What a node runs besides one provider's workers.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct OtherPods {
    pub(super) usage: Usage,
    /// Whether any of it would keep an autoscaler from removing the node.
    pub(super) keep_it: bool,
}

impl OtherPods {
    /// Stands for whatever kept a worker off the node.
    pub const FULL: Self = Self { usage: Usage::VAST, keep_it: true };

    /// Counts a node's pods.
    pub fn of(pods: &[Value], provider: &ProviderId, gpu: &GpuSettings) -> Self {
        let is_guest = |pod: &&Value| {
            pod["metadata"]["labels"][names::PROVIDER_ID] != provider.as_str()
                && !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
        };
        let goes_with_node = |pod: &Value| {
            items(&pod["metadata"]["ownerReferences"])
                .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node")
        };
        pods.iter().filter(is_guest).fold(Self::default(), |all, pod| Self {
            usage: all.usage + Usage::of(pod, gpu),
            keep_it: all.keep_it || !goes_with_node(pod),
        })
    }
}

/// What a pool's next pod would ask of a node.
#[derive(Debug, Clone, Default)]
pub struct NodeRequirements {
    pub(super) usage: Usage,
    selector: Value,
    affinity: Value,
    tolerations: Value,
    /// Whether its place depends on other pods, or on a volume, which only the scheduler can judge.
    pub(super) is_entangled: bool,
}

impl NodeRequirements {
    /// Reads a rendered pod.
    pub fn of(pod: &Value, gpu: &GpuSettings) -> Self {
        let (spec, affinity) = (&pod["spec"], &pod["spec"]["affinity"]);
        let ties =
            [&affinity["podAffinity"], &affinity["podAntiAffinity"], &spec["topologySpreadConstraints"][0]];
        Self {
            usage: Usage::of(pod, gpu),
            selector: spec["nodeSelector"].clone(),
            affinity: affinity["nodeAffinity"].clone(),
            tolerations: spec["tolerations"].clone(),
            is_entangled: ties.iter().any(|tie| !tie.is_null())
                || items(&spec["volumes"]).any(|volume| !volume["persistentVolumeClaim"].is_null()),
        }
    }

    /// Whether the scheduler could put the pod on the node, if that ran `beside` and nothing else.
    pub fn fit(&self, info: &NodeInfo, beside: Usage) -> bool {
        info.holds(self.usage + beside) && self.accept(info, |taint| taint["effect"] == "PreferNoSchedule")
    }

    /// Whether the scheduler would gladly consider the node, its free room aside.
    pub(super) fn allow(&self, info: &NodeInfo) -> bool {
        self.accept(info, |_| false)
    }

    fn accept(&self, info: &NodeInfo, is_harmless: impl Fn(&Value) -> bool) -> bool {
        let terms = &self.affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
        info.is_ready
            && info.departure.is_none()
            && fields(&self.selector).all(|(key, value)| info.labels[key] == *value)
            && (terms.is_null() || items(terms).any(|term| info.meets(term)))
            && items(&info.taints).all(|taint| {
                is_harmless(taint) || items(&self.tolerations).any(|toleration| tolerates(toleration, taint))
            })
    }

    /// The sum of the weights of the preferences that the node meets.
    pub(super) fn preference_score(&self, info: &NodeInfo) -> u64 {
        let preferences = items(&self.affinity["preferredDuringSchedulingIgnoredDuringExecution"]);
        preferences
            .filter(|one| info.meets(&one["preference"]))
            .filter_map(|one| one["weight"].as_u64())
            .sum()
    }
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let texts = |field: &str| [toleration, taint].map(|one| one[field].as_str().unwrap_or_default());
    let ([key, its_key], [value, its_value], [effect, its_effect]) =
        (texts("key"), texts("value"), texts("effect"));
    let has_any_value = toleration["operator"] == "Exists";
    (effect.is_empty() || effect == its_effect)
        && (key == its_key || (key.is_empty() && has_any_value))
        && (has_any_value || value == its_value)
}
