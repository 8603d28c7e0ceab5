//! Warm pools and disruption: what should be done next.

mod allowance;
mod member;
mod node;
mod plan;
mod pod_patches;
mod start_backoff;
#[cfg(test)]
mod tests;

pub use member::{Member, Phase};
pub use node::{NodeInfo, NodeRequirements, OtherPods};
pub use plan::{Action, Hold, Plan, PlanInput, PoolState, plan};
pub use pod_patches::{PoolPatch, claim_patch, release_patch};
pub use start_backoff::StartBackoff;
