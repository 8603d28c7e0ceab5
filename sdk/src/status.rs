use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Where a worker is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum State {
    /// Its pod is pending.
    Creating,
    /// It runs, and isn't ready.
    Connecting,
    /// It is ready.
    Ready,
    /// It has a job.
    Busy,
    /// It should take no new job.
    Draining,
    /// Its deletion has begun.
    Terminating,
    /// It is over.
    Terminated,
    /// A state that is newer than this SDK.
    #[serde(other)]
    Unknown,
}

/// The status that the host, and the plugins before this one, propose.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The state.
    pub state: State,
    /// What the worker waits for or why it ended, such as `Failed`.
    pub reason: Option<String>,
    /// The same in a sentence.
    pub message: String,
    /// The process's exit code, once it has exited.
    pub exit_code: Option<i32>,
    /// Whether the request may be sent again, once the worker has ended.
    pub retryable: Option<bool>,
    /// What the job wrote to `/dev/termination-log`.
    pub result: Option<String>,
}

/// How a worker ended.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// Why, in a word such as `Disrupted`.
    pub reason: String,
    /// Why, in a sentence.
    pub message: String,
    /// The process's exit code, if it was seen to exit.
    pub exit_code: Option<i32>,
    /// Whether the request could be sent again.
    #[serde(default)]
    pub retryable: bool,
}

/// What should differ from the proposed status.
#[derive(Debug, Clone, Default, Serialize)]
#[must_use]
pub struct Refinement {
    state: Option<State>,
    reason: Option<String>,
    message: Option<String>,
    retryable: Option<bool>,
}

impl Refinement {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses among the live states while the worker runs, or ends it. An ended worker can't be revived.
    pub fn state(self, state: State) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Names the reason: one word of letters and digits.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Says why in a sentence.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Says whether the same request may well succeed if sent again.
    pub fn retryable(self, retryable: bool) -> Self {
        Self { retryable: Some(retryable), ..self }
    }
}

/// Checks, when a plugin loads, that the host will take `reason` from it.
pub fn check_reason(reason: &str) -> Result {
    let is_word = reason.len() <= 63
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && reason.chars().all(|c| c.is_ascii_alphanumeric());
    let fix = match reason {
        "Completed" | "Destroyed" => "only the host gives it; choose another",
        _ if is_word => return Ok(()),
        _ => "use one word, such as NetworkFlake",
    };
    Err(Error::fail(format!("settings: `{reason}` can't be a reason: {fix}")))
}
