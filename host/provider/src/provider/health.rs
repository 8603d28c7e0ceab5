//! Health and metrics, both read from memory.

use crate::{
    HealthStatus, KubernetesProvider, PoolStatus, ProviderError, RolloutPhase, metrics::Gauges,
    workers::Staleness,
};

impl KubernetesProvider {
    /// Whether it runs, and hears of some namespace's pods. It is for the service's probe, and costs little.
    #[doc(hidden)]
    pub fn is_ready(&self) -> bool {
        let patience = self.fleet.plugins.provider.api.retry_for;
        let is_heard =
            |staleness: &Staleness| staleness.as_ref().is_none_or(|(_, since)| since.elapsed() <= patience);
        !self.fleet.stop.is_cancelled() && self.fleet.table.lock().watches.values().any(is_heard)
    }

    pub(super) fn health(&self) -> HealthStatus {
        if self.fleet.stop.is_cancelled() {
            return HealthStatus::Unknown(vec![ProviderError::ShutDown.to_string()]);
        }
        let (mut reasons, is_blind) = (Vec::new(), !self.is_ready());
        for (namespace, staleness) in &self.fleet.table.lock().watches {
            reasons.extend(
                staleness
                    .iter()
                    .map(|(error, _)| format!("the watch of namespace {namespace} is stale: {error}")),
            );
        }
        reasons.extend(self.fleet.plugins.file_problems());
        reasons.extend(self.open_files().problem());
        reasons.extend(self.fleet.plugins.history_problem.clone());
        reasons.extend(self.resources.upgrade().iter().flat_map(|resources| resources.problems()));
        reasons.extend(self.fleet.plugins.asked().forest.doubts().values().cloned());
        reasons.extend(self.keeper.statuses().into_iter().filter_map(|pool| pool.problem));
        for status in self.plugins().statuses() {
            reasons.extend(status.problem.iter().chain(&status.warning).cloned());
            let rolled_back =
                status.rollout.iter().filter(|rollout| rollout.phase == RolloutPhase::RolledBack);
            reasons.extend(rolled_back.map(|rollout| {
                let (candidate, reason) = (&rollout.candidate, rollout.reason.as_deref().unwrap_or_default());
                format!("revision {candidate} of plugin {} is rolled back: {reason}", status.plugin)
            }));
            reasons.extend(status.failures());
        }
        match reasons {
            reasons if is_blind => HealthStatus::Unhealthy(reasons),
            reasons if reasons.is_empty() => HealthStatus::Healthy,
            reasons => HealthStatus::Degraded(reasons),
        }
    }

    /// Every metric in Prometheus' text format, to serve or to append to your own.
    pub fn metrics(&self) -> String {
        let mut gauges = Gauges::new();
        let table = self.fleet.table.lock();
        let workers = table.records().filter(|record| !record.facts.gone).map(|record| {
            let reason = record.status.reason.as_ref().map(ToString::to_string).unwrap_or_default();
            [
                ("tenant", record.facts.tenant.to_string()),
                ("state", record.status.state.name().into()),
                ("reason", reason),
            ]
        });
        gauges.count("workers", "Workers that have a pod", workers);
        let stale = table.watches.iter().filter(|(_, staleness)| staleness.is_some());
        gauges.count(
            "watch_stale",
            "1 while a namespace's pods aren't heard of",
            stale.map(|(name, _)| [("namespace", name.to_string())]),
        );
        drop(table);

        let waiting = self.fleet.waiting.lock().clone().into_iter().flat_map(|((tenant, reason), count)| {
            std::iter::repeat_n([("tenant", tenant.to_string()), ("reason", reason.to_owned())], count)
        });
        gauges.count("creates_waiting", "Creates that wait", waiting);
        let asked = self.fleet.plugins.asked();
        let doubted = asked.forest.doubts().keys().map(|name| [("tenant", name.to_string())]);
        gauges.count("tenant_in_doubt", "1 while a tenant takes no new workers", doubted);

        let problems = self
            .fleet
            .plugins
            .file_problems()
            .into_iter()
            .map(|_| [("provider", self.fleet.plugins.id.to_string())]);
        gauges.count("config_problems", "Problems that keep watched files from taking effect", problems);
        let plugins = self.plugins().statuses();
        let serving = plugins
            .iter()
            .filter_map(|s| Some([("plugin", s.plugin.to_string()), ("revision", s.revision.clone()?)]));
        gauges.count("plugin_revision", "1 for the revision that serves", serving);
        let rollouts = plugins.iter().filter_map(|s| {
            Some([("plugin", s.plugin.to_string()), ("phase", format!("{:?}", s.rollout.as_ref()?.phase))])
        });
        gauges.count("plugin_rollout", "1 while a new revision is on trial or rolled back", rollouts);
        let failing = plugins.iter().filter(|status| status.problem.is_some());
        gauges.count(
            "plugin_load_failed",
            "1 while a plugin's document doesn't load",
            failing.map(|s| [("plugin", s.plugin.to_string())]),
        );
        let cut_off = plugins.iter().flat_map(|status| {
            status
                .cut_off
                .keys()
                .map(|tenant| [("plugin", status.plugin.to_string()), ("tenant", tenant.to_string())])
        });
        gauges.count("plugin_cut_off", "1 while a plugin is cut off for a tenant", cut_off);
        let refused = plugins.iter().flat_map(|status| {
            status
                .refused
                .keys()
                .map(|tenant| [("plugin", status.plugin.to_string()), ("tenant", tenant.to_string())])
        });
        gauges.count(
            "plugin_breaks_limits",
            "1 while the guard keeps refusing what a plugin writes",
            refused,
        );
        let leader = ([("provider", self.fleet.plugins.id.to_string())], usize::from(self.is_leader()));
        gauges.sum("leader", "1 while this process runs the loops that act", [leader]);
        let tasks = ([("provider", self.fleet.plugins.id.to_string())], self.fleet.tasks.len());
        gauges.sum("tasks", "Background tasks, of which each worker has one", [tasks]);
        let own = || [("provider", self.fleet.plugins.id.to_string())];
        let held = (own(), self.fleet.plugins.in_flight.total());
        gauges.sum("in_flight_bytes", "Memory that requests under way hold", [held]);
        gauges.sum(
            "config_map_watches",
            "ConfigMaps watched for plugins",
            [(own(), self.fleet.config_maps.lock().len())],
        );
        self.measure_pools(&mut gauges);
        self.fleet.plugins.metrics.encode(&gauges)
    }

    fn measure_pools(&self, gauges: &mut Gauges) {
        let pools = self.keeper.statuses();
        let labels = |status: &PoolStatus| {
            [("tenant", status.pool.tenant.to_string()), ("pool", status.pool.name.to_string())]
        };
        let counts = pools.iter().flat_map(|s| {
            let counts = [
                ("Warm", s.warm),
                ("Starting", s.starting),
                ("Busy", s.busy),
                ("Draining", s.draining),
                ("Drifted", s.drifted),
            ];
            counts.map(|(state, count)| {
                let [tenant, pool] = labels(s);
                ([tenant, pool, ("state", state.to_owned())], count)
            })
        });
        gauges.sum("pool_workers", "A pool's workers", counts);
        gauges.sum(
            "pool_wanted",
            "How many workers a pool should have warm",
            pools.iter().map(|s| (labels(s), s.wanted)),
        );
        let failing = pools.iter().map(|s| (labels(s), usize::from(s.problem.is_some())));
        gauges.sum("pool_failing", "1 while a pool can't start workers", failing);
    }
}
