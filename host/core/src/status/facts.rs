//! What is kept of a pod: enough to classify it, and nothing secret.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::marks::QueueMark;
use crate::{
    containers::{Container, containers},
    marks::Marks,
    object::{self, fields, items, names, timestamp},
    state::Outcome,
    tenant::Usage,
    text::message,
    value::{Name, WorkerId},
};

fn text(value: &Value) -> String {
    message(value.as_str().unwrap_or_default())
}

/// The earliest start of the container `main` that its status still shows.
fn process_start(statuses: &Value, main: &str) -> Option<Timestamp> {
    let status = items(statuses).find(|status| status["name"] == main)?;
    let runs =
        [&status["lastState"]["terminated"], &status["state"]["terminated"], &status["state"]["running"]];
    // A container that couldn't start is said to have done so in 1970.
    runs.into_iter().filter_map(|run| timestamp(&run["startedAt"])).find(|at| *at > Timestamp::UNIX_EPOCH)
}

pub(super) const BY_POD_GC: &str = "DeletionByPodGC";

/// A worker's pod, in brief. One is kept for every worker, so what few pods have is boxed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodFacts {
    /// The worker, if the pod is named and labelled as one.
    pub id: Option<WorkerId>,
    /// The provider that made it.
    pub provider: String,
    /// Its tenant.
    pub tenant: Name,
    /// That tenant after its ancestors, as they were when it was made.
    pub tenant_path: Vec<Name>,
    /// Its namespace.
    pub namespace: Name,
    /// Its UID.
    pub uid: String,
    /// Its resource version.
    pub version: String,
    /// When it was created.
    pub created: Timestamp,
    /// The node that it is bound to.
    pub node: Option<String>,
    /// Its labels, the provider's own aside.
    pub labels: BTreeMap<String, String>,
    /// The worker's image.
    pub image: String,
    /// What it requests.
    pub usage: Usage,
    /// See [`names::REQUEST_HASH`].
    pub request_hash: String,
    /// See [`names::FILES`].
    pub files_digest: Option<Box<str>>,
    /// See [`names::CREATION`].
    pub creation: String,
    /// See [`names::PLUGINS`].
    pub plugins: Vec<String>,
    /// See [`names::CONFIG_MAPS`].
    pub config_maps: Vec<String>,
    /// Its variables that come from its own Secret.
    pub secret_keys: Vec<String>,
    /// Which try it is.
    pub attempt: u32,
    /// The worker of the try before it.
    pub previous_worker: Option<WorkerId>,
    /// When the worker's process first began.
    pub process_started: Option<Timestamp>,
    /// When it stopped, by the word of its record.
    pub(super) recorded_stop: Option<Timestamp>,
    /// What the control plane last marked it as.
    pub activity: Option<Activity>,
    /// What pools and disruption have recorded on it.
    pub marks: Marks,
    /// The outcome that was settled for it.
    pub outcome: Option<Outcome>,
    /// Whether it has been removed from the API.
    pub gone: bool,
    pub(super) idle_timeout: Option<Duration>,
    /// How long it has to stop.
    pub(super) grace: Duration,
    pub(super) phase: String,
    pub(super) reason: String,
    pub(super) message: String,
    pub(crate) started: Option<Timestamp>,
    pub(crate) deadline: Option<Timestamp>,
    pub(super) deletion: Option<Deletion>,
    pub(super) scheduled: Option<Condition>,
    pub(super) disruption: Option<Box<Condition>>,
    /// Since when the pod isn't ready, and whether that is so although all its containers are.
    pub(super) unready: Option<(Timestamp, bool)>,
    pub(super) has_sandbox: bool,
    pub(super) has_running_container: bool,
    pub(super) has_storage_limit: bool,
    pub(super) worker: ContainerFacts,
    pub(super) inits: Vec<ContainerFacts>,
    /// The ordinary containers but for the worker.
    pub(super) others: Vec<ContainerFacts>,
    /// See [`names::AWAITED`].
    pub(super) awaited: Vec<String>,
    /// The job's result, and whether it may have been cut short.
    pub(super) result: Option<Box<(String, bool)>>,
    /// Known only from having watched it: the worker has been ready.
    pub(super) was_ready: bool,
    /// Known only from having watched it: it ended by itself before anything interrupted it.
    pub(super) ended_first: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Deletion {
    pub began: Timestamp,
    pub due: Timestamp,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Condition {
    pub holds: bool,
    pub reason: String,
    pub message: String,
    pub since: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct ContainerFacts {
    pub name: String,
    pub is_sidecar: bool,
    pub run: Run,
    pub reason: String,
    pub message: String,
    /// It runs, and its startup probe hasn't passed.
    pub is_starting: bool,
    /// It has exited, and its pod's policy has it started again.
    pub will_restart: bool,
    /// How it ended before it was restarted.
    pub last_exit: Option<Box<Exit>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Exit {
    pub code: i64,
    pub reason: String,
    pub at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Run {
    #[default]
    Waiting,
    Running {
        since: Timestamp,
        ready: bool,
    },
    Exited {
        code: i32,
        at: Option<Timestamp>,
    },
}

/// What the control plane says a worker is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// It has a job.
    Busy,
    /// It has had none since this time.
    Idle(Timestamp),
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy => f.write_str("busy"),
            Self::Idle(since) => write!(f, "idle since {since:.3}"),
        }
    }
}

impl PodFacts {
    /// Reads a pod as the API server sends it.
    pub fn read(pod: &Value) -> Self {
        let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
        let label = |key: &str| metadata["labels"][key].as_str().unwrap_or_default();
        let note = |key: &str| metadata["annotations"][key].as_str().unwrap_or_default();
        let list = |key: &str| note(key).split_terminator(',').map(message).collect();
        let created = timestamp(&metadata["creationTimestamp"]).unwrap_or_default();
        let condition = |kind: &str| {
            items(&status["conditions"]).find(|condition| condition["type"] == kind).map(|condition| {
                Condition {
                    holds: condition["status"] == "True",
                    reason: text(&condition["reason"]),
                    message: text(&condition["message"]),
                    since: timestamp(&condition["lastTransitionTime"]).unwrap_or(created),
                }
            })
        };
        let holds = |kind: &str| condition(kind).is_some_and(|condition| condition.holds);
        let (is_admitted, main) = (object::is_admitted(pod), object::main_container(pod));
        let id = label(names::WORKER_ID)
            .parse()
            .ok()
            .filter(|id| is_admitted || metadata["name"] == names::pod(*id));
        let worker =
            containers(pod).find(|container| container.list == "containers" && container.name() == main);
        let secret = id.map(|id| names::secret(id, note(names::CREATION))).unwrap_or_default();
        let variables = worker.into_iter().flat_map(|worker| items(&worker.value["env"]));
        let started = timestamp(&status["startTime"]);
        let lifetime = spec["activeDeadlineSeconds"].as_i64().map(SignedDuration::from_secs);
        let mut facts = Self {
            id,
            provider: label(names::PROVIDER_ID).to_owned(),
            tenant: label(names::TENANT).parse().unwrap_or_default(),
            tenant_path: names::split(
                metadata["annotations"][names::TENANT_PATH].as_str().unwrap_or(label(names::TENANT)),
            ),
            namespace: text(&metadata["namespace"]).parse().unwrap_or_default(),
            uid: text(&metadata["uid"]),
            version: text(&metadata["resourceVersion"]),
            created,
            node: spec["nodeName"].as_str().map(message),
            labels: fields(&metadata["labels"])
                .filter(
                    |(key, _)| !if is_admitted { names::is_mark(key) } else { names::is_reserved_key(key) },
                )
                .map(|(key, value)| (key.clone(), text(value)))
                .collect(),
            image: worker.map(|worker| text(&worker.value["image"])).unwrap_or_default(),
            usage: Usage::of(pod, &Default::default()),
            request_hash: note(names::REQUEST_HASH).to_owned(),
            files_digest: metadata["annotations"][names::FILES].as_str().map(|text| message(text).into()),
            creation: note(names::CREATION).to_owned(),
            plugins: list(names::PLUGINS),
            config_maps: list(names::CONFIG_MAPS),
            secret_keys: variables
                .filter(|v| v["valueFrom"]["secretKeyRef"]["name"] == secret)
                .map(|v| text(&v["name"]))
                .collect(),
            attempt: note(names::ATTEMPT).parse().unwrap_or(1),
            activity: match note(names::ACTIVITY) {
                "busy" => Some(Activity::Busy),
                other => {
                    other.strip_prefix("idle since ").and_then(|time| time.parse().ok()).map(Activity::Idle)
                }
            },
            marks: Marks::read(pod),
            outcome: Outcome::recorded_in(metadata),
            idle_timeout: note(names::IDLE_TIMEOUT).parse().ok().map(Duration::from_secs),
            grace: Duration::from_secs(spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(30)),
            phase: text(&status["phase"]),
            reason: text(&status["reason"]),
            message: text(&status["message"]),
            started,
            deadline: started
                .zip(lifetime)
                .and_then(|(started, lifetime)| started.checked_add(lifetime).ok()),
            deletion: Deletion::read(metadata),
            scheduled: condition("PodScheduled"),
            disruption: condition("DisruptionTarget").filter(|condition| condition.holds).map(Box::new),
            unready: condition("Ready")
                .filter(|ready| !ready.holds)
                .map(|ready| (ready.since, holds("ContainersReady") && spec["readinessGates"].is_null())),
            has_sandbox: holds("PodReadyToStartContainers"),
            has_storage_limit: items(&spec["volumes"])
                .any(|volume| !volume["emptyDir"]["sizeLimit"].is_null())
                || containers(pod).any(|c| !c.value["resources"]["limits"]["ephemeral-storage"].is_null()),
            has_running_container: items(&status["containerStatuses"])
                .chain(items(&status["initContainerStatuses"]))
                .any(|container| container["state"]["running"].is_object()),
            awaited: list(names::AWAITED),
            result: super::termination_log::read(pod, main),
            worker: ContainerFacts::read(main, false, &status["containerStatuses"]),
            inits: containers(pod)
                .filter(|container| container.list == "initContainers")
                .map(|init: Container<'_>| {
                    ContainerFacts::read(init.name(), init.is_sidecar(), &status["initContainerStatuses"])
                })
                .collect(),
            others: containers(pod)
                .filter(|other| other.list == "containers" && other.name() != main)
                .map(|other| ContainerFacts::read(other.name(), false, &status["containerStatuses"]))
                .collect(),
            ..Self::default()
        };
        // These are kept for every worker, and a vector takes room for four.
        [&mut facts.plugins, &mut facts.secret_keys].into_iter().for_each(Vec::shrink_to_fit);
        [&mut facts.inits, &mut facts.others].into_iter().for_each(Vec::shrink_to_fit);
        facts.note_restarts(pod);
        let follows = facts.marks.foreign.as_ref().and_then(|mark| mark.follows);
        facts.previous_worker = follows.or(note(names::PREVIOUS_WORKER).parse().ok());
        facts.process_started = process_start(&status["containerStatuses"], main);
        facts.was_ready = matches!(facts.worker.run, Run::Running { ready: true, .. });
        facts
    }

    /// The pod's name.
    pub fn name(&self) -> String {
        self.marks
            .foreign
            .as_ref()
            .map_or_else(|| self.id.map(names::pod).unwrap_or_default(), |mark| mark.pod.clone())
    }

    /// The name of the container that stands for the worker.
    pub fn main_container(&self) -> &str {
        &self.worker.name
    }

    /// Whether another tool is in charge of it, so that no time-out or clean-up of ours may end it.
    pub fn is_foreign(&self) -> bool {
        self.marks.foreign.is_some()
    }

    /// Whether these facts are of a later version than `other`.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        // Resource versions of one kind are decimal numbers that only grow.
        (self.version.len(), &self.version) > (other.version.len(), &other.version)
    }

    /// Whether it was made from the same request as `other`, and in the same place.
    pub fn repeats(&self, other: &Self) -> bool {
        !self.request_hash.is_empty()
            && (&self.request_hash, &self.namespace) == (&other.request_hash, &other.namespace)
    }

    /// Whether it may have a job. A pool's worker gets one only by a claim; any other, unless it is marked idle.
    pub fn may_have_job(&self) -> bool {
        match self.activity {
            _ if self.marks.claim.is_some() => true,
            Some(activity) => activity == Activity::Busy,
            None => self.marks.pool.is_none(),
        }
    }

    /// Its time in the queue, if it is still there. It then uses no quota.
    pub fn queued(&self) -> Option<&QueueMark> {
        self.marks.queue.as_deref().filter(|mark| mark.is_gated && !self.gone)
    }

    /// When its pod was free to be scheduled. `None` until its release from the queue is on the pod.
    pub fn released(&self) -> Option<Timestamp> {
        self.marks.queue.as_ref().map_or(Some(self.created), |mark| mark.released)
    }

    /// Whether the worker is ready, or is known to have been.
    pub(crate) fn has_been_ready(&self) -> bool {
        let is_later = |since| self.unready.is_some_and(|(unready, _)| unready > since);
        self.was_ready || matches!(self.worker.run, Run::Running { since, .. } if is_later(since))
    }

    /// Whether the worker's process has begun.
    pub fn has_started(&self) -> bool {
        self.worker.run != Run::Waiting || self.worker.will_restart
    }

    /// Whether the worker's process is known not to run, now or later.
    pub fn has_stopped(&self) -> bool {
        match self.worker.run {
            // In another tool's pod any container may be the job, and we stop none of them.
            Run::Exited { .. } if self.is_foreign() => {
                self.is_finished()
                    || (self.others.is_empty() && self.inits.iter().all(|init| !init.is_sidecar))
            }
            Run::Exited { .. } => true,
            Run::Running { .. } => false,
            Run::Waiting if self.node.is_none() => self.is_deleted() || self.is_finished(),
            // The garbage collector fails a lost node's pods without knowing what runs there.
            Run::Waiting => self.is_finished() && !self.was_orphaned(),
        }
    }

    /// Whether the garbage collector has found its Node deleted.
    pub(super) fn was_orphaned(&self) -> bool {
        self.disruption.as_ref().is_some_and(|condition| condition.reason == BY_POD_GC)
    }

    /// Since when the worker's process has been running, if it is.
    pub(crate) fn running_since(&self) -> Option<Timestamp> {
        match self.worker.run {
            Run::Running { since, .. } => Some(since),
            _ => None,
        }
    }

    /// Whether the pod has reached its last phase, and holds no resources.
    pub fn is_finished(&self) -> bool {
        self.phase == "Succeeded" || self.phase == "Failed"
    }

    /// Whether its deletion has begun, or is over.
    pub fn is_deleted(&self) -> bool {
        self.gone || self.deletion.is_some()
    }

    /// When the worker, or else its last init container, exited.
    pub fn finished_at(&self) -> Option<Timestamp> {
        self.worker.exited_at().or_else(|| self.inits.iter().filter_map(ContainerFacts::exited_at).max())
    }
}

