//! The copy of its draft that a queued pod carries, so that it can be judged again.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    draft::{Draft, Origin, SavedDraft},
    object::{self, names},
    spec::WorkerSpec,
    value::{Digest, PluginId},
};

/// The largest [`QueuedDraft`] in bytes: half of what Kubernetes allows for all annotations.
const MAX_DRAFT: usize = 128 << 10;
/// One that is larger leaves its long texts to the pod, which has them anyway.
const MAX_WHOLE: usize = 32 << 10;
const MAX_TEXT: usize = 256;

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
    /// Whether its long texts are left to the pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", rename = "abridged")]
    is_abridged: bool,
}

/// Visits the long variables, arguments and annotations. No tenant's limit is about their values.
fn each_long_text(value: &mut Value, is_bulk: bool, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) if is_bulk && text.len() > MAX_TEXT => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_long_text(item, is_bulk, visit)),
        Value::Object(fields) => {
            for (name, value) in fields {
                let is_bulk = is_bulk || ["env", "command", "args", "annotations"].contains(&name.as_str());
                each_long_text(value, is_bulk, visit);
            }
        }
        _ => {}
    }
}

/// The start of `text`, and a digest by which the whole is found again.
fn abridged(text: &str) -> String {
    format!("{}…{}", &text[..text.floor_char_boundary(MAX_TEXT)], Digest::of(text))
}

/// The pod's long texts, by their abridged forms. A request has them without the kubelet's escapes.
fn long_texts(pod: &mut Value) -> HashMap<String, String> {
    let mut texts = HashMap::new();
    each_long_text(pod, false, &mut |text| {
        texts.extend([text.replace("$$", "$"), text.clone()].map(|text| (abridged(&text), text)));
    });
    texts
}

impl QueuedDraft {
    /// The text of its annotation, or why it can't have one.
    pub fn save(
        draft: &Draft,
        spec: &WorkerSpec,
        origin: Origin,
        unplaced: Vec<PluginId>,
    ) -> Result<String, String> {
        let mut saved =
            Self { draft: draft.into(), request: json!(spec), origin, unplaced, is_abridged: false };
        if let Some(fields) = saved.request.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        let mut text = json!(saved).to_string();
        if text.len() > MAX_WHOLE {
            let in_pod = long_texts(&mut saved.draft.pod);
            saved.replace_texts(|text| Some(abridged(text)).filter(|short| in_pod.contains_key(short)));
            saved.is_abridged = true;
            text = json!(saved).to_string();
        }
        let text = Some(text).filter(|text| text.len() <= MAX_DRAFT);
        text.ok_or_else(|| {
            "queue: the pod is too large to be queued: use fewer variables, volumes and labels, or shorter values".into()
        })
    }

    /// What an annotation's `text` holds, unless that needs the rest of the pod.
    pub fn whole(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|saved| !saved.is_abridged)
    }

    /// The one that `pod` carries. A long text that somebody has since changed in the pod stays abridged.
    pub fn read(mut pod: Value) -> Option<Self> {
        let text = object::take(&mut pod, &["metadata", "annotations", names::QUEUED_DRAFT])?;
        let mut saved: Self = serde_json::from_str(text.as_str()?).ok()?;
        if std::mem::take(&mut saved.is_abridged) {
            let in_pod = long_texts(&mut pod);
            saved.replace_texts(|short| in_pod.get(short).cloned());
        }
        Some(saved)
    }

    fn replace_texts(&mut self, replacement: impl Fn(&str) -> Option<String>) {
        for value in [&mut self.draft.pod, &mut self.request] {
            each_long_text(value, false, &mut |text| {
                replacement(text).into_iter().for_each(|new| *text = new)
            });
        }
    }
}

#[test]
fn long_texts_are_left_to_the_pod_and_come_back_whole() {
    let (script, dropped) = ("é $x ".repeat(40_000), "d".repeat(1000));
    let mut spec = WorkerSpec::new("busybox");
    spec.env.extend([("SCRIPT".into(), script.clone()), ("DROPPED".into(), dropped)]);
    let variable = json!({"name": "SCRIPT", "value": object::literal(&script)});
    let pod = json!({"spec": {"containers": [{"name": "worker", "env": [variable]}]}});

    let text = QueuedDraft::save(&Draft::new(pod.clone()), &spec, Origin::default(), Vec::new()).unwrap();
    assert!(text.len() < 3000);
    assert!(QueuedDraft::whole(&text).is_none());
    let mut gated = pod.clone();
    gated["metadata"]["annotations"][names::QUEUED_DRAFT] = text.into();
    let saved = QueuedDraft::read(gated).unwrap();
    assert_eq!((&saved.draft.pod, &saved.request["env"]), (&pod, &json!(spec.env)));
}
