//! What the planner needs that takes plugins or the cluster to find out: drift, placement, other pods.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    config::ConsolidationPolicy,
    pod::names,
    pool::{Drift, Guests, Needs, Phase},
    status::PodFacts,
};
use tokio::time::{Instant, timeout};

use super::{Keeper, survey::Survey};
use crate::{
    ClusterErrorKind, Name, PoolId, WorkerId,
    render::{self, Purpose},
};

const TICK: Duration = Duration::from_secs(1);
/// How long a pool's placement, and a node's other pods, are gone by.
const SHELF_LIFE: Duration = Duration::from_secs(30);
/// The most nodes whose pods are listed for one plan.
const COUNTS: usize = 16;
const RENDERS: usize = 8;

/// A caller for one tenant must not have another's plugins run. `None` stands for every tenant.
pub(super) fn is_among(pool: &PoolId, tenant: Option<&Name>) -> bool {
    tenant.is_none_or(|tenant| pool.tenant == *tenant)
}

impl Keeper {
    pub(super) async fn keep_inspecting(self: Arc<Self>) {
        let mut changes = self.fleet.plugins.changed.subscribe();
        loop {
            if self.fleet.leads() && !self.fleet.plugins.asked().config.pools.is_empty() {
                let survey = self.survey();
                let record = async |(facts, drift): (Arc<PodFacts>, Drift)| {
                    // Recorded even if nothing differs, or each restart would render with that day's cluster data.
                    if self.fleet.leads()
                        && let Err(error) = self.fleet.note(&facts, names::DRIFT, Some(drift)).await
                    {
                        tracing::warn!(%error, "a look for drift wasn't recorded");
                        self.memory
                            .lock()
                            .unrendered
                            .extend(facts.id.map(|id| (id, Instant::now() + SHELF_LIFE)));
                    }
                };
                let records: Vec<_> =
                    self.look_for_drift(&survey, None).await.into_iter().map(record).collect();
                stream::iter(records).buffer_unordered(RENDERS).collect::<()>().await;
                self.learn_needs(&survey, None).await;
            }
            let _ = timeout(TICK, changes.changed()).await;
        }
    }

    /// Renders again each worker whose inputs have changed. One that can't be rendered stays as it is.
    pub(super) async fn look_for_drift(
        &self,
        survey: &Survey,
        tenant: Option<&Name>,
    ) -> Vec<(Arc<PodFacts>, Drift)> {
        let look = async |id: WorkerId, pool: &PoolId| {
            let ((pool, surveyed), facts) = survey.pool(pool).zip(survey.pods.get(&id))?;
            let (making, spec) = (facts.marks.making.as_ref()?, pool.template.request(id, &pool.tenant));
            let view = |tenant: &_| self.fleet.view(tenant);
            let today = render::fingerprint_again(
                &self.fleet.plugins,
                &surveyed.chain,
                (&spec, facts, making.at),
                view,
            )
            .await;
            let today = today
                .inspect_err(|_| _ = self.memory.lock().unrendered.insert(id, Instant::now() + SHELF_LIFE))
                .ok()?;
            Some((
                facts.clone(),
                Drift {
                    inputs: surveyed.inputs(pool, &facts.plugins),
                    fields: making.fields.differences(&today),
                },
            ))
        };
        let looks: Vec<_> = {
            let memory = self.memory.lock();
            let open = survey.members.iter().filter(|m| {
                m.drifted.is_none() && m.phase != Phase::Going && !memory.unrendered.contains_key(&m.id)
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
    pub(super) async fn learn_needs(&self, survey: &Survey, tenant: Option<&Name>) {
        let mut asked = BTreeSet::new();
        for member in
            survey.members.iter().filter(|member| survey.sites.len() > 1 && member.is_warm(survey.now))
        {
            let Some((id, (pool, _))) = member.pool.as_ref().and_then(|id| Some((id, survey.pool(id)?)))
            else {
                continue;
            };
            if pool.disruption.consolidation_policy != ConsolidationPolicy::WhenUnderutilized
                || !is_among(id, tenant)
                || !asked.insert(id)
            {
                continue;
            }
            let is_due = |pool: &&super::keeper::Recollection| {
                pool.needs.as_ref().is_none_or(|(_, until)| *until <= Instant::now())
            };
            let Some(inputs) =
                self.memory.lock().pools.get(id).filter(is_due).map(|pool| pool.inputs.clone())
            else {
                continue;
            };
            let prepared =
                self.fleet.prepare(&pool.template.request(member.id, &pool.tenant), Purpose::Preview).await;
            let needs = prepared
                .ok()
                .filter(|prepared| prepared.skipped.is_empty())
                .map(|prepared| Needs::of(&prepared.pod, &self.fleet.plugins.provider.gpu));
            if let Some(pool) = self.memory.lock().pools.get_mut(id).filter(|pool| pool.inputs == inputs) {
                pool.needs = Some((needs, Instant::now() + SHELF_LIFE));
            }
        }
    }

    /// Without the right to list every pod, a node is taken to run only workers. Says whether any was counted.
    pub(super) async fn count_guests(&self, nodes: BTreeSet<String>) -> bool {
        let count = async |node: String| {
            let pods = Collection::new("v1", "pods", None).with_fields(format!("spec.nodeName={node}"));
            let guests = match self.fleet.cluster.retrying_for(Duration::ZERO).cached_list(&pods).await {
                Ok(pods) => Guests::of(&pods, &self.fleet.plugins.id, &self.fleet.plugins.provider.gpu),
                Err(error) if error.kind() == ClusterErrorKind::Rbac => Guests::default(),
                Err(_) => return false,
            };
            self.memory.lock().guests.insert(node, (guests, Instant::now() + SHELF_LIFE));
            self.fleet.stirred.notify_one();
            true
        };
        join_all(nodes.into_iter().take(COUNTS).map(count).collect::<Vec<_>>()).await.contains(&true)
    }
}
