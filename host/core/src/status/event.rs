use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::PodFacts;
use crate::{
    object::timestamp,
    text::{message, one_line},
};

/// The most Events kept for one pod, each the latest of its reason and source.
const MAX_EVENTS: usize = 12;

/// What is kept of a Kubernetes Event about a pod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, serde::Deserialize)]
pub struct PodEvent {
    /// Its reason, such as `FailedMount`.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// The component that reported it.
    pub source: String,
    /// When it last happened.
    pub time: Timestamp,
    /// The pod's UID, since a name can be used again.
    #[serde(skip)]
    pub pod_uid: String,
}

impl PodEvent {
    /// Reads an Event of either `v1` or `events.k8s.io/v1`.
    pub fn read(event: &Value) -> Self {
        let first = |values: &[&Value]| {
            values.iter().find_map(|v| v.as_str().filter(|t| !t.is_empty())).unwrap_or_default().to_owned()
        };
        let times = [
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["eventTime"],
            &event["metadata"]["creationTimestamp"],
        ];
        Self {
            reason: one_line(&first(&[&event["reason"]]), 128),
            message: message(&first(&[&event["message"], &event["note"]])),
            source: one_line(
                &first(&[
                    &event["source"]["component"],
                    &event["reportingComponent"],
                    &event["reportingController"],
                ]),
                128,
            ),
            time: times.into_iter().filter_map(timestamp).max().unwrap_or_default(),
            pod_uid: first(&[&event["involvedObject"]["uid"], &event["regarding"]["uid"]]),
        }
    }

    /// Whether it is about this pod, and not a namesake.
    pub fn is_about(&self, pod: &PodFacts) -> bool {
        self.pod_uid.is_empty() || self.pod_uid == pod.uid
    }

    /// Whether it says why a volume can't be mounted. Other `FailedMount` Events may only mean a slow attach.
    pub(super) fn is_mount_failure(&self) -> bool {
        self.reason == "FailedMount"
            && self
                .message
                .strip_prefix("MountVolume.")
                .is_some_and(|step| !step.starts_with("WaitForAttach"))
    }

    /// Adds this to a pod's `events`, which stay few and in order of time.
    pub fn add_to(self, events: &mut Vec<Self>) {
        let is_same = |other: &Self| {
            other.reason == self.reason
                && other.source == self.source
                && other.pod_uid == self.pod_uid
                && other.is_mount_failure() == self.is_mount_failure()
        };
        if events.iter().any(|other| is_same(other) && other.time > self.time) {
            return;
        }
        events.retain(|other| !is_same(other));
        // Most pods keep one or two, and a vector would take room for four.
        events.reserve_exact(1);
        events.insert(events.partition_point(|other| other.time <= self.time), self);
        if events.len() > MAX_EVENTS {
            events.remove(0);
        }
    }
}
