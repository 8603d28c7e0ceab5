//! What a draft of another tool's pod needs that one of a request doesn't.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Path, scalars, shape::Shape};

/// The names in a pod that the cluster chose, and not its creator. They pass the guard. It is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusterChoices {
    /// The cluster's default class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    /// Those of its service account.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pull_secrets: Vec<String>,
}

/// Makes sure that `pod` has a pod's shape, or says where it doesn't. Unlike a plugin's edit, it may repeat a key.
pub(crate) fn check_shape(pod: &mut Value, depth: usize) -> Result<(), (Path, &'static str)> {
    let mut at = Path::default();
    check(pod, (&mut at, Shape::at(&[])), depth).map_err(|why| (at, why))?;
    scalars::conform(&Path::default(), pod);
    Ok(())
}

/// After an error, `at` is its place.
fn check(value: &mut Value, (at, shape): (&mut Path, &Shape), depth_left: usize) -> Result<(), &'static str> {
    let below = depth_left.checked_sub(1).ok_or("it is nested deeper than `sandbox.depth`");
    match (&mut *value, shape) {
        (Value::String(_), Shape::Text) => {}
        (Value::Number(_) | Value::Bool(_), Shape::Text) => *value = value.to_string().into(),
        (_, Shape::Text) => return Err("give text, and not a list or an object"),
        (Value::Array(items), Shape::Keyed { key, item: shape }) => {
            for item in items {
                let name = item.as_object().ok_or("each item of this list is an object")?.get(*key);
                at.0.push(name.and_then(Value::as_str).unwrap_or_default().into());
                check(item, (at, shape), below?)?;
                at.0.pop();
            }
        }
        (Value::Array(items), Shape::List(_) | Shape::Any | Shape::Unknown) => {
            let shape = if let Shape::List(item) = shape { item } else { &Shape::Any };
            items.iter_mut().try_for_each(|item| check(item, (at, shape), below?))?;
        }
        (_, Shape::Keyed { .. } | Shape::List(_)) => return Err("give a list"),
        (Value::Object(fields), _) => {
            fields.retain(|_, value| !value.is_null());
            for (name, value) in fields {
                at.0.push(name.into());
                check(value, (at, shape.child(name)), below?)?;
                at.0.pop();
            }
        }
        (_, Shape::Map | Shape::Object { .. }) => return Err("give an object"),
        (_, Shape::Any | Shape::Unknown) => {}
    }
    Ok(())
}
