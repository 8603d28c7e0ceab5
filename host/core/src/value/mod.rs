//! Small values that are valid if they exist.

mod address;
mod digest;
pub mod duration;
mod ids;
mod image;
pub mod label;
mod name;
mod oci;
mod quantity;
mod schedule;
mod schema;
mod secret;

pub(crate) use address::ServerAddress;
pub use digest::Digest;
pub use ids::{PluginId, PoolId};
pub use image::ImageRef;
pub use name::{Name, PREFIX, ProviderId, WorkerId};
pub use oci::{OciRef, SigningKey};
pub use quantity::Quantity;
pub use schedule::{Schedule, TimeZone};
pub(crate) use schema::{MapOrList, TextOrNumber, schemas};
pub use secret::Secret;

/// A text that isn't a valid value of its type. The message says how to fix it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub(crate) String);

/// Serializes a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Reads a text or a bare number as text, since `cpu: 1` is a number in YAML and JSON.
pub(crate) fn text_or_number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    use serde::Deserialize;
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => Ok(text),
        serde_json::Value::Number(number) => Ok(number.to_string()),
        _ => Err(serde::de::Error::custom("expected a number, with or without a unit")),
    }
}
