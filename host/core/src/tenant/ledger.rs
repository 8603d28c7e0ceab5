//! What each tenant's workers use, counted at every ancestor.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::EffectiveTenant;
use crate::{
    config::{GpuSettings, Quota},
    containers::{Resource, Side, total},
    value::{Name, Quantity, WorkerId},
};

const NAMES: [&str; 4] = ["workers", "cpu", "memory", "gpus"];

/// Workers, cores, bytes of memory and GPUs, each in thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Usage([u128; 4]);

impl Usage {
    /// More than any node has.
    pub(crate) const VAST: Self = Self([u64::MAX as u128; 4]);

    /// What `pod` requests.
    pub fn of(pod: &Value, gpu: &GpuSettings) -> Self {
        let [cpu, memory, gpus] = [Resource::Cpu, Resource::Memory, Resource::Gpus(gpu)]
            .map(|what| total(pod, what, Side::Request, |_| true));
        Self([1000, cpu, memory, gpus])
    }

    /// What a node offers, from its `allocatable`.
    pub(crate) fn offered(allocatable: &Value, gpu: &GpuSettings) -> Self {
        let pods = allocatable["pods"].as_str().and_then(|text| text.parse::<Quantity>().ok());
        let offer = json!({"requests": allocatable});
        let [cpu, memory, gpus] = [Resource::Cpu, Resource::Memory, Resource::Gpus(gpu)]
            .map(|what| what.amount(&offer, Side::Request));
        Self([pods.map_or(0, |pods| pods.milli()), cpu, memory, gpus])
    }

    /// Whether there is no more of anything than `room` has.
    pub(crate) fn fits_in(self, room: Self) -> bool {
        self.0.iter().zip(room.0).all(|(used, room)| *used <= room)
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] + other.0[i]))
    }
}

fn bounds(quota: &Quota) -> [Option<Quantity>; 4] {
    [
        quota.workers.map(Quantity::from),
        quota.cpu.clone(),
        quota.memory.clone(),
        quota.gpus.map(Quantity::from),
    ]
}

impl EffectiveTenant {
    /// Whether it, or an ancestor, bounds its workers.
    pub fn has_quota(&self) -> bool {
        self.lineage.iter().any(|(_, quota)| bounds(quota).iter().any(Option::is_some))
    }
}

/// A worker doesn't fit in a quota.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "tenant {tenant} would exceed its quota of {bound} {what}: wait for a worker to end, or raise `quota.{what}`"
)]
pub struct OverQuota {
    tenant: Name,
    what: &'static str,
    bound: Quantity,
}

/// The charge of every worker that holds resources.
#[derive(Debug, Default)]
pub struct Ledger {
    charges: HashMap<WorkerId, (Vec<Name>, Usage)>,
    totals: HashMap<Name, Usage>,
}

impl Ledger {
    /// Charges a worker that doesn't exist yet, if it fits at every level.
    pub fn reserve(&mut self, id: WorkerId, tenant: &EffectiveTenant, usage: Usage) -> Result<(), OverQuota> {
        self.admits(id, tenant, usage)?;
        self.charge(id, tenant.path().cloned().collect(), usage);
        Ok(())
    }

    /// Whether it would fit.
    pub fn admits(&self, id: WorkerId, tenant: &EffectiveTenant, usage: Usage) -> Result<(), OverQuota> {
        for (name, quota) in &tenant.lineage {
            let used = self.totals.get(name).copied().unwrap_or_default();
            let held = self
                .charges
                .get(&id)
                .filter(|(path, _)| path.contains(name))
                .map_or(Usage::default(), |c| c.1);
            for (i, bound) in bounds(quota).into_iter().enumerate() {
                // A quota that is exceeded already, having been lowered, only refuses what adds to it.
                let more = usage.0[i].saturating_sub(held.0[i]);
                if let Some(bound) = bound.filter(|bound| more > 0 && used.0[i] + more > bound.milli()) {
                    return Err(OverQuota { tenant: name.clone(), what: NAMES[i], bound });
                }
            }
        }
        Ok(())
    }

    /// Charges a worker that exists to each tenant in `path`, whether or not it fits.
    pub fn charge(&mut self, id: WorkerId, path: Vec<Name>, usage: Usage) {
        self.release(id);
        for name in &path {
            let total = self.totals.entry(name.clone()).or_default();
            *total = *total + usage;
        }
        self.charges.insert(id, (path, usage));
    }

    /// Whether the worker is charged.
    pub fn has(&self, id: WorkerId) -> bool {
        self.charges.contains_key(&id)
    }

    /// Ends a worker's charge, if it has one.
    pub fn release(&mut self, id: WorkerId) {
        let Some((path, usage)) = self.charges.remove(&id) else { return };
        for name in path {
            self.totals
                .entry(name)
                .and_modify(|total| total.0 = std::array::from_fn(|i| total.0[i] - usage.0[i]));
        }
    }

    /// The tenant's own quota and what counts against it, as plugins are shown them.
    pub fn report(&self, tenant: &EffectiveTenant) -> Value {
        let used = self.totals.get(&tenant.name).copied().unwrap_or_default();
        let bounds = tenant.lineage.last().map(|(_, quota)| bounds(quota)).unwrap_or_default();
        let number = |milli: u128| milli as f64 / 1000.0;
        let line = |i: usize| json!({"used": number(used.0[i]), "limit": bounds[i].as_ref().map(|b| number(b.milli()))});
        NAMES.iter().enumerate().map(|(i, name)| (*name, line(i))).collect()
    }
}
