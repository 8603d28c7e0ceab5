//! Kubernetes' AdmissionReview, in both directions.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    object,
    text::{is_control, one_line},
    value::Name,
};

const API_VERSION: &str = "admission.k8s.io/v1";
/// The API server cuts warnings short once they come to 4 KiB together.
const MAX_WARNINGS: usize = 12;
const MAX_WARNING: usize = 320;
const MAX_REFUSAL: usize = 4096;

/// What the label `hodei.io/admission` of a namespace asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdmissionMode {
    /// Pods are changed, refused and queued.
    Enforce,
    /// Nothing is changed or refused. What would have been is returned as warnings, and counted.
    Audit,
}

impl AdmissionMode {
    pub(super) const ALL: [Self; 2] = [Self::Enforce, Self::Audit];

    /// The mode that this value of the label names.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.to_string() == name)
    }
}

impl fmt::Display for AdmissionMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Enforce => "enforce",
            Self::Audit => "audit",
        })
    }
}

/// The API server's question about a pod.
pub struct Review {
    /// What the answer has to repeat.
    pub uid: String,
    /// The pod's namespace.
    pub namespace: Name,
    /// Whether nothing will be stored.
    pub is_dry_run: bool,
    /// Who asks.
    pub user_info: Option<Value>,
    /// The pod as it would be.
    pub pod: Value,
    /// The pod as it is, unless it is new.
    pub old: Option<Value>,
}

impl Review {
    /// Annotation: in a dry run, asks the webhook to refuse the pod with [`Self::PROBE_ANSWER`] and its provider's id.
    pub const PROBE: &'static str = "k8s.hodei.io/probe";
    /// How the refusal of a probe begins.
    pub const PROBE_ANSWER: &'static str = "the probe has reached provider";

    /// Reads an AdmissionReview. No error quotes it.
    pub fn read(mut review: Value) -> Result<Self, &'static str> {
        if review["apiVersion"] != API_VERSION || review["kind"] != "AdmissionReview" {
            return Err("send an AdmissionReview of admission.k8s.io/v1");
        }
        let [pod, old, user_info] =
            ["object", "oldObject", "userInfo"].map(|field| object::take(&mut review, &["request", field]));
        let request = &review["request"];
        let uid = request["uid"].as_str().filter(|uid| (1..=128).contains(&uid.len()));
        let uid = uid.ok_or("request.uid: give the review's id")?.to_owned();
        let is_pod =
            |object: &Value| object.is_object() && (object["kind"] == "Pod" || object["kind"].is_null());
        let old = match request["operation"].as_str() {
            Some("CREATE") => None,
            Some("UPDATE") => Some(old.filter(is_pod).ok_or("request.oldObject: give the Pod as it is")?),
            _ => return Err("request.operation: only CREATE and UPDATE are reviewed"),
        };
        let pod = pod.filter(is_pod).ok_or("request.object: only a Pod is reviewed")?;
        let namespace = request["namespace"].as_str().and_then(|name| name.parse().ok());
        let namespace = namespace.ok_or("request.namespace: name the pod's namespace")?;
        Ok(Self { uid, namespace, is_dry_run: request["dryRun"] == true, user_info, pod, old })
    }

    /// Whether it only asks if the webhook can be reached.
    pub fn is_probe(&self) -> bool {
        self.is_dry_run && self.pod["metadata"]["annotations"][Self::PROBE].is_string()
    }
}

/// Why a pod isn't let in.
#[derive(Debug, Clone)]
pub struct Refusal {
    /// For its creator.
    pub message: String,
    /// Whether the same pod may well be let in later.
    pub is_retryable: bool,
}

/// What the API server is told.
#[derive(Debug, Default)]
pub struct Answer {
    /// A JSON Patch in base64, unless the pod stays as it is.
    patch: Option<String>,
    refusal: Option<Refusal>,
    warnings: Vec<String>,
}

impl Answer {
    /// The pod is let in as it is.
    pub fn unchanged(warnings: Vec<String>) -> Self {
        Self { warnings, ..Self::default() }
    }

    /// The pod is let in as `after`.
    pub fn changed(before: &Value, after: &Value, warnings: Vec<String>) -> Self {
        let patch = serde_json::to_vec(&json_patch::diff(before, after)).unwrap_or_default();
        Self { patch: Some(BASE64_STANDARD.encode(patch)), refusal: None, warnings }
    }

    /// The pod isn't let in.
    pub fn refused(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }

    /// The AdmissionReview that answers the one with this `uid`.
    pub fn into_review(self, uid: &str) -> Value {
        let mut response = json!({"uid": uid, "allowed": self.refusal.is_none()});
        if let Some(patch) = self.patch {
            (response["patchType"], response["patch"]) = ("JSONPatch".into(), patch.into());
        }
        if let Some(Refusal { mut message, is_retryable }) = self.refusal {
            message.retain(|c| c == '\n' || !is_control(c));
            message.truncate(message.floor_char_boundary(MAX_REFUSAL));
            let (code, reason) = if is_retryable { (429, "TooManyRequests") } else { (403, "Forbidden") };
            response["status"] = json!({"code": code, "reason": reason, "message": message});
        }
        if !self.warnings.is_empty() {
            let more = self.warnings.len().saturating_sub(MAX_WARNINGS);
            let shown = self
                .warnings
                .into_iter()
                .take(MAX_WARNINGS)
                .chain((more > 0).then(|| format!("and {more} more")));
            response["warnings"] =
                shown.map(|text| one_line(&format!("hodei-k8s: {text}"), MAX_WARNING)).collect();
        }
        json!({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response})
    }
}
