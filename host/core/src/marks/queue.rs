//! What a pod in the queue carries, and the writes that put it there and take it out.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    object::{items, names, timestamp},
    pod::Placement,
    text::message,
};

/// A saved draft that is larger isn't kept in memory, but read from its pod.
const MAX_CACHED: usize = 4 << 10;

/// A pod's time in the queue.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueMark {
    /// When it joined. Kubernetes' own times are in whole seconds.
    pub since: Timestamp,
    /// Why a plugin last deferred it, unless it has been released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred: Option<String>,
    /// Until when, as of the first time that it was deferred for that reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// When it left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released: Option<Timestamp>,
    /// Whether it has our gate.
    #[serde(skip)]
    pub is_gated: bool,
    /// See [`names::PRIORITY`].
    #[serde(skip)]
    pub priority: i32,
    /// Its [`QueuedDraft`](super::QueuedDraft) as JSON, if that is small.
    #[serde(skip)]
    pub draft: Option<Arc<str>>,
}

/// What the plugins that had deferred a pod ask for, now that it exists.
#[derive(Debug, Default, PartialEq)]
pub struct LatePlacement {
    affinity: Option<Value>,
    tolerations: Vec<Value>,
    /// The fields that they set and that Kubernetes lets nobody change in a pod.
    pub lost: Vec<&'static str>,
}

impl LatePlacement {
    /// The difference between a draft's `spec` before and after those plugins have placed it.
    pub fn between(before: &Value, after: &Value) -> Self {
        let is_new = |toleration: &&Value| items(&before["tolerations"]).all(|old| old != *toleration);
        let affinity = &after["affinity"]["nodeAffinity"];
        Self {
            affinity: (*affinity != before["affinity"]["nodeAffinity"]).then(|| affinity.clone()),
            tolerations: items(&after["tolerations"]).filter(is_new).cloned().collect(),
            lost: Placement::IMMUTABLE.into_iter().filter(|field| before[field] != after[field]).collect(),
        }
    }

    /// Whether [`Self::add_to`] has to be given the pod, whose list of tolerations a patch replaces whole.
    pub fn needs_pod(&self) -> bool {
        !self.tolerations.is_empty()
    }

    /// Adds it to a merge patch of `pod`.
    pub fn add_to(&self, patch: &mut Value, pod: &Value) {
        if let Some(affinity) = &self.affinity {
            patch["spec"]["affinity"]["nodeAffinity"] = affinity.clone();
        }
        if self.needs_pod() {
            patch["spec"]["tolerations"] =
                items(&pod["spec"]["tolerations"]).chain(&self.tolerations).cloned().collect();
        }
    }
}

/// The priority that the request and plugins have given the pod.
pub fn priority(pod: &Value) -> i32 {
    pod["metadata"]["annotations"][names::PRIORITY].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether the pod has our gate.
pub(crate) fn has_gate(pod: &Value) -> bool {
    items(&pod["spec"]["schedulingGates"]).any(|gate| gate["name"] == names::QUEUE_GATE)
}

fn gates_of_others(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["schedulingGates"]).filter(|gate| gate["name"] != names::QUEUE_GATE)
}

/// The names of the pod's scheduling gates, other than ours.
pub fn other_gates(pod: &Value) -> Vec<String> {
    let all = gates_of_others(pod).filter_map(|gate| gate["name"].as_str());
    all.filter(|name| *name != names::CREATE_GATE).take(8).map(message).collect()
}

/// Whether a pod that has yet to be written has another gate than ours, or will get one from Kueue's webhook.
pub fn is_held_by_others(pod: &Value) -> bool {
    gates_of_others(pod).next().is_some()
        || pod["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].is_string()
}

/// The merge patch that takes our gate off this version of the pod, and leaves the others. `None` if it hasn't ours.
pub fn ungate_patch(pod: &Value, now: Timestamp) -> Option<Value> {
    let mut patch = QueueMark::read(pod).filter(|mark| mark.is_gated)?.release_patch(now);

    patch["spec"]["schedulingGates"] = gates_of_others(pod).cloned().collect();
    patch["metadata"]["resourceVersion"] = pod["metadata"]["resourceVersion"].clone();
    Some(patch)
}

impl QueueMark {
    pub(super) fn read(pod: &Value) -> Option<Box<Self>> {
        let notes = &pod["metadata"]["annotations"];
        let is_gated = has_gate(pod);
        let stored = notes[names::QUEUED].as_str().and_then(|text| serde_json::from_str::<Self>(text).ok());
        let stored = stored.or_else(|| {
            let since = timestamp(&pod["metadata"]["creationTimestamp"]).unwrap_or_default();
            is_gated.then(|| Self { since, ..Self::default() })
        })?;
        let draft = notes[names::QUEUED_DRAFT].as_str().filter(|text| is_gated && text.len() <= MAX_CACHED);
        let deferred = stored.deferred.as_deref().map(message);
        Some(Box::new(Self {
            is_gated,
            priority: priority(pod),
            draft: draft.map(Arc::from),
            deferred,
            ..stored
        }))
    }

    /// Puts a pod that has yet to be written in the queue. `draft` is from [`QueuedDraft::save`](super::QueuedDraft::save).
    pub fn gate(&self, pod: &mut Value, draft: String) {
        pod["spec"]["schedulingGates"] =
            gates_of_others(pod).cloned().chain([json!({"name": names::QUEUE_GATE})]).collect();
        let notes = &mut pod["metadata"]["annotations"];
        notes[names::QUEUED] = json!(self).to_string().into();
        notes[names::QUEUED_DRAFT] = draft.into();
    }

    /// The merge patch that notes that the pod has left the queue. If it has our gate, that must be its only one.
    pub fn release_patch(&self, now: Timestamp) -> Value {
        let mark = Self { since: self.since, released: Some(now), ..Self::default() };
        let mut patch = json!({"metadata": {"annotations": {(names::QUEUED): json!(mark).to_string(), (names::QUEUED_DRAFT): null}}});
        if self.is_gated {
            patch["spec"]["schedulingGates"] = Value::Null;
        }
        patch
    }
}
