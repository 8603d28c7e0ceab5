//! `quota.queued`: how many of a tenant's pods may wait in the queue.

use super::{EffectiveTenant, Ledger, Usage};
use crate::value::{Name, WorkerId};

/// Gated pods under a top-level tenant that sets no `quota.queued`.
pub const MAX_QUEUED: u32 = 5000;

/// A queue has no room for another pod.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the queue of tenant {tenant} is full at {bound} jobs: try again later, or raise `quota.queued`")]
pub struct QueueFull {
    tenant: Name,
    bound: u32,
}

/// For a ledger that counts gated pods.
impl Ledger {
    /// How many more of the tenant's pods may wait, if any may.
    pub fn free_places(&self, tenant: &EffectiveTenant) -> Result<u128, QueueFull> {
        let mut fewest = u128::MAX;
        for (depth, (name, quota)) in tenant.lineage.iter().enumerate() {
            let Some(bound) = quota.queued.or((depth == 0).then_some(MAX_QUEUED)) else { continue };
            fewest = fewest.min(u128::from(bound).saturating_sub(self.count(name)));
            if fewest == 0 {
                return Err(QueueFull { tenant: name.clone(), bound });
            }
        }
        Ok(fewest)
    }

    /// Counts a pod that doesn't exist yet, if there is a place for it at every level.
    pub fn take_place(&mut self, id: WorkerId, tenant: &EffectiveTenant) -> Result<(), QueueFull> {
        self.release(id);
        self.free_places(tenant)?;
        self.charge(id, tenant.path().cloned().collect(), Usage::WORKER);
        Ok(())
    }
}
