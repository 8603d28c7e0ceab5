//! Judges a candidate by what has been seen of it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use hodei_k8s_core::{
    config::Rollout,
    rollout::{Baseline, JobEvent, Tally, Verdict},
    value::Digest,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{Comparison, Name};

/// What has been seen of a candidate. It is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub revision: String,
    pub document: Digest,
    pub tally: Tally,
    pub comparison: Comparison,
}

/// Tells of trials' verdicts.
pub(crate) struct RolloutJudge {
    pub notify: Notify,
    /// A command leaves verdicts to the provider.
    pub enabled: bool,
}

/// One trial's counts, and the verdict that they lead to.
pub(crate) struct Evaluation {
    pub plan: Rollout,
    pub progress: Mutex<Progress>,
    /// It takes effect at once, before the history has it.
    verdict: OnceLock<Verdict>,
    is_verdict_taken: AtomicBool,
    judge: Arc<RolloutJudge>,
}

impl Evaluation {
    pub fn new(plan: Rollout, progress: Progress, judge: Arc<RolloutJudge>) -> Self {
        Self {
            plan,
            progress: progress.into(),
            verdict: OnceLock::new(),
            is_verdict_taken: false.into(),
            judge,
        }
    }

    /// The verdict, for the one caller that is to act on it.
    pub fn take_verdict(&self) -> Option<Verdict> {
        self.verdict.get().filter(|_| !self.is_verdict_taken.swap(true, Relaxed)).cloned()
    }

    pub fn is_open(&self) -> bool {
        self.verdict.get().is_none()
    }

    pub fn is_promoted(&self) -> bool {
        self.verdict.get() == Some(&Verdict::Promote)
    }

    /// Counts a failure of the candidate itself.
    pub fn count_failure(&self, why: &str) {
        let mut progress = self.progress.lock();
        progress.tally.count_failure(why);

        self.conclude(progress.tally.own_verdict(&self.plan));
    }

    /// Counts a step of one of its jobs, in a `branch` of tenants. The `owner`'s own jobs can roll it back.
    pub fn count_job(&self, branch: &Name, event: &JobEvent, serving: &Baseline, owner: Option<&Name>) {
        let mut progress = self.progress.lock();
        progress.tally.count_job(branch, event);
        self.conclude(progress.tally.verdict(&self.plan, serving, owner));
    }

    fn conclude(&self, verdict: Option<Verdict>) {
        if let Some(verdict) = verdict.filter(|_| self.judge.enabled) {
            self.verdict.get_or_init(|| verdict);
            self.judge.notify.notify_one();
        }
    }
}
