//! Numbers and sizes that the API server would refuse without saying where they are, or who wrote them.

use serde_json::Value;

use super::Guard;
use crate::{
    containers::containers,
    draft::{
        Path,
        scalars::{FREE, WHOLE_NUMBERS},
        shape::CONTAINER_LISTS,
    },
    object::{fields, items},
    value::{InvalidValue, Quantity},
};

const SIZES: [&str; 2] = ["sizeLimit", "storage"];

pub(super) fn quantity(value: &Value) -> Result<Quantity, InvalidValue> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
}

/// What is wrong with the field `name`, or with the first of those below it.
fn flaw(name: &str, value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Object(_) if FREE.contains(&name) => None,
        Value::Object(_) => fields(value).find_map(|(name, value)| flaw(name, value)),
        Value::Array(_) => items(value).find_map(|item| flaw("", item)),
        _ if !value.is_i64() && WHOLE_NUMBERS.contains(&name) => {
            Some(format!("`{name}` takes a whole number in decimal, without quotes"))
        }
        _ if SIZES.contains(&name) => {
            quantity(value).and_then(|size| size.check_bytes()).err().map(|why| format!("`{name}`: {why}"))
        }
        _ => None,
    }
}

impl Guard<'_> {
    pub(super) fn values(&mut self) {
        let pod = self.draft.pod();

        for container in containers(pod) {
            flaw("", container.value).into_iter().for_each(|problem| self.report(container.path(), problem));
        }
        for (name, value) in
            fields(&pod["spec"]).filter(|(name, _)| !CONTAINER_LISTS.contains(&name.as_str()))
        {
            let mut check = |value, key: Option<&str>| {
                let path =
                    || key.map_or_else(|| Path::of(["spec", name]), |key| Path::of(["spec", name, key]));
                flaw(name, value).into_iter().for_each(|problem| self.report(path(), problem));
            };
            if name == "volumes" {
                items(value).for_each(|volume| check(volume, volume["name"].as_str()));
            } else {
                check(value, None);
            }
        }
    }
}
