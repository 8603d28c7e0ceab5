//! A pod's containers, and the resources that they take together.

use serde_json::Value;

use crate::{
    config::{Ceiling, GpuSettings},
    draft::{Path, shape::CONTAINER_LISTS},
    object::{fields, items},
    value::Quantity,
};

/// A container of any kind.
#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    /// The field of `spec` that lists it.
    pub list: &'static str,
    pub value: &'a Value,
}

impl Container<'_> {
    pub fn name(&self) -> &str {
        self.value["name"].as_str().unwrap_or_default()
    }

    pub fn path(&self) -> Path {
        Path::of(["spec", self.list, self.name()])
    }

    /// Whether it is an init container that goes on running beside the worker.
    pub fn is_sidecar(&self) -> bool {
        self.list == "initContainers" && self.value["restartPolicy"] == "Always"
    }

    pub fn runs_throughout(&self) -> bool {
        self.list == "containers" || self.is_sidecar()
    }
}

/// Every container of `pod`, init containers first.
pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = Container<'_>> {
    CONTAINER_LISTS
        .into_iter()
        .flat_map(|list| items(&pod["spec"][list]).map(move |value| Container { list, value }))
}

/// Every container in a pod's `spec`, to be changed.
pub(crate) fn containers_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(field, _)| CONTAINER_LISTS.contains(&field.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

/// The container with this `name` in a `list` of `pod`, to be changed.
pub(crate) fn container_mut<'a>(pod: &'a mut Value, list: &str, name: &Value) -> Option<&'a mut Value> {
    pod["spec"].get_mut(list)?.as_array_mut()?.iter_mut().find(|container| container["name"] == *name)
}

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

/// The most of `what` that the `counted` containers take at any one time, in thousandths.
pub(crate) fn total(
    pod: &Value,
    what: Resource<'_>,
    side: Side,
    counted: impl Fn(&Container<'_>) -> bool,
) -> u128 {
    peak(pod, what, side, counted).max(what.amount(&pod["spec"]["resources"], side))
}

/// What the node has set aside for the pod's running containers. After a resize, that lags behind the spec or never follows it.
pub(crate) fn allocated(pod: &Value, what: Resource<'_>) -> u128 {
    let statuses = ["containerStatuses", "initContainerStatuses"]
        .into_iter()
        .flat_map(|list| items(&pod["status"][list]));
    let running = statuses.filter(|status| status["state"]["running"].is_object());
    let amounts = running
        .flat_map(|status| fields(&status["allocatedResources"]))
        .filter(|(name, _)| what.is_named(name));
    amounts.filter_map(|(_, amount)| Some(amount.as_str()?.parse::<Quantity>().ok()?.milli())).sum()
}

/// As [`total`], leaving out what the pod states for itself.
pub(crate) fn peak(
    pod: &Value,
    what: Resource<'_>,
    side: Side,
    counted: impl Fn(&Container<'_>) -> bool,
) -> u128 {
    let (mut lasting, mut peak) = (0, 0);
    for container in containers(pod).filter(counted) {
        let amount = what.amount(&container.value["resources"], side);
        peak = peak.max(lasting + amount);
        lasting += if container.runs_throughout() { amount } else { 0 };
    }
    peak
}
