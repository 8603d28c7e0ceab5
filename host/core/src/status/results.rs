//! What a job leaves behind: the text of its result, and the sidecars that are still at work when it has exited.

use std::time::Duration;

use jiff::Timestamp;

use super::facts::{ContainerFacts, PodFacts, Run};
use crate::{
    state::{Outcome, Reason},
    text::message,
};

/// How long after the end of its grace period the kubelet may take to report a container's end.
const REPORTING: Duration = Duration::from_secs(30);
/// The exit codes of a process that SIGTERM or SIGKILL has ended.
const TERMINATED: i32 = 143;
const KILLED: i32 = 137;

impl PodFacts {
    fn beside_worker(&self) -> impl Iterator<Item = &ContainerFacts> {
        self.inits.iter().filter(|init| init.is_sidecar).chain(&self.others).filter(|_| !self.is_foreign())
    }

    /// Whether it has containers that can outlive the worker.
    pub(crate) fn has_sidecars(&self) -> bool {
        self.beside_worker().next().is_some()
    }

    /// Whether none of its containers runs, now or later.
    pub(super) fn has_stopped_whole(&self) -> bool {
        self.has_stopped() && (self.is_finished() || !self.has_running_container)
    }

    /// `outcome`, with the job's result.
    pub fn with_result(&self, mut outcome: Outcome) -> Outcome {
        if let Some((text, is_cut)) = self.result.as_deref().cloned().filter(|_| outcome.result.is_none()) {
            if is_cut {
                outcome.message = message(&format!(
                    "{}, and Kubernetes may have cut its result short at {} bytes",
                    outcome.message,
                    text.len()
                ));
            }
            (outcome.result, outcome.result_truncated) = (Some(text), is_cut);
        }
        outcome
    }

    /// An awaited container that is still at work after the job's exit, and when it has to be done.
    pub(super) fn finishing(&self) -> Option<(&str, Timestamp)> {
        let is_open =
            |it: &&ContainerFacts| self.awaited.contains(&it.name) && matches!(it.run, Run::Running { .. });
        let container = self.beside_worker().find(is_open).filter(|_| !self.gone && !self.is_finished())?;
        Some((
            &container.name,
            self.worker
                .exited_at()?
                .checked_add(self.grace.saturating_add(REPORTING))
                .unwrap_or(Timestamp::MAX),
        ))
    }

    /// The container that the job's `outcome` should name, awaited ones first, with what became of it.
    fn late_failure(&self) -> Option<(&str, String)> {
        let job_end = self.worker.exited_at()?;
        let (awaited, others): (Vec<_>, Vec<_>) =
            self.beside_worker().partition(|it| self.awaited.contains(&it.name));
        awaited.into_iter().chain(others).find_map(|it| {
            let is_awaited = self.awaited.contains(&it.name);
            let what = match it.exit_code().filter(|_| is_awaited || it.exited_at() >= Some(job_end)) {
                Some(0) => return None,
                Some(KILLED) if it.reason == super::faults::OOM_KILLED => "was OOM-killed".to_owned(),
                Some(KILLED) => "was killed before it had finished".to_owned(),
                // That is how one ends that has nothing to finish.
                Some(TERMINATED) if !is_awaited => return None,
                Some(code) => format!("exited with code {code}"),
                None if is_awaited => "wasn't seen to finish".to_owned(),
                None => return None,
            };
            Some((it.name.as_str(), what))
        })
    }

    /// `outcome`, naming a container that failed after the job had exited.
    pub(crate) fn with_late_failure(&self, mut outcome: Outcome) -> Outcome {
        let is_own_end = outcome.exit_code.is_some() && outcome.reason != Reason::Destroyed;
        if let Some((name, what)) =
            self.late_failure().filter(|_| is_own_end && outcome.failed_sidecar.is_none())
        {
            outcome.message = message(&format!("{}, and then sidecar `{name}` {what}", outcome.message));
            outcome.failed_sidecar = Some(name.to_owned());
        }
        outcome
    }

    /// A job isn't complete if a container that it awaits has failed.
    pub(super) fn with_awaited(&self, outcome: Outcome) -> Outcome {
        let is_lost = |it: &&ContainerFacts| self.awaited.contains(&it.name) && it.exit_code() != Some(0);
        match self.beside_worker().find(is_lost) {
            Some(_) if outcome.reason == Reason::Completed => {
                let reason = Reason::SidecarFailed;
                Outcome { retryable: reason.is_retryable(), reason, ..self.with_late_failure(outcome) }
            }
            _ => outcome,
        }
    }
}
