//! Each worker's task: decides its status, makes an outcome final, and clears its pod away.

use std::{sync::Arc, time::Duration};

use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::status::{NodeHealth, Observation, PodFacts, Verdict, classify, stopped_by};
use hodei_k8s_sandbox::Effect;
use jiff::Timestamp;
use serde_json::json;
use tokio::{sync::Notify, time::Instant};
use tracing::Instrument;

use super::{Duty, Fleet, Table, destroy::destroyed, locks::Held, pod_name, pods};
use crate::{
    Outcome, Reason, WorkerId, WorkerState, WorkerStatus,
    render::{self, Purpose},
    view::LiveView,
};

/// The pause after a write that failed for good.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What a step leaves to do.
pub(super) enum Next {
    /// The facts have changed, so decide again.
    Again,
    /// Nothing, until there is news or this time comes.
    Wait(Option<Timestamp>),
}

/// A worker at one moment.
pub(super) struct Seen {
    pub facts: Arc<PodFacts>,
    pub verdict: Verdict,
    pub node: NodeHealth,
    /// The outcome that has been published.
    ended: Option<Outcome>,
    /// From when its process can't be running, if it has ended.
    stopped_by: Option<Timestamp>,
    /// Its id was destroyed before its pod was known.
    is_cancelled: bool,
    /// Whether this process may write to its pod unasked.
    pub is_ours: bool,
    /// Whether it writes outcomes. A standby does too, since none is reported before it is on the pod.
    records: bool,
}

impl Seen {
    fn confirmed(&self, outcome: &Outcome) -> WorkerStatus {
        let mut outcome = outcome.clone();
        outcome.confirmed_stopped |= self.stopped_by.is_some_and(|time| time <= Timestamp::now());
        outcome.into()
    }
}

impl Next {
    /// The same, but no later than `time`.
    fn by(self, time: Option<Timestamp>) -> Self {
        match self {
            Self::Wait(due) => Self::Wait(due.into_iter().chain(time).min()),
            again => again,
        }
    }
}

impl Fleet {
    pub(super) fn start_task(self: &Arc<Self>, table: &mut Table, id: WorkerId) {
        let Some(record) = table.get_mut(id) else { return };
        record.is_inherited = !self.primed.is_cancelled() || record.facts.is_recalled();
        self.tasks.spawn_on(self.clone().look_after(id, record.wake.clone()), &self.runtime);
    }

    /// Whether nothing more can happen to a worker whose pod is gone: it is known to have stopped.
    fn is_over(&self, id: WorkerId) -> bool {
        let has_stopped =
            |status: &WorkerStatus| status.state.outcome().is_some_and(|it| it.confirmed_stopped);
        self.table.lock().get(id).is_none_or(|record| has_stopped(&record.status))
    }

    /// Runs until the worker is over or the provider stops, but never stops between deciding and acting.
    async fn look_after(self: Arc<Self>, id: WorkerId, wake: Arc<Notify>) {
        self.stop.run_until_cancelled(self.primed.cancelled()).await;
        while !self.stop.is_cancelled() {
            let held = self.locks.lock(id).await;
            // A namesake has a task of its own.
            let facts =
                self.table.lock().get(id).filter(|r| Arc::ptr_eq(&r.wake, &wake)).map(|r| r.facts.clone());
            let Some(facts) = facts else { return };
            let span = tracing::info_span!("worker", worker = %id, tenant = %facts.tenant);
            // Boxed, so that a waiting worker's task is small.
            let pause = match Box::pin(self.settle(&held).instrument(span)).await {
                Ok(_) if facts.gone && self.is_over(id) => return self.stir(&facts),
                Ok(due) => due.map(|due| due.duration_since(Timestamp::now()).try_into().unwrap_or_default()),
                Err(error) => {
                    tracing::warn!(worker = %id, "{error}");
                    Some(RETRY_PAUSE)
                }
            };
            self.stir(&facts);
            drop((held, facts));
            let news = tokio::time::timeout(pause.unwrap_or(Duration::MAX), wake.notified());
            self.stop.run_until_cancelled(news).await;
        }
    }

