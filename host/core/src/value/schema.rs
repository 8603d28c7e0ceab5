//! The JSON Schemas of values that are written as text.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{Name, Quantity, SigningKey};
use crate::{
    config::PluginSource,
    draft::{ClusterGrant, WriteGrant},
    spec::Gpu,
};

/// Stands for a duration or a size in a schema.
pub(crate) struct TextOrNumber;

macro_rules! schemas {
    ($($($type:ty),+ => $schema:tt;)+) => {$($(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+)+};
}

schemas! {
    Name => {"type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"};
    ClusterGrant, PluginSource, SigningKey, WriteGrant => {"type": "string"};
    Quantity, TextOrNumber => {"type": ["string", "number"]};
    Gpu => {"type": ["integer", "object"]};
}
