//! Finding, comparing and tidying values by a pod's shape.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{
    Path, Step,
    path::MAX_STEP,
    shape::{CONTAINER_LISTS, Shape},
};
use crate::text::quoted;

fn position(items: &[Value], key: &str, name: &str) -> Option<usize> {
    // A live pod may repeat a variable, and then the last one counts.
    items.iter().rposition(|item| item[key] == name)
}

/// What lies one step below `value`.
fn child<'a>(value: &'a Value, shape: &Shape, step: &str) -> Option<&'a Value> {
    match (value, shape) {
        (Value::Array(items), Shape::Keyed { key, .. }) => items.get(position(items, key, step)?),
        _ => value.as_object()?.get(step),
    }
}

/// The value at the end of `steps`.
pub(super) fn get<'a>(root: &'a Value, steps: &[Step]) -> Option<&'a Value> {
    Shape::along(steps).try_fold(root, |value, (shape, step)| child(value, shape, step))
}

/// The steps that lead on from `value`, with what each leads to.
pub(super) fn children<'a>(value: &'a Value, shape: &Shape) -> Vec<(&'a str, &'a Value)> {
    match (value, shape) {
        (Value::Array(items), Shape::Keyed { key, .. }) => {
            items.iter().filter_map(|item| Some((item[*key].as_str()?, item))).collect()
        }
        (Value::Object(fields), _) => fields.iter().map(|(name, value)| (name.as_str(), value)).collect(),
        _ => Vec::new(),
    }
}

/// What is, or was, at one place: the value, and its index if the place is in a keyed list.
#[derive(Debug)]
pub(super) struct Slot {
    pub value: Option<Value>,
    pub index: Option<usize>,
}

/// Puts `new` at `steps`, whose parent exists, and returns what undoes that.
pub(super) fn swap(root: &mut Value, steps: &[Step], new: Slot) -> Slot {
    let Some((last, parents)) = steps.split_last() else {
        return Slot { value: Some(std::mem::replace(root, new.value.unwrap_or_default())), index: None };
    };
    let parent = Shape::along(parents).try_fold(root, |value, (shape, step)| match (value, shape) {
        (Value::Array(items), Shape::Keyed { key, .. }) => {
            position(items, key, step).map(|index| &mut items[index])
        }
        (value, _) => value.get_mut(step),
    });
    match (parent, Shape::at(parents)) {
        (Some(Value::Array(items)), Shape::Keyed { key, .. }) => {
            let index = position(items, key, last);
            let old = index.map(|index| items.remove(index));
            if let Some(value) = new.value {
                items.insert(index.or(new.index).unwrap_or(items.len()), value);
            }
            Slot { value: old, index }
        }
        (Some(Value::Object(fields)), _) => {
            let old = match new.value {
                Some(value) => fields.insert(last.to_string(), value),
                None => fields.remove(last.as_str()),
            };
            Slot { value: old, index: None }
        }
        _ => Slot { value: None, index: None },
    }
}

/// A write whose parent exists.
pub(super) struct Anchored<'a> {
    pub at: Path,
    pub old: Option<&'a Value>,
    pub value: Option<Value>,
}

/// Restates a write to `root` as such a one, wrapping the value in whatever is missing.
pub(super) fn anchor<'a>(root: &'a Value, path: &Path, value: Option<Value>) -> Result<Anchored<'a>, String> {
    let steps = &path.0[..];
    if let [list @ .., name, field] = steps
        && let Shape::Keyed { key, .. } = Shape::at(list)
        && field == *key
        && value.as_ref().is_none_or(|value| value != name.as_str())
    {
        return Err(renaming(key));
    }
    let mut value = match value {
        Some(value) if !steps.is_empty() => value,
        value => return Ok(Anchored { at: path.clone(), old: get(root, steps), value }),
    };
    let (mut parent, mut shape, mut depth) = (root, Shape::at(&[]), 0);
    let old = loop {
        match child(parent, shape, &steps[depth]) {
            Some(next) if depth + 1 < steps.len() => {
                (parent, shape, depth) = (next, shape.child(&steps[depth]), depth + 1)
            }
            last => break last,
        }
    };
    for missing in (depth + 1..steps.len()).rev() {
        value = wrap(value, Shape::at(&steps[..missing]), &steps[missing])?;
    }
    match shape {
        Shape::Keyed { key, .. } => value = named(value, key, &steps[depth])?,
        _ if !parent.is_object() => return Err("the path goes through a value that has no fields".into()),
        _ => {}
    }
    Ok(Anchored { at: Path(steps[..=depth].to_vec()), old, value: Some(value) })
}

/// Puts `inner` at `step` of a new value with the shape `parent`.
fn wrap(inner: Value, parent: &Shape, step: &str) -> Result<Value, String> {
    Ok(match parent {
        Shape::Keyed { key, .. } => Value::Array(vec![named(inner, key, step)?]),
        _ => Value::Object(Map::from_iter([(step.to_owned(), inner)])),
    })
}

/// Gives a keyed list's item the key under which it is put.
fn named(mut item: Value, key: &str, name: &str) -> Result<Value, String> {
    let fields = item.as_object_mut().ok_or("an item of this list is an object")?;
    if fields.entry(key).or_insert_with(|| name.into()) != name {
        return Err(renaming(key));
    }
    Ok(item)
}

fn renaming(key: &str) -> String {
    format!("an item's `{key}` can't be changed: remove the item and add another")
}

/// Why [`tidy`] refused a value.
pub(super) enum Untidy {
    TooDeep,
    Malformed(String),
}

