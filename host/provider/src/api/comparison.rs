//! The result of a shadow or a replay.

use std::{collections::BTreeMap, fmt};

use hodei_k8s_sandbox::Hook;
use serde::{Deserialize, Serialize};

use crate::WorkerId;

/// How a candidate differs from the revision whose calls it repeated. It prints as a summary.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Comparison {
    /// How many calls of each hook were repeated.
    pub calls: BTreeMap<String, u64>,
    /// How many weren't: a shadow that falls behind skips some, and a crash can cut a recorded one short.
    pub left_out: u64,
    /// The hooks that the candidate has, and of which there is no call to repeat.
    pub untried: Vec<String>,
    /// Each kind of difference, the commonest first.
    pub differences: Vec<Difference>,
}

/// One kind of difference.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Difference {
    /// The hook in which it arose.
    pub hook: String,
    /// What differs, such as `spec.containers[worker].image changes` or `it fails`.
    pub what: String,
    /// In how many calls.
    pub count: u64,
    /// The first worker for which it did.
    pub worker: WorkerId,
    /// How, for that worker.
    pub example: String,
}

impl Comparison {
    /// Whether every hook was tried, and no call differed.
    pub fn is_same(&self) -> bool {
        self.differences.is_empty() && self.untried.is_empty()
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for Difference { hook, what, count, example, .. } in &self.differences {
            let things = if hook == Hook::MapState.name() { "statuses" } else { "pods" };
            lines.push(format!(
                "{count} of {} {things}: {what} ({example})",
                self.calls.get(hook).unwrap_or(count)
            ));
        }
        lines.extend(
            self.untried
                .iter()
                .map(|hook| format!("`{hook}` wasn't tried: there is no call of it to repeat")),
        );
        if self.differences.is_empty() {
            lines.push(format!("No difference in {} calls", self.calls.values().sum::<u64>()));
        }
        lines.extend((self.left_out > 0).then(|| format!("{} calls were left out", self.left_out)));
        f.write_str(&lines.join("\n"))
    }
}
