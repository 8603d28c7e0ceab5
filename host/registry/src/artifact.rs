//! The layout of a WebAssembly artifact: one `application/wasm` layer, and a config that describes it.

use hodei_k8s_core::{object::items, value::Digest};
use oci_client::{
    client::{Config, ImageLayer},
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest},
};
use serde_json::{Value, json};

use crate::{RegistryError, Session, session::descriptor};

const LAYER: &str = "application/wasm";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const TITLE: &str = "org.opencontainers.image.title";

/// What an artifact's manifest says.
#[derive(Debug, Clone, Copy)]
pub struct Manifest {
    /// Its own digest, which pins and signatures name.
    pub digest: Digest,
    /// The digest of the `.wasm` file.
    pub code: Digest,
    /// That file's size.
    pub size: usize,
}

/// Older tools have media types of their own, and plain `oras push` only the file's name.
fn is_wasm(layer: &&Value) -> bool {
    [&layer["mediaType"], &layer["annotations"][TITLE]]
        .iter()
        .any(|text| text.as_str().is_some_and(|t| t.ends_with("wasm")))
}

impl Session {
    /// Fetches the artifact's manifest, and checks it against any pin.
    pub async fn resolve(&self) -> Result<Manifest, RegistryError> {
        let (manifest, digest) = self.manifest(self.artifact.digest(), self.artifact.tag()).await?;
        match items(&manifest["layers"]).filter(is_wasm).map(descriptor).collect::<Vec<_>>()[..] {
            [Some((code, size))] => Ok(Manifest { digest, code, size }),
            _ => Err(RegistryError::Other(format!(
                "it isn't an artifact with one {LAYER} layer: push it with `hodei-k8s plugin push`"
            ))),
        }
    }

    /// Fetches the `.wasm` file, and checks it against its digest.
    pub async fn pull(&self, manifest: &Manifest, limit: usize) -> Result<Vec<u8>, RegistryError> {
        if manifest.size > limit {
            return Err(RegistryError::Other(format!(
                "it is larger than `sandbox.moduleSize` ({limit} bytes)"
            )));
        }
        self.blob(manifest.code, manifest.size).await
    }
}

/// Pushes a component, and returns its manifest's digest. The same file always gives the same digest.
pub async fn push(
    session: &Session,
    component: Vec<u8>,
    interfaces: [Vec<String>; 2],
) -> Result<Digest, RegistryError> {
    let name = session.artifact.repository().rsplit('/').next().unwrap_or_default();
    let layer =
        ImageLayer::new(component, LAYER.into(), Some([(TITLE.into(), format!("{name}.wasm"))].into()));
    let [imports, exports] = interfaces;
    let config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.sha256_digest()],
        "component": {"imports": imports, "exports": exports},
    });
    let (layers, config) = ([layer], Config::new(config.to_string(), CONFIG.into(), None));
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
        ..OciImageManifest::build(&layers, &config, None)
    };
    let reference = session.tagged();
    session
        .in_time(session.client.push(&reference, &layers, config, &session.downloads.auth, Some(manifest)))
        .await?;
    let pushed = session.resolve().await?;
    let is_ours = format!("sha256:{}", pushed.code) == layers[0].sha256_digest();
    is_ours
        .then_some(pushed.digest)
        .ok_or_else(|| RegistryError::Other("someone else moved the tag meanwhile".into()))
}
