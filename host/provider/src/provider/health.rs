//! Health and metrics, both read from memory.

use std::collections::BTreeMap;

use hodei_k8s_core::tenant::RESOURCES;

use crate::{
    HealthStatus, KubernetesProvider, Name, PluginStatus, PoolStatus, ProviderError, RolloutPhase, Timestamp,
    runtime::Gauges, workers::Staleness,
};

impl KubernetesProvider {
    /// Whether it runs, and hears of some namespace's pods. It costs little, so it suits a readiness probe.
    pub fn is_ready(&self) -> bool {
        let retry_for = self.runtime.settings.api.retry_for;
        let is_heard =
            |staleness: &Staleness| staleness.as_ref().is_none_or(|(_, since)| since.elapsed() <= retry_for);
        !self.runtime.tasks.stop.is_cancelled() && self.workers.tracker.table().watches.values().any(is_heard)
    }

    pub(super) fn health(&self) -> HealthStatus {
        if self.runtime.tasks.stop.is_cancelled() {
            return HealthStatus::Unknown(vec![ProviderError::ShutDown.to_string()]);
        }
        let (mut reasons, is_blind) = (Vec::new(), !self.is_ready());
        for (namespace, staleness) in &self.workers.tracker.table().watches {
            reasons.extend(
                staleness
                    .iter()
                    .map(|(error, _)| format!("the watch of namespace {namespace} is stale: {error}")),
            );
        }
        reasons.extend(self.policies.file_problems());
        reasons.extend(self.open_files().problem());
        reasons.extend(self.policies.rollouts.why_unshared.clone().filter(|_| self.why_alone().is_none()));
        reasons.extend(self.resources.upgrade().iter().flat_map(|resources| resources.problems()));
        reasons.extend(self.policies.desired().forest.in_doubt().values().cloned());
        reasons.extend(self.pools.statuses().into_iter().filter_map(|pool| pool.problem));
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
        let table = self.workers.tracker.table();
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
            "1 while a namespace's pods get no updates",
            stale.map(|(name, _)| [("namespace", name.to_string())]),
        );
        let mut queues = BTreeMap::<_, (usize, Timestamp)>::new();
        for (facts, mark) in
            table.records().filter_map(|record| Some((&record.facts, record.facts.queued()?)))
        {
            let (length, oldest) = queues.entry(facts.tenant.clone()).or_insert((0, mark.since));
            (*length, *oldest) = (*length + 1, mark.since.min(*oldest));
        }
        drop(table);
        let each = || queues.iter().map(|(tenant, queue)| ([("tenant", tenant.to_string())], *queue));
        let age = |since| usize::try_from(Timestamp::now().duration_since(since).as_secs()).unwrap_or(0);
        gauges.sum(
            "queue_length",
            "Pods that wait in the queue",
            each().map(|(labels, (length, _))| (labels, length)),
        );
        gauges.sum(
            "queue_oldest_seconds",
            "How long the oldest of those has waited",
            each().map(|(labels, (_, since))| (labels, age(since))),
        );

        let waiting = self.workers.tracker.quota.waiting().into_iter();
        let waiting = waiting.filter(|(_, count)| *count > 0).map(|((tenant, reason), count)| {
            ([("tenant", tenant.to_string()), ("reason", reason.to_owned())], count)
        });
        gauges.sum("creates_waiting", "Creates that wait", waiting);
        let desired = self.policies.desired();
        let doubted = desired.forest.in_doubt().keys().map(|name| [("tenant", name.to_string())]);
        gauges.count("tenant_in_doubt", "1 while a tenant takes no new workers", doubted);

        let own = || [("provider", self.runtime.id.to_string())];
        let problems = self.policies.file_problems().into_iter().map(|_| own());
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
        let for_tenants = |tenants: fn(&PluginStatus) -> &BTreeMap<Name, String>| {
            plugins.iter().flat_map(move |it| {
                tenants(it)
                    .keys()
                    .map(|tenant| [("plugin", it.plugin.to_string()), ("tenant", tenant.to_string())])
            })
        };
        gauges.count(
            "plugin_cut_off",
            "1 while a plugin is cut off for a tenant",
            for_tenants(|it| &it.cut_off),
        );
        gauges.count(
            "plugin_breaks_limits",
            "1 while the guard keeps refusing what a plugin writes",
            for_tenants(|it| &it.refused),
        );
        for (name, help, amount) in [
            ("leader", "1 while this process runs the loops that act", self.is_leader().into()),
            ("tasks", "Background tasks, of which each worker has one", self.runtime.tasks.count()),
            ("in_flight_bytes", "Memory that requests under way hold", self.runtime.in_flight.total()),
            (
                "config_map_watches",
                "ConfigMaps watched for plugins",
                self.workers.creator.config_map_watches(),
            ),
        ] {
            gauges.sum(name, help, [(own(), amount)]);
        }
        self.measure_pools(&mut gauges);
        self.measure_tenants(&mut gauges);
        self.runtime.metrics.encode(&gauges)
    }

    fn measure_tenants(&self, gauges: &mut Gauges) {
        let tenants = self.workers.tracker.tenant_statuses(|_| true);
        for (name, side, help) in [
            ("tenant_quota_used", "used", "What a tenant's workers and its descendants' request now"),
            ("tenant_quota_limit", "limit", "A tenant's own quota"),
        ] {
            let each = tenants.iter().flat_map(|tenant| {
                RESOURCES.into_iter().filter_map(|resource| {
                    let labels = [("tenant", tenant.name.to_string()), ("resource", resource.to_owned())];
                    Some((labels, tenant.usage.as_ref()?[resource][side].as_f64()?))
                })
            });
            gauges.measure(name, help, each);
        }
        let totals = self.meter.totals().map(|mut totals| {
            tenants.iter().for_each(|tenant| _ = totals.tenants.entry(tenant.name.clone()).or_default());
            totals.tenants
        });
        for (name, at) in
            [("tenant_cpu_seconds", 0), ("tenant_memory_byte_seconds", 1), ("tenant_gpu_seconds", 2)]
        {
            let each = totals
                .iter()
                .flatten()
                .map(|(tenant, totals)| ([("tenant", tenant.to_string())], totals[at]));
            gauges.total(name, "What a tenant's own workers requested, times how long they ran", each);
        }
    }

    fn measure_pools(&self, gauges: &mut Gauges) {
        let pools = self.pools.statuses();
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
