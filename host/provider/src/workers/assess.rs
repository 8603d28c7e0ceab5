//! Says whether a request can be met, and how long its start would take, from what is in memory.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use hodei_k8s_core::{
    pod::{items, names},
    pool::Needs,
    status::PodFacts,
    tenant::Usage,
};

use super::Fleet;
use crate::{
    Assessment, Feasibility, Name, ProviderError, WorkerSpec,
    render::{Prepared, Purpose},
};

/// How many starts are remembered in all, and how many of them an estimate goes by.
const REMEMBERED: usize = 2000;
const RECENT: usize = 20;

/// Each recent start's tenant, image and seconds, newest first.
#[derive(Default)]
pub(super) struct Starts(VecDeque<(Name, String, f64)>);

impl Starts {
    pub fn add(&mut self, facts: &PodFacts, seconds: f64) {
        self.0.push_front((facts.tenant.clone(), facts.image.clone(), seconds.max(0.0)));
        self.0.truncate(REMEMBERED);
    }

    /// The latest of the tenant's starts of this image, else of the tenant's, else of all, shortest first.
    fn like(&self, tenant: &Name, image: &str) -> Vec<f64> {
        let likeness =
            |(other, its_image, _): &(Name, String, f64)| (other == tenant).then_some(its_image == image);
        let best = self.0.iter().map(likeness).max().flatten();
        let mut times: Vec<_> =
            self.0.iter().filter(|it| likeness(it) == best).take(RECENT).map(|it| it.2).collect();
        times.sort_by(f64::total_cmp);
        times
    }
}

impl Fleet {
    pub async fn assess(self: &Arc<Self>, spec: &WorkerSpec) -> Result<Assessment, ProviderError> {
        use ProviderError as E;
        self.check_running()?;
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
        let times = self.starts.lock().like(&spec.tenant, image.unwrap_or(&spec.image));
        let start_seconds = times.get(times.len() / 2).copied();
        Ok(Assessment { feasibility, message, start_seconds, measured_starts: times.len() })
    }

    fn room_for(&self, spec: &WorkerSpec, prepared: &Prepared) -> (Feasibility, String) {
        if let Err(why) =
            hodei_k8s_core::tenant::Ledger::default().admits(spec.id, &prepared.tenant, prepared.usage)
        {
            return (Feasibility::Never, why.to_string());
        }
        let (needs, sites) =
            (Needs::of(&prepared.pod, &self.plugins.provider.gpu), self.nodes.lock().sites());
        // With no right to see nodes, there is nothing to go by.
        if !sites.is_empty() && !sites.iter().any(|site| needs.fit(site, Usage::default())) {
            return (Feasibility::NoNode, "no ready node suits its placement and is large enough".into());
        }
        let (table, mut used) = (self.table.lock(), HashMap::<&str, Usage>::new());
        if let Err(why) = table.ledger.admits(spec.id, &prepared.tenant, prepared.usage) {
            return (Feasibility::Later, why.to_string());
        }
        for facts in table.records().map(|record| &record.facts).filter(|it| !it.gone && !it.is_finished()) {
            let total = used.entry(facts.node.as_deref().unwrap_or_default()).or_default();
            *total = *total + facts.usage;
        }
        let mut free =
            sites.iter().filter(|site| needs.fit(site, used.get(&*site.name).copied().unwrap_or_default()));
        match sites.is_empty() || free.next().is_some() {
            true => (Feasibility::Now, "nothing is known to stand in its way".into()),
            false => (Feasibility::Later, "other workers fill the nodes that suit it".into()),
        }
    }
}
