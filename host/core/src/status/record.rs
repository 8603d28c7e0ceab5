//! The Events that say how a worker ended, and outlive its pod. They are a stored format.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::PodFacts;
use crate::{
    object::{fields, names, timestamp},
    state::{Outcome, Reason},
    tenant::Usage,
    text::one_line,
    value::{Digest, Name, ProviderId, WorkerId},
};

/// The component that the provider's Events name as their source.
pub const SOURCE: &str = "hodei-k8s";
/// Annotation: the pod's own labels, as a JSON object.
const LABELS: &str = "hodei.io/labels";
/// Annotation: when the pod was created.
const CREATED: &str = "hodei.io/created";
/// Annotation: how many seconds the pod had to stop.
const GRACE: &str = "hodei.io/grace-period";
/// Annotation: a [`RecordedRun`], as JSON.
const RUN: &str = "hodei.io/run";
/// Annotation: a tool wrote the record, so that no provider has logged the ending.
pub const BY_TOOL: &str = "hodei.io/recorded-by-tool";
/// The resource version of facts that come from a record. Any real pod's is later.
const RECALLED: &str = "0";

/// What the worker requested, and for how long.
#[derive(serde::Serialize, serde::Deserialize)]
struct RecordedRun {
    usage: Usage,
    started: Option<Timestamp>,
    stopped: Option<Timestamp>,
}

/// An Event whose name follows from what it says, so that saying it again changes nothing.
pub fn event(about: Value, kind: &str, reason: &str, message: &str, now: Timestamp) -> Value {
    let [name, uid] = ["name", "uid"].map(|field| about[field].as_str().unwrap_or_default());
    let now = format!("{now:.0}");
    json!({
        "metadata": {"name": event_name(name, &format!("{uid} {reason} {message}"))},
        "involvedObject": about,
        "type": kind,
        "reason": reason,
        "message": one_line(message, 1000),
        "source": {"component": SOURCE},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

fn event_name(object: &str, subject: &str) -> String {
    // Other tools' names may be as long as a name can be.
    let object = object[..object.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    format!("{object}.{}", Digest::of(subject).short())
}

impl PodFacts {
    /// The pod, as an Event names it.
    pub fn reference(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "namespace": self.namespace, "name": self.name(), "uid": self.uid})
    }

    /// Whether its `outcome` is worth a warning. Other tools delete their pods as a matter of course.
    pub fn is_alarming(&self, outcome: &Outcome) -> bool {
        outcome.is_failure() && !(self.is_foreign() && outcome.reason == Reason::Gone)
    }

    /// Whether these facts come from a record, and not from a pod.
    pub fn is_from_record(&self) -> bool {
        self.version == RECALLED
    }
}

/// The record of how the worker with this pod ended. A pod has only one, so the first write wins.
pub fn ending_event(pod: &PodFacts, outcome: &Outcome, now: Timestamp) -> Value {
    let kind = if pod.is_alarming(outcome) { "Warning" } else { "Normal" };
    let mut event = event(pod.reference(), kind, outcome.reason.as_str(), &outcome.message, now);
    event["source"]["host"] = pod.node.clone().into();
    event["metadata"] = json!({
        "name": event_name(&pod.name(), &pod.uid),
        "labels": {(names::WORKER_ID): pod.id, (names::PROVIDER_ID): pod.provider, (names::TENANT): pod.tenant},
        "annotations": {
            (names::OUTCOME): json!(outcome).to_string(),
            (names::REQUEST_HASH): pod.request_hash,
            (names::PLUGINS): pod.plugins.join(","),
            (names::ATTEMPT): pod.attempt.to_string(),
            (names::TENANT_PATH): names::join(pod.tenant_path.iter()),
            (LABELS): json!(pod.labels).to_string(),
            (CREATED): pod.created,
            (GRACE): pod.grace.as_secs().to_string(),
        },
    });
    let metadata = &mut event["metadata"];
    pod.marks.pool.iter().for_each(|pool| metadata["labels"][names::POOL] = pool.as_str().into());
    if let Some(mark) = &pod.marks.foreign {
        metadata["labels"][names::ADMITTED] = "true".into();
        metadata["annotations"][names::ADMITTED] = json!(mark).to_string().into();
    }
    let notes = &mut metadata["annotations"];
    let run = RecordedRun { usage: pod.usage, started: pod.process_started, stopped: pod.stopped_at() };
    notes[RUN] = serde_json::to_string(&run).unwrap_or_default().into();
    pod.files_digest.iter().for_each(|digest| notes[names::FILES] = json!(digest));
    pod.previous_worker.iter().for_each(|id| notes[names::PREVIOUS_WORKER] = json!(id));
    pod.marks.claim.iter().for_each(|claim| notes[names::CLAIM] = json!(claim).to_string().into());
    pod.activity.iter().for_each(|activity| notes[names::ACTIVITY] = activity.to_string().into());
    event
}

/// The record that follows it if sidecars outlived the worker. It is believed over the first.
pub fn stop_event(pod: &PodFacts, outcome: &Outcome, now: Timestamp) -> Value {
    let mut event = ending_event(pod, outcome, now);
    event["metadata"]["name"] = event_name(&pod.name(), &format!("{} stopped", pod.uid)).into();
    event
}

/// That an id was destroyed while it had no pod. It stops any create of that id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cancellation {
    /// The id.
    pub id: WorkerId,
    /// The tenant whose creates it stops. The embedder names none, and stops every tenant's.
    pub tenant: Option<Name>,
    /// Where its Event is.
    pub namespace: Name,
    /// When it was asked for.
    pub at: Timestamp,
}

impl Cancellation {
    /// How such a worker ends.
    pub fn outcome() -> Outcome {
        let outcome = Outcome::new(Reason::Destroyed, "The worker was destroyed before it started");
        Outcome { confirmed_stopped: true, ..outcome }
    }

    /// Its record.
    pub fn event(&self, provider: &ProviderId) -> Value {
        let (name, outcome) = (names::pod(self.id), Self::outcome());
        let about = json!({"apiVersion": "v1", "kind": "Pod", "namespace": self.namespace, "name": name});
        let mut event = event(about, "Normal", outcome.reason.as_str(), &outcome.message, self.at);
        event["metadata"] = json!({
            "name": event_name(&name, &json!([provider, self.tenant]).to_string()),
            "labels": {(names::WORKER_ID): self.id, (names::PROVIDER_ID): provider},
            "annotations": {(names::OUTCOME): json!(outcome).to_string()},
        });
        self.tenant.iter().for_each(|name| event["metadata"]["labels"][names::TENANT] = name.as_str().into());
        event
    }
}

/// How a worker that had a pod ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    /// What is left of its pod, with its outcome.
    pub pod: PodFacts,
    /// When that was recorded.
    pub at: Timestamp,
    /// Whether a later pod of the same request can only be a copy. Version 0.1.0 let an id run again.
    pub forbids_repeats: bool,
}

