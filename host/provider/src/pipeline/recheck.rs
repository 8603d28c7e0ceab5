//! Judges a queued pod again when its turn has come: by today's `place` hooks, and by today's limits.

use std::sync::Arc;

use hodei_k8s_core::{
    draft::{Draft, Origin},
    guard,
    marks::{LatePlacement, QueuedDraft},
    status::PodFacts,
};
use hodei_k8s_sandbox::{ClusterView, Context, Hook};
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Pipeline, Purpose,
    call::Caller,
    hooks::{failed, refused},
    stages_for,
};
use crate::{
    ProviderError, WorkerId,
    plugins::Answer,
    policy::{Stage, TenantPolicy},
};

impl Pipeline {
    /// Every `place` hook may defer or reject the pod. Only those that deferred it when it was made still place it, and if
    /// they change it, it is validated again.
    ///
    /// It has to be called in the tenant's turn on the sandbox's threads.
    pub async fn recheck(
        &self,
        policy: &TenantPolicy,
        (id, facts): (WorkerId, &PodFacts),
        QueuedDraft { draft, request, origin, unplaced, .. }: QueuedDraft,
        cluster: Arc<dyn ClusterView>,
    ) -> Result<LatePlacement, ProviderError> {
        let (tenant, mut draft) = (&policy.tenant, Draft::from(draft));
        let before = (!unplaced.is_empty()).then(|| draft.pod()["spec"].clone());
        let stages = stages_for(
            policy,
            &Deserialize::deserialize(&request["labels"]).unwrap_or_default(),
            &facts.plugins,
        );
        let context = Arc::new(Context {
            worker: id,
            request: request.to_string(),
            origin: Origin { queued: true, ..origin },
            tenant_path: tenant.path().cloned().collect(),
            now: Timestamp::now(),
            attempt: facts.attempt,
            previous: Deserialize::deserialize(&request["previousOutcome"]).unwrap_or_default(),
            cluster,
        });
        let caller = Caller {
            policies: self.policies.clone(),
            context,
            tenant: tenant.name.clone(),
            purpose: Purpose::Real,
        };
        call_each(&caller, &stages, Hook::Place, &mut draft, |stage| unplaced.contains(&stage.id())).await?;
        let before = before.filter(|before| *before != draft.pod()["spec"]);
        if before.is_some() {
            call_each(&caller, &stages, Hook::Validate, &mut draft, |_| true).await?;
        }
        let violations = guard::check(
            &draft,
            &self.policies.runtime.settings,
            tenant,
            &facts.config_maps,
            self.platform.get(),
        );
        if !violations.is_empty() {
            return Err(ProviderError::Violations(violations));
        }
        Ok(before.map(|before| LatePlacement::between(&before, &draft.pod()["spec"])).unwrap_or_default())
    }
}

/// A stage that isn't given the draft `itself` gets a copy, so that only its refusal counts.
async fn call_each(
    caller: &Caller,
    stages: &[Stage],
    hook: Hook,
    draft: &mut Draft,
    itself: impl Fn(&Stage) -> bool,
) -> Result<(), ProviderError> {
    for (rank, stage) in stages.iter().enumerate() {
        let revision = match stage.revision.as_deref() {
            Some(revision) if revision.has(hook) => revision,
            None if !stage.may_be_skipped() => return Err(stage.absence()),
            _ => continue,
        };
        let mut copy = (!itself(stage)).then(|| draft.clone());
        let target = copy.as_mut().unwrap_or(draft);
        match caller.call((rank, stage, revision), (hook, None), target, &mut Vec::new()).await {
            Ok(Answer::Refused(refusal)) => return Err(refused(stage, refusal)),
            Ok(_) => {}
            Err(failure) => {
                let error = failed(stage, &failure);
                stage.canary.iter().for_each(|trial| trial.evaluation.count_failure(&error.to_string()));
                if !stage.may_be_skipped() {
                    return Err(error);
                }
            }
        }
    }
    Ok(())
}
