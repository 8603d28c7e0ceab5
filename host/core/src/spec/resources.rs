use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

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
#[derive(Debug, Clone, PartialEq, Serialize)]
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

impl<'de> Deserialize<'de> for Gpu {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CountOrFields)
    }
}

struct CountOrFields;

impl<'de> de::Visitor<'de> for CountOrFields {
    type Value = Gpu;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number, or {count: 1, type: MODEL}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Gpu, E> {
        let count = text.parse().ok().filter(|count: &u32| count.to_string() == text);
        count.map(Gpu::new).ok_or_else(|| E::custom("expected a whole number, or {count: 1, type: MODEL}"))
    }

    fn visit_i64<E: de::Error>(self, count: i64) -> Result<Gpu, E> {
        self.visit_str(&count.to_string())
    }

    fn visit_u64<E: de::Error>(self, count: u64) -> Result<Gpu, E> {
        self.visit_str(&count.to_string())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Gpu, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Fields {
            count: Option<u32>,
            r#type: Option<String>,
        }
        let Fields { count, r#type } = Fields::deserialize(de::value::MapAccessDeserializer::new(entries))?;
        Ok(Gpu { count: count.unwrap_or(1), kind: r#type })
    }
}

#[test]
fn a_model_that_looks_like_a_number_is_text_and_a_leading_zero_is_refused() {
    let read = |text: &str| crate::yaml::read::<Gpu>(text.as_bytes());
    assert_eq!(read("{count: 2, type: 4090}").unwrap(), Gpu { count: 2, kind: Some("4090".into()) });
    assert_eq!(["3", "'3'"].map(|text| read(text).unwrap().count), [3, 3]);
    assert!(["010", "-1", "0.5", "{cuont: 1}"].iter().all(|text| read(text).is_err()));
}

crate::value::schemas! { Gpu => {"type": ["integer", "object"]}; }
