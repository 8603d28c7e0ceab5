//! What a pod in the queue carries, and the writes that put it there and take it out.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    draft::{Draft, Origin, SavedDraft},
    object::{items, names, timestamp},
    spec::WorkerSpec,
    text::message,
    value::PluginId,
};

/// The largest [`QueuedDraft`] in bytes: half of what Kubernetes allows for all annotations.
const MAX_DRAFT: usize = 128 << 10;
/// One that is larger isn't kept in memory, but read from its pod.
const MAX_CACHED: usize = 4 << 10;
/// In one that is larger, variables, arguments and annotations are cut short. No tenant's limit is about their values.
const MAX_UNCUT: usize = 32 << 10;
const MAX_TEXT: usize = 256;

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
    /// Its [`QueuedDraft`] as JSON, if that is small.
    #[serde(skip)]
    pub draft: Option<Arc<str>>,
}

/// What the guard and `place` plugins are given when a queued pod's turn has come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct QueuedDraft {
    /// The draft.
    pub draft: SavedDraft,
    /// The request, as plugins see it.
    pub request: Value,
    /// Where the pod came from.
    #[serde(default, skip_serializing_if = "Origin::is_default")]
    pub origin: Origin,
    /// The plugins that deferred it when it was made, and so have yet to place it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unplaced: Vec<PluginId>,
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
        let fixed = ["topologySpreadConstraints", "priorityClassName"];
        Self {
            affinity: (*affinity != before["affinity"]["nodeAffinity"]).then(|| affinity.clone()),
            tolerations: items(&after["tolerations"]).filter(is_new).cloned().collect(),
            lost: fixed.into_iter().filter(|field| before[field] != after[field]).collect(),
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
    gates_of_others(pod).filter_map(|gate| gate["name"].as_str()).take(8).map(message).collect()
}

/// The merge patch that takes our gate off this version of the pod, and leaves the others. `None` if it hasn't ours.
pub fn ungate_patch(pod: &Value, now: Timestamp) -> Option<Value> {
    let mut patch = QueueMark::read(pod).filter(|mark| mark.is_gated)?.release_patch(now);

    patch["spec"]["schedulingGates"] = gates_of_others(pod).cloned().collect();
    patch["metadata"]["resourceVersion"] = pod["metadata"]["resourceVersion"].clone();
    Some(patch)
}

fn cut_texts(value: &mut Value, is_bulk: bool) {
    match value {
        Value::String(text) if is_bulk => text.truncate(text.floor_char_boundary(MAX_TEXT)),
        Value::Array(items) => items.iter_mut().for_each(|item| cut_texts(item, is_bulk)),
        Value::Object(fields) => {
            for (name, value) in fields {
                cut_texts(
                    value,
                    is_bulk || ["env", "command", "args", "annotations"].contains(&name.as_str()),
                );
            }
        }
        _ => {}
    }
}

impl QueuedDraft {
    /// The text of its annotation, or why it can't have one.
    pub fn save(
        draft: &Draft,
        spec: &WorkerSpec,
        origin: Origin,
        unplaced: Vec<PluginId>,
    ) -> Result<String, String> {
        let mut saved = Self { draft: draft.into(), request: json!(spec), origin, unplaced };

        saved
            .request
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let mut text = json!(saved).to_string();
        if text.len() > MAX_UNCUT {
            [&mut saved.draft.pod, &mut saved.request].into_iter().for_each(|value| cut_texts(value, false));
            text = json!(saved).to_string();
        }
        let text = Some(text).filter(|text| text.len() <= MAX_DRAFT);
        text.ok_or_else(|| {
            "queue: the pod has too many fields to be queued: use fewer variables, volumes and labels".into()
        })
    }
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

    /// Puts a pod that has yet to be written in the queue. `draft` is from [`QueuedDraft::save`].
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
