//! The JSON Schemas of values that are written as text.

use super::{Name, PluginId, PoolId, Quantity, Schedule, Secret, SigningKey, TimeZone, WorkerId};

/// Stands for a duration or a size in a schema.
pub(crate) struct TextOrNumber;

/// Stands for variables in a schema.
pub(crate) struct MapOrList;

macro_rules! schemas {
    ($($($type:ty),+ => $schema:tt;)+) => {$($(
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )+)+};
}
pub(crate) use schemas;

schemas! {
    Name => {"type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"};
    PluginId, PoolId, Schedule, Secret, SigningKey, TimeZone => {"type": "string"};
    Quantity, TextOrNumber => {"type": ["string", "number"]};
    WorkerId => {"type": "string", "format": "uuid"};
    MapOrList => {"type": ["object", "array"]};
}
