//! Environment variables in files: a map, or Kubernetes' list of names and values.

use std::{fmt, marker::PhantomData};

use indexmap::IndexMap;
use serde::{
    Deserialize, Deserializer, Serializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};

use crate::object::names::TOKEN_VAR;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "`{name: NAME, value: VALUE}`")]
struct Variable {
    name: String,
    #[serde(default)]
    value: String,
}

struct Variables<V>(PhantomData<V>);

impl<'de, V: From<String>> Visitor<'de> for Variables<V> {
    type Value = IndexMap<String, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map such as {NAME: value}")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(IndexMap::new())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut variables = IndexMap::new();
        while let Some((name, value)) = entries.next_entry::<String, String>()? {
            variables.insert(name, value.into());
        }
        Ok(variables)
    }

    /// As in Kubernetes, the last of two variables with one name wins.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut variables = IndexMap::new();
        while let Some(Variable { name, value }) = items.next_element()? {
            variables.insert(name, value.into());
        }
        Ok(variables)
    }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>, V: From<String>>(
    deserializer: D,
) -> Result<IndexMap<String, V>, D::Error> {
    deserializer.deserialize_any(Variables(PhantomData))
}

pub(super) fn without_token<S: Serializer>(
    variables: &IndexMap<String, String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(variables.iter().filter(|(name, _)| *name != TOKEN_VAR))
}
