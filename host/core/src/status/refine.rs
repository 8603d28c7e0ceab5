//! What a `map-state` plugin may change about a proposed status.

use serde::Deserialize;

use crate::state::{Outcome, Reason, WorkerState, WorkerStatus};

/// A `map-state` hook's answer. What it leaves out stays as proposed.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Refinement {
    state: Option<Chosen>,
    reason: Option<Reason>,
    message: Option<String>,
    retryable: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
enum Chosen {
    Connecting,
    Ready,
    Busy,
    Draining,
    Terminated,
}

impl Refinement {
    /// The refined status, or why the plugin may not say this.
    pub fn apply(self, proposed: &WorkerStatus) -> Result<WorkerStatus, &'static str> {
        use WorkerState::{Busy, Connecting, Draining, Ready, Terminated};
        if self.reason != proposed.reason
            && matches!(self.reason, Some(Reason::Completed | Reason::Destroyed))
        {
            return Err("only the host can say that a worker completed or was destroyed");
        }
        let message = crate::text::message(self.message.as_ref().unwrap_or(&proposed.message));
        let reason = self.reason.or_else(|| proposed.reason.clone());
        let runs = matches!(proposed.state, Connecting | Ready | Busy | Draining);
        let state = match (&proposed.state, self.state) {
            (Terminated(outcome), None | Some(Chosen::Terminated)) => {
                let reason = reason.unwrap_or_else(|| outcome.reason.clone());
                let retryable = self.retryable.unwrap_or(outcome.retryable);
                return Ok(Outcome { reason, message, retryable, ..outcome.clone() }.into());
            }
            (Terminated(_), Some(_)) => return Err("a worker that has ended can't be revived"),
            (_, Some(Chosen::Terminated)) => {
                let outcome = Outcome::new(reason.ok_or("ending a worker needs a reason")?, message);
                return Ok(
                    Outcome { retryable: self.retryable.unwrap_or(outcome.retryable), ..outcome }.into()
                );
            }
            (state, None) => state.clone(),
            (_, Some(_)) if !runs => return Err("a live state can be chosen only while the worker runs"),
            (_, Some(Chosen::Connecting)) => Connecting,
            (_, Some(Chosen::Ready)) => Ready,
            (_, Some(Chosen::Busy)) => Busy,
            (_, Some(Chosen::Draining)) => Draining,
        };
        Ok(WorkerStatus { state, reason, message })
    }
}
