//! What is known of a pod that another tool made, and which job it is an attempt at.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    config::Admission,
    object::{self, injected, items, names},
    value::{Digest, Name, WorkerId},
};

/// What marks another tool's pod. The record of its ending has all of it, and the pod only what it can't tell itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForeignMark {
    /// The pod's name.
    #[serde(skip)]
    pub pod: String,
    /// What controls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Pods that have one of these in common are attempts at the same job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<String>,
    /// The attempt that it takes the place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<WorkerId>,
}

/// An owner reference.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
}

impl Owner {
    fn of(pod: &Value) -> Option<Self> {
        let mut all = items(&pod["metadata"]["ownerReferences"]);
        Self::deserialize(all.clone().find(|owner| owner["controller"] == true).or_else(|| all.next())?).ok()
    }

    /// Such as `Job/nightly`.
    pub fn label(&self) -> String {
        crate::text::one_line(&format!("{}/{}", self.kind, self.name), 320)
    }

    /// The owner, as an Event names it.
    pub fn reference(&self, namespace: &Name) -> Value {
        let mut reference = json!(self);
        reference["namespace"] = json!(namespace);
        reference
    }
}

impl ForeignMark {
    /// That of a pod that is about to be created in `namespace`.
    pub fn for_new(pod: &Value, namespace: &Name, settings: &Admission) -> Self {
        let metadata = &pod["metadata"];
        let job =
            Owner::of(pod).filter(|owner| owner.kind == "Job" && owner.api_version.starts_with("batch/"));
        let by_owner = job.map(|job| json!([job.uid, metadata["annotations"][injected::COMPLETION_INDEX]]));
        let label = |key: &String| match key.strip_suffix('?') {
            Some(key) => Some(json!([key, metadata["labels"][key]])),
            None => metadata["labels"].get(key).map(|value| json!([key, value])),
        };
        let by_labels =
            settings.attempt_labels.iter().filter_map(|set| set.iter().map(label).collect::<Option<Value>>());
        let digest = |job: Value| Digest::of(format!("{namespace} {job}")).to_string()[..32].to_owned();
        Self { jobs: by_owner.into_iter().chain(by_labels).map(digest).collect(), ..Self::default() }
    }

    /// Puts it on a pod that has yet to be written.
    pub fn add_to(&self, pod: &mut Value) {
        if !self.jobs.is_empty() {
            pod["metadata"]["annotations"][names::ADMITTED] = json!(self).to_string().into();
        }
    }

    /// A pod whose main container isn't `worker` is another tool's, even if the webhook never saw it.
    pub(super) fn read(pod: &Value) -> Option<Box<Self>> {
        let metadata = &pod["metadata"];
        (object::is_admitted(pod) || object::main_container(pod) != names::WORKER).then(|| {
            let text = metadata["annotations"][names::ADMITTED].as_str().unwrap_or_default();
            let stored: Self = serde_json::from_str(text).unwrap_or_default();
            let name = metadata["name"].as_str().unwrap_or_default().to_owned();
            Box::new(Self { pod: name, owner: Owner::of(pod).or(stored.owner), ..stored })
        })
    }
}
