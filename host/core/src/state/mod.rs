//! A worker's state, and how it ended.

mod reason;

use serde::{Deserialize, Serialize, Serializer};

pub use self::reason::Reason;

/// Where a worker is in its life.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum WorkerState {
    /// Its pod is pending.
    Creating,
    /// Its container runs, and isn't ready.
    Connecting,
    /// It is ready, and not marked busy.
    Ready,
    /// The control plane has marked it busy.
    Busy,
    /// It still runs, and should take no new job.
    Draining,
    /// It is being deleted or stopped, and its outcome isn't final yet.
    Terminating,
    /// It is over. This is final, except that `confirmed_stopped` can become `true`, and a sidecar can be named with that.
    Terminated(Outcome),
}

impl WorkerState {
    /// The name of each state.
    pub const NAMES: &'static [&'static str] =
        &["Creating", "Connecting", "Ready", "Busy", "Draining", "Terminating", "Terminated"];

    /// The state's name, such as `Ready`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Creating => "Creating",
            Self::Connecting => "Connecting",
            Self::Ready => "Ready",
            Self::Busy => "Busy",
            Self::Draining => "Draining",
            Self::Terminating => "Terminating",
            Self::Terminated(_) => "Terminated",
        }
    }

    /// Whether it is the state with this name, or comes later in a worker's life.
    pub fn has_reached(&self, name: &str) -> bool {
        let stage = |name: &str| Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
        stage(name).is_some_and(|wanted| stage(self.name()) >= Some(wanted))
    }

    /// How the worker ended, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Terminated(outcome) => Some(outcome),
            _ => None,
        }
    }
}

/// How a worker ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// Why, in a word.
    pub reason: Reason,
    /// Why, in a sentence.
    #[serde(default)]
    pub message: String,
    /// The process's exit code, if it was seen to exit.
    #[serde(default)]
    pub exit_code: Option<i32>,
    /// Whether the same request may well succeed if sent again.
    #[serde(default)]
    pub retryable: bool,
    /// False while any of its containers may still run, as on a lost node. A job that must not run twice waits for it.
    #[serde(default)]
    pub confirmed_stopped: bool,
    /// What the job wrote to `/dev/termination-log`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// Whether that is as long as Kubernetes lets it be, and so may have been cut short.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub result_truncated: bool,
    /// A container that failed, or was killed, after the job had exited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_sidecar: Option<String>,
}

impl Outcome {
    /// An outcome with no exit code, retryable if that is usual for `reason`.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        let message = crate::text::message(message.as_ref());
        let (exit_code, confirmed_stopped, result, result_truncated, failed_sidecar) = Default::default();
        Self {
            retryable: reason.is_retryable(),
            reason,
            message,
            exit_code,
            confirmed_stopped,
            result,
            result_truncated,
            failed_sidecar,
        }
    }

    /// Whether a process began, and isn't known to have stopped.
    fn may_still_run(&self) -> bool {
        use Reason::{Gated, ImageUnavailable, NodeRejected, QueueTimeout, Unschedulable};
        !self.confirmed_stopped
            && !matches!(self.reason, Gated | ImageUnavailable | NodeRejected | QueueTimeout | Unschedulable)
    }

    /// Whether something went wrong: the worker neither completed nor was retired.
    pub fn is_failure(&self) -> bool {
        use Reason::{
            Completed, Destroyed, Drifted, Empty, Expired, IdleTimeout, Interrupted, Underutilized,
        };
        !matches!(
            self.reason,
            Completed | Destroyed | IdleTimeout | Expired | Drifted | Empty | Underutilized | Interrupted
        )
    }
}

/// A worker's state, and why it is in it.
///
/// It serializes as `{state, reason, message}`, with the other fields of an [`Outcome`] beside those.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// The state.
    pub state: WorkerState,
    /// What it waits for or why it ended, unless all is well.
    pub reason: Option<Reason>,
    /// The same in a sentence.
    pub message: String,
}

impl WorkerStatus {
    pub(crate) fn live(state: WorkerState, reason: Option<Reason>, message: impl AsRef<str>) -> Self {
        Self { state, reason, message: crate::text::message(message.as_ref()) }
    }

    /// The status of a create that waits, for the reason `why`.
    pub fn queued(why: &str) -> Self {
        Self::live(WorkerState::Creating, Some(Reason::Queued), format!("The create is waiting: {why}"))
    }

