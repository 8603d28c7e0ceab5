use std::time::Duration;

use serde::Serialize;

/// Whether a request can be met.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub enum Feasibility {
    /// Nothing is known to stand in its way.
    Now,
    /// It has to wait: for quota, for a plugin, or for room on a node.
    Later,
    /// No node that exists could take it. An autoscaler may add one.
    NoNode,
    /// The request, a plugin or the tenant's limits rule it out.
    Never,
}

/// What would come of a request. Nothing is reserved for it.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Assessment {
    /// Whether it can be met.
    pub feasibility: Feasibility,
    /// Why not now, or else that nothing stands in its way.
    pub message: String,
    /// The median time from a pod's creation to its worker's start, if any start has been measured.
    pub start_seconds: Option<f64>,
    /// How many starts that is the median of.
    pub measured_starts: usize,
}

impl Assessment {
    /// Whether it can be met now or later, with the nodes that exist.
    pub fn can_be_met(&self) -> bool {
        matches!(self.feasibility, Feasibility::Now | Feasibility::Later)
    }

    /// [`start_seconds`](Self::start_seconds), as a duration.
    pub fn start_time(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.start_seconds?).ok()
    }
}
