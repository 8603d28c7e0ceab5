//! A rollout under way: a candidate, what has been seen of it, and the verdict.

use std::sync::Arc;

use hodei_k8s_core::{
    config::RolloutMode,
    rollout::{Candidate, Tally, takes},
};
use hodei_k8s_sandbox::{ClusterView, Hook};
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::{
    Progress, RolloutJudge,
    canary::Evaluation,
    replay::{self, RecordedCall},
};
use crate::{
    Comparison, Plugin, WorkerId,
    plugins::{PluginHost, Revision},
};

/// How many calls may wait for a shadow. More are left out, so that it never holds a create up.
const SHADOW_BACKLOG: usize = 256;

pub(crate) struct Trial {
    pub candidate: Arc<Revision>,
    pub evaluation: Evaluation,
    backlog: Arc<Semaphore>,
}

impl Trial {
    /// `None` if the document has no rollout.
    pub fn new(
        document: &Plugin,
        candidate: Arc<Revision>,
        current: &Revision,
        stored: impl Iterator<Item = Progress>,
        judge: Arc<RolloutJudge>,
    ) -> Option<Self> {
        let (plan, revision, digest) =
            (document.rollout.clone()?, candidate.pin.revision.clone(), document.digest());
        let own = stored.filter(|stored| stored.revision == revision && stored.document == digest);
        let stored = own
            .max_by_key(|it| it.tally.workers() + it.tally.good + it.comparison.calls.values().sum::<u64>());
        let progress = stored.unwrap_or_else(|| {
            let mut comparison = Comparison::default();
            let is_new =
                |hook: &Hook| plan.mode == RolloutMode::Shadow && candidate.has(*hook) && !current.has(*hook);
            Hook::ALL.into_iter().filter(is_new).for_each(|hook| comparison.add_untried(hook));
            Progress { revision, document: digest, tally: Tally::default(), comparison }
        });
        let backlog = Arc::new(Semaphore::new(SHADOW_BACKLOG));
        Some(Self { candidate, evaluation: Evaluation::new(plan, progress, judge), backlog })
    }

    pub fn is_of(&self, document: &Plugin) -> bool {
        self.evaluation.progress.lock().document == document.digest()
    }

    pub fn is_for(&self, candidate: &Candidate) -> bool {
        self.candidate.pin.revision == candidate.pin.revision
            && self.evaluation.progress.lock().document == candidate.document
    }

    /// Whether this worker falls to the canary.
    pub fn takes(&self, worker: WorkerId) -> bool {
        takes(&self.evaluation.plan, &self.candidate.writer.id, worker)
    }

    /// Whether the pod that records these plugins was made by the candidate.
    pub fn made(&self, plugins: &[String]) -> bool {
        self.evaluation.plan.mode == RolloutMode::Canary && plugins.contains(&self.candidate.label)
    }

    /// Has a shadow repeat `call`, some time later. What the call didn't ask is answered from `live`'s caches.
    pub fn shadow(
        self: &Arc<Self>,
        host: &Arc<PluginHost>,
        call: Arc<RecordedCall>,
        live: Arc<dyn ClusterView>,
    ) {
        let Ok(place) = self.backlog.clone().try_acquire_owned() else {
            return self.evaluation.progress.lock().comparison.left_out += 1;
        };
        let (trial, own) = (self.clone(), host.clone());
        let repeat = async move {
            let differences = replay::repeat(&own, &trial.candidate, &call, Some(live)).await;
            trial.evaluation.progress.lock().comparison.add(&call, differences);
            drop(place);
        };
        host.tasks.spawn(repeat.instrument(tracing::info_span!("shadow")));
    }
}
