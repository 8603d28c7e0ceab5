//! A rollout under way: a candidate, what has been seen of it, and the verdict.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use hodei_k8s_core::{
    config::{Rollout, RolloutMode},
    rollout::{Baseline, Candidate, JobEvent, Tally, Verdict, takes},
    value::Digest,
};
use hodei_k8s_sandbox::{ClusterView, Hook};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore};
use tracing::Instrument;

use super::{Host, Revision};
use crate::{
    Comparison, Name, Plugin, WorkerId,
    replay::{self, RecordedCall},
};

/// How many calls may wait for a shadow. More are left out, so that it never holds a create up.
const SHADOW_BACKLOG: usize = 256;

/// What has been seen of a candidate. It is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    revision: String,
    document: Digest,
    pub tally: Tally,
    pub comparison: Comparison,
}

/// Where trials come to verdicts.
pub(super) struct Court {
    /// Rung at each.
    pub bell: Notify,
    /// A command leaves them to the provider.
    pub is_sitting: bool,
}

pub(crate) struct Trial {
    pub plan: Rollout,
    pub candidate: Arc<Revision>,
    pub(super) progress: Mutex<Progress>,
    /// It takes effect at once, before the history has it.
    verdict: OnceLock<Verdict>,
    is_verdict_taken: AtomicBool,
    judged: Arc<Court>,
    backlog: Arc<Semaphore>,
}

impl Trial {
    /// `None` if the document has no rollout.
    pub(super) fn new(
        document: &Plugin,
        candidate: Arc<Revision>,
        current: &Revision,
        stored: impl Iterator<Item = Progress>,
        judged: Arc<Court>,
    ) -> Option<Self> {
        let (plan, revision, digest) =
            (document.rollout.clone()?, candidate.pin.revision.clone(), document.digest());
        let own = stored.filter(|stored| stored.revision == revision && stored.document == digest);
        let stored = own
            .max_by_key(|it| it.tally.workers() + it.tally.good + it.comparison.calls.values().sum::<u64>());
        let progress = stored.unwrap_or_else(|| {
            let mut comparison = Comparison::default();
            let is_new = |hook: &Hook| {
                plan.mode == RolloutMode::Shadow && candidate.code.has(*hook) && !current.code.has(*hook)
            };
            Hook::ALL.into_iter().filter(is_new).for_each(|hook| comparison.add_untried(hook));
            Progress { revision, document: digest, tally: Tally::default(), comparison }
        });
        let backlog = Arc::new(Semaphore::new(SHADOW_BACKLOG));
        Some(Self {
            plan,
            candidate,
            progress: Mutex::new(progress),
            verdict: OnceLock::new(),
            is_verdict_taken: false.into(),
            judged,
            backlog,
        })
    }

    pub(super) fn is_of(&self, document: &Plugin) -> bool {
        self.progress.lock().document == document.digest()
    }

    pub(super) fn is_for(&self, candidate: &Candidate) -> bool {
        self.candidate.pin.revision == candidate.pin.revision
            && self.progress.lock().document == candidate.document
    }

    /// The verdict, for the one caller that is to act on it.
    pub(super) fn take_verdict(&self) -> Option<Verdict> {
        self.verdict.get().filter(|_| !self.is_verdict_taken.swap(true, Relaxed)).cloned()
    }

    pub fn is_open(&self) -> bool {
        self.verdict.get().is_none()
    }

    pub fn is_promoted(&self) -> bool {
        self.verdict.get() == Some(&Verdict::Promote)
    }

    /// Whether this worker falls to the canary.
    pub fn takes(&self, worker: WorkerId) -> bool {
        takes(&self.plan, &self.candidate.writer.id, worker)
    }

    /// Whether the pod that records these plugins was made by the candidate.
    pub fn made(&self, plugins: &[String]) -> bool {
        self.plan.mode == RolloutMode::Canary && plugins.contains(&self.candidate.label)
    }

    /// Counts a failure of the candidate itself.
    pub fn count_failure(&self, why: &str) {
        let mut progress = self.progress.lock();
        progress.tally.count_failure(why);

        self.conclude(progress.tally.own_verdict(&self.plan));
    }

    /// Counts a step of one of its jobs, in a `branch` of tenants. The `owner`'s own jobs can roll it back.
    pub(super) fn count_job(
        &self,
        branch: &Name,
        event: &JobEvent,
        serving: &Baseline,
        owner: Option<&Name>,
    ) {
        let mut progress = self.progress.lock();
        progress.tally.count_job(branch, event);
        self.conclude(progress.tally.verdict(&self.plan, serving, owner));
    }

    fn conclude(&self, verdict: Option<Verdict>) {
        if let Some(verdict) = verdict.filter(|_| self.judged.is_sitting) {
            self.verdict.get_or_init(|| verdict);
            self.judged.bell.notify_one();
        }
    }

    /// Has a shadow repeat `call`, some time later. What the call didn't ask is answered from `live`'s caches.
    pub fn shadow(self: &Arc<Self>, host: &Arc<Host>, call: Arc<RecordedCall>, live: Arc<dyn ClusterView>) {
        let Ok(place) = self.backlog.clone().try_acquire_owned() else {
            return self.progress.lock().comparison.left_out += 1;
        };
        let (trial, own) = (self.clone(), host.clone());
        let repeat = async move {
            let differences = replay::repeat(&own, &trial.candidate, &call, Some(live)).await;
            trial.progress.lock().comparison.add(&call, differences);
            drop(place);
        };
        host.spawn(repeat.instrument(tracing::info_span!("shadow")));
    }
}