/// Drops nulls, turns bare numbers into text where text is meant, and refuses what paths couldn't address.
pub(super) fn tidy(value: &mut Value, shape: &Shape, depth_left: usize) -> Result<(), Untidy> {
    let malformed = |why: &str| Err(Untidy::Malformed(why.to_owned()));
    let below = || depth_left.checked_sub(1).ok_or(Untidy::TooDeep);
    let is_step = |step: &str| !step.is_empty() && step.len() <= MAX_STEP;
    match (&mut *value, shape) {
        (Value::String(_), Shape::Text) => {}
        (Value::Number(_) | Value::Bool(_), Shape::Text) => *value = value.to_string().into(),
        (_, Shape::Text) => return malformed("text is expected where a list or an object was given"),
        (Value::Array(items), Shape::Keyed { key, item: shape }) => {
            let mut seen = HashSet::new();
            for item in items {
                let Some(name) = item.get(*key).and_then(Value::as_str).filter(|name| is_step(name)) else {
                    return malformed(&format!("each item of this list needs a `{key}`, as text"));
                };
                if !seen.insert(name.to_owned()) {
                    return malformed(&format!("two items have the {key} {}: keep one", quoted(name)));
                }
                tidy(item, shape, below()?)?;
            }
        }
        (Value::Array(items), Shape::List(_) | Shape::Any | Shape::Unknown) => {
            let shape = if let Shape::List(item) = shape { item } else { &Shape::Any };
            items.iter_mut().try_for_each(|item| tidy(item, shape, below()?))?;
        }
        (_, Shape::Keyed { .. } | Shape::List(_)) => return malformed("a list is expected"),
        (Value::Object(fields), _) => {
            fields.retain(|_, value| !value.is_null());
            for (name, value) in fields {
                if !is_step(name) {
                    return malformed("a key is 1 to 512 bytes long");
                }
                tidy(value, shape.child(name), below()?)?;
            }
        }
        (_, Shape::Map | Shape::Object { .. }) => return malformed("an object is expected"),
        (_, Shape::Any | Shape::Unknown) => {}
    }
    Ok(())
}

/// About how many bytes `value` takes as JSON.
pub(super) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => 2 + items.iter().map(size).sum::<usize>(),
        Value::Object(fields) => {
            2 + fields.iter().map(|(name, value)| name.len() + 3 + size(value)).sum::<usize>()
        }
        _ => 6,
    }
}

/// What `value` adds to the [`size`] of a pod at `steps`, its field's name included.
pub(super) fn size_at(steps: &[Step], value: &Value) -> usize {
    match steps {
        [parents @ .., name] if !matches!(Shape::at(parents), Shape::Keyed { .. }) => {
            name.len() + 3 + size(value)
        }
        _ => size(value),
    }
}

/// Calls `changed` with each leaf at or under `at` that differs, and its old and new value.
///
/// A leaf is a scalar, an unkeyed list or an empty object. A keyed list whose items change order
/// is one too. An item's key counts only for containers, so that a grant over a field of every
/// container doesn't also let a plugin add one.
pub(super) fn diff<E>(
    at: &mut Path,
    old: Option<&Value>,
    new: Option<&Value>,
    changed: &mut impl FnMut(&Path, Option<&Value>, Option<&Value>) -> Result<(), E>,
) -> Result<(), E> {
    if old == new {
        return Ok(());
    }
    let shape = Shape::at(&at.0);
    let is_branch = |value: &Value| value.is_object() || matches!(shape, Shape::Keyed { .. });
    if !old.into_iter().chain(new).any(is_branch) {
        return changed(at, old, new);
    }
    let implied = match &at.0[..] {
        [_, list, _] if CONTAINER_LISTS.contains(&list.as_str()) => None,
        [list @ .., _] => match Shape::at(list) {
            Shape::Keyed { key, .. } => Some(*key),
            _ => None,
        },
        [] => None,
    };
    let [before, after] = [old, new].map(|value| {
        let mut steps = value.map(|value| children(value, shape)).unwrap_or_default();
        steps.retain(|(step, _)| Some(*step) != implied);
        steps
    });
    // What is new as a whole, or gone as a whole, needs no matching up. A keyed list may have had a key twice.
    if old.is_none() || (new.is_none() && !matches!(shape, Shape::Keyed { .. })) {
        if before.is_empty() && after.is_empty() {
            return changed(at, old, new);
        }
        let sides = before.into_iter().map(|(step, old)| (step, Some(old), None));
        for (step, old, new) in sides.chain(after.into_iter().map(|(step, new)| (step, None, Some(new)))) {
            at.0.push(step.into());
            diff(at, old, new, changed)?;
            at.0.pop();
        }
        return Ok(());
    }
    let is_scalar = |value: Option<&Value>| value.is_some_and(|value| !is_branch(value));
    let was: HashMap<&str, &Value> = before.iter().copied().collect();
    let stays: HashSet<&str> =
        after.iter().map(|(step, _)| *step).filter(|step| was.contains_key(step)).collect();
    let [order_before, order_after] = [&before, &after]
        .map(|steps| steps.iter().map(|(step, _)| *step).filter(|step| stays.contains(step)));
    let reordered = matches!(shape, Shape::Keyed { .. }) && !order_before.eq(order_after);
    if is_scalar(old) || is_scalar(new) || reordered || (before.is_empty() && after.is_empty()) {
        changed(at, old, new)?;
    }
    let removed = before.iter().filter(|(step, _)| !stays.contains(step)).map(|(step, _)| (*step, None));
    for (step, new) in removed.chain(after.iter().map(|(step, value)| (*step, Some(*value)))) {
        at.0.push(step.into());
        diff(at, was.get(step).copied(), new, changed)?;
        at.0.pop();
    }
    Ok(())
}
