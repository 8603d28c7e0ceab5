//! Calls a tenant's `customize`, `place` and `validate` hooks one after another. All of this runs in the tenant's turn.

use hodei_k8s_core::{
    draft::{Draft, LateParts},
    marks::Fingerprint,
    pod::Placement,
    tenant::{EffectiveTenant, Provenance},
};
use hodei_k8s_sandbox::{Effect, Failure, Hook, Refusal};

use super::{call::Caller, deferral::Deferral};
use crate::{
    Change, Plugin, PluginId, ProviderError, Skipped,
    plugins::{Answer, Revision},
    policy::Stage,
};

/// The hooks that make a pod, in their order.
const HOOKS: [Hook; 3] = [Hook::Customize, Hook::Place, Hook::Validate];

/// What is wanted of the hooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// The pod.
    Pod,
    /// The pod, and the draft as it was before `place`.
    PodAndDraft,
    /// Only that draft.
    Draft,
}

/// A draft, with what its plugins left beside it.
pub(super) struct Customized {
    pub draft: Draft,
    pub effects: Vec<Effect>,
    pub skipped: Vec<Skipped>,
    /// `plugin@revision` for each plugin that wasn't skipped.
    pub revisions: Vec<String>,
    /// The `place` hooks that deferred it. `None` if it can't be queued, so that a deferral is an error.
    pub deferrals: Option<Vec<Deferral>>,
    /// The draft and the effects before `place`, if they were wanted beside the pod.
    unplaced: Option<(Draft, Vec<Effect>)>,
}

impl Customized {
    pub fn new(draft: Draft, may_queue: bool) -> Self {
        Self {
            draft,
            deferrals: may_queue.then(Vec::new),
            effects: Vec::new(),
            skipped: Vec::new(),
            revisions: Vec::new(),
            unplaced: None,
        }
    }

    /// Of the draft before `place`.
    pub fn fingerprint(&mut self, tenant: &EffectiveTenant) -> Fingerprint {
        let (draft, effects) =
            self.unplaced.take().unwrap_or_else(|| (self.draft.clone(), self.effects.clone()));
        let data = |effect| match effect {
            Effect::ConfigMap { data, .. } => Some(serde_json::json!(data)),
            Effect::Event { .. } => None,
        };
        Fingerprint::of(draft, tenant, &effects.into_iter().filter_map(data).collect::<Vec<_>>())
    }

    /// Ends `customize`, and says whether more than that is `wanted`.
    fn keep_unplaced(&mut self, wanted: Wanted) -> bool {
        self.unplaced = (wanted == Wanted::PodAndDraft).then(|| (self.draft.clone(), self.effects.clone()));
        wanted != Wanted::Draft
    }

    /// As [`Self::through`] with no stages, which need no caller.
    pub fn without_plugins(mut self, wanted: Wanted, finish: impl Fn(&mut Draft)) -> Self {
        if self.keep_unplaced(wanted) {
            finish(&mut self.draft);
        }
        self
    }

