//! One plugin's call for one worker: metered, and recorded where that is asked for.

use std::sync::Arc;

use hodei_k8s_core::draft::Draft;
use hodei_k8s_sandbox::{Context, Effect, Failure, Hook};

use crate::{
    Name, WorkerStatus,
    plugins::{Answer, Host, Revision, Stage},
    replay,
};

/// Whether a worker really depends on the calls. Only such calls are recorded, or count in a rollout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Real,
    Preview,
}

/// What all the calls for one worker share.
#[derive(Clone)]
pub(super) struct Caller {
    pub host: Arc<Host>,
    pub context: Arc<Context>,
    pub tenant: Name,
    pub purpose: Purpose,
}

impl Caller {
    pub async fn call(
        &self,
        (rank, stage, revision): (usize, &Stage, &Revision),
        hook: (Hook, Option<&WorkerStatus>),
        draft: &mut Draft,
        effects: &mut Vec<Effect>,
    ) -> Result<Answer, Failure> {
        let is_recorded = stage.is_recorded() && stage.canary.is_none();
        if self.purpose == Purpose::Preview || !(is_recorded || stage.shadow.is_some()) {
            return revision
                .metered(
                    hook.0,
                    &self.tenant,
                    revision.invoke(hook, (self.context.clone(), rank), draft, effects),
                )
                .await;
        }
        let mut recorded = None;
        let call = replay::observe(revision, hook, (&self.context, rank), (draft, effects), &mut recorded);
        let answer = revision.metered(hook.0, &self.tenant, Box::pin(call)).await;
        if let Some(call) = recorded {
            stage
                .shadow
                .iter()
                .for_each(|trial| trial.shadow(&self.host, call.clone(), self.context.cluster.clone()));
            if is_recorded {
                self.host.recorder.record(call);
            }
        }
        answer
    }
}
