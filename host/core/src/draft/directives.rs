//! Pod fragments as `kubectl patch` takes them, with `$patch: delete` and `$patch: replace`.

use std::{collections::HashSet, convert::Infallible};

use serde_json::{Value, json};

use super::{
    EditLimits, Path,
    shape::Shape,
    tree::{self, Untidy},
};
use crate::text::quoted;

const PATCH: &str = "$patch";

/// Whether `value` stands for removing what is at its place.
pub(super) fn is_deletion(value: &Value) -> bool {
    value[PATCH] == "delete"
}

/// The item that a deletion in an unkeyed list names.
pub(super) fn deleted_item(mut deletion: Value) -> Value {
    deletion.as_object_mut().map(|fields| fields.remove(PATCH));
    deletion
}

/// Says so if `value` holds a directive, which the API server would refuse.
pub(super) fn check_absent(value: &Value) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter().try_for_each(check_absent),
        Value::Object(fields) => fields.iter().try_for_each(|(name, value)| match name.starts_with('$') {
            true => Err(format!("{} has no meaning here: remove it", quoted(name))),
            false => check_absent(value),
        }),
        _ => Ok(()),
    }
}

/// Takes the directives out of `value`, and notes each place that they clear. Says whether anything of it is left.
fn extract(value: &mut Value, at: &mut Path, cleared: &mut Vec<Path>) -> Result<bool, String> {
    let (before, shape) = (cleared.len(), Shape::at(&at.0));
    let mut directive = None;
    let is_empty = match value {
        Value::Object(fields) => {
            directive = fields.remove(PATCH);
            // The draft sees to the order of variables and to fields that exclude each other.
            fields.retain(|name, _| name != "$retainKeys" && !name.starts_with("$setElementOrder/"));
            if let Some(name) = fields.keys().find(|name| name.starts_with('$')) {
                return Err(format!(
                    "{} isn't supported: give the whole list, or use `$patch`",
                    quoted(name)
                ));
            }
            for (name, mut child) in std::mem::take(fields) {
                at.0.push(name.into());
                let is_left = extract(&mut child, at, cleared)?;
                fields.extend(at.0.pop().filter(|_| is_left).map(|name| (name.into(), child)));
            }
            // An item's key says only which item is meant.
            fields.keys().all(|name| matches!(Shape::along(&at.0).last(), Some((Shape::Keyed { key, .. }, _)) if key == name))
        }
        Value::Array(items) => {
            let is_marker =
                |item: &mut Value| item.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(PATCH));
            directive = items.extract_if(.., is_marker).last().map(|mut marker| marker[PATCH].take());
            if let Shape::Keyed { key, .. } = shape {
                // Kubernetes lets a variable be listed twice, and takes the last.
                if at.0.last().is_some_and(|list| list == "env") {
                    let mut seen = HashSet::new();
                    items.reverse();
                    items.retain(|item| seen.insert(item[key].to_string()));
                    items.reverse();
                }
                for mut item in std::mem::take(items) {
                    at.0.push(item[key].as_str().unwrap_or_default().into());
                    let is_left = !item[key].is_string() || extract(&mut item, at, cleared)?;
                    items.extend(at.0.pop().filter(|_| is_left).map(|_| item));
                }
            }
            items.is_empty()
        }
        _ => false,
    };
    match directive.as_ref().map(|directive| directive.as_str().unwrap_or_default()) {
        None | Some("merge") => Ok(!(is_empty && cleared.len() > before)),
        Some(word @ ("delete" | "replace")) => {
            cleared.push(at.clone());
            Ok(word == "replace")
        }
        Some(other) => Err(format!("`$patch` is `delete`, `replace` or `merge`, and not {}", quoted(other))),
    }
}

/// The leaves of a pod fragment, in order. A `null` stays, as a leaf.
///
/// Each place that a directive deletes or replaces comes first, with the value `{"$patch": "delete"}`.
pub fn flatten(fragment: &Value, limits: EditLimits) -> Result<Vec<(Path, Value)>, String> {
    let (mut fragment, mut cleared) = (fragment.clone(), Vec::new());
    extract(&mut fragment, &mut Path::default(), &mut cleared)?;
    match tree::tidy(&mut fragment.clone(), Shape::at(&[]), limits.depth) {
        Err(Untidy::Malformed(why)) => return Err(why),
        Err(Untidy::TooDeep) => return Err(format!("it is nested more than {} deep", limits.depth)),
        Ok(()) => {}
    }
    if cleared.iter().any(|path| path.0.is_empty()) {
        return Err("`$patch` can't replace the whole pod: put it on a part".into());
    }
    let mut leaves: Vec<_> = cleared.into_iter().map(|path| (path, json!({(PATCH): "delete"}))).collect();
    let Ok(()) =
        tree::diff::<Infallible>(&mut Path::default(), None, Some(&fragment), &mut |path, _, value| {
            if leaves.len() <= limits.edits && !path.0.is_empty() {
                leaves.extend(value.map(|value| (path.clone(), value.clone())));
            }
            Ok(())
        });
    if leaves.len() > limits.edits {
        return Err(format!("it has more than {} fields", limits.edits));
    }
    Ok(leaves)
}
