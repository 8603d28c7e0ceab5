//! What each tenant's workers use, counted at every ancestor.

use std::{collections::HashMap, fmt};

use serde_json::{Value, json};

use super::EffectiveTenant;
use crate::{
    config::{GpuSettings, Quota},
    containers::{Resource, Side, allocated, total},
    value::{Name, Quantity, WorkerId},
};

/// What a quota can bound.
pub const RESOURCES: [&str; 4] = ["workers", "cpu", "memory", "gpus"];

/// Workers, cores, bytes of memory and GPUs, each in thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Usage([u128; 4]);

impl Usage {
    /// A worker that requests nothing.
    pub const WORKER: Self = Self([1000, 0, 0, 0]);
    /// More than any node has.
    pub(crate) const VAST: Self = Self([u64::MAX as u128; 4]);

    /// What `pod` requests, or still has from before a resize.
    pub fn of(pod: &Value, gpu: &GpuSettings) -> Self {
        let [cpu, memory, gpus] = [Resource::Cpu, Resource::Memory, Resource::Gpus(gpu)]
            .map(|what| total(pod, what, Side::Request, |_| true).max(allocated(pod, what)));
        Self([1000, cpu, memory, gpus])
    }

    /// Thousandths of each of the [`RESOURCES`].
    pub fn thousandths(self) -> [u128; 4] {
        self.0
    }

    /// What a node offers, from its `allocatable`.
    pub(crate) fn offered(allocatable: &Value, gpu: &GpuSettings) -> Self {
        let pods = allocatable["pods"].as_str().and_then(|text| text.parse::<Quantity>().ok());
        let offer = json!({"requests": allocatable});
        let [cpu, memory, gpus] = [Resource::Cpu, Resource::Memory, Resource::Gpus(gpu)]
            .map(|what| what.amount(&offer, Side::Request));
        Self([pods.map_or(0, |pods| pods.milli()), cpu, memory, gpus])
    }

    /// The largest share that it takes of any of the `room`'s bounded resources.
    pub(crate) fn share_of(self, room: Self) -> f64 {
        let bounded = self.0.into_iter().zip(room.0).filter(|(_, room)| *room < Self::VAST.0[0]);
        bounded.map(|(used, room)| used as f64 / room.max(1) as f64).fold(0.0, f64::max)
    }

    /// Whether, on top of what is `used`, it takes a bounded resource past the `room`.
    pub(crate) fn overflows(self, used: Self, room: Self) -> bool {
        (0..4).any(|i| self.0[i] > 0 && room.0[i] < Self::VAST.0[i] && used.0[i] + self.0[i] > room.0[i])
    }

    /// By how much it exceeds `other` in each resource.
    pub(crate) fn beyond(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i].saturating_sub(other.0[i])))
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

    /// A sentence for each of its own quotas that it can't reach, because an ancestor's is lower.
    pub fn quota_notes(&self) -> Vec<String> {
        let Some(((_, own), ancestors)) = self.lineage.split_last() else { return Vec::new() };
        let note = |(i, own): (usize, Option<Quantity>)| {
            let above = ancestors.iter().filter_map(|(name, quota)| Some((name, bounds(quota)[i].take()?)));
            let (own, (name, lowest)) = (own?, above.min_by_key(|(_, bound)| bound.milli())?);
            (lowest.milli() < own.milli()).then(|| {
                format!("its quota of {own} {} is above tenant {name}'s {lowest}, which binds", RESOURCES[i])
            })
        };
        bounds(own).into_iter().enumerate().filter_map(note).collect()
    }

    /// What the quotas from the top down to `depth` leave of each resource, when nothing runs.
    pub(crate) fn room_at(&self, depth: usize) -> Usage {
        self.lineage[..=depth].iter().fold(Usage::VAST, |room, (_, quota)| {
            let bounds = bounds(quota);
            Usage(std::array::from_fn(|i| {
                bounds[i].as_ref().map_or(room.0[i], |bound| bound.milli().min(room.0[i]))
            }))
        })
    }

    /// Whether a worker of this size would fit if nothing were running.
    pub fn could_ever_hold(&self, usage: Usage) -> Result<(), OverQuota> {
        Ledger::default().admits(WorkerId::NIL, self, usage)
    }
}

/// A worker doesn't fit in a quota.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct OverQuota {
    /// Whose quota it is.
    pub tenant: Name,
    /// Which of its fields.
    pub what: &'static str,
    /// That field's value.
    pub bound: Quantity,
    /// It would fit, but for the room that is kept for jobs that have waited.
    pub is_kept: bool,
}

impl fmt::Display for OverQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tenant, what, bound, is_kept } = self;
        match is_kept {
            true => write!(
                f,
                "tenant {tenant} keeps the rest of its quota of {bound} {what} for a job that has waited: try later, or set `queue: true`"
            ),
            false => write!(
                f,
                "tenant {tenant} would exceed its quota of {bound} {what}: wait for a worker to end, or raise `quota.{what}`"
            ),
        }
    }
}

