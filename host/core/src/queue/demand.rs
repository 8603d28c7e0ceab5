//! Tells that a queue's top-level quota is full without a look at each tenant. Most decisions end there.

use std::collections::{HashMap, HashSet};

use super::JobKey;
use crate::{
    tenant::{EffectiveTenant, Ledger, Usage},
    value::Name,
};

/// What many jobs have in common.
#[derive(PartialEq, Eq, Hash)]
struct Need {
    size: Usage,
    /// The top-level quota, as the job's tenant knows it.
    room: Usage,
    could_ever_fit: bool,
}

impl Need {
    fn of(tenant: &EffectiveTenant, size: Usage) -> Self {
        Self { size, room: tenant.room_at(0), could_ever_fit: tenant.could_ever_hold(size).is_ok() }
    }
}

/// What the jobs of one queue need.
#[derive(Default)]
pub(super) struct Demand {
    counts: HashMap<Need, usize>,
    /// Creates that wait in memory. One needs no room once another create of its id has been charged.
    in_memory: HashSet<JobKey>,
}

impl Demand {
    pub fn add(&mut self, tenant: &EffectiveTenant, size: Usage, key: JobKey) {
        *self.counts.entry(Need::of(tenant, size)).or_default() += 1;
        self.in_memory.extend(key.ticket.map(|_| key));
    }

    pub fn remove(&mut self, tenant: &EffectiveTenant, size: Usage, key: JobKey) {
        let need = Need::of(tenant, size);
        match self.counts.get_mut(&need) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.counts.remove(&need),
        }
        self.in_memory.remove(&key);
    }

    /// Whether every job has to wait for the quota of `top`, so that none can start or be refused.
    pub fn is_held_at(&self, top: &Name, ledger: &Ledger) -> bool {
        let used = ledger.used(top);
        self.counts.keys().all(|need| need.could_ever_fit && need.size.overflows(used, need.room))
            && !self.in_memory.iter().any(|key| ledger.has(key.id))
    }
}
