//! Signatures that `cosign sign --key` made, in the format of cosign 2 or of cosign 3.

use base64::{Engine, engine::general_purpose::STANDARD};
use hodei_k8s_core::{
    object::items,
    value::{Digest, SigningKey},
};
use oci_client::manifest::OCI_IMAGE_INDEX_MEDIA_TYPE;
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use serde_json::Value;

use crate::{
    RegistryError, Session,
    session::{MAX_MANIFEST, descriptor},
};

/// How many signatures of each format are looked at, newest first, and how large one may be.
const MAX_SIGNATURES: usize = 32;
const MAX_SIZE: usize = 256 << 10;
/// How many pages of a list of referrers are read.
const MAX_PAGES: usize = 20;
/// Part of the media type of cosign 3's signatures.
const BUNDLE: &str = "sigstore.bundle";

/// What was signed, and the signature.
type Signed = (Vec<u8>, Vec<u8>);

fn decode(text: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(text.as_str()?).ok()
}

/// cosign 2 signs a small document that names the manifest.
fn simple(payload: Vec<u8>, layer: &Value, manifest: Digest) -> Option<Signed> {
    let claim: Value = serde_json::from_slice(&payload).ok()?;
    let names_it = claim["critical"]["image"]["docker-manifest-digest"] == format!("sha256:{manifest}");
    Some((payload, decode(&layer["annotations"]["dev.cosignproject.cosign/signature"]).filter(|_| names_it)?))
}

/// cosign 3 signs an in-toto statement in a DSSE envelope. Other attestations by the key approve nothing.
fn bundled(bundle: &[u8], manifest: Digest) -> Option<Signed> {
    let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
    let (kind, payload) = (envelope["payloadType"].as_str()?, decode(&envelope["payload"])?);
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let names_it = statement["predicateType"] == "https://sigstore.dev/cosign/sign/v1"
        && items(&statement["subject"]).any(|subject| subject["digest"]["sha256"] == manifest.to_string());
    let signed = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).into_bytes(), payload].concat();
    Some((signed, decode(&envelope["signatures"][0]["sig"]).filter(|_| names_it)?))
}

/// Bundles first, then the rest: a referrer's type can't be relied on where the registry has no referrers API.
fn likeliest_signatures(referrers: &Value) -> Vec<Digest> {
    let mut newest: Vec<_> = referrers.as_array().into_iter().flatten().rev().collect();
    newest.sort_by_key(|entry| !entry["artifactType"].as_str().is_some_and(|kind| kind.contains(BUNDLE)));
    newest.into_iter().filter_map(descriptor).map(|(digest, _)| digest).take(MAX_SIGNATURES).collect()
}

impl Session {
    /// Those of `keys` that have signed the manifest. No transparency log is consulted.
    pub async fn signers(
        &self,
        manifest: Digest,
        keys: &[SigningKey],
    ) -> Result<Vec<SigningKey>, RegistryError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for (layer, payload) in
            self.small_layers(None, &format!("sha256-{manifest}.sig"), "cosign.simplesigning").await?
        {
            found.extend(simple(payload, &layer, manifest));
        }
        let referrers = match self.referrers(manifest).await {
            Err(down @ RegistryError::Unreachable(_)) if found.is_empty() => return Err(down),
            referrers => referrers.unwrap_or_default(),
        };
        for digest in likeliest_signatures(&referrers) {
            let layers = self.small_layers(Some(digest), "", BUNDLE).await?;
            found.extend(layers.iter().filter_map(|(_, bundle)| bundled(bundle, manifest)));
        }
        let has_signed = |key: &&SigningKey| {
            let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key.point());
            found.iter().any(|(message, signature)| key.verify(message, signature).is_ok())
        };
        Ok(keys.iter().filter(has_signed).cloned().collect())
    }

    /// The descriptors of what is attached to the manifest: from the referrers API, or else from the tag that stands in for it.
    async fn referrers(&self, manifest: Digest) -> Result<Value, RegistryError> {
        let listed = self.listed_referrers(manifest).await?;
        if !listed.is_empty() {
            return Ok(listed.into());
        }
        Ok(self.manifest(None, &format!("sha256-{manifest}")).await?.0["manifests"].clone())
    }

    async fn listed_referrers(&self, manifest: Digest) -> Result<Vec<Value>, RegistryError> {
        let (mut all, mut next) = (Vec::new(), Some(format!("referrers/sha256:{manifest}")));
        for _ in 0..MAX_PAGES {
            let Some(path) = next else { break };
            let json;
            (json, next) = match self
                .in_time(self.downloads.page(&path, OCI_IMAGE_INDEX_MEDIA_TYPE, MAX_MANIFEST))
                .await
            {
                Ok(page) => page,
                Err(down @ RegistryError::Unreachable(_)) => return Err(down),
                // Registries without that API refuse in many ways.
                Err(_) => break,
            };
            let index: Value = json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
            all.extend(items(&index["manifests"]).filter(|entry| descriptor(entry).is_some()).cloned());
        }
        Ok(all)
    }

    /// Each layer of this `kind` in a manifest that may not exist, with its content.
    async fn small_layers(
        &self,
        digest: Option<Digest>,
        tag: &str,
        kind: &str,
    ) -> Result<Vec<(Value, Vec<u8>)>, RegistryError> {
        let manifest = match self.manifest(digest, tag).await {
            Err(RegistryError::NotFound) => Value::Null,
            found => found?.0,
        };
        let mut layers = Vec::new();
        for layer in
            manifest["layers"].as_array().map_or(&[][..], Vec::as_slice).iter().rev().take(MAX_SIGNATURES)
        {
            let is_of_kind = layer["mediaType"].as_str().is_some_and(|text| text.contains(kind));
            if let Some((digest, size)) =
                descriptor(layer).filter(|(_, size)| is_of_kind && *size <= MAX_SIZE)
            {
                layers.push((layer.clone(), self.blob(digest, size).await?));
            }
        }
        Ok(layers)
    }
}

#[test]
fn other_attachments_crowd_out_no_signature() {
    let entry = |kind: &str| serde_json::json!({"artifactType": kind, "digest": format!("sha256:{}", Digest::of(kind)), "size": 1});
    let signature = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let referrers = std::iter::once(signature).chain(["application/spdx+json"; 40]).map(entry).collect();
    assert_eq!(likeliest_signatures(&referrers)[0], Digest::of(signature));
}

#[tokio::test]
async fn referrers_are_read_past_the_first_page_but_only_within_the_repository() {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let artifact = format!("oci://{}/acme/patch:1", listener.local_addr().unwrap()).parse().unwrap();
    std::thread::spawn(move || {
        let links = [
            "/v2/acme/patch/referrers/a?page=2",
            "?page=3",
            "/v2/acme/patch/../other/referrers/a",
            "?page=5",
        ];
        for (stream, link) in listener.incoming().flatten().zip(links) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let index = serde_json::json!({"manifests": [{"digest": format!("sha256:{}", Digest::of(link)), "size": 1}]});
            let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nLink: <{link}>; rel=\"next\"");
            write!(&stream, "{head}\r\n\r\n{index}").unwrap();
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let docker_config = folder.path().join("config.json");
    std::fs::write(&docker_config, "{}").unwrap();
    let settings = serde_json::from_value(serde_json::json!({"dockerConfig": docker_config})).unwrap();
    let session = Session::open(&settings, &artifact).await.unwrap();
    assert_eq!(items(&session.referrers(Digest::of("")).await.unwrap()).count(), 3);
}
