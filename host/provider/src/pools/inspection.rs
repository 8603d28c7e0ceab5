//! What the planner needs that takes plugins or the cluster to find out: drift, placement, other pods.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    config::ConsolidationPolicy,
    marks::Drift,
    object::names,
    pool::{NodeRequirements, OtherPods, Phase},
    status::PodFacts,
};
use tokio::time::{Instant, timeout};

use super::{PoolManager, cache::CachedPool, snapshot::Snapshot};
use crate::{ClusterErrorKind, Name, PoolId, WorkerId, pipeline::Purpose};

const TICK: Duration = Duration::from_secs(1);
/// How long a pool's placement, and a node's other pods, are gone by.
const CACHE_TIME: Duration = Duration::from_secs(30);
/// The most nodes whose pods are listed for one plan.
const COUNTS: usize = 16;
const RENDERS: usize = 8;

/// A caller for one tenant must not have another's plugins run. `None` stands for every tenant.
pub(super) fn is_among(pool: &PoolId, tenant: Option<&Name>) -> bool {
    tenant.is_none_or(|tenant| pool.tenant == *tenant)
}

impl PoolManager {
    pub(super) async fn keep_inspecting(self: Arc<Self>) {
        let mut changes = self.tracker.policies.changed.subscribe();
        loop {
            if self.tracker.leadership.leads() && !self.tracker.policies.desired().config.pools.is_empty() {
                let snapshot = self.snapshot();
                let record = async |(facts, drift): (Arc<PodFacts>, Drift)| {
                    // Recorded even if nothing differs, or each restart would render with that day's cluster data.
                    if self.tracker.leadership.leads()
                        && let Err(error) = self.lifecycle.annotate(&facts, names::DRIFT, Some(drift)).await
                    {
                        tracing::warn!(%error, "a check for drift wasn't recorded");
                        self.cache
                            .lock()
                            .unrendered
                            .extend(facts.id.map(|id| (id, Instant::now() + CACHE_TIME)));
                    }
                };
                let records: Vec<_> =
                    self.look_for_drift(&snapshot, None).await.into_iter().map(record).collect();
                stream::iter(records).buffer_unordered(RENDERS).collect::<()>().await;
                self.learn_requirements(&snapshot, None).await;
            }
            let _ = timeout(TICK, changes.changed()).await;
        }
    }

    /// Renders again each worker whose inputs have changed. One that can't be rendered stays as it is.
    pub(super) async fn look_for_drift(
        &self,
        snapshot: &Snapshot,
        tenant: Option<&Name>,
    ) -> Vec<(Arc<PodFacts>, Drift)> {
        let look = async |id: WorkerId, pool: &PoolId| {
            let ((pool, current), facts) = snapshot.pool(pool).zip(snapshot.pods.get(&id))?;
            let (origin, spec) = (facts.marks.origin.as_ref()?, pool.template.request(id, &pool.tenant));
            let view = |tenant: &_| self.creator.view(tenant);
            let today = self
                .creator
                .pipeline
                .fingerprint_again(&current.policy, (&spec, facts, origin.at), view)
                .await;
            let today = today
                .inspect_err(|_| _ = self.cache.lock().unrendered.insert(id, Instant::now() + CACHE_TIME))
                .ok()?;
            Some((
                facts.clone(),
                Drift {
                    inputs: current.inputs(pool, &facts.plugins),
                    fields: origin.fields.differences(&today),
                },
            ))
        };
        let looks: Vec<_> = {
            let cache = self.cache.lock();
            let open = snapshot.members.iter().filter(|m| {
                m.drifted.is_none() && m.phase != Phase::Going && !cache.unrendered.contains_key(&m.id)
            });
            open.filter_map(|member| {
                Some(look(member.id, member.pool.as_ref().filter(|id| is_among(id, tenant))?))
            })
            .collect()
        };
        stream::iter(looks)
            .buffer_unordered(RENDERS)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// Asks the plugins of each pool that may move workers where they would put one now.
    pub(super) async fn learn_requirements(&self, snapshot: &Snapshot, tenant: Option<&Name>) {
        let mut desired = BTreeSet::new();
        for member in
            snapshot.members.iter().filter(|member| snapshot.nodes.len() > 1 && member.is_warm(snapshot.now))
        {
            let Some((id, (pool, _))) = member.pool.as_ref().and_then(|id| Some((id, snapshot.pool(id)?)))
            else {
                continue;
            };
            if pool.disruption.consolidation_policy != ConsolidationPolicy::WhenUnderutilized
                || !is_among(id, tenant)
                || !desired.insert(id)
            {
                continue;
            }
            let is_due =
                |pool: &&CachedPool| pool.needs.as_ref().is_none_or(|(_, until)| *until <= Instant::now());
            let Some(inputs) = self.cache.lock().pools.get(id).filter(is_due).map(|pool| pool.inputs.clone())
            else {
                continue;
            };
            let prepared =
                self.creator.prepare(&pool.template.request(member.id, &pool.tenant), Purpose::Preview).await;
            let needs = prepared
                .ok()
                .filter(|prepared| prepared.skipped.is_empty())
                .map(|prepared| NodeRequirements::of(&prepared.pod, &self.runtime.settings.gpu));
            if let Some(pool) = self.cache.lock().pools.get_mut(id).filter(|pool| pool.inputs == inputs) {
                pool.needs = Some((needs, Instant::now() + CACHE_TIME));
            }
        }
    }

    /// Without the right to list every pod, only workers are counted, and the scheduler judges the room. Says whether any was counted.
    pub(super) async fn count_other_pods(&self, nodes: BTreeSet<String>) -> bool {
        let count = async |node: String| {
            let pods = Collection::new("v1", "pods", None).with_fields(format!("spec.nodeName={node}"));
            let other_pods = match self.tracker.cluster.retrying_for(Duration::ZERO).cached_list(&pods).await
            {
                Ok(pods) => OtherPods::of(&pods, &self.runtime.id, &self.runtime.settings.gpu),
                Err(error) if error.kind() == ClusterErrorKind::Rbac => OtherPods::default(),
                Err(_) => return false,
            };
            self.cache.lock().other_pods.insert(node, (other_pods, Instant::now() + CACHE_TIME));
            self.tracker.pools_changed.notify_one();
            true
        };
        join_all(nodes.into_iter().take(COUNTS).map(count).collect::<Vec<_>>()).await.contains(&true)
    }
}