impl Outcome {
    /// The outcome in the annotations of a pod's or an Event's `metadata`.
    pub fn recorded_in(metadata: &Value) -> Option<Self> {
        let mut outcome: Self =
            serde_json::from_str(metadata["annotations"][names::OUTCOME].as_str()?).ok()?;
        outcome.message = message(&outcome.message);
        Some(outcome)
    }
}

impl Deletion {
    fn read(metadata: &Value) -> Option<Self> {
        let due = timestamp(&metadata["deletionTimestamp"])?;
        // The kubelet's last call resets the grace period to 0 and the time to the present, a
        // little after the containers have stopped.
        let grace =
            metadata["deletionGracePeriodSeconds"].as_i64().filter(|seconds| *seconds > 0).unwrap_or(3);
        Some(Self { began: due.checked_sub(SignedDuration::from_secs(grace)).unwrap_or(due), due })
    }
}

impl ContainerFacts {
    fn read(name: &str, is_sidecar: bool, statuses: &Value) -> Self {
        let status = items(statuses).find(|status| status["name"] == name).unwrap_or(&Value::Null);
        let state = &status["state"];
        let (run, detail) = if let Some(exited) = state.get("terminated") {
            let code = exited["exitCode"].as_i64().and_then(|code| code.try_into().ok()).unwrap_or(-1);
            (Run::Exited { code, at: timestamp(&exited["finishedAt"]) }, exited)
        } else if let Some(running) = state.get("running") {
            (
                Run::Running {
                    since: timestamp(&running["startedAt"]).unwrap_or_default(),
                    ready: status["ready"] == true,
                },
                running,
            )
        } else {
            (Run::Waiting, &state["waiting"])
        };
        Self {
            name: message(name),
            is_sidecar,
            will_restart: false,
            run,
            reason: text(&detail["reason"]),
            message: text(&detail["message"]),
            is_starting: status["started"] == false && matches!(run, Run::Running { .. }),
            last_exit: status["lastState"]
                .get("terminated")
                .filter(|last| last["finishedAt"].is_string())
                .map(|last| {
                    Box::new(Exit {
                        code: last["exitCode"].as_i64().unwrap_or(-1),
                        reason: text(&last["reason"]),
                        at: timestamp(&last["finishedAt"]),
                    })
                }),
        }
    }

    pub(super) fn exited_at(&self) -> Option<Timestamp> {
        match self.run {
            Run::Exited { at, .. } => at,
            _ => None,
        }
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        match self.run {
            Run::Exited { code, .. } if !self.was_lost() => Some(code),
            _ => None,
        }
    }

    /// Whether the kubelet lost track of it, and made its exit code up.
    pub(super) fn was_lost(&self) -> bool {
        matches!(self.run, Run::Exited { .. })
            && matches!(&*self.reason, "ContainerStatusUnknown" | "Unknown")
    }
}
