//! Writes a change to the host's pod by the narrowest paths, so that it needs only the narrowest grants.

use hodei_plugin_sdk::{Pod, Result, Value};

use crate::pod_schema::{is_map, path, path_key};

pub fn difference(pod: &Pod, old: &Value, new: &Value) -> Result {
    ["metadata", "spec"].into_iter().try_for_each(|part| write(pod, &[part], &old[part], &new[part]))
}

fn write(pod: &Pod, at: &[&str], old: &Value, new: &Value) -> Result {
    let field = at.last().copied().unwrap_or_default();
    let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    let is_open = |value: &Value| value.is_object() || (value.is_null() && is_map(field));
    match (old, new, path_key(field)) {
        _ if old == new || (is_empty(old) && is_empty(new)) => Ok(()),
        // The provider's marks aren't in `old`, and have to stay.
        _ if is_open(old) && is_open(new) => {
            let gone = old.as_object().into_iter().flatten().filter(|(name, _)| new.get(name).is_none());
            let names = gone.chain(new.as_object().into_iter().flatten()).map(|(name, _)| name.as_str());
            names.into_iter().try_for_each(|name| write(pod, &[at, &[name]].concat(), &old[name], &new[name]))
        }
        (Value::Array(old), Value::Array(items), Some(key))
            if items.iter().all(|item| item[key].is_string()) =>
        {
            let (kept, gone): (Vec<_>, Vec<_>) =
                old.iter().partition(|old| items.iter().any(|item| item[key] == old[key]));
            // By its key, an item can only be added at the end.
            if kept.len() > items.len() || kept.iter().zip(items).any(|(old, item)| old[key] != item[key]) {
                return pod.set(&path(at), new);
            }
            let pairs = kept.into_iter().chain(std::iter::repeat(&Value::Null)).zip(items);
            gone.into_iter().map(|old| (old, &Value::Null)).chain(pairs).try_for_each(|(old, new)| {
                let name = old[key].as_str().or(new[key].as_str()).unwrap_or_default();
                write(pod, &[at, &[name]].concat(), old, new)
            })
        }
        _ => pod.set(&path(at), new),
    }
}
