//! Carries out each plan. A write that lost a race is simply planned again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use hodei_k8s_core::{
    config::WarmWhen,
    marks::Drain,
    object::names,
    pool::{Action, Member, OtherPods, Phase},
    replicas::PoolLimit,
    status::{Activity, PodFacts},
    text,
};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::{PoolManager, snapshot::Snapshot, supply::PendingWorker};
use crate::{ClusterError, ClusterErrorKind, PoolId, ProviderError, WorkerId, WorkerPool};

/// How often schedules, ages and pauses are looked at.
const TICK: Duration = Duration::from_secs(1);
/// Changes that come together are planned for together.
const SHORTEST_REST: Duration = Duration::from_millis(20);
/// How long a worker is left alone after a write that failed.
const PAUSE: Duration = Duration::from_secs(3);
const AVOID_NODE_FOR: Duration = Duration::from_mins(30);
/// How long the pod of another replica's create may take to show, before that counts as the pool's failure.
const ARRIVAL_TIME: Duration = Duration::from_secs(10);
const RESERVED_ELSEWHERE: &str = "its room is reserved for creates whose pods haven't arrived, as after a replica's crash: wait a few minutes";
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
                self.begin_creates(&snapshot, &plan.actions);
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

    async fn act(&self, snapshot: &Snapshot, action: &Action) {
        let id = match action {
            _ if !self.tracker.leadership.leads() => return,
            Action::Create { .. } => return,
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

    /// Claims may have taken room since the snapshot. What no longer fits is left to the next plan.
    fn begin_creates(self: &Arc<Self>, snapshot: &Snapshot, actions: &[Action]) {
        let mut by_pool = HashMap::<_, Vec<_>>::new();
        for action in actions {
            if let Action::Create { pool, replaces, node } = action {
                by_pool.entry(pool).or_default().push((*replaces, node));
            }
        }
        for (id, creates) in by_pool.into_iter().take_while(|_| self.tracker.leadership.leads()) {
            let has_tokens = self.tokens.lock().is_some();
            let Some((pool, current)) =
                snapshot.pool(id).filter(|(pool, _)| has_tokens || !pool.needs_tokens())
            else {
                continue;
            };
            let wanted = creates.iter().map(|(replaces, _)| {
                Member::pending(WorkerId::random(), id.clone(), Phase::Starting, *replaces, snapshot.now)
            });
            for (pending, (_, node)) in
                self.admit(pool, &current.policy.tenant, wanted).into_iter().zip(creates)
            {
                self.begin_create(snapshot, id, pending, node.clone());
            }
        }
    }

    /// After a create has found the pool's room reserved: whether the pool is full, or changes, within a while.
    async fn room_turns_out_taken(&self, pool: &WorkerPool) -> bool {
        let tenant = self.tracker.policies.tenant(&pool.tenant);
        let members = || tenant.as_ref().map(|tenant| self.tracker.table().pool_members(tenant, &pool.name));
        let before = members();
        let is_open = |now: &HashSet<_>| now.len() < pool.max as usize && Some(now) == before.as_ref();
        let change = async {
            while members().as_ref().is_some_and(is_open) {
                sleep(TICK).await;
            }
        };
        timeout(ARRIVAL_TIME, change).await.is_ok()
    }

    /// Not awaited, so that one pool's slow plugin or token holds up no other.
    fn begin_create(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        id: &PoolId,
        pending: PendingWorker,
        node: Option<String>,
    ) {
        let replaces = pending.replaces;
        let (manager, desired, id) = (self.clone(), snapshot.desired.clone(), id.clone());
        let old =
            replaces.and_then(|old| snapshot.members.iter().find(|member| member.id == old)?.drain.clone());
        self.runtime.tasks.spawn(async move {
            let Some(Ok(pool)) = desired.pool(&id) else { return };
            let failure = match pending.create(&desired, pool, None, node.as_deref()).await {
                Err(ProviderError::OverQuota(why)) if why == PoolLimit::of(pool).refusal() => {
                    if manager.room_turns_out_taken(pool).await {
                        return;
                    }
                    Some(RESERVED_ELSEWHERE.to_owned())
                }
                result => result.err().map(|error| error.to_string()),
            };
            if let Some(why) = failure {
                let mut cache = manager.cache.lock();
                cache.pools.get_mut(&id).into_iter().for_each(|pool| pool.fail(&id, &why, Timestamp::now()));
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
