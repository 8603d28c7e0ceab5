//! What creates, pools, disruption, the queue and the webhook record on a pod. These formats are stored in clusters.

mod create_gate;
mod fingerprint;
mod foreign;
mod queue;
mod queued_draft;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

pub(crate) use self::queue::has_gate;
pub use self::{
    create_gate::add_create_gate,
    fingerprint::{Fingerprint, inputs},
    foreign::{ForeignMark, Owner},
    queue::{LatePlacement, QueueMark, is_held_by_others, other_gates, priority, ungate_patch},
    queued_draft::QueuedDraft,
};
use crate::{
    config::Cause,
    object::names,
    pod::eviction_protection::{ANNOTATIONS, KARPENTER},
    text::message,
    value::{Name, WorkerId},
};

/// Each record, if the pod has it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Marks {
    /// Its pool's name.
    pub pool: Option<Name>,
    /// How its pool made it.
    pub origin: Option<Box<PodOrigin>>,
    /// The last check for drift.
    pub drift: Option<Box<Drift>>,
    /// Who has it.
    pub claim: Option<Box<ClaimMark>>,
    /// Why it is being taken out of service.
    pub drain: Option<Box<Drain>>,
    /// Its time in the queue.
    pub queue: Option<Box<QueueMark>>,
    /// Set if another tool made it, and is in charge of it.
    pub foreign: Option<Box<ForeignMark>>,
    /// Whether it has [`names::CREATE_GATE`].
    pub has_create_gate: bool,
    /// Its scheduling gates, other than ours.
    pub other_gates: Vec<String>,
    /// Whether it has opted out of voluntary disruption.
    pub is_protected: bool,
    pub(crate) own_protection: String,
}

/// How a pool made a worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodOrigin {
    /// The time that its plugins were told.
    pub at: Timestamp,
    /// Its draft after `customize`.
    pub fields: Fingerprint,
    /// How many seconds a job may take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_seconds: Option<u64>,
    /// How many seconds of its pod's deadline are kept for a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_seconds: Option<u64>,
    /// The worker whose place it takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<WorkerId>,
}

impl PodOrigin {
    /// The record of a draft that plugins shaped `at` that time.
    pub fn new(at: Timestamp, fields: Fingerprint) -> Self {
        Self { at, fields, job_seconds: None, kept_seconds: None, replaces: None }
    }
}

/// What a check for drift went by, and found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    /// A digest of the template, the settings and the plugins' revisions.
    pub inputs: String,
    /// The fields that those would set differently.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
}

/// A claim, as its worker's pod has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClaimMark {
    /// New for each claim, so that a caller whose reply was lost can tell its own.
    pub id: String,
    /// When it was made.
    pub at: Timestamp,
    /// Whether the worker was created for it, because none was warm.
    #[serde(default, rename = "cold", skip_serializing_if = "std::ops::Not::not")]
    pub is_cold: bool,
    /// Whether a repeat of the claim may have won another worker. No caller is given it while this holds.
    #[serde(default, rename = "tentative", skip_serializing_if = "std::ops::Not::not")]
    pub is_tentative: bool,
    /// When its caller asked for it, if the caller chose its id and so can withdraw it meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Timestamp>,
}

/// Why a worker is being taken out of service.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// In a word.
    #[serde(rename = "reason")]
    pub cause: Cause,
    /// In a sentence.
    pub message: String,
    /// Since when.
    pub since: Timestamp,
    /// When an embedder expects its node to be gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// The node for its replacement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Why its eviction was last refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

impl Drain {
    /// One that begins at `now`.
    pub fn new(cause: Cause, why: &str, now: Timestamp) -> Self {
        Self { cause, message: message(why), since: now, deadline: None, target: None, refusal: None }
    }
}

impl Marks {
    pub(crate) fn read(pod: &Value) -> Self {
        fn json<T: DeserializeOwned>(annotation: &Value) -> Option<T> {
            serde_json::from_str(annotation.as_str()?).ok()
        }
        let metadata = &pod["metadata"];
        let notes = &metadata["annotations"];
        let own_protection = message(notes[names::OWN_PROTECTION].as_str().unwrap_or_default());
        let mut drain: Option<Box<Drain>> = json(&notes[names::DRAIN]);
        drain.iter_mut().for_each(|drain| drain.message = message(&drain.message));
        // A claim that can't be read still means that there may be a job.
        let unread = || ClaimMark {
            id: String::new(),
            at: Timestamp::MAX,
            is_cold: false,
            is_tentative: false,
            asked: None,
        };
        Self {
            pool: metadata["labels"][names::POOL].as_str().and_then(|name| name.parse().ok()),
            origin: json(&notes[names::MAKING]),
            drift: json(&notes[names::DRIFT]),
            claim: notes.get(names::CLAIM).map(|claim| json(claim).unwrap_or_else(unread)).map(Box::new),
            drain,
            queue: QueueMark::read(pod),
            foreign: ForeignMark::read(pod),
            has_create_gate: create_gate::has_create_gate(pod),
            other_gates: other_gates(pod),
            is_protected: json(&notes[names::DO_NOT_DISRUPT])
                .unwrap_or(own_protection.contains(KARPENTER.0) && notes[KARPENTER.0] == KARPENTER.1),
            own_protection,
        }
    }

    /// How long a job may take.
    pub(crate) fn job_time(&self) -> Option<Duration> {
        self.origin.as_ref()?.job_seconds.map(Duration::from_secs)
    }

    /// Adds to the `annotations` of a merge patch what protects a busy pod from autoscalers, or gives up an idle one.
    pub fn set_eviction_protection(&self, annotations: &mut Value, is_busy: bool) {
        for (key, busy, idle) in
            ANNOTATIONS.into_iter().filter(|(key, ..)| !self.own_protection.contains(key))
        {
            annotations[key] = if is_busy { busy } else { idle }.into();
        }
    }
}
