//! The pools, workers and nodes of one moment, gathered for the planner.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use hodei_k8s_core::{
    marks,
    pool::{
        self, Member, NodeInfo, NodeRequirements, OtherPods, Phase, Plan, PlanInput, PoolState, StartBackoff,
    },
    status::PodFacts,
    value::Digest,
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    PoolManager,
    cache::{CachedPool, PoolCache},
};
use crate::{
    Outcome, PoolId, Reason, WorkerId, WorkerPool,
    pipeline::{signature, stages_for},
    policy::{DesiredState, TenantPolicy},
};

/// A pool whose document is sound, whose plugins are loaded, and whose pods are heard of.
pub(super) struct PoolSnapshot {
    pub policy: Arc<TenantPolicy>,
    base: Digest,
    pub backoff: Option<StartBackoff>,
    needs: Option<NodeRequirements>,
}

pub(super) struct Snapshot {
    pub now: Timestamp,
    pub desired: Arc<DesiredState>,
    pub pools: BTreeMap<PoolId, PoolSnapshot>,
    pub members: Vec<Member>,
    /// The pod that each member was read from.
    pub pods: HashMap<WorkerId, Arc<PodFacts>>,
    pub nodes: Vec<Arc<NodeInfo>>,
    removed: BTreeSet<PoolId>,
    other_pods: BTreeMap<String, OtherPods>,
}

/// What a worker is rendered from, in short.
pub(super) fn inputs(base: Digest, signature: &str) -> String {
    Digest::of(format!("{base} {signature}")).short()
}

impl PoolSnapshot {
    /// What a worker that these plugins made would be rendered from today.
    pub fn inputs(&self, pool: &WorkerPool, made_by: &[String]) -> String {
        let lifted = pool
            .template
            .pod
            .as_ref()
            .map(|_| pool.template.request(WorkerId::random(), &pool.tenant).with_fragment_lifted());
        let labels = lifted.as_ref().map_or(&pool.template.labels, |spec| &spec.labels);
        inputs(self.base, &signature(&stages_for(&self.policy, labels, made_by)))
    }
}

impl Snapshot {
    pub fn pool(&self, id: &PoolId) -> Option<(&WorkerPool, &PoolSnapshot)> {
        self.desired.pool(id)?.ok().zip(self.pools.get(id))
    }

    pub fn plan(&self) -> Plan {
        let state = |id| {
            let (pool, PoolSnapshot { backoff, needs, .. }) = self.pool(id)?;
            Some(PoolState { pool, backoff: backoff.clone(), needs: needs.clone() })
        };
        pool::plan(&PlanInput {
            now: self.now,
            pools: self.pools.keys().filter_map(state).collect(),
            removed: self.removed.clone(),
            members: self.members.clone(),
            nodes: self.nodes.iter().map(|info| (info.name.as_str(), &**info)).collect(),
            other_pods: self.other_pods.clone(),
        })
    }

    /// Tells each member its pool, and whether it has drifted from it.
    fn assign_pools(&mut self) {
        let mut today = HashMap::new();
        for member in &mut self.members {
            let Some((id, facts)) = member.pool.clone().zip(self.pods.get(&member.id)) else { continue };
            match self.desired.pool(&id).and_then(Result::ok).zip(self.pools.get(&id)) {
                Some((pool, current)) if current.policy.tenant.namespace == facts.namespace => {
                    let inputs = today
                        .entry((id, &facts.plugins))
                        .or_insert_with(|| current.inputs(pool, &facts.plugins));
                    member.drifted = facts
                        .marks
                        .drift
                        .as_ref()
                        .filter(|drift| drift.inputs == *inputs)
                        .map(|drift| drift.fields.clone());
                }
                // Whoever can write pods in one namespace can label them as any tenant's.
                Some(_) => member.pool = None,
                // The resources of a tenant that is in doubt may only be out of sight.
                None if self.desired.pool(&id).is_none()
                    && !facts
                        .tenant_path
                        .iter()
                        .any(|name| self.desired.forest.in_doubt().contains_key(name)) =>
                {
                    self.removed.insert(id);
                }
                None => {}
            }
        }
    }
}

/// Whether a worker that ended unclaimed says something about its pool's template.
fn blames_template(facts: &PodFacts, outcome: &Outcome) -> bool {
    let was_taken =
        matches!(outcome.reason, Reason::Disrupted | Reason::Gone | Reason::NodeLost | Reason::Interrupted);
    if was_taken {
        facts.activity.is_none()
    } else {
        outcome.is_failure() || outcome.reason == Reason::Completed
    }
}