    /// Publishes the worker's status, does what follows from it, and returns when to look again.
    pub(super) async fn settle(self: &Arc<Self>, held: &Held) -> Result<Option<Timestamp>, ClusterError> {
        let deadline = Instant::now() + self.plugins.provider.api.retry_for;
        loop {
            match self.step(held).await? {
                Next::Again if Instant::now() < deadline => {}
                Next::Again => return Ok(Some(Timestamp::now())),
                Next::Wait(due) => return Ok(due),
            }
        }
    }

    pub(super) fn observe(&self, id: WorkerId) -> Option<Seen> {
        let (node, departure, evidence) = {
            let (name, nodes) = (self.facts(id)?.node.clone(), self.nodes.lock());
            (nodes.health(name.as_deref()), nodes.departure(name.as_deref()), nodes.evidence(name.as_deref()))
        };
        let table = self.table.lock();
        let record = table.get(id)?;
        let facts = record.facts.clone();
        let patience = &self.plugins.patience(&facts.tenant);
        let records = self.duty == Duty::All || record.is_adopted;
        let is_ours = if self.duty == Duty::All { self.leads() } else { record.is_adopted };
        // Only who deletes a pod may give it up, and only on fresh facts.
        let now = (is_ours && matches!(table.watches.get(&facts.namespace), Some(None))).then(Timestamp::now);
        let departure = departure.as_deref();
        let mut verdict =
            classify(Observation { pod: &facts, events: &record.events, node, departure, patience, now });
        verdict.due = verdict.due.filter(|_| now.is_some());
        let (ended, is_cancelled) =
            (record.status.state.outcome().cloned(), table.is_cancelled(id, &facts.tenant));
        let stopped_by = stopped_by(&facts, evidence, record.ended_at.unwrap_or_else(Timestamp::now));
        Some(Seen { facts, verdict, node, ended, stopped_by, is_cancelled, is_ours, records })
    }

    async fn step(self: &Arc<Self>, held: &Held) -> Result<Next, ClusterError> {
        let Some(seen) = self.observe(held.id) else { return Ok(Next::Wait(None)) };
        if let Some(ended) = &seen.ended {
            let status = seen.confirmed(ended);
            let unconfirmed =
                seen.stopped_by.filter(|_| status.state.outcome().is_some_and(|it| !it.confirmed_stopped));
            self.table.lock().publish(held.id, status);
            let retry = self.keep_last_lines(held.id, &seen.facts, seen.records && ended.is_failure()).await;
            return Ok(self.clear_away(held, &seen, ended).await?.by(unconfirmed).by(retry));
        }
        if seen.facts.outcome.is_none() && self.learn_more(held, &seen).await? {
            return Ok(Next::Again);
        }
        let proof = self.count_job(held.id, &seen);
        let status = self.refined(held.id, &seen).await?;
        let Some(outcome) = status.state.outcome() else {
            self.note_start(held.id, &seen.facts);
            self.table.lock().publish(held.id, status);
            // A destroy was cut short between its two writes.
            if let Some(outcome) = seen
                .facts
                .outcome
                .as_ref()
                .filter(|_| (seen.is_ours || seen.is_cancelled) && !seen.facts.is_going())
            {
                return self.remove_pod(&seen.facts, outcome, None).await.map(|_| Next::Again);
            }
            return Ok(Next::Wait(seen.verdict.due).by(proof));
        };
        self.keep_last_lines(held.id, &seen.facts, seen.records && outcome.is_failure()).await;
        if seen.records && seen.facts.outcome.is_none() {
            return self
                .commit(held, &seen.facts, outcome, !seen.facts.has_ended_itself())
                .await
                .map(|()| Next::Again);
        }
        self.note_start(held.id, &seen.facts);
        let was_seen_alive = self.table.lock().get(held.id).is_some_and(|record| record.is_published());
        if outcome.is_failure() && was_seen_alive && seen.is_ours {
            let reason = if matches!(outcome.reason, Reason::Custom { .. }) {
                "Custom"
            } else {
                outcome.reason.as_str()
            };
            let labels = [("tenant", seen.facts.tenant.to_string()), ("reason", reason.to_owned())];
            self.plugins.metrics.pods_failed.get_or_create(&labels).inc();
        }
        let mut table = self.table.lock();
        table
            .get_mut(held.id)
            .into_iter()
            .for_each(|record| _ = record.ended_at.get_or_insert_with(Timestamp::now));
        table.publish(held.id, seen.confirmed(outcome));
        Ok(Next::Again)
    }

