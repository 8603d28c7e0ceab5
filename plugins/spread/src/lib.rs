//! Packs or spreads a tenant's workers by where its others run, and defers one too many.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use hodei_plugin_sdk::{Context, Error, Grants, Placement, Plugin, Pod, Result, Rule, cluster, export};
use schemars::JsonSchema;
use serde::Deserialize;

/// The most zones or nodes that one preference names.
const MAX_NAMED: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Spread {
    /// `spread` if unset.
    mode: Mode,
    /// What to go by, the weightiest first; zone, then node, if unset.
    by: Vec<Domain>,
    /// With this many live workers, the tenant's next is deferred. Creates at the same moment can exceed it.
    max_workers: Option<NonZeroU32>,
    /// For how many seconds; 10 if unset.
    retry_after_seconds: u32,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Spread,
    Pack,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Domain {
    Zone,
    Node,
}

impl Default for Spread {
    fn default() -> Self {
        Self {
            mode: Mode::Spread,
            by: vec![Domain::Zone, Domain::Node],
            max_workers: None,
            retry_after_seconds: 10,
        }
    }
}

impl Spread {
    /// The rule that favours the emptiest or the fullest values of `label`, unless all are alike.
    fn rule(&self, label: &str, nodes: &[cluster::Node], per_node: &BTreeMap<&str, usize>) -> Option<Rule> {
        let mut counts = BTreeMap::<&str, usize>::new();
        for node in nodes.iter().filter(|node| node.ready && !node.unschedulable) {
            let Some(value) = node.labels.get(label) else { continue };
            *counts.entry(value).or_default() += per_node.get(node.name.as_str()).unwrap_or(&0);
        }
        let (least, most) = (*counts.values().min()?, *counts.values().max()?);
        let mut fuller: Vec<_> = counts.into_iter().filter(|(_, count)| *count > least).collect();
        fuller.sort_by_key(|(_, count)| usize::MAX - count);
        let is_named = |(_, count): &(&str, usize)| self.mode == Mode::Spread || *count == most;
        let values = fuller.into_iter().filter(is_named).take(MAX_NAMED).map(|(value, _)| value);
        (least < most).then(|| {
            if self.mode == Mode::Pack { Rule::is_in(label, values) } else { Rule::not_in(label, values) }
        })
    }
}

impl Plugin for Spread {
    fn grants(&self) -> Result<Grants> {
        let grants = Grants::new().cluster("workers");
        match self.mode {
            _ if self.by.is_empty() && self.max_workers.is_none() => {
                Err(Error::fail("settings: give `by` or `maxWorkers`"))
            }
            _ if self.by.is_empty() => Ok(grants),
            Mode::Pack => Ok(grants.cluster("nodes").write(Placement::AFFINITY)),
            Mode::Spread => Ok(grants.cluster("nodes").write(Placement::AFFINITY).write(Placement::SPREAD)),
        }
    }

    fn place(&self, context: &Context, pod: &Pod) -> Result<Placement> {
        let workers = cluster::workers()?;
        if let Some(most) = self.max_workers.filter(|most| workers.len() >= most.get() as usize)
            && !context.origin()?.deferred
        {
            let message = format!("the tenant has {} live workers, and may have {most}", workers.len());
            return Err(Error::defer(message, Duration::from_secs(self.retry_after_seconds.into())));
        }
        let mut per_node = BTreeMap::new();
        workers
            .iter()
            .filter_map(|worker| worker.node.as_deref())
            .for_each(|node| *per_node.entry(node).or_default() += 1);
        let nodes = if self.by.is_empty() || per_node.is_empty() { Vec::new() } else { cluster::nodes()? };

        let mut placement = Placement::new();
        for (domain, weight) in self.by.iter().zip([100, 50]) {
            let label = match domain {
                Domain::Zone => "topology.kubernetes.io/zone",
                Domain::Node => "kubernetes.io/hostname",
            };
            if pod.is_placed_by(label)? {
                continue;
            }
            if let Some(rule) = self.rule(label, &nodes, &per_node) {
                placement = placement.prefer(weight, [rule]);
            }
            // Workers made at the same moment have no node yet, so only the scheduler can keep them apart.
            if self.mode == Mode::Spread {
                placement = placement.spread(label, 1, false);
            }
        }
        Ok(placement)
    }
}

export!(Spread: place);
