//! Carries out each plan. A write that lost a race is simply planned again.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use hodei_k8s_core::{
    config::WarmWhen,
    marks::Drain,
    object::names,
    pool::{Action, Member, OtherPods, Phase},
    status::{Activity, PodFacts},
    text,
};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::{PoolManager, snapshot::Snapshot, supply::PendingWorker};
use crate::{ClusterError, ClusterErrorKind, PoolId, WorkerId};

/// How often schedules, ages and pauses are looked at.
const TICK: Duration = Duration::from_secs(1);
/// Changes that come together are planned for together.
const SHORTEST_REST: Duration = Duration::from_millis(20);
/// How long a worker is left alone after a write that failed.
const PAUSE: Duration = Duration::from_secs(3);
const AVOID_NODE_FOR: Duration = Duration::from_mins(30);
const WRITES: usize = 16;

impl PoolManager {
    pub(super) async fn keep_executing(self: Arc<Self>) {
        loop {
            let mut rest = SHORTEST_REST;
            if self.tracker.leadership.leads() {
                let began = Instant::now();
                let snapshot = self.snapshot();
                let plan = snapshot.plan();
                // However many workers there are, planning takes a tenth of a core at most.
                rest = rest.max(began.elapsed() * 10);
                let actions: Vec<_> = plan.actions.iter().map(|action| self.act(&snapshot, action)).collect();
                stream::iter(actions).buffer_unordered(WRITES).collect::<()>().await;
                self.mark_ready_workers(&snapshot).await;
                self.count_other_pods(plan.uncounted).await;
            }
            sleep(rest).await;
            let _ = timeout(TICK, self.tracker.pools_changed.notified()).await;
        }
    }

    /// Does for the pools with `warmWhen: Ready` what a control plane does when an agent registers.
    async fn mark_ready_workers(&self, snapshot: &Snapshot) {
        let is_due = |member: &&Member| {
            let pool = member.pool.as_ref().filter(|_| member.phase == Phase::Starting && member.is_healthy);
            pool.and_then(|id| snapshot.pool(id)).is_some_and(|(pool, _)| pool.warm_when == WarmWhen::Ready)
                && !self.cache.lock().paused.contains_key(&member.id)
        };
        let mark = async |id| {
            if let Err(error) = self.lifecycle.mark(id, Activity::Idle(Timestamp::now())).await {
                tracing::debug!(worker = %id, %error, "a ready worker wasn't marked idle");
                self.cache.lock().paused.insert(id, Instant::now() + PAUSE);
            }
        };
        let marks: Vec<_> = snapshot.members.iter().filter(is_due).map(|member| mark(member.id)).collect();
        stream::iter(marks).buffer_unordered(WRITES).collect::<()>().await;
    }

    async fn act(self: &Arc<Self>, snapshot: &Snapshot, action: &Action) {
        let id = match action {
            _ if !self.tracker.leadership.leads() => return,
            Action::Create { pool, replaces, node } => {
                return self.begin_create(snapshot, pool, *replaces, node.clone());
            }
            Action::Drain(id, _) | Action::Restore(id, _) | Action::Evict(id) | Action::Abandon(id, _) => *id,
        };
        let Some(facts) = snapshot.pods.get(&id).filter(|_| !self.cache.lock().paused.contains_key(&id))
        else {
            return;
        };
        // A move that is cancelled isn't tried again at once.
        if let (Action::Restore(..), Some(node)) =
            (action, facts.marks.drain.as_ref().and_then(|it| it.target.clone()))
        {
            self.cache.lock().other_pods.insert(node, (OtherPods::FULL, Instant::now() + AVOID_NODE_FOR));
        }
        if let Err(error) = self.write(facts, action).await {
            tracing::debug!(worker = %id, %error, "a step of disruption has to wait");
            self.cache.lock().paused.insert(id, Instant::now() + PAUSE);
        }
    }

    async fn write(&self, facts: &PodFacts, action: &Action) -> Result<(), ClusterError> {
        let lifecycle = &self.lifecycle;
        let (is_done, step, reason, why) = match (action, facts.marks.drain.as_deref()) {
            (Action::Drain(_, drain), _) => (
                lifecycle.annotate(facts, names::DRAIN, Some(drain)).await?,
                "Draining",
                drain.cause.into(),
                &drain.message,
            ),
            (Action::Restore(_, why), Some(drain)) => (
                lifecycle.annotate(facts, names::DRAIN, None::<()>).await?,
                "Restored",
                drain.cause.into(),
                why,
            ),
            (Action::Evict(_), Some(drain)) => {
                (self.evict(facts, drain).await?, "Evicting", drain.cause.into(), &drain.message)
            }
            (Action::Abandon(_, outcome), _) => (
                lifecycle.abandon(facts, outcome).await?,
                "Abandoned",
                outcome.reason.clone(),
                &outcome.message,
            ),
            _ => return Ok(()),
        };
        if is_done {
            lifecycle.announce_step(facts, step, reason, why).await;
        }
        Ok(())
    }

    /// A refusal is written on the pod, where any process can read it.
    async fn evict(&self, facts: &PodFacts, drain: &Drain) -> Result<bool, ClusterError> {
        let error = match self.lifecycle.evict(facts).await {
            Err(error) if !error.is_in_doubt() => error,
            other => return other,
        };
        let said = error.to_string();
        let is_budget = error.kind() == ClusterErrorKind::Throttled && said.contains("disruption budget");
        let why = if is_budget {
            "a PodDisruptionBudget allows no eviction now".to_owned()
        } else {
            text::message(&said)
        };
        let noted = Drain { refusal: Some(why.clone()), ..drain.clone() };
        if noted != *drain && self.lifecycle.annotate(facts, names::DRAIN, Some(&noted)).await? {
            self.lifecycle.announce_step(facts, "EvictionRefused", drain.cause.into(), &why).await;
        }
        Err(error)
    }

    /// Not awaited, so that one pool's slow plugin or token holds up no other.
    fn begin_create(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        id: &PoolId,
        replaces: Option<WorkerId>,
        node: Option<String>,
    ) {
        if self.tokens.lock().is_none() && snapshot.pool(id).is_none_or(|(pool, _)| pool.needs_tokens()) {
            return;
        }
        let member = Member::pending(WorkerId::random(), id.clone(), Phase::Starting, replaces, snapshot.now);
        let pending = PendingWorker::new(self, &mut self.cache.lock(), member);
        let (manager, desired, id) = (self.clone(), snapshot.desired.clone(), id.clone());
        let old =
            replaces.and_then(|old| snapshot.members.iter().find(|member| member.id == old)?.drain.clone());
        self.runtime.tasks.spawn(async move {
            let Some(Ok(pool)) = desired.pool(&id) else { return };
            if let Err(error) = pending.create(&desired, pool, None, node.as_deref()).await {
                let mut cache = manager.cache.lock();
                cache
                    .pools
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|pool| pool.fail(&id, &error.to_string(), Timestamp::now()));
            } else if let (Some(facts), Some(old), Some(drain)) =
                (manager.tracker.facts(pending.id), replaces, old)
            {
                manager
                    .lifecycle
                    .announce_step(
                        &facts,
                        "Replacing",
                        drain.cause.into(),
                        &format!("It takes the place of worker {old}"),
                    )
                    .await;
            }
        });
    }
}