    /// Looks beyond the pod of a worker that has no outcome yet, where it may mislead. Says whether it did.
    async fn learn_more(self: &Arc<Self>, held: &Held, seen: &Seen) -> Result<bool, ClusterError> {
        let facts = &seen.facts;
        if facts.gone && self.table.lock().get(held.id).is_some_and(|record| !record.has_sought_record) {
            // Another process may have seen an ending that this one missed.
            self.read_records(held.id, [facts.namespace.clone()]).await?;
            self.table.lock().get_mut(held.id).into_iter().for_each(|record| record.has_sought_record = true);
            return Ok(true);
        }
        // Another replica may have removed the pod already, for that very reason.
        if seen.is_cancelled && seen.records && !(facts.has_ended_itself() && facts.has_started()) {
            return self.commit(held, facts, &destroyed(), !facts.has_ended_itself()).await.map(|()| true);
        }
        Ok(facts.may_hide_eviction() && self.catch_up_events(held.id, facts).await?)
    }

    /// The proposed status, after the tenant's `map-state` plugins.
    async fn refined(self: &Arc<Self>, id: WorkerId, seen: &Seen) -> Result<WorkerStatus, ClusterError> {
        let (facts, proposed) = (&seen.facts, seen.verdict.status.clone());
        // Whoever can write pods in one namespace can label them as any tenant's.
        let is_its_own = |chain: &Arc<crate::plugins::Chain>| chain.tenant.namespace == facts.namespace;
        let Some(chain) = self.plugins.refiners(facts).filter(is_its_own) else { return Ok(proposed) };
        let whole = self.table.lock().get(id).and_then(|record| record.whole.clone());
        let pod = match whole {
            Some(json) => serde_json::from_str(&json).unwrap_or_default(),
            // The plugin was swapped in after the pod last changed.
            None => {
                let mut pod =
                    self.cluster.get(&pods(&facts.namespace), &pod_name(facts)).await?.unwrap_or_default();
                hodei_k8s_core::pod::redact(&mut pod);
                if pod["metadata"]["uid"] == facts.uid { pod } else { json!({}) }
            }
        };
        let cluster =
            Arc::new(LiveView { fleet: self.clone(), tenant: chain.tenant.clone(), worker: Some(id) });
        let purpose = if seen.is_ours { Purpose::Real } else { Purpose::Standby };
        let subject = render::Subject { facts, pod, cluster, now: Timestamp::now(), purpose };
        let render::Refined { status, effects, failures } =
            render::refine(&self.plugins, &chain, subject, proposed).await;
        failures.iter().for_each(|failure| tracing::warn!("{failure}"));
        for effect in effects.into_iter().filter(|_| seen.is_ours) {
            if let Effect::Event { reason, message } = effect {
                self.tell_once(id, facts, reason, message).await;
            }
        }
        Ok(status)
    }

    fn note_start(&self, id: WorkerId, facts: &PodFacts) {
        let was_creating = self
            .table
            .lock()
            .get(id)
            .is_some_and(|r| r.is_published() && r.status.state == WorkerState::Creating);
        if was_creating && facts.has_started() {
            let seconds = Timestamp::now().duration_since(facts.created).as_secs_f64();
            self.plugins
                .metrics
                .startup
                .get_or_create(&[("tenant", facts.tenant.to_string())])
                .observe(seconds);
            self.starts.lock().add(facts, seconds);
        }
    }
}
