//! One call of a plugin, with all that it depended on. It is a stored format, and holds no secret.

use std::{sync::Arc, time::Instant};

use hodei_k8s_core::draft::Origin;
use hodei_k8s_core::{
    draft::{Draft, RecordedDraft},
    pod::redact_variables,
    value::duration,
};
use hodei_k8s_sandbox::{ClusterView, Context, Effect, Failure, Hook, Query, Refusal};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::views::RecordingView;
use crate::{
    Name, Outcome, PluginId, WorkerId, WorkerStatus,
    plugins::{Answer, Revision},
};

pub(super) const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RecordedCall {
    version: u32,
    pub(super) plugin: PluginId,
    revision: String,
    pub(super) hook: Hook,
    pub(super) rank: usize,
    pub(super) worker: WorkerId,
    request: String,
    #[serde(default, skip_serializing_if = "Origin::is_default")]
    origin: Origin,
    tenant_path: Vec<Name>,
    time: Timestamp,
    attempt: u32,
    previous_outcome: Option<Outcome>,
    pub(super) draft: RecordedDraft,
    pub(super) proposed: Option<WorkerStatus>,
    pub(super) cluster: Vec<(Query, hodei_k8s_sandbox::Answer)>,
    microseconds: u64,
    pub(super) result: CallResult,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct CallResult {
    /// The pod afterwards, if it changed.
    pub pod: Option<Value>,
    pub effects: Vec<Effect>,
    pub status: Option<WorkerStatus>,
    pub refusal: Option<String>,
    pub failure: Option<String>,
}

impl CallResult {
    pub fn of(answer: &Result<Answer, Failure>, before: &Value, after: &Draft, effects: &[Effect]) -> Self {
        let mut after = after.pod().clone();
        redact_variables(&mut after);
        let pod = Some(after).filter(|after| after != before);
        let mut result = Self { pod, effects: effects.to_vec(), ..Self::default() };
        match answer {
            Ok(Answer::Done) => {}
            Ok(Answer::Status(status)) => result.status = Some(status.clone()),
            Ok(Answer::Refused(Refusal::Reject(why))) => result.refusal = Some(format!("rejected: {why}")),
            Ok(Answer::Refused(Refusal::Defer(why, time))) => {
                result.refusal = Some(format!("deferred for {}: {why}", duration::print(*time)));
            }
            Err(failure) => result.failure = Some(failure.to_string()),
        }
        result
    }
}

impl RecordedCall {
    pub(super) fn is_valid(&self) -> bool {
        self.version == VERSION
            && self.draft.pod.is_object()
            && (self.hook == Hook::MapState) == self.proposed.is_some()
    }

    pub(super) fn context(&self, cluster: Arc<dyn ClusterView>) -> Context {
        Context {
            worker: self.worker,
            request: self.request.clone(),
            origin: self.origin.clone(),
            tenant_path: self.tenant_path.clone(),
            now: self.time,
            attempt: self.attempt,
            previous: self.previous_outcome.clone(),
            cluster,
        }
    }

    /// What may go to disk. A job can print its token, so its log may not.
    pub(super) fn without_logs(&self) -> Self {
        let mut call = self.clone();
        call.cluster.retain(|(query, _)| !matches!(query, Query::LogTail(_)));
        call
    }
}

/// As [`Revision::invoke`], and leaves a record of the call in `recorded`.
pub(crate) async fn observe(
    revision: &Revision,
    (hook, proposed): (Hook, Option<&WorkerStatus>),
    (context, rank): (&Context, usize),
    (draft, effects): (&mut Draft, &mut Vec<Effect>),
    recorded: &mut Option<Arc<RecordedCall>>,
) -> Result<Answer, Failure> {
    let (mut before, earlier_effects) = (RecordedDraft::from(&*draft), effects.len());
    redact_variables(&mut before.pod);
    let tap = Arc::new(RecordingView::new(context.cluster.clone()));
    let (tapped, began) = (Arc::new(Context { cluster: tap.clone(), ..context.clone() }), Instant::now());
    let answer = revision.invoke((hook, proposed), (tapped, rank), draft, effects).await;
    *recorded = Some(Arc::new(RecordedCall {
        version: VERSION,
        plugin: revision.writer.id.clone(),
        revision: revision.pin.revision.clone(),
        hook,
        rank,
        worker: context.worker,
        request: context.request.clone(),
        origin: context.origin.clone(),
        tenant_path: context.tenant_path.clone(),
        time: context.now,
        attempt: context.attempt,
        previous_outcome: context.previous.clone(),
        proposed: proposed.cloned(),
        cluster: tap.take(),
        microseconds: began.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
        result: CallResult::of(&answer, &before.pod, draft, &effects[earlier_effects..]),
        draft: before,
    }));
    answer
}
