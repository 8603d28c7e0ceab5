//! What a pod's containers take together.

use serde_json::Value;

use super::{Container, LimitRange, containers, fields, items};
use crate::{
    config::{Ceiling, GpuSettings},
    draft::Draft,
    tenant::EffectiveTenant,
    value::Quantity,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource<'a> {
    Cpu,
    Memory,
    Disk,
    Gpus(&'a GpuSettings),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Request,
    Limit,
}

impl Resource<'_> {
    /// Those that a container gets even if it asks for none.
    pub const IMPLICIT: [Self; 3] = [Self::Cpu, Self::Memory, Self::Disk];

    /// Its name in a tenant's limits, and its bound there.
    pub fn bound(self, ceiling: &Ceiling) -> (&'static str, Option<&Quantity>) {
        match self {
            Self::Cpu => ("cpu", ceiling.cpu.as_ref()),
            Self::Memory => ("memory", ceiling.memory.as_ref()),
            Self::Disk => ("disk", ceiling.disk.as_ref()),
            Self::Gpus(_) => ("gpus", ceiling.gpus.as_ref()),
        }
    }

    /// Its name in a pod. GPUs have many, and a container that names none gets none.
    pub fn key(self) -> Option<&'static str> {
        match self {
            Self::Cpu => Some("cpu"),
            Self::Memory => Some("memory"),
            Self::Disk => Some("ephemeral-storage"),
            Self::Gpus(_) => None,
        }
    }

    pub fn is_named(self, name: &str) -> bool {
        match self {
            Self::Gpus(gpu) => gpu.counts(name),
            _ => self.key() == Some(name),
        }
    }

    /// The amount in a `resources` object, in thousandths. As in Kubernetes, one side stands in for the other.
    pub fn amount(self, resources: &Value, side: Side) -> u128 {
        let of =
            |side: &str, name: &str| Some(resources[side][name].as_str()?.parse::<Quantity>().ok()?.milli());
        let limited = fields(&resources["limits"]).filter(|(name, _)| resources["requests"][name].is_null());
        let names = fields(&resources["requests"]).chain(limited).filter(|(name, _)| self.is_named(name));
        let amount = |name: &str| match side {
            Side::Request => of("requests", name).or_else(|| of("limits", name)),
            Side::Limit => of("limits", name).max(of("requests", name)),
        };
        names.filter_map(|(name, _)| amount(name)).sum()
    }
}

impl Container<'_> {
    fn runs_throughout(&self) -> bool {
        self.list == "containers" || self.is_sidecar()
    }
}

/// The most of `what` that the `counted` containers take at any one time, in thousandths.
pub(crate) fn total(
    pod: &Value,
    what: Resource<'_>,
    side: Side,
    counted: impl Fn(&Container<'_>) -> bool,
) -> u128 {
    peak(pod, what, side, counted).max(what.amount(&pod["spec"]["resources"], side))
}

/// As [`total`], leaving out what the pod states for itself.
fn peak(pod: &Value, what: Resource<'_>, side: Side, counted: impl Fn(&Container<'_>) -> bool) -> u128 {
    let (mut lasting, mut peak) = (0, 0);
    for container in containers(pod).filter(counted) {
        let amount = what.amount(&container.value["resources"], side);
        peak = peak.max(lasting + amount);
        lasting += if container.runs_throughout() { amount } else { 0 };
    }
    peak
}

/// Shares what is left under the tenant's ceiling between the containers that state no limit.
///
/// Without this, leaving a limit out would be a way round the ceiling. If nothing is left, the guard refuses the pod.
pub fn fill_limits(draft: &mut Draft, tenant: &EffectiveTenant, range: &LimitRange) {
    for what in Resource::IMPLICIT {
        let Some((key, bound)) = what.key().zip(what.bound(&tenant.policy.ceiling).1) else { continue };
        let counted = |container: &Container<'_>| draft.sole_trusted_author(&container.path()).is_none();
        let open: Vec<_> = containers(draft.pod())
            .filter(|container| counted(container) && container.value["resources"]["limits"][key].is_null())
            .collect();
        // Kubernetes refuses a container's limit that is above its pod's.
        let own = draft.pod()["spec"]["resources"]["limits"][key].as_str().and_then(|text| text.parse().ok());
        let bounds = range.of(key);
        let room = own
            .as_ref()
            .map_or(bound, |own| bound.min(own))
            .milli()
            .min(bounds.most_for_pod.unwrap_or(u128::MAX));
        let left = room.saturating_sub(peak(draft.pod(), what, Side::Limit, counted));
        // Init containers run one at a time, so one share serves them all.
        let lasting = open.iter().filter(|container| container.runs_throughout()).count();
        let share = left / (lasting + usize::from(lasting < open.len())).max(1) as u128;
        let limit = |container: &Container<'_>| {
            let request = what.amount(&container.value["resources"], Side::Request);
            let by_ratio =
                bounds.ratio.filter(|_| request > 0).map(|ratio| request.saturating_mul(ratio) / 1000);
            [bounds.most, by_ratio].into_iter().flatten().fold(request + share, Ord::min).max(request)
        };
        let limits: Vec<_> = open
            .iter()
            .map(|container| (container.list, container.value["name"].clone(), limit(container)))
            .filter(|(.., milli)| *milli >= if what == Resource::Cpu { 1 } else { 1000 })
            .collect();
        for (list, name, milli) in limits {
            let list = &mut draft.pod_mut()["spec"][list];
            let Some(index) = items(list).position(|container| container["name"] == name) else { continue };
            let resources = &mut list[index]["resources"];
            let text = |milli: u128| match what {
                Resource::Cpu if milli > 0 => format!("{milli}m"),
                _ => (milli / 1000).to_string(),
            };
            resources["limits"][key] = text(milli).into();
            // Kubernetes would otherwise reserve the whole limit.
            if resources["requests"][key].is_null() {
                let by_ratio = bounds.ratio.map_or(0, |ratio| milli.saturating_mul(1000).div_ceil(ratio));
                let least =
                    bounds.least.max(by_ratio).next_multiple_of(if what == Resource::Cpu { 1 } else { 1000 });
                resources["requests"][key] = text(least.min(milli)).into();
            }
        }
    }
}