/// What one of the provider's records says.
#[derive(Debug, Clone, PartialEq)]
pub enum Recorded {
    /// The worker had a pod.
    Ending(Box<Ending>),
    /// It had none.
    Cancellation(Cancellation),
}

impl Recorded {
    /// The worker and its record, if `event` is a record of this provider's.
    pub fn read(event: &Value, provider: &ProviderId) -> Option<(WorkerId, Self)> {
        let metadata = &event["metadata"];
        let (labels, notes) = (&metadata["labels"], &metadata["annotations"]);
        (labels[names::PROVIDER_ID] == provider.as_str()).then(|| Outcome::recorded_in(metadata))??;
        let id = labels[names::WORKER_ID].as_str()?.parse().ok()?;
        let at = timestamp(&event["lastTimestamp"]).unwrap_or_default();
        let Some(uid) = event["involvedObject"]["uid"].as_str() else {
            let tenant = labels[names::TENANT].as_str().map(str::parse).transpose().ok()?;
            let namespace = metadata["namespace"].as_str()?.parse().ok()?;
            return Some((id, Self::Cancellation(Cancellation { id, tenant, namespace, at })));
        };
        let own = notes[LABELS].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let mut pod = PodFacts::read(&json!({
            "metadata": {
                "name": event["involvedObject"]["name"],
                "namespace": metadata["namespace"],
                "uid": uid,
                "resourceVersion": RECALLED,
                "creationTimestamp": notes.get(CREATED).unwrap_or(&metadata["creationTimestamp"]),
                "labels": fields(&own).chain(fields(labels)).map(|(key, value)| (key, value.clone())).collect::<Value>(),
                "annotations": notes,
            },
            "spec": {
                "nodeName": event["source"]["host"],
                "terminationGracePeriodSeconds": notes[GRACE].as_str().and_then(|text| text.parse::<u64>().ok()),
            },
        }));
        pod.gone = true;
        if let Some(Ok(RecordedRun { usage, started, stopped })) =
            notes[RUN].as_str().map(serde_json::from_str)
        {
            (pod.usage, pod.process_started, pod.recorded_stop) = (usage, started, stopped);
        }
        Some((id, Self::Ending(Ending { pod, at, forbids_repeats: notes[CREATED].is_string() }.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(mut event: Value) -> Value {
        event["metadata"]["namespace"] = event["involvedObject"]["namespace"].clone();
        event
    }

    #[test]
    fn a_record_gives_back_all_that_a_status_shows() {
        let (id, now) = (WorkerId::random(), Timestamp::UNIX_EPOCH);
        let mut pod = PodFacts::read(&json!({
            "metadata": {
                "name": names::pod(id), "namespace": "jobs", "uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z",
                "labels": {(names::WORKER_ID): id, (names::PROVIDER_ID): "main", (names::TENANT): "ml", (names::POOL): "p", "job": "a"},
                "annotations": {
                    (names::TENANT_PATH): "acme,ml", (names::PLUGINS): "a@1,b@2", (names::ATTEMPT): "2", (names::ACTIVITY): "busy",
                    (names::REQUEST_HASH): "h", (names::FILES): "k:d", (names::CLAIM): r#"{"id": "c", "at": "2026-01-01T00:00:01Z"}"#,
                },
            },
            "spec": {"nodeName": "n", "terminationGracePeriodSeconds": 7},
        }));
        let outcome = Outcome::new(Reason::Completed, "done");
        let event = stored(ending_event(&pod, &outcome, now));
        (pod.outcome, pod.gone, pod.version) = (Some(outcome), true, RECALLED.into());
        let ending = Recorded::Ending(Ending { pod, at: now, forbids_repeats: true }.into());
        assert_eq!(Recorded::read(&event, &"main".parse().unwrap()), Some((id, ending)));
        assert_eq!(Recorded::read(&event, &"other".parse().unwrap()), None);
    }

    #[test]
    fn each_tenants_cancellation_is_a_record_of_its_own() {
        let (id, provider) = (WorkerId::random(), ProviderId::default());
        let names = [None, Some("a"), Some("b")].map(|tenant| {
            let tenant = tenant.map(|name| name.parse().unwrap());
            let asked = Cancellation { id, tenant, namespace: Name::default(), at: Timestamp::UNIX_EPOCH };
            let event = stored(asked.event(&provider));
            assert_eq!(Recorded::read(&event, &provider), Some((id, Recorded::Cancellation(asked))));
            event["metadata"]["name"].to_string()
        });
        assert_eq!(std::collections::HashSet::from(names).len(), 3);
    }
}
