//! Answers the API server's reviews of other tools' pods. Any replica can answer.

mod audit;
mod summary;
mod totals;

use std::{sync::Arc, time::Duration};

use hodei_k8s_core::draft::Origin;
use hodei_k8s_core::{
    admission::{Answer, Refusal, Review, changes},
    marks::ForeignMark,
    object,
    replicas::Resize,
    value::duration,
};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, info_span};

use self::summary::AuditSummary;
use crate::{
    AdmissionMode, Name, ProviderError,
    pipeline::{Admitted, Arrival, Purpose},
    policy::TenantPolicy,
    runtime::AuditEntry,
    workers::Workers,
};

pub(crate) struct Admitter {
    workers: Workers,
    pub audit: Arc<AuditSummary>,
}

impl Admitter {
    pub fn new(workers: Workers) -> Self {
        let audit =
            AuditSummary::start(&workers.tracker.runtime, workers.tracker.leadership.shared.as_ref().ok());
        Self { workers, audit }
    }

    pub async fn answer(
        &self,
        review: Value,
        mode: AdmissionMode,
        within: Duration,
    ) -> Result<Value, ProviderError> {
        let mut review = Review::read(review).map_err(|why| ProviderError::InvalidRequest(why.into()))?;
        let (runtime, began) = (&self.workers.tracker.runtime, Instant::now());
        if review.is_probe() {
            let message = format!("{} {} under {mode}", Review::PROBE_ANSWER, runtime.id);
            return Ok(Answer::refused(Refusal { message, is_retryable: false }).into_review(&review.uid));
        }
        let metadata = &review.pod["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
        let name = hodei_k8s_core::text::one_line(&format!("{}/{name}", review.namespace), 320);
        let known = review.old.as_ref().unwrap_or(&review.pod);
        let policy = self.workers.creator.pipeline.policy_of_pod(known, Some(&review.namespace));
        let tenant = policy.as_ref().ok().map(|policy| policy.tenant.name.clone());
        let span = info_span!("admit", pod = name, tenant = tenant.as_ref().map(Name::as_str));
        let late = || {
            let time = duration::print(within);
            ProviderError::Overloaded(format!(
                "its plugins didn't finish within {time}: try again, or make them quicker"
            ))
        };
        let (who, is_new) = (
            review.user_info.as_ref().and_then(|user| user["username"].as_str()).map(str::to_owned),
            review.old.is_none(),
        );
        let judged = timeout(within, self.judge(&mut review, policy, mode))
            .instrument(span)
            .await
            .unwrap_or_else(|_| Err(late()));

        if !review.is_dry_run {
            let result = judged.as_ref().map_or_else(ProviderError::kind, |_| "Allowed");
            let own = tenant.as_ref().map(Name::to_string).unwrap_or_default();
            runtime
                .metrics
                .reviews
                .get_or_create(&[("tenant", own), ("mode", mode.to_string()), ("result", result.into())])
                .inc();
            runtime
                .metrics
                .review_duration
                .get_or_create(&[("mode", mode.to_string())])
                .observe(began.elapsed().as_secs_f64());
        }
        if mode == AdmissionMode::Enforce && !review.is_dry_run && (is_new || judged.is_err()) {
            let worker = judged.iter().flatten().next().map(|admitted| admitted.id);
            let entry = AuditEntry {
                who: who.as_deref(),
                tenant: tenant.as_ref(),
                worker,
                pod: Some(&name),
                ..AuditEntry::default()
            };
            entry.log_result(if is_new { "create" } else { "update" }, judged.as_ref().err());
        }
        let answer = match (mode, judged) {
            (AdmissionMode::Audit, judged) => {
                let found = audit::findings(&judged);
                if !review.is_dry_run {
                    self.audit.count((tenant.as_ref(), &review.namespace, &name), &found);
                }
                let own = judged.into_iter().flatten().flat_map(|admitted| admitted.rendered.warnings);
                Answer::unchanged(
                    found
                        .into_iter()
                        .map(|it| it.warning)
                        .chain(own.map(|it| format!("would warn: {it}")))
                        .collect(),
                )
            }
            (_, Ok(None)) => Answer::unchanged(Vec::new()),
            (_, Ok(Some(Admitted { source, rendered, .. }))) => {
                Answer::changed(source.original(), &rendered.pod, rendered.warnings)
            }
            (_, Err(error)) => {
                let whose = tenant.map(|name| format!("tenant {name}: ")).unwrap_or_default();
                Answer::refused(Refusal {
                    message: format!("{whose}{error}"),
                    is_retryable: error.is_retryable(),
                })
            }
        };
        Ok(answer.into_review(&review.uid))
    }

    /// What becomes of a new pod. A change that is allowed gives `None`.
    async fn judge(
        &self,
        review: &mut Review,
        policy: Result<Arc<TenantPolicy>, ProviderError>,
        mode: AdmissionMode,
    ) -> Result<Option<Admitted>, ProviderError> {
        let (Workers { tracker, lifecycle, creator }, pod) = (&self.workers, review.pod.take());
        let is_real = mode == AdmissionMode::Enforce && !review.is_dry_run;
        tracker.runtime.tasks.check_running()?;
        if let Some(old) = review.old.take() {
            changes::check_marks(&old, &pod).map_err(ProviderError::InvalidRequest)?;
            return if changes::concerns_limits(&old, &pod) {
                self.check_change(&*policy?, (old, pod), is_real).await.map(|()| None)
            } else {
                Ok(None)
            };
        }
        let Some(settings) = &tracker.runtime.settings.admission else {
            let why = "this provider admits no pods: set `admission: {}` in its Provider document";
            return Err(ProviderError::InvalidConfig(vec![why.into()]));
        };
        let (policy, mut mark) = (policy?, ForeignMark::for_new(&pod, &review.namespace, settings));
        let previous =
            lifecycle.previous_attempt(&policy.tenant, &mark.jobs, is_real).await.map(|(facts, outcome)| {
                mark.follows = facts.id;
                (facts.attempt, outcome)
            });
        let purpose = if is_real { Purpose::Real } else { Purpose::Preview };
        let origin =
            Origin { user_info: review.user_info.take(), dry_run: review.is_dry_run, ..Origin::default() };
        let arrival = Arrival { pod, origin, mark, previous };
        let admitted =
            creator.pipeline.admit(&policy, arrival, |tenant| creator.view(tenant), purpose).await?;
        if admitted.is_gated {
            tracker.quota.check_queue(&policy.tenant, is_real.then_some(admitted.id))?;
            if let Some(shared) = creator.shared_quota.as_ref().filter(|_| is_real) {
                shared.reserve_arrival(admitted.id, &policy.tenant).await?;
            }
        }
        Ok(Some(admitted))
    }

    /// Unless the change `is_real`, no quota is reserved for it.
    async fn check_change(
        &self,
        policy: &TenantPolicy,
        (old, new): (Value, Value),
        is_real: bool,
    ) -> Result<(), ProviderError> {
        let (tracker, tenant, platform) = (
            self.workers.tracker.clone(),
            policy.tenant.clone(),
            self.workers.creator.pipeline.platform.get(),
        );
        let _memory = tracker.policies.hold(&tenant.name, 4 * object::footprint(&new))?;
        let check = async move {
            let settings = &tracker.runtime.settings;
            let violations = changes::violations((&old, &new), settings, &tenant, platform);
            if !violations.is_empty() {
                return Err(ProviderError::Violations(violations));
            }
            Ok(Resize::between(&old, &new, &settings.gpu))
        };
        let Workers { tracker, creator, .. } = &self.workers;
        let Some(resize) = tracker.policies.host().in_turn(policy.tenant.top(), check).await?? else {
            return Ok(());
        };
        let fits = tracker.quota.admits(resize.worker, &policy.tenant, resize.usage);
        fits.map_err(|why| ProviderError::OverQuota(why.to_string()))?;
        match creator.shared_quota.as_ref().filter(|_| is_real && policy.tenant.has_quota()) {
            Some(shared) => shared.reserve_growth(resize, &policy.tenant).await,
            None => Ok(()),
        }
    }
}
