//! Where a plugin is in a registry, and whose signature it needs.

use p256::{PublicKey, pkcs8::DecodePublicKey};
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

    /// The digest of its manifest, if it is pinned to one.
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
pub struct SigningKey {
    der: Vec<u8>,
    point: Box<[u8]>,
}

impl SigningKey {
    /// The point on the curve, uncompressed, as in SEC 1.
    pub fn point(&self) -> &[u8] {
        &self.point
    }
}

impl FromStr for SigningKey {
    type Err = InvalidValue;

    /// The error doesn't quote `text`, which may be the private key.
    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        // p256's own PEM reader insists on lines of 64 characters, which folded YAML and the store don't have.
        let key = pem::parse(text).ok().and_then(|pem| {
            let point = PublicKey::from_public_key_der(pem.contents()).ok()?.to_sec1_bytes();
            Some(Self { der: pem.into_contents(), point })
        });
        key.ok_or_else(|| {
            InvalidValue("this isn't an ECDSA P-256 public key: paste the whole text of cosign.pub".into())
        })
    }
}

impl fmt::Display for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----", STANDARD.encode(&self.der))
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
