//! Where a plugin is in a registry, and whose signature it needs.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Digest, ImageRef, InvalidValue, serde_as_text};
use crate::text::quoted;

/// An artifact in a registry: `oci://HOST/NAME:TAG` or `oci://HOST/NAME@sha256:…`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct OciRef {
    repository: String,
    tag: String,
    digest: Option<Digest>,
}

impl OciRef {
    /// `HOST/NAME`.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The tag, which a digest overrides.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    #[doc(hidden)]
    pub fn digest(&self) -> Option<Digest> {
        self.digest
    }
}

impl FromStr for OciRef {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let read = || {
            let rest = text.strip_prefix("oci://")?;
            let host = rest.split_once('/')?.0;
            let image: ImageRef =
                rest.parse().ok().filter(|_| host == "localhost" || host.contains(['.', ':']))?;
            let digest = match &image.digest {
                Some(digest) => Some(digest.strip_prefix("sha256:")?.parse().ok()?),
                None => None,
            };
            Some(Self {
                repository: image.repository,
                tag: image.tag.unwrap_or_else(|| "latest".into()),
                digest,
            })
        };
        read().ok_or_else(|| {
            InvalidValue(format!(
                "{} isn't a reference: write oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:DIGEST, the name in lower case",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for OciRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.digest {
            Some(digest) => write!(f, "oci://{}@sha256:{digest}", self.repository),
            None => write!(f, "oci://{}:{}", self.repository, self.tag),
        }
    }
}

/// A cosign public key: ECDSA on P-256, as PEM.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SigningKey(Vec<u8>);

/// The DER that precedes the point in every such key.
const P256: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\0";
const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";

impl SigningKey {
    #[doc(hidden)]
    pub fn point(&self) -> &[u8] {
        &self.0[P256.len()..]
    }
}

impl FromStr for SigningKey {
    type Err = InvalidValue;

    /// The error doesn't quote `text`, which may be the private key.
    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let body = text.trim().strip_prefix(BEGIN).and_then(|rest| rest.strip_suffix(END));
        let der = body.and_then(|body| STANDARD.decode(body.split_whitespace().collect::<String>()).ok());
        der.filter(|der| der.starts_with(P256) && der.len() == P256.len() + 65).map(Self).ok_or_else(|| {
            InvalidValue("this isn't an ECDSA P-256 public key: paste the whole text of cosign.pub".into())
        })
    }
}

impl fmt::Display for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{BEGIN}\n{}\n{END}", STANDARD.encode(&self.0))
    }
}

serde_as_text!(SigningKey);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_names_its_host_and_a_digest_overrides_its_tag() {
        let pinned = format!("oci://a.example/b@sha256:{}", "0".repeat(64));
        for (text, normal) in [
            ("oci://localhost:5000/a/b", "oci://localhost:5000/a/b:latest"),
            (&pinned.replace('@', ":1@"), &pinned),
        ] {
            assert_eq!(text.parse::<OciRef>().unwrap().to_string(), normal);
        }
        for text in
            ["oci://team/name", "oci://a.example/B", "oci://a.example/b@sha256:00", "a.example/b", "oci://"]
        {
            assert!(text.parse::<OciRef>().is_err(), "{text}");
        }
    }
}
