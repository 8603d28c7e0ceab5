use std::{fmt, str::FromStr};

use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{InvalidValue, serde_as_text};

/// A SHA-256 digest. It prints as hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of a JSON value, whatever the order of its keys.
    pub fn of_json(mut value: Value) -> Self {
        // Keys keep their insertion order if any crate in the build asks `serde_json` for that.
        value.sort_all_objects();
        Self::of(serde_json::to_vec(&value).unwrap_or_default())
    }

    /// The raw digest.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The first twelve hexadecimal digits: enough to tell revisions apart.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Digest {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        hex::FromHex::from_hex(text)
            .map(Self)
            .map_err(|_| InvalidValue("a digest is 64 hexadecimal digits".into()))
    }
}

serde_as_text!(Digest);
