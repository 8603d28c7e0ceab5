//! From a request to the pod that is written: the steps that the host itself takes.

mod base;
mod expansion;
mod limit_range;
pub mod names;
mod placement;
mod platform;
pub(crate) mod resources;
mod seal;
pub mod shields;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use base::base;
pub(crate) use expansion::references;
pub use limit_range::LimitRange;
pub use placement::Placement;
pub use platform::Platform;
pub use resources::fill_limits;
pub use seal::{Seal, Sealed, redact, request_hash, secret_data};

use crate::draft::{Path, shape::CONTAINER_LISTS};

/// The items of `list`, or none if it isn't a list.
pub fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The fields of `object`, or none if it isn't an object.
pub fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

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
}

/// Every container of `pod`, init containers first.
pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = Container<'_>> {
    CONTAINER_LISTS
        .into_iter()
        .flat_map(|list| items(&pod["spec"][list]).map(move |value| Container { list, value }))
}

/// Whether the object's deletion has begun.
pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The values of a map such as a Secret's data.
pub fn texts(map: &Value) -> Vec<String> {
    fields(map).filter_map(|(_, value)| Some(value.as_str()?.to_owned())).collect()
}

/// About how many bytes of memory `value` takes. An object's room comes in nodes of a B-tree.
pub fn footprint(value: &Value) -> usize {
    const NODE: usize = 640;
    const ALLOCATION: usize = 32;
    match value {
        Value::String(text) => ALLOCATION + text.len(),
        Value::Array(items) => items.iter().map(|item| size_of::<Value>() + footprint(item)).sum(),
        Value::Object(fields) => {
            let inner = fields.iter().map(|(name, value)| ALLOCATION + name.len() + footprint(value));
            NODE * fields.len().div_ceil(6) + inner.sum::<usize>()
        }
        _ => 0,
    }
}
