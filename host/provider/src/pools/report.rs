//! Pools and plans, as people and programs are shown them.

use std::collections::{BTreeMap, HashMap};

use hodei_k8s_core::{
    pool::{Action, Member, Phase},
    text,
};

use super::{PoolManager, inspection::is_among, snapshot::Snapshot, supply::NO_TOKENS};
use crate::{Name, PlannedDisruption, PoolId, PoolStatus, Step, WorkerId, WorkerPool, pipeline::Purpose};

impl Snapshot {
    fn is_draining(&self, member: &Member) -> bool {
        let is_leaving = |node: &String| {
            self.nodes
                .binary_search_by_key(&node, |info| &info.name)
                .is_ok_and(|at| self.nodes[at].departure.is_some())
        };
        member.drain.is_some() || member.phase == Phase::Going || member.node.as_ref().is_some_and(is_leaving)
    }

    fn statuses(&self, has_tokens: bool) -> Vec<PoolStatus> {
        let blank = |(id, pool): (&PoolId, Result<&WorkerPool, &String>)| {
            let (wanted, max) =
                pool.map(|pool| (pool.warm_at(self.now) as usize, pool.max as usize)).unwrap_or_default();
            let backoff =
                self.pools.get(id).and_then(|pool| pool.backoff.as_ref()).filter(|backoff| !backoff.is_over);
            let why = backoff
                .map(|backoff| backoff.message.as_str())
                .or((!has_tokens && pool.is_ok_and(WorkerPool::needs_tokens)).then_some(NO_TOKENS));
            let problem =
                pool.err().cloned().or(why.map(|why| format!("pool {id} can't start workers: {why}")));
            let (warm, starting, busy, draining, drifted) = Default::default();
            (
                id.clone(),
                PoolStatus {
                    pool: id.clone(),
                    wanted,
                    max,
                    warm,
                    starting,
                    busy,
                    draining,
                    drifted,
                    problem,
                },
            )
        };
        let mut all: BTreeMap<_, _> = self.desired.pools().map(blank).collect();
        for member in &self.members {
            let Some(status) = member.pool.as_ref().and_then(|pool| all.get_mut(pool)) else { continue };
            let is_draining = self.is_draining(member);
            status.warm += usize::from(member.is_warm(self.now) && !is_draining);
            status.starting += usize::from(member.phase == Phase::Starting);
            status.busy += usize::from(member.phase == Phase::Busy);
            status.draining += usize::from(is_draining);
            status.drifted += usize::from(member.drifted.as_ref().is_some_and(|fields| !fields.is_empty()));
        }
        all.into_values().collect()
    }
}

impl PoolManager {
    /// As last recorded. This makes no call, of the cluster or of a plugin.
    pub fn statuses(&self) -> Vec<PoolStatus> {
        if self.tracker.policies.desired().config.pools.is_empty() {
            return Vec::new();
        }
        self.snapshot().statuses(self.has_tokens())
    }

    /// A tool beside the provider can't tell what that one has been given.
    fn has_tokens(&self) -> bool {
        self.tokens.lock().is_some() || !self.tracker.leadership.leads()
    }

    /// With the drift that has yet to be recorded: of one tenant's workers, if one is named.
    async fn inspected(&self, tenant: Option<&Name>) -> Snapshot {
        self.tracker.await_all_first_statuses().await;
        let mut snapshot = self.snapshot();
        let found = self.look_for_drift(&snapshot, tenant).await.into_iter();
        let mut found: HashMap<_, _> =
            found.filter_map(|(facts, drift)| Some((facts.id?, drift.fields))).collect();
        snapshot
            .members
            .iter_mut()
            .for_each(|member| member.drifted = found.remove(&member.id).or(member.drifted.take()));
        snapshot
    }

    pub async fn inspected_statuses(&self, tenant: Option<&Name>) -> Vec<PoolStatus> {
        let snapshot = self.inspected(tenant).await;
        let mut statuses = snapshot.statuses(self.has_tokens());
        statuses.retain(|status| is_among(&status.pool, tenant));
        for status in
            statuses.iter_mut().filter(|status| status.warm < status.wanted && status.problem.is_none())
        {
            let why = self.diagnose(&snapshot, status).await;
            status.problem = why.map(|why| format!("pool {} can't start workers: {why}", status.pool));
        }
        statuses
    }

    /// Why a pool is short, from what any process can see.
    async fn diagnose(&self, snapshot: &Snapshot, status: &PoolStatus) -> Option<String> {
        let (pool, current) = snapshot.pool(&status.pool)?;
        let starting = snapshot
            .members
            .iter()
            .filter(|m| m.phase == Phase::Starting && m.pool.as_ref() == Some(&status.pool));
        let stuck = |member: &Member| {
            let status = self.tracker.table().get(member.id)?.status.clone();
            Some(format!("{}: {}", status.reason?, status.message))
        };
        if status.starting > 0 || status.warm + status.busy >= status.max || self.tracker.leadership.leads() {
            return starting.filter_map(stuck).next();
        }
        let request = pool.template.request(WorkerId::random(), &pool.tenant);
        let refusal = match self.creator.prepare(&request, Purpose::Preview).await {
            Ok(prepared) => self
                .tracker
                .quota
                .admits(request.id, &prepared.tenant, prepared.usage)
                .err()
                .map(|why| why.to_string()),
            Err(error) => Some(text::message(&error.to_string())),
        };
        if refusal.is_some() {
            return refusal;
        }
        let outcome = self.tracker.last_failure(&status.pool, &current.policy.tenant.namespace).await?;
        Some(format!("the last to fail ended as {}: {}", outcome.reason, outcome.message))
    }

    pub async fn preview(&self, tenant: Option<&Name>) -> Vec<PlannedDisruption> {
        self.tracker.await_all_first_statuses().await;
        self.learn_requirements(&self.snapshot(), tenant).await;
        // Each count may change which nodes matter.
        for _ in 0..8 {
            if !self.count_other_pods(self.snapshot().plan().uncounted).await {
                break;
            }
        }
        let snapshot = self.inspected(tenant).await;
        let plan = snapshot.plan();
        let line = |worker: WorkerId, step, reason, message: &str, held_by| {
            let facts = snapshot.pods.get(&worker)?;
            let (tenant, pool) = (facts.tenant.clone(), facts.marks.pool.clone());
            Some(PlannedDisruption {
                worker,
                tenant,
                pool,
                reason,
                message: message.to_owned(),
                step,
                held_by,
            })
        };
        let recorded = |id| snapshot.pods.get(id)?.marks.drain.as_deref();
        let steps = plan.actions.iter().filter_map(|action| match action {
            Action::Create { .. } => None,
            Action::Drain(id, drain) => line(*id, Step::Drain, drain.cause.into(), &drain.message, None),
            Action::Abandon(id, outcome) => {
                line(*id, Step::Abandon, outcome.reason.clone(), &outcome.message, None)
            }
            Action::Restore(id, why) => line(*id, Step::Restore, recorded(id)?.cause.into(), why, None),
            Action::Evict(id) => {
                let drain = recorded(id)?;
                let step = if drain.refusal.is_some() { Step::Wait } else { Step::Evict };
                line(*id, step, drain.cause.into(), &drain.message, drain.refusal.clone())
            }
        });
        let holds = plan.holds.iter().filter_map(|hold| {
            line(hold.worker, Step::Wait, hold.cause.into(), &hold.message, Some(hold.by.clone()))
        });
        let mut all: Vec<_> = steps.chain(holds).collect();
        all.sort_by_cached_key(|one| (one.tenant.clone(), one.pool.clone(), one.step, one.worker));
        all
    }
}
