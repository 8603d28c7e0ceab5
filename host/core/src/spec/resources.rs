use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::value::Quantity;

/// What a worker needs, and may use at most.
///
/// `cpu`, `memory` and `disk` set both the request and the limit; `requests` and `limits` set one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Resources {
    /// Processor cores.
    pub cpu: Option<Quantity>,
    /// Memory.
    #[serde(deserialize_with = "Quantity::optional_bytes")]
    pub memory: Option<Quantity>,
    /// Ephemeral storage.
    #[serde(deserialize_with = "Quantity::optional_bytes")]
    pub disk: Option<Quantity>,
    /// GPUs.
    pub gpu: Option<Gpu>,
    /// What the scheduler reserves.
    pub requests: Amounts,
    /// What the worker may use at most.
    pub limits: Amounts,
}

/// An amount of each resource.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Amounts {
    /// Processor cores.
    pub cpu: Option<Quantity>,
    /// Memory.
    #[serde(deserialize_with = "Quantity::optional_bytes")]
    pub memory: Option<Quantity>,
    /// Ephemeral storage.
    #[serde(alias = "ephemeral-storage", deserialize_with = "Quantity::optional_bytes")]
    pub disk: Option<Quantity>,
}

impl Amounts {
    /// Kubernetes' names for the resources, in the order of [`Self::each`].
    pub(crate) const NAMES: [&'static str; 3] = ["cpu", "memory", "ephemeral-storage"];

    pub(crate) fn each(&self) -> [Option<&Quantity>; 3] {
        [self.cpu.as_ref(), self.memory.as_ref(), self.disk.as_ref()]
    }
}

impl Resources {
    /// The request and the limit of each resource, in the order of [`Amounts::NAMES`].
    pub(crate) fn ranges(&self) -> [(Option<&Quantity>, Option<&Quantity>); 3] {
        let both = [self.cpu.as_ref(), self.memory.as_ref(), self.disk.as_ref()];
        std::array::from_fn(|i| (self.requests.each()[i].or(both[i]), self.limits.each()[i].or(both[i])))
    }
}

/// GPUs for a worker. In a file: `gpu: 1`, or `gpu: {count: 1, type: NVIDIA-A100}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
#[non_exhaustive]
pub struct Gpu {
    /// How many.
    pub count: u32,
    /// The model, as the provider's `gpu.typeLabel` names it on nodes.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

impl Gpu {
    /// `count` GPUs of any model.
    pub fn new(count: u32) -> Self {
        Self { count, kind: None }
    }
}

impl TryFrom<serde_json::Value> for Gpu {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Fields {
            count: Option<u32>,
            r#type: Option<String>,
        }
        let count = u32::deserialize(&value).ok().or_else(|| value.as_str()?.parse().ok());
        count
            .map(Self::new)
            .or_else(|| {
                Fields::deserialize(&value)
                    .ok()
                    .map(|gpu| Self { count: gpu.count.unwrap_or(1), kind: gpu.r#type })
            })
            .ok_or("expected a whole number, or {count: 1, type: MODEL}")
    }
}
