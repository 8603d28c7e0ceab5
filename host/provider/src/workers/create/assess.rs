//! Says whether a request can be met, and how long its start would take, from what is in memory.

use std::collections::HashMap;

use hodei_k8s_core::{
    object::{items, names},
    pool::NodeRequirements,
    tenant::Usage,
};

use super::Creator;
use crate::{
    Assessment, Feasibility, ProviderError, WorkerSpec,
    pipeline::{Prepared, Purpose},
};

impl Creator {
    pub async fn assess(&self, spec: &WorkerSpec) -> Result<Assessment, ProviderError> {
        use ProviderError as E;
        self.runtime.tasks.check_running()?;
        let prepared = self.prepare(spec, Purpose::Preview).await;
        let (feasibility, message) = match &prepared {
            Ok(prepared) => self.room_for(spec, prepared),
            Err(error @ (E::Deferred { .. } | E::PluginUnavailable { .. })) => {
                (Feasibility::Later, error.to_string())
            }
            Err(
                error @ (E::InvalidRequest(_)
                | E::Rejected { .. }
                | E::PluginFailed { .. }
                | E::Violations(_)),
            ) => (Feasibility::Never, error.to_string()),
            Err(error) => return Err(error.clone()),
        };
        let mut containers = prepared.iter().flat_map(|prepared| items(&prepared.pod["spec"]["containers"]));
        let image =
            containers.find(|it| it["name"] == names::WORKER).and_then(|worker| worker["image"].as_str());
        let times = self.lifecycle.start_times.lock().like(&spec.tenant, image.unwrap_or(&spec.image));
        let start_seconds = times.get(times.len() / 2).copied();
        Ok(Assessment { feasibility, message, start_seconds, measured_starts: times.len() })
    }

    fn room_for(&self, spec: &WorkerSpec, prepared: &Prepared) -> (Feasibility, String) {
        if let Err(why) = prepared.tenant.could_ever_hold(prepared.usage) {
            return (Feasibility::Never, why.to_string());
        }
        if let Some(deferral) = prepared.queueing.as_ref().and_then(|queueing| queueing.deferral.as_ref()) {
            return (Feasibility::Later, deferral.why.clone());
        }
        let (needs, nodes) = (
            NodeRequirements::of(&prepared.pod, &self.runtime.settings.gpu),
            self.tracker.nodes.lock().nodes(),
        );
        // With no right to see nodes, there is nothing to go by.
        if !nodes.is_empty() && !nodes.iter().any(|info| needs.fit(info, Usage::default())) {
            return (Feasibility::NoNode, "no ready node suits its placement and is large enough".into());
        }
        let (table, mut used) = (self.tracker.table(), HashMap::<&str, Usage>::new());
        if let Err(why) = self.tracker.quota.admits(spec.id, &prepared.tenant, prepared.usage) {
            return (Feasibility::Later, why.to_string());
        }
        for facts in table.records().map(|record| &record.facts).filter(|it| !it.gone && !it.is_finished()) {
            let total = used.entry(facts.node.as_deref().unwrap_or_default()).or_default();
            *total = *total + facts.usage;
        }
        let mut free =
            nodes.iter().filter(|info| needs.fit(info, used.get(&*info.name).copied().unwrap_or_default()));
        match nodes.is_empty() || free.next().is_some() {
            true => (Feasibility::Now, "nothing is known to prevent it".into()),
            false => (Feasibility::Later, "other workers fill the nodes that suit it".into()),
        }
    }
}
