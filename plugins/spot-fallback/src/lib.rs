//! Prefers spot nodes, and avoids them once a worker has been disrupted.

use std::collections::BTreeMap;

use hodei_plugin_sdk::{Context, Error, Grants, Placement, Plugin, Pod, Result, Rule, export};
use schemars::JsonSchema;
use serde::Deserialize;

const GKE_SPOT: &str = "cloud.google.com/gke-spot";
/// How Karpenter, EKS, GKE and AKS label spot nodes.
const LABELS: [(&str, &str); 5] = [
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    (GKE_SPOT, "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

/// The taints that GKE and AKS put on them.
const TAINTS: [&str; 2] = [GKE_SPOT, "kubernetes.azure.com/scalesetpriority"];

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SpotFallback {
    /// A node with any of these labels is a spot node.
    labels: BTreeMap<String, String>,
    /// The keys of spot nodes' taints.
    taints: Vec<String>,
    /// How much a spot node is preferred, from 1 to 100.
    weight: u8,
    /// The reasons after which a retry avoids spot nodes.
    after: Vec<String>,
    /// For GKE Autopilot, which refuses other clouds' labels and sees to taints itself. It replaces `labels` and `taints`.
    autopilot: bool,
}

impl Default for SpotFallback {
    fn default() -> Self {
        Self {
            labels: LABELS.map(|(key, value)| (key.into(), value.into())).into(),
            taints: TAINTS.map(Into::into).into(),
            weight: 100,
            after: ["Disrupted", "NodeLost"].map(Into::into).into(),
            autopilot: false,
        }
    }
}

impl Plugin for SpotFallback {
    fn grants(&self) -> Result<Grants> {
        if !(1..=100).contains(&self.weight) || self.labels.is_empty() {
            return Err(Error::fail("settings: give a `weight` from 1 to 100, and at least one of `labels`"));
        }
        let grants = Grants::new().write(Placement::AFFINITY);
        Ok(if self.taints.is_empty() { grants } else { grants.write(Placement::TOLERATIONS) })
    }

    fn place(&self, context: &Context, pod: &Pod) -> Result<Placement> {
        let mut placement = Placement::new();
        let is_retry =
            context.previous_outcome()?.is_some_and(|outcome| self.after.contains(&outcome.reason));
        // There a pod gets a spot node only if it asks for one.
        if self.autopilot {
            let wants_spot = !is_retry && !pod.is_placed_by(GKE_SPOT)?;
            return Ok(if wants_spot {
                placement.prefer(self.weight, [Rule::is_in(GKE_SPOT, ["true"])])
            } else {
                placement
            });
        }
        for label in self.labels.keys() {
            // The pod has chosen its capacity, and a rule against that would leave it no node.
            if pod.is_placed_by(label)? {
                return Ok(placement);
            }
        }
        if is_retry {
            return Ok(
                placement.require(self.labels.iter().map(|(label, value)| Rule::not_in(label, [value])))
            );
        }
        for (label, value) in &self.labels {
            placement = placement.prefer(self.weight, [Rule::is_in(label, [value])]);
        }
        Ok(self.taints.iter().fold(placement, Placement::tolerate))
    }
}

export!(SpotFallback: place);