/// The charge of every worker that holds resources.
#[derive(Debug, Default)]
pub struct Ledger {
    charges: HashMap<WorkerId, (Vec<Name>, Usage)>,
    /// Each tenant's workers with its descendants', and without them.
    totals: HashMap<Name, Usage>,
    own: HashMap<Name, Usage>,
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
        self.admits_beside(&HashMap::new(), id, tenant, usage)
    }

    /// Whether it would fit beside the room that is `kept` at each tenant. The error is about the lowest quota in its way.
    pub(crate) fn admits_beside(
        &self,
        kept: &HashMap<&Name, Usage>,
        id: WorkerId,
        tenant: &EffectiveTenant,
        usage: Usage,
    ) -> Result<(), OverQuota> {
        for (name, quota) in tenant.lineage.iter().rev() {
            let (used, kept) = (self.used(name), kept.get(name).copied().unwrap_or_default());
            let held = self
                .charges
                .get(&id)
                .filter(|(path, _)| path.contains(name))
                .map_or(Usage::default(), |c| c.1);
            for (i, bound) in bounds(quota).into_iter().enumerate() {
                // A quota that is exceeded already, having been lowered, only refuses what adds to it.
                let more = usage.0[i].saturating_sub(held.0[i]);
                if let Some(bound) =
                    bound.filter(|bound| more > 0 && used.0[i] + kept.0[i] + more > bound.milli())
                {
                    let is_kept = used.0[i] + more <= bound.milli();
                    return Err(OverQuota { tenant: name.clone(), what: RESOURCES[i], bound, is_kept });
                }
            }
        }
        Ok(())
    }

    /// What the tenant's workers and its descendants' use.
    pub(crate) fn used(&self, tenant: &Name) -> Usage {
        self.totals.get(tenant).copied().unwrap_or_default()
    }

    /// What its own workers use.
    pub(crate) fn used_by_own(&self, tenant: &Name) -> Usage {
        self.own.get(tenant).copied().unwrap_or_default()
    }

    /// How many workers are charged to the tenant.
    pub fn count(&self, tenant: &Name) -> u128 {
        self.used(tenant).0[0] / 1000
    }

    /// Charges a worker that exists to each tenant in `path`, whether or not it fits.
    pub fn charge(&mut self, id: WorkerId, path: Vec<Name>, usage: Usage) {
        self.release(id);
        for name in &path {
            let total = self.totals.entry(name.clone()).or_default();
            *total = *total + usage;
        }
        if let Some(name) = path.last() {
            let own = self.own.entry(name.clone()).or_default();
            *own = *own + usage;
        }
        self.charges.insert(id, (path, usage));
    }

    /// How many workers are charged in all.
    pub fn workers(&self) -> usize {
        self.charges.len()
    }

    /// Whether the worker is charged.
    pub fn has(&self, id: WorkerId) -> bool {
        self.charges.contains_key(&id)
    }

    /// Ends a worker's charge, if it has one, and returns its top-level tenant.
    pub fn release(&mut self, id: WorkerId) -> Option<Name> {
        let (path, usage) = self.charges.remove(&id)?;
        let subtract = |total: &mut Usage| total.0 = std::array::from_fn(|i| total.0[i] - usage.0[i]);
        path.iter().for_each(|name| _ = self.totals.get_mut(name).map(subtract));
        self.own.get_mut(path.last()?).map(subtract);
        path.into_iter().next()
    }

    /// The same, unless the worker's charge is just this one.
    pub fn release_unless_charged(&mut self, id: WorkerId, path: &[Name], usage: Usage) -> Option<Name> {
        self.charges.get(&id).filter(|charge| (&charge.0[..], charge.1) != (path, usage))?;
        self.release(id)
    }

    /// The workers that are charged.
    pub fn ids(&self) -> impl Iterator<Item = WorkerId> {
        self.charges.keys().copied()
    }

    /// The tenant's own quota and what counts against it, as plugins are shown them.
    pub fn report(&self, tenant: &EffectiveTenant) -> Value {
        self.report_without(tenant, [])
    }

    /// The same without these `workers`.
    pub fn report_without(
        &self,
        tenant: &EffectiveTenant,
        workers: impl IntoIterator<Item = WorkerId>,
    ) -> Value {
        let charges = workers.into_iter().filter_map(|id| self.charges.get(&id));
        let own = charges.filter(|(path, _)| path.contains(&tenant.name));
        let used = own.fold(self.used(&tenant.name), |used, (_, usage)| used.beyond(*usage));
        let bounds = tenant.lineage.last().map(|(_, quota)| bounds(quota)).unwrap_or_default();
        let number = |milli: u128| milli as f64 / 1000.0;
        let line = |i: usize| json!({"used": number(used.0[i]), "limit": bounds[i].as_ref().map(|b| number(b.milli()))});
        RESOURCES.iter().enumerate().map(|(i, name)| (*name, line(i))).collect()
    }
}

/// One `resource` of a [`Ledger::report`], for people: `3`, or `1.5Gi/4Gi` under a quota.
pub fn describe_use(report: &Value, resource: &str) -> String {
    let printed = |amount: f64| {
        let units = [("Ti", 1u64 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20)];
        match units.into_iter().find(|(_, size)| resource == "memory" && amount >= *size as f64) {
            Some((unit, size)) => format!("{}{unit}", (amount / size as f64 * 10.0).round() / 10.0),
            None => amount.to_string(),
        }
    };
    ["used", "limit"]
        .iter()
        .filter_map(|side| report[resource][side].as_f64())
        .map(printed)
        .collect::<Vec<_>>()
        .join("/")
}
