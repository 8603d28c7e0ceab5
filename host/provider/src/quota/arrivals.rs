//! Gated pods that the webhook has let in, and that no watch has shown yet.

use std::{collections::VecDeque, time::Duration};

use hodei_k8s_core::tenant::{EffectiveTenant, Ledger, Usage};
use tokio::time::Instant;

use crate::{Name, WorkerId};

/// How long a pod keeps its place. Nobody says so if the API server refuses it after all.
pub(super) const ARRIVAL_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Arrivals {
    counted: Ledger,
    /// Oldest first.
    since: VecDeque<(Instant, WorkerId)>,
}

impl Arrivals {
    pub fn add(&mut self, id: WorkerId, tenant: &EffectiveTenant) {
        self.counted.charge(id, tenant.path().cloned().collect(), Usage::WORKER);
        self.since.push_back((Instant::now(), id));
    }

    pub fn remove(&mut self, id: WorkerId) {
        self.counted.release(id);
    }

    /// The tenant's, with its descendants'.
    pub fn count(&mut self, tenant: &Name) -> u128 {
        while let Some((_, id)) = self.since.pop_front_if(|(since, _)| since.elapsed() >= ARRIVAL_TIME) {
            self.remove(id);
        }
        self.counted.count(tenant)
    }
}
