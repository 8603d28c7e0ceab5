//! Merging JSON by the schema of a pod. In each function, `field` names where the values are.

use hodei_plugin_sdk::Value;

use crate::pod_schema::{atomic_refusal, is_atomic_object, is_map, merge_keys};

/// What tells `item` from the others in its list.
fn identity(item: &Value, keys: &[&str]) -> Vec<Value> {
    keys.iter()
        .map(|key| item.get(key).cloned().unwrap_or_else(|| (*key == "protocol").then_some("TCP").into()))
        .collect()
}

/// Merges an apply configuration into `target`, as server-side apply does.
pub fn apply(target: &mut Value, configuration: Value, field: &str) -> Result<(), String> {
    match configuration {
        Value::Object(_) if is_atomic_object(field) => Err(atomic_refusal(field)),
        Value::Object(fields) => {
            let mut merged = if let Value::Object(old) = target.take() { old } else { Default::default() };
            for (name, value) in fields {
                apply(
                    merged.entry(&name).or_insert(Value::Null),
                    value,
                    if is_map(field) { "" } else { &name },
                )?;
            }
            merged.retain(|_, value| !value.is_null());
            *target = merged.into();
            Ok(())
        }
        Value::Array(items) => {
            let old = if let Value::Array(old) = target.take() { old } else { Vec::new() };
            *target = apply_list(old, items, field)?.into();
            Ok(())
        }
        scalar => {
            *target = scalar;
            Ok(())
        }
    }
}

/// A new item goes before the next given one that exists, or else last. Existing items stay in their order, since
/// changing that would need a grant for the whole list.
fn apply_list(mut merged: Vec<Value>, given: Vec<Value>, field: &str) -> Result<Vec<Value>, String> {
    let keys = merge_keys(field).ok_or_else(|| atomic_refusal(field))?;
    let names: Vec<_> = given.iter().map(|item| identity(item, keys)).collect();
    if names.iter().flatten().any(Value::is_null) {
        return Err(format!("each item of `{field}` needs its `{}`", keys.join("` and `")));
    } else if (1..names.len()).any(|index| names[..index].contains(&names[index])) {
        return Err(format!("two items of `{field}` have the same `{}`", keys[0]));
    }
    let mut next = merged.len();
    for (item, name) in given.into_iter().zip(names).rev() {
        match merged.iter().rposition(|old| identity(old, keys) == name) {
            Some(index) => next = index,
            None => merged.insert(next, Value::Null),
        }
        apply(&mut merged[next], item, field)?;
    }
    Ok(merged)
}

/// `plain` with the changes from `before` to `after`, where `before` is `plain` with its defaults.
///
/// The defaults aren't the mutation's work, and writing them would need grants that it doesn't have.
pub fn carry_over(plain: Option<&Value>, before: Option<&Value>, after: Value, field: &str) -> Value {
    match (after, before, merge_keys(field)) {
        (after, Some(before), _) if after == *before => plain.cloned().unwrap_or_default(),
        (Value::Object(fields), Some(before @ Value::Object(_)), _) => {
            let carried = fields.into_iter().map(|(name, after)| {
                let value = carry_over(plain.and_then(|it| it.get(&name)), before.get(&name), after, &name);
                (name, value)
            });
            carried.filter(|(_, value)| !value.is_null()).collect()
        }
        (Value::Array(items), Some(Value::Array(before)), Some(keys)) => {
            let carried = items.into_iter().map(|after| {
                let is_same = |item: &Value| identity(item, keys) == identity(&after, keys);
                let index =
                    before.iter().position(|item| *item == after).or_else(|| before.iter().position(is_same));
                carry_over(
                    index.and_then(|index| plain?.get(index)),
                    index.map(|index| &before[index]),
                    after,
                    "",
                )
            });
            carried.collect()
        }
        (Value::Array(items), Some(Value::Array(before)), None) if field == "tolerations" => {
            let is_own = |item: &Value| plain.and_then(Value::as_array).is_some_and(|own| own.contains(item));
            items.into_iter().filter(|item| is_own(item) || !before.contains(item)).collect()
        }
        (after, ..) => after,
    }
}
