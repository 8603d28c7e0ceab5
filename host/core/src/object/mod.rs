//! Reading Kubernetes objects as JSON, and the names that the provider writes into them.

mod expansion;
pub mod injected;
mod main_container;
pub mod names;

use jiff::Timestamp;
use serde_json::Value;

pub use self::main_container::main_container_as_worker;
pub(crate) use self::{
    expansion::{literal, references},
    main_container::{main_container, swap_with_worker},
};

/// An object's resource version, as a number that grows with each write.
pub fn resource_version(object: &Value) -> Option<u64> {
    object["metadata"]["resourceVersion"].as_str()?.parse().ok()
}

/// Kubernetes' own grace period, in seconds.
pub(crate) const USUAL_GRACE: u64 = 30;

/// The items of `list`, or none if it isn't a list.
pub fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The fields of `object`, or none if it isn't an object.
pub fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Removes the field at `steps` below `object`, and returns it.
pub fn take(object: &mut Value, steps: &[&str]) -> Option<Value> {
    let (last, parents) = steps.split_last()?;
    parents.iter().try_fold(object, |value, step| value.get_mut(step))?.as_object_mut()?.remove(*last)
}

/// Whether the webhook has let this pod in.
pub fn is_admitted(pod: &Value) -> bool {
    pod["metadata"]["labels"][names::ADMITTED] == "true"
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

/// A Kubernetes time, if `value` is one.
pub fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}
