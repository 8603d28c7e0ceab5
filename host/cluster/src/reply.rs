//! What the API server sends. An object's `managedFields` are skipped, since nobody reads them and they are half of a pod.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

/// One page of a list.
#[derive(Deserialize)]
pub(crate) struct List {
    #[serde(default)]
    pub metadata: Value,
    pub items: Option<Vec<Object>>,
}

/// One line of a watch.
#[derive(Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "type")]
    pub kind: String,
    pub object: Object,
}

pub(crate) type Object = Fields<false>;

/// The fields of an object, or of its metadata.
pub(crate) struct Fields<const IS_METADATA: bool>(Map<String, Value>);

impl<const IS_METADATA: bool> From<Fields<IS_METADATA>> for Value {
    fn from(fields: Fields<IS_METADATA>) -> Self {
        Self::Object(fields.0)
    }
}

impl<'de, const IS_METADATA: bool> Deserialize<'de> for Fields<IS_METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Map::new()))
    }
}

impl<'de, const IS_METADATA: bool> Visitor<'de> for Fields<IS_METADATA> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match (IS_METADATA, name.as_str()) {
                (true, "managedFields") => _ = fields.next_value::<IgnoredAny>()?,
                (false, "metadata") => {
                    _ = self.0.insert(name, fields.next_value::<Option<Fields<true>>>()?.into())
                }
                _ => _ = self.0.insert(name, fields.next_value()?),
            }
        }
        Ok(self)
    }
}

#[test]
fn only_an_objects_own_managed_fields_are_left_out() {
    let rest = r#""managedFields": 1, "items": ["a"], "spec": {"metadata": {"managedFields": 2}}"#;
    let [sent, kept] = [r#", "managedFields": [{"manager": "m"}]"#, ""]
        .map(|managed| format!(r#"{{"metadata": {{"name": "a"{managed}}}, {rest}}}"#));
    let read = serde_json::from_str::<Object>(&sent).unwrap();
    assert_eq!(Value::from(read), serde_json::from_str::<Value>(&kept).unwrap());
}