    /// Calls every `customize`, then every `place`, has the provider `finish` the draft, and calls every `validate`.
    pub async fn through(
        mut self,
        stages: Vec<Stage>,
        caller: Caller,
        wanted: Wanted,
        finish: impl Fn(&mut Draft),
    ) -> Result<Self, ProviderError> {
        for stage in stages.iter().filter(|stage| stage.revision.is_none()) {
            self.fail(stage, stage.absence())?;
        }
        let mut serving: Vec<Option<&Revision>> =
            stages.iter().map(|stage| stage.revision.as_deref()).collect();
        // A plugin that fails leaves no edit behind, so one that fails after an earlier hook
        // has succeeded makes the others start over without it.
        let has_earlier = |revision: &Revision, hook: Hook| {
            HOOKS.iter().take_while(|earlier| **earlier != hook).any(|earlier| revision.has(*earlier))
        };
        let has_several = |revision: &Revision| HOOKS.iter().filter(|hook| revision.has(**hook)).count() > 1;
        let may_start_over = stages
            .iter()
            .any(|stage| stage.may_be_skipped() && stage.revision.as_deref().is_some_and(has_several));
        let base = may_start_over.then(|| self.draft.clone());

        // How many changes the draft had after each plugin's `customize`.
        let (mut next, mut marks, mut foreseen) = (0, vec![0; stages.len()], None);
        while next < stages.len() * HOOKS.len() {
            if next == stages.iter().take_while(|stage| !stage.document().is_enforcing()).count() {
                self.run_again_after_others(&stages[..next], (&serving, &mut marks), &caller).await?;
            }
            if next == stages.len() {
                self.cover_late_containers(&stages, (&serving, &marks), &caller).await?;
                if !self.keep_unplaced(wanted) {
                    break;
                }
            }
            let (hook, rank) = (HOOKS[next / stages.len()], next % stages.len());
            if (hook, rank) == (Hook::Validate, 0) {
                finish(&mut self.draft);
                foreseen = self.as_at_release(&stages, &serving, &caller).await;
            }
            next += 1;
            let (stage, Some(revision)) =
                (&stages[rank], serving[rank].filter(|revision| revision.has(hook)))
            else {
                continue;
            };
            let draft = foreseen.as_mut().filter(|_| hook == Hook::Validate).unwrap_or(&mut self.draft);
            match caller.call((rank, stage, revision), (hook, None), draft, &mut self.effects).await {
                Ok(Answer::Refused(refusal)) => match (refusal, &mut self.deferrals) {
                    (Refusal::Defer(message, time), Some(all)) if hook == Hook::Place => {
                        all.push(Deferral::by_plugin(&stage.id(), &message, time));
                        self.place_ahead((rank, revision), &caller).await;
                    }
                    (refusal, _) => return Err(refused(stage, refusal)),
                },
                Ok(_) => marks[rank] = self.draft.changes().len(),
                Err(failure) => {
                    self.fail(stage, failed(stage, &failure))?;
                    serving[rank] = None;
                    if let Some(base) = base.as_ref().filter(|_| has_earlier(revision, hook)) {
                        (self.draft, self.effects, next) = (base.clone(), Vec::new(), 0);
                        self.deferrals.iter_mut().for_each(Vec::clear);
                    }
                }
            }
        }
        self.revisions = serving.iter().flatten().map(|revision| revision.label.clone()).collect();
        Ok(self)
    }

    /// Asks a plugin that has deferred the pod for what can't be added to it later. Its next call, in the queue, decides the rest.
    async fn place_ahead(&mut self, (rank, revision): (usize, &Revision), caller: &Caller) {
        if Placement::may_be_immutable(&revision.writer.grants, &self.draft) {
            let _ = revision
                .invoke(
                    (Hook::Place, None),
                    (caller.after_deferral(), rank),
                    &mut self.draft,
                    &mut Vec::new(),
                )
                .await;
        }
    }

    /// A copy of a deferred draft for `validate`, with the placement that the plugins which deferred it have yet to give it.
    async fn as_at_release(
        &self,
        stages: &[Stage],
        serving: &[Option<&Revision>],
        caller: &Caller,
    ) -> Option<Draft> {
        let is_validated = || serving.iter().flatten().any(|revision| revision.has(Hook::Validate));
        let deferrals = self.deferrals.as_ref().filter(|all| !all.is_empty() && is_validated())?;
        let mut draft = self.draft.clone();
        for (rank, _, revision) in with_ranks(stages, serving) {
            if deferrals.iter().any(|deferral| deferral.plugin.as_ref() == Some(&revision.writer.id)) {
                revision.foresee_placement((caller.after_deferral(), rank), &mut draft).await;
            }
        }
        Some(draft)
    }

    /// Runs each of these once more if it asks for that and a later one has changed the pod, or if it speaks for every
    /// container and a later one has changed what concerns it.
    async fn run_again_after_others(
        &mut self,
        stages: &[Stage],
        (serving, marks): (&[Option<&Revision>], &mut [usize]),
        caller: &Caller,
    ) -> Result<(), ProviderError> {
        let asking = with_ranks(stages, serving).filter(|(.., revision)| revision.reinvoke() == Some(true));
        for (rank, stage, revision) in asking.chain(covering_all_containers(stages, serving)) {
            let is_by_another = |change: &Change| {
                revision.reinvoke().is_some()
                    || (change.concerns_containers(&revision.writer.grants)
                        && covering_all_containers(stages, serving)
                            .all(|(.., it)| it.writer.id != change.plugin))
            };
            if self.draft.changes()[marks[rank]..].iter().any(is_by_another) {
                let context = (caller.context.clone(), rank);
                match revision
                    .invoke((Hook::Customize, None), context, &mut self.draft, &mut Vec::new())
                    .await
                {
                    Ok(Answer::Refused(refusal)) => return Err(refused(stage, refusal)),
                    Ok(_) => marks[rank] = self.draft.changes().len(),
                    Err(failure) => self.fail(stage, failed(stage, &failure))?,
                }
            }
        }
        Ok(())
    }

