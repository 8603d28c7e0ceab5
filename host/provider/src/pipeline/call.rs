//! One plugin's call for one worker: metered, and recorded where that is asked for.

use std::sync::Arc;

use hodei_k8s_core::{
    draft::Draft,
    object::{fields, names},
};
use hodei_k8s_sandbox::{Context, Effect, Failure, Hook};
use serde_json::{Value, json};

use crate::{
    Name, WorkerSpec, WorkerStatus,
    plugins::{Answer, Revision, Sample},
    policy::{Policies, Stage},
    rollout::replay,
};

/// The largest input that is kept to be tried again.
const MAX_SAMPLE: usize = 64 << 10;

/// What depends on the calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A worker. Only such calls are recorded, or count in a rollout.
    Real,
    /// A worker's status, in a process that doesn't act on it. A plugin that keeps failing is cut off here too.
    Standby,
    /// Nothing, so nothing is counted against a plugin.
    Preview,
}

/// What all the calls for one worker share.
#[derive(Clone)]
pub(super) struct Caller {
    pub policies: Arc<Policies>,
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
        let counts = self.purpose != Purpose::Preview;
        let is_sampled = revision.admit(hook.0, &self.tenant, counts)?
            && draft.size() + self.context.request.len() <= MAX_SAMPLE;
        let sample = is_sampled.then(|| Sample {
            pod: draft.pod().to_string(),
            request: self.context.request.clone(),
            proposed: hook.1.cloned(),
        });
        let answer = self.invoke((rank, stage, revision), hook, draft, effects).await;
        match &answer {
            _ if !counts => {}
            Ok(Answer::Refused(_)) => revision.count_success(hook.0, &self.tenant, None),
            Ok(_) => revision.count_success(hook.0, &self.tenant, sample),
            Err(failure) => {
                let retry = async |known: Option<Arc<Sample>>| {
                    let sample = known.unwrap_or_else(|| self.plain(draft.pod(), hook.1).into());
                    let context = Arc::new(Context {
                        request: sample.request.clone(),
                        previous: None,
                        ..(*self.context).clone()
                    });
                    let mut draft = Draft::new(serde_json::from_str(&sample.pod).unwrap_or_default());
                    revision
                        .invoke(
                            (hook.0, sample.proposed.as_ref()),
                            (context, rank),
                            &mut draft,
                            &mut Vec::new(),
                        )
                        .await
                };
                Box::pin(revision.count_failure(hook.0, &self.tenant, failure, retry)).await;
            }
        }
        answer
    }

    /// The context for a plugin that has just deferred the pod.
    pub fn after_deferral(&self) -> Arc<Context> {
        let mut context = (*self.context).clone();
        context.origin.deferred = true;
        context.into()
    }

    /// An input with nothing of the request behind `pod` in it.
    fn plain(&self, pod: &Value, proposed: Option<&WorkerStatus>) -> Sample {
        let spec = WorkerSpec::new("busybox");
        let (metadata, mut request) = (&pod["metadata"], json!(spec));
        (request["id"], request["tenant"]) = (json!(self.context.worker), json!(self.tenant));
        let labels: Value = fields(&metadata["labels"])
            .filter(|(key, _)| names::is_reserved_key(key))
            .map(|(key, value)| (key, value.clone()))
            .collect();
        let pod = json!({
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"], "labels": labels},
        "spec": {"restartPolicy": "Never", "containers": [{"name": names::WORKER, "image": spec.image}]},
        });
        Sample { pod: pod.to_string(), request: request.to_string(), proposed: proposed.cloned() }
    }

    async fn invoke(
        &self,
        (rank, stage, revision): (usize, &Stage, &Revision),
        hook: (Hook, Option<&WorkerStatus>),
        draft: &mut Draft,
        effects: &mut Vec<Effect>,
    ) -> Result<Answer, Failure> {
        let is_recorded = stage.is_recorded() && stage.canary.is_none();
        if self.purpose != Purpose::Real || !(is_recorded || stage.shadow.is_some()) {
            return revision
                .metered(hook.0, revision.invoke(hook, (self.context.clone(), rank), draft, effects))
                .await;
        }
        let mut recorded = None;
        let call = replay::observe(revision, hook, (&self.context, rank), (draft, effects), &mut recorded);
        let answer = revision.metered(hook.0, Box::pin(call)).await;
        if let Some(call) = recorded {
            stage.shadow.iter().for_each(|trial| {
                trial.shadow(self.policies.host(), call.clone(), self.context.cluster.clone())
            });
            if is_recorded {
                self.policies.rollouts.recorder.record(call);
            }
        }
        answer
    }
}
