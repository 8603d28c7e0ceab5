//! How a plugin is doing, for people and for health.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Comparison, Name, PluginId};

/// How a plugin is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginStatus {
    /// The plugin.
    pub plugin: PluginId,
    /// The revision that serves, unless none has loaded.
    pub revision: Option<String>,
    /// The one that a rollback would go back to.
    pub previous: Option<String>,
    /// Why its document doesn't load.
    pub problem: Option<String>,
    /// What else is amiss, such as a registry that is down.
    pub warning: Option<String>,
    /// The revision that its document asks for, if that loads and isn't the one that serves.
    pub rollout: Option<RolloutStatus>,
    /// The tenants for which it is cut off, each with its last failure.
    pub cut_off: BTreeMap<Name, String>,
    /// The tenants for whose every worker the guard refuses what it writes, each with why.
    pub refused: BTreeMap<Name, String>,
}

impl PluginStatus {
    /// A sentence for each tenant for which it is cut off or refused.
    pub fn failures(&self) -> Vec<String> {
        let cut_off =
            self.cut_off.iter().map(|(tenant, why)| describe_failure(&self.plugin, tenant, true, why));
        cut_off
            .chain(
                self.refused.iter().map(|(tenant, why)| describe_failure(&self.plugin, tenant, false, why)),
            )
            .collect()
    }
}

pub(crate) fn describe_failure(plugin: &PluginId, tenant: &Name, is_cut_off: bool, why: &str) -> String {
    let what = if is_cut_off { "is cut off" } else { "keeps breaking the limits" };
    format!("plugin {plugin} {what} for tenant {tenant}: {why}")
}

/// Where a rollout stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutStatus {
    /// The new revision.
    pub candidate: String,
    /// What is being done with it.
    pub phase: RolloutPhase,
    /// A canary's workers that completed, or ran for `goodAfter`.
    pub good: u64,
    /// A canary's failures, and those of its jobs.
    pub failed: u64,
    /// Why it was rolled back, or else its last failure.
    pub reason: Option<String>,
    /// How a shadow differs from the revision that serves.
    pub comparison: Comparison,
}

/// What is being done with a new revision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub enum RolloutPhase {
    /// It repeats real calls, and changes nothing.
    Shadow,
    /// It serves a share of the workers.
    Canary,
    /// It was given up, and stays so until it or its document changes.
    RolledBack,
}
