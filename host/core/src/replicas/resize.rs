//! A change of a running pod's size, as far as quota is concerned.

use serde_json::Value;

use crate::{
    config::GpuSettings,
    object::{names, resource_version},
    tenant::Usage,
    value::{Digest, WorkerId},
};

/// A resize that makes a pod request more of something.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Resize {
    /// The pod's worker.
    pub worker: WorkerId,
    /// The pod's resource version before it. The API server writes it over this version or not at all.
    pub version: u64,
    /// What the pod requests after it.
    pub usage: Usage,
    /// What it adds.
    pub growth: Usage,
}

impl Resize {
    /// `None` if quota has no say. A pod that is still gated is counted at the size that it has when it is released.
    pub fn between(old: &Value, new: &Value, gpu: &GpuSettings) -> Option<Self> {
        let worker = old["metadata"]["labels"][names::WORKER_ID].as_str()?.parse().ok()?;
        let version = resource_version(old);
        let usage = Usage::of(new, gpu);
        let growth = usage.beyond(Usage::of(old, gpu));
        let resize = Self { worker, version: version.unwrap_or(0), usage, growth };
        (growth != Usage::default() && new["spec"]["schedulingGates"][0].is_null()).then_some(resize)
    }

    /// What its growth is counted under. Every try of one resize has the same, since at most one of them is written.
    pub(super) fn id(&self) -> WorkerId {
        let digest = Digest::of(format!("{} {} {:?}", self.worker, self.version, self.growth.thousandths()));
        uuid::Uuid::from_bytes(std::array::from_fn(|at| digest.as_bytes()[at])).into()
    }
}
