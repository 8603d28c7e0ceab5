//! Each worker's task: asks [`next_step`] what to do, and does it.

use std::{sync::Arc, time::Duration};

use hodei_k8s_core::{
    lifecycle::{Action, Then, WorkerSnapshot, next_step},
    pod::redact,
    status::{Observation, classify, stopped_by},
};
use hodei_k8s_sandbox::Effect;
use jiff::Timestamp;
use serde_json::json;
use tokio::{sync::Notify, time::Instant};
use tracing::Instrument;

use super::{Lifecycle, WorkerLock};
use crate::{
    ClusterError, Outcome, Reason, WorkerId, WorkerState, WorkerStatus,
    pipeline::{Purpose, Refined, Subject, refine},
    policy::TenantPolicy,
    runtime::Role,
};

/// The pause after a write that failed for good.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

impl Lifecycle {
    /// Runs until the worker is over or the provider stops, but never stops between deciding and acting.
    pub(super) async fn run_worker_task(self: Arc<Self>, id: WorkerId, wake: Arc<Notify>) {
        let stop = &self.runtime.tasks.stop;
        while !stop.is_cancelled() {
            let held = self.locks.lock(id).await;
            // A namesake has a task of its own.
            let facts = self
                .tracker
                .table()
                .get(id)
                .filter(|it| Arc::ptr_eq(&it.wake, &wake))
                .map(|it| it.facts.clone());
            let Some(facts) = facts else { return };
            let span = tracing::info_span!("worker", worker = %id, tenant = %facts.tenant);
            // Boxed, so that a waiting worker's task is small.
            let then = Box::pin(self.reconcile(&held).instrument(span)).await;
            if facts.marks.pool.is_some() || facts.marks.drain.is_some() {
                self.tracker.pools_changed.notify_one();
            }
            let pause = match then {
                Ok(Then::Finish) => return,
                Ok(Then::Wait(due)) => due.map_or(Duration::MAX, |due| {
                    due.duration_since(Timestamp::now()).try_into().unwrap_or_default()
                }),
                Ok(Then::Again | Then::Refine) => Duration::ZERO,
                Err(error) => {
                    tracing::warn!(worker = %id, "{error}");
                    RETRY_PAUSE
                }
            };
            drop((held, facts));
            stop.run_until_cancelled(tokio::time::timeout(pause, wake.notified())).await;
        }
    }

    /// Publishes the worker's status, and does what follows from it.
    pub(super) async fn reconcile(&self, held: &WorkerLock) -> Result<Then, ClusterError> {
        let deadline = Instant::now() + self.runtime.settings.api.retry_for;
        loop {
            match self.take_step(held).await? {
                Then::Again if Instant::now() < deadline => {}
                then => return Ok(then),
            }
        }
    }

    pub(super) fn snapshot(&self, id: WorkerId) -> Option<WorkerSnapshot> {
        let (tracker, is_provider) = (&self.tracker, self.runtime.role == Role::Provider);
        let (node, departure, evidence) = {
            let (name, nodes) = (tracker.facts(id)?.node.clone(), tracker.nodes.lock());
            (nodes.health(name.as_deref()), nodes.departure(name.as_deref()), nodes.evidence(name.as_deref()))
        };
        let table = tracker.table();
        let record = table.get(id)?;
        let (facts, published) = (record.facts.clone(), record.status.state.outcome().cloned());
        let may_delete = if is_provider { tracker.leadership.leads() } else { record.flags.is_adopted };
        // Only who deletes a pod may give it up, and only on fresh facts.
        let now = (may_delete && table.is_fresh(&facts.namespace)).then(Timestamp::now);
        let (departure, timeouts) = (departure.as_deref(), &tracker.policies.timeouts(&facts.tenant));
        let verdict =
            classify(Observation { pod: &facts, events: &record.events, node, departure, timeouts, now });
        let expiring = published.as_ref().filter(|_| !tracker.policies.desired().config.overrides.keeps_pods);
        Some(WorkerSnapshot {
            proposed: verdict.status,
            due: verdict.due.filter(|_| now.is_some()),
            node,
            stopped_by: stopped_by(&facts, evidence, record.ended_at.unwrap_or_else(Timestamp::now)),
            time_to_live: expiring
                .map_or(Duration::MAX, |outcome| self.runtime.settings.time_to_live(outcome)),
            is_cancelled: table.is_cancelled(id, &facts.tenant),
            may_delete,
            may_record: is_provider || record.flags.is_adopted,
            may_patch: !self.patch_rights.was_refused(&facts.namespace),
            has_read_record: record.flags.has_sought_record,
            has_read_events: record.flags.has_all_events,
            facts,
            published,
        })
    }

