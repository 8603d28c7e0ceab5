use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::glob;

/// Resources of which each unit is a GPU, or a slice of one that is handed out as a device.
#[rustfmt::skip]
const DEVICES: &[&str] = &[
    "nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*", "amd.com/gpu", "gpu.intel.com/i915",
    "gpu.intel.com/xe", "volcano.sh/vgpu-number",
];
#[rustfmt::skip]
const SHARES: &[&str] = &[
    "nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores", "nvidia.com/priority",
    "gpu.intel.com/millicores", "gpu.intel.com/memory.max", "volcano.sh/vgpu-memory", "volcano.sh/vgpu-cores",
];

/// How GPUs are asked for, and counted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct GpuSettings {
    /// The extended resource. Workers with a GPU also tolerate a taint of this key.
    pub resource: String,
    /// The node label that names the model.
    pub type_label: String,
    /// The other resources that count as GPUs, with `*` for any characters. If unset: the usual ones.
    pub counted: Option<Vec<String>>,
    /// The resources that only describe a counted GPU, such as its memory. If unset: the usual ones.
    pub uncounted: Option<Vec<String>>,
}

impl Default for GpuSettings {
    fn default() -> Self {
        let (resource, type_label) = ("nvidia.com/gpu".into(), "nvidia.com/gpu.product".into());
        Self { resource, type_label, counted: None, uncounted: None }
    }
}

fn is_listed(name: &str, given: Option<&Vec<String>>, usual: &[&str]) -> bool {
    match given {
        Some(given) => given.iter().any(|pattern| glob(pattern, name)),
        None => usual.iter().any(|pattern| glob(pattern, name)),
    }
}

impl GpuSettings {
    pub(crate) fn counts(&self, name: &str) -> bool {
        name == self.resource || (name.contains('/') && is_listed(name, self.counted.as_ref(), DEVICES))
    }

    pub(crate) fn only_describes(&self, name: &str) -> bool {
        is_listed(name, self.uncounted.as_ref(), SHARES)
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let fix = "gpu.resource: name an extended resource, such as nvidia.com/gpu";
        (!self.resource.contains('/')).then(|| fix.to_owned())
    }
}