    /// One sentence that says why the worker is in this state, and what to do next.
    pub fn explanation(&self) -> String {
        let why = self.message.trim_end_matches(['.', ' ']);
        let next = match (&self.state, &self.reason) {
            (WorkerState::Terminated(outcome), _)
                if outcome.failed_sidecar.is_some() && outcome.exit_code == Some(0) =>
            {
                "if it had work to finish, read its log, and give it more time with `finishSeconds`"
            }
            (WorkerState::Terminated(outcome), Some(Reason::Completed)) if outcome.result_truncated => {
                "write a shorter one, or have a sidecar upload it"
            }
            (WorkerState::Terminated(outcome), Some(Reason::Completed)) if !outcome.confirmed_stopped => {
                "its other containers may still run, so wait until it is confirmed stopped if they have work to finish"
            }
            (WorkerState::Terminated(outcome), _) if outcome.retryable && outcome.may_still_run() => {
                "it may still run, so retry only a job that can run twice, or wait until it is confirmed stopped"
            }
            (WorkerState::Terminated(outcome), _) => outcome.reason.next_step(outcome.retryable),
            (WorkerState::Creating, Some(reason))
            | (_, Some(reason @ (Reason::SidecarFailed | Reason::OutOfMemory | Reason::Failed))) => {
                reason.next_step(false)
            }
            (WorkerState::Connecting, _) => "if that lasts, read its logs and check its readiness probe",
            (WorkerState::Draining | WorkerState::Terminating, _) => "give it no new job",
            (WorkerState::Creating, None) => "wait a little",
            (WorkerState::Ready | WorkerState::Busy, _) => "there is nothing to do",
        };
        format!("{why}; {next}.")
    }
}

impl From<Outcome> for WorkerStatus {
    fn from(outcome: Outcome) -> Self {
        let (reason, message) = (Some(outcome.reason.clone()), outcome.message.clone());
        Self { state: WorkerState::Terminated(outcome), reason, message }
    }
}

impl Serialize for WorkerStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let outcome = self.state.outcome();
        let mut fields = serializer.serialize_struct("WorkerStatus", 9)?;
        fields.serialize_field("state", self.state.name())?;
        fields.serialize_field("reason", &self.reason)?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("exitCode", &outcome.and_then(|outcome| outcome.exit_code))?;
        fields.serialize_field("retryable", &outcome.map(|outcome| outcome.retryable))?;
        fields.serialize_field("confirmedStopped", &outcome.map(|outcome| outcome.confirmed_stopped))?;
        fields.serialize_field("result", &outcome.and_then(|outcome| outcome.result.as_ref()))?;
        fields
            .serialize_field("resultTruncated", &outcome.is_some_and(|outcome| outcome.result_truncated))?;
        fields
            .serialize_field("failedSidecar", &outcome.and_then(|outcome| outcome.failed_sidecar.as_ref()))?;
        fields.end()
    }
}

impl<'de> Deserialize<'de> for WorkerStatus {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use WorkerState::{Busy, Connecting, Creating, Draining, Ready, Terminating};
        use serde::de::Error;

        #[derive(Deserialize)]
        struct Live {
            state: String,
            reason: Option<Reason>,
            #[serde(default)]
            message: String,
        }

        let fields = serde_json::Value::deserialize(deserializer)?;
        let Live { state, reason, message } = Live::deserialize(&fields).map_err(D::Error::custom)?;
        match [Creating, Connecting, Ready, Busy, Draining, Terminating]
            .into_iter()
            .find(|live| live.name() == state)
        {
            Some(state) => Ok(Self::live(state, reason, message)),
            None if state == "Terminated" => {
                Ok(Outcome::deserialize(fields).map_err(D::Error::custom)?.into())
            }
            None => Err(D::Error::unknown_variant(&state, WorkerState::NAMES)),
        }
    }
}

crate::value::schemas! {
    Reason => {"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9]{0,62}$"};
    WorkerStatus => {
        "type": "object",
        "required": ["state", "reason", "message", "exitCode", "retryable", "confirmedStopped"],
        "properties": {
            "state": {"type": "string", "examples": WorkerState::NAMES},
            "reason": {"type": ["string", "null"]},
            "message": {"type": "string"},
            "exitCode": {"type": ["integer", "null"]},
            "retryable": {"type": ["boolean", "null"]},
            "confirmedStopped": {"type": ["boolean", "null"]},
            "result": {"type": ["string", "null"]},
            "resultTruncated": {"type": "boolean"},
            "failedSidecar": {"type": ["string", "null"]}
        }
    };
}