    /// Has each that speaks for every container look at those that enforcing plugins added after it.
    async fn cover_late_containers(
        &mut self,
        stages: &[Stage],
        (serving, marks): (&[Option<&Revision>], &[usize]),
        caller: &Caller,
    ) -> Result<(), ProviderError> {
        for (rank, stage, revision) in covering_all_containers(stages, serving) {
            let (own, grants) = (stage.document(), &revision.writer.grants);
            if !self.draft.changes()[marks[rank]..].iter().any(|change| change.concerns_containers(grants)) {
                continue;
            }
            let depth = |plugin: &Plugin| {
                caller.context.tenant_path.iter().position(|it| Some(it) == plugin.tenant.as_ref())
            };
            let outranks =
                |other: &Plugin| depth(own) <= depth(other) && (other.is_delegated() || !own.is_delegated());
            // A container is trusted for the sake of its privileges.
            let takes_privileges = grants.cover_every_container(|field| field == "securityContext");
            let may_follow = |id: &PluginId| {
                let other = stages.iter().map(Stage::document).find(|other| other.id() == *id);
                other.is_some_and(|other| {
                    !other.is_enforcing() || (outranks(other) && !(other.trusted && takes_privileges))
                })
            };
            let Some(parts) = LateParts::find(&self.draft, marks[rank], may_follow) else { continue };
            let (mut run, context) = (parts.draft(&self.draft), (caller.context.clone(), rank));
            let result =
                match revision.invoke((Hook::Customize, None), context, &mut run, &mut Vec::new()).await {
                    Ok(Answer::Refused(refusal)) => return Err(refused(stage, refusal)),
                    Ok(_) => parts
                        .take_over(&mut self.draft, &run, (&revision.writer, rank))
                        .map_err(Failure::Edit),
                    Err(failure) => Err(failure),
                };
            result.or_else(|failure| self.fail(stage, failed(stage, &failure)))?;
        }
        Ok(())
    }

    /// Applies the plugin's `onFailure`.
    fn fail(&mut self, stage: &Stage, error: ProviderError) -> Result<(), ProviderError> {
        let (plugin, message) = match error {
            ProviderError::PluginFailed { plugin, message }
            | ProviderError::PluginUnavailable { plugin, message, .. }
                if stage.may_be_skipped() =>
            {
                (plugin, message)
            }
            error => return Err(error),
        };
        tracing::warn!("plugin {plugin} failed, and is skipped: {message}");
        self.skipped.push(Skipped { plugin, message });
        Ok(())
    }
}

fn with_ranks<'a>(
    stages: &'a [Stage],
    serving: &'a [Option<&'a Revision>],
) -> impl Iterator<Item = (usize, &'a Stage, &'a Revision)> {
    stages.iter().enumerate().filter_map(|(rank, stage)| Some((rank, stage, serving[rank]?)))
}

/// The stock plugins that write to every container, with their ranks. An `order` says outright when one is to run.
fn covering_all_containers<'a>(
    stages: &'a [Stage],
    serving: &'a [Option<&'a Revision>],
) -> impl Iterator<Item = (usize, &'a Stage, &'a Revision)> {
    with_ranks(stages, serving).filter(|(_, stage, revision)| {
        revision.pin.provenance == Provenance::Stock
            && stage.document().order == 0
            && revision.reinvoke().is_none()
            && revision.writer.grants.cover_every_container(|_| true)
    })
}

pub(super) fn failed(stage: &Stage, failure: &Failure) -> ProviderError {
    let (plugin, message) = (stage.id(), failure.to_string());
    match failure {
        Failure::CutOff { retry_after, .. } => {
            ProviderError::PluginUnavailable { plugin, message, retry_after: *retry_after }
        }
        _ => ProviderError::PluginFailed { plugin, message },
    }
}

pub(super) fn refused(stage: &Stage, refusal: Refusal) -> ProviderError {
    let plugin = stage.id();
    match refusal {
        Refusal::Reject(message) => ProviderError::Rejected { plugin, message },
        Refusal::Defer(message, retry_after) => ProviderError::Deferred { plugin, message, retry_after },
    }
}
