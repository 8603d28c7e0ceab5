//! Edits through typed values, which lose no field that their type doesn't know.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Pod, Result};

impl Pod<'_> {
    /// Changes the value at `path` as a `T`, such as a `k8s-openapi` type. Only what `change` changes is written.
    pub fn edit<T: Serialize + DeserializeOwned + Default>(
        &self,
        path: &str,
        change: impl FnOnce(&mut T),
    ) -> Result {
        let raw: Option<Value> = self.get(path)?;
        let mut typed = raw.clone().map(serde_json::from_value).transpose()?.unwrap_or_default();
        let before = serde_json::to_value(&typed)?;
        change(&mut typed);
        let after = serde_json::to_value(&typed)?;
        if after == before { Ok(()) } else { self.set(path, merge(&raw.unwrap_or_default(), &before, after)) }
    }
}

/// `after`, with what `raw` has and its typed form, `before`, lacks.
fn merge(raw: &Value, before: &Value, after: Value) -> Value {
    match (after, before) {
        (after, _) if after == *before && !raw.is_null() => raw.clone(),
        (Value::Object(fields), Value::Object(known)) => {
            let unknown =
                raw.as_object().into_iter().flatten().filter(|(name, _)| !known.contains_key(*name));
            let edited = fields.into_iter().map(|(name, value)| {
                let value = merge(&raw[&name], &before[&name], value);
                (name, value)
            });
            unknown.map(|(name, value)| (name.clone(), value.clone())).chain(edited).collect()
        }
        (Value::Array(items), Value::Array(known)) => {
            let name = |item: &Value| {
                ["mountPath", "devicePath", "name"].iter().find_map(|key| item.get(key)).cloned()
            };
            let origin = |index: usize, item: &Value| {
                let same = known.iter().position(|old| old == item);
                match name(item) {
                    Some(key) => {
                        same.or_else(|| known.iter().position(|old| name(old).as_ref() == Some(&key)))
                    }
                    None => same
                        .or(Some(index).filter(|_| known.get(index).is_some_and(|old| !items.contains(old)))),
                }
            };
            let merged = |(index, item): (usize, &Value)| {
                origin(index, item)
                    .map_or_else(|| item.clone(), |at| merge(&raw[at], &known[at], item.clone()))
            };
            items.iter().enumerate().map(merged).collect()
        }
        (after, _) => after,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::merge;

    #[test]
    fn unknown_fields_follow_their_item_through_moves_and_edits() {
        let raw = json!({"x": 1, "gone": 1, "named": [{"name": "a", "x": 2}, {"name": "b", "x": 3}], "plain": [{"k": 1, "x": 4}]});
        let before = json!({"gone": 1, "named": [{"name": "a"}, {"name": "b"}], "plain": [{"k": 1}]});
        let after = json!({"named": [{"name": "c"}, {"name": "b", "k": 1}], "plain": [{"k": 2}, {"k": 3}]});
        let expected = json!({"x": 1, "named": [{"name": "c"}, {"name": "b", "k": 1, "x": 3}], "plain": [{"k": 2, "x": 4}, {"k": 3}]});
        assert_eq!(merge(&raw, &before, after), expected);
    }
}