    async fn take_step(&self, held: &WorkerLock) -> Result<Then, ClusterError> {
        let (id, tracker) = (held.id, &self.tracker);
        let Some(worker) = self.snapshot(id) else { return Ok(Then::Finish) };
        let (facts, (mut actions, mut then)) = (&*worker.facts, next_step(&worker, None, Timestamp::now()));
        if then == Then::Refine {
            let proved = self.count_job(id, &worker);
            (actions, then) = next_step(&worker, Some(self.refined(id, &worker).await?), Timestamp::now());
            then = then.no_later_than(proved);
        }
        if facts.queued().is_some() {
            then = then.no_later_than(tracker.follow_deferral(id));
        }
        for action in actions {
            match action {
                Action::ReadRecord => {
                    tracker.read_records(id, [facts.namespace.clone()]).await?;
                    tracker.update(id, |record| record.flags.has_sought_record = true);
                }
                Action::ReadEvents => tracker.catch_up_events(id, facts).await?,
                Action::NoteRemovedGate => self.note_removed_gate(facts).await?,
                Action::KeepLastLines => then = then.no_later_than(tracker.keep_last_lines(id, facts).await),
                Action::Publish(status) => self.publish(id, &worker, status),
                Action::Explain(reason, message) => {
                    then = then.no_later_than(tracker.explain(id, facts, &reason, message).await)
                }
                Action::Commit(outcome) => {
                    self.commit(held, facts, &outcome, !(facts.has_ended_itself() || facts.is_foreign()))
                        .await?
                }
                Action::WriteRecord(outcome) => tracker.record_ending(facts, &outcome, Duration::MAX).await?,
                Action::WriteStopRecord(outcome) => tracker.record_stop(id, facts, &outcome).await,
                Action::DeleteIfUnchanged(outcome) => {
                    _ = self.remove_pod(facts, &outcome, Some(&facts.version)).await?
                }
                Action::Delete(outcome) => _ = self.remove_pod(facts, &outcome, None).await?,
                Action::StopSidecars => {
                    _ = tracker.patch(facts, json!({"spec": {"activeDeadlineSeconds": 1}})).await?
                }
                Action::ReleaseQuota => tracker.quota.set_charge(id, None),
                Action::Retire => tracker.retire(id),
            }
        }
        Ok(then)
    }

    /// Also measures the worker's start, and counts its failure.
    fn publish(&self, id: WorkerId, worker: &WorkerSnapshot, status: WorkerStatus) {
        let (facts, metrics, ended) = (&worker.facts, &self.runtime.metrics, status.state.outcome());
        let before = self.tracker.update(id, |record| {
            record.ended_at = record.ended_at.or(ended.map(|_| Timestamp::now()));
            record.is_published().then(|| record.status.state == WorkerState::Creating)
        });
        let (was_creating, tenant) = (before.flatten(), || ("tenant", facts.tenant.to_string()));
        if was_creating == Some(true) && facts.has_started() {
            let seconds =
                Timestamp::now().duration_since(facts.released().unwrap_or(facts.created)).as_secs_f64();
            metrics.startup.get_or_create(&[tenant()]).observe(seconds);
            self.start_times.lock().add(facts, seconds);
        }
        let is_news = was_creating.is_some() && worker.published.is_none();
        if let Some(Outcome { reason, .. }) =
            ended.filter(|it| it.is_failure() && is_news && worker.may_delete)
        {
            let reason = if matches!(reason, Reason::Custom { .. }) { "Custom" } else { reason.as_str() };
            metrics.pods_failed.get_or_create(&[tenant(), ("reason", reason.to_owned())]).inc();
        }
        self.tracker.publish(id, status);
    }

    /// Counts the worker's new steps for the plugins that made it, and returns when it will have proved a canary.
    fn count_job(
        &self,
        id: WorkerId,
        WorkerSnapshot { facts, proposed, .. }: &WorkerSnapshot,
    ) -> Option<Timestamp> {
        let policy = self
            .tracker
            .policies
            .get(&facts.tenant)
            .filter(|policy| policy.tenant.namespace == facts.namespace)?;
        let own = policy.trials().filter(|trial| trial.made(&facts.plugins));
        let to_prove = own.map(|trial| trial.evaluation.plan.time_to_prove()).max();
        let ((events, due), is_inherited) = self.tracker.update(id, |record| {
            (
                record.job.advance(facts, proposed, to_prove, Timestamp::now()),
                std::mem::take(&mut record.flags.is_inherited),
            )
        })?;
        events.iter().filter(|_| !is_inherited).for_each(|event| policy.count_job(&facts.plugins, event));
        due
    }

    /// The proposed status, after the tenant's `map-state` plugins.
    pub(super) async fn refined(
        &self,
        id: WorkerId,
        worker: &WorkerSnapshot,
    ) -> Result<WorkerStatus, ClusterError> {
        let (facts, proposed) = (&worker.facts, worker.proposed.clone());
        // Whoever can write pods in one namespace can label them as any tenant's.
        let is_its_own = |policy: &Arc<TenantPolicy>| policy.tenant.namespace == facts.namespace;
        let Some(policy) = self.tracker.policies.refiners(facts).filter(is_its_own) else {
            return Ok(proposed);
        };
        let whole = self.tracker.table().get(id).and_then(|record| record.whole.clone());
        let pod = match whole {
            Some(json) => serde_json::from_str(&json).unwrap_or_default(),
            // The plugin was swapped in after the pod last changed.
            None => {
                let mut pod = self.tracker.read_pod(facts).await?;
                redact(&mut pod);
                if pod.is_null() { json!({}) } else { pod }
            }
        };
        let cluster = self.views.of(&policy.tenant, Some(id));
        let purpose = if worker.may_delete { Purpose::Real } else { Purpose::Standby };
        let subject = Subject { facts, pod, cluster, now: Timestamp::now(), purpose };
        let Refined { status, effects, failures } =
            refine(&self.tracker.policies, &policy, subject, proposed).await;
        failures.iter().for_each(|failure| tracing::warn!("{failure}"));
        for effect in effects.into_iter().filter(|_| worker.may_delete) {
            if let Effect::Event { reason, message } = effect {
                self.tracker.emit_event_once(id, facts, reason, message).await;
            }
        }
        Ok(status)
    }
}