impl PoolManager {
    pub(super) fn snapshot(&self) -> Snapshot {
        let (desired, now, mut cache) =
            (self.tracker.policies.desired(), Timestamp::now(), self.cache.lock());
        let nodes = self.tracker.nodes.lock().nodes();
        let leaving: HashSet<_> =
            nodes.iter().filter(|info| info.departure.is_some()).map(|info| &info.name).collect();
        let (mut members, mut pods, mut ended) = (Vec::new(), HashMap::new(), Vec::new());
        let table = self.tracker.table();
        let fresh: HashSet<_> =
            table.watches.iter().filter(|(_, stale)| stale.is_none()).map(|(name, _)| name.clone()).collect();
        let is_concerned = |facts: &PodFacts| {
            !desired.config.pools.is_empty()
                || facts.marks.pool.is_some()
                || facts.marks.drain.is_some()
                || facts.node.as_ref().is_some_and(|node| leaving.contains(node))
        };
        for record in table
            .records()
            .filter(|record| is_concerned(&record.facts) && fresh.contains(&record.facts.namespace))
        {
            let facts = &record.facts;
            match (
                Member::of(facts, &record.status),
                facts.outcome.as_ref().or(record.status.state.outcome()),
            ) {
                (Some(member), _) => {
                    members.push(member);
                    // Until its plugins have spoken, it may have a job that only they know of.
                    pods.extend(record.is_published().then(|| (record.id, facts.clone())));
                }
                (None, Some(outcome)) if !facts.may_have_job() && blames_template(facts, outcome) => {
                    ended.push((record.id, facts.clone(), outcome.clone()));
                }
                _ => {}
            }
        }
        members.extend(cache.pending.values().filter(|member| table.get(member.id).is_none()).cloned());
        drop(table);

        let policy = |id: &PoolId| {
            self.tracker.policies.get(&id.tenant).filter(|policy| fresh.contains(&policy.tenant.namespace))
        };
        let sound = desired.pools().filter_map(|(id, pool)| Some((id, pool.ok()?, policy(id)?)));
        let pools =
            sound.map(|(id, pool, policy)| (id.clone(), cache.refresh(&desired, pool, policy))).collect();
        cache.pools.retain(|id, _| desired.pool(id).is_some());
        cache.other_pods.retain(|_, (_, until)| Instant::now() < *until);
        cache.unrendered.retain(|_, until| Instant::now() < *until);
        cache.paused.retain(|_, until| Instant::now() < *until);
        let other_pods =
            cache.other_pods.iter().map(|(node, (other_pods, _))| (node.clone(), *other_pods)).collect();
        let mut snapshot =
            Snapshot { now, desired, pools, members, pods, nodes, removed: BTreeSet::new(), other_pods };
        snapshot.assign_pools();
        cache.count_failures(&mut snapshot, ended);
        snapshot
    }
}

impl PoolCache {
    fn refresh(
        &mut self,
        desired: &Arc<DesiredState>,
        pool: &WorkerPool,
        policy: Arc<TenantPolicy>,
    ) -> PoolSnapshot {
        let (id, source) = (pool.id(), (Arc::downgrade(desired), policy.tenant.clone()));
        let is_same =
            |old: &&CachedPool| old.source.0.ptr_eq(&source.0) && Arc::ptr_eq(&old.source.1, &source.1);
        let known = self.pools.get(&id).filter(is_same).map(|old| old.base);
        let base = known.unwrap_or_else(|| marks::inputs(&desired.config, pool, &policy.tenant));
        let mut current = PoolSnapshot { policy, base, backoff: None, needs: None };
        let inputs = current.inputs(pool, &[]);
        let old = self.pools.remove(&id).filter(|old| old.inputs == inputs);
        if old.is_none() {
            self.unrendered.clear();
        }
        let (backoff, needs) = old.map(|old| (old.backoff, old.needs)).unwrap_or_default();
        current.needs = needs.as_ref().and_then(|(needs, _)| needs.clone());
        self.pools.insert(id, CachedPool { source, base, inputs, backoff, needs });
        current
    }

    /// Holds the workers that have newly `ended` against their pools, and a later start in their favour.
    fn count_failures(&mut self, snapshot: &mut Snapshot, ended: Vec<(WorkerId, Arc<PodFacts>, Outcome)>) {
        let earlier = self.counted_failures.replace(ended.iter().map(|(id, ..)| *id).collect());
        for (_, facts, outcome) in
            ended.iter().filter(|(id, ..)| earlier.as_ref().is_none_or(|earlier| !earlier.contains(id)))
        {
            let Some(id) = facts.marks.pool.clone().map(|name| PoolId::new(facts.tenant.clone(), name))
            else {
                continue;
            };
            let is_of_today =
                snapshot.pool(&id).zip(facts.marks.drift.as_ref()).is_some_and(|((pool, current), drift)| {
                    current.policy.tenant.namespace == facts.namespace
                        && drift.fields.is_empty()
                        && drift.inputs == current.inputs(pool, &facts.plugins)
                });
            if let Some(pool) = self.pools.get_mut(&id).filter(|_| is_of_today) {
                let at = if earlier.is_some() {
                    snapshot.now
                } else {
                    facts.finished_at().unwrap_or(facts.created)
                };
                pool.fail(&id, &format!("{}: {}", outcome.reason, outcome.message), at);
            }
        }
        for member in
            snapshot.members.iter().filter(|member| member.is_healthy && member.phase != Phase::Starting)
        {
            let backoff = member.pool.as_ref().and_then(|id| self.pools.get_mut(id)?.backoff.as_mut());
            backoff.into_iter().for_each(|backoff| backoff.is_over |= member.created > backoff.at);
        }
        for (id, current) in &mut snapshot.pools {
            let Some(pool) = self.pools.get_mut(id) else { continue };
            pool.backoff.take_if(|backoff| backoff.is_forgotten(snapshot.now));
            current.backoff = pool.backoff.clone();
        }
    }
}
