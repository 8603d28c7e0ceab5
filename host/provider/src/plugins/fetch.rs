//! From a source to its code: a file, an upload, or an artifact in a registry.

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_core::{
    rollout::Provenance,
    tenant::Forest,
    value::{Digest, OciRef, SigningKey},
};
use hodei_k8s_registry::{RegistryError, Session};
use hodei_k8s_sandbox::{Shelf, read_source};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::Host;
use crate::{Plugin, PluginSource, blocking::blocking};

/// What a source stands for. A registry's is kept in the store, as this, for when it is down.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fetched {
    pub code: Digest,
    pub provenance: Provenance,
    /// Unless it is in the store.
    #[serde(skip)]
    pub wasm: Option<Arc<[u8]>>,
    /// Why this may be out of date.
    #[serde(skip)]
    pub warning: Option<String>,
}

type Once = Arc<OnceCell<Result<Fetched, String>>>;

/// The sources of one load. Each is read once, however many plugins name it.
#[derive(Default)]
pub(super) struct Sources(Mutex<HashMap<(PluginSource, Vec<SigningKey>), Once>>);

impl Sources {
    pub async fn fetch(&self, host: &Host, forest: &Forest, document: &Plugin) -> Result<Fetched, String> {
        let (source, keys) = match &document.source {
            PluginSource::Oci(artifact) => {
                (Some(artifact), forest.keys_for(document, artifact.repository())?)
            }
            _ => (None, Vec::new()),
        };
        let once = self.0.lock().entry((document.source.clone(), keys.clone())).or_default().clone();
        let fetch = async || match source {
            Some(artifact) => {
                pull(host, artifact, &keys).await.map_err(|error| format!("{artifact}: {error}"))
            }
            None => read(host, document.source.clone()).await,
        };
        once.get_or_init(fetch).await.clone()
    }
}

async fn read(host: &Host, source: PluginSource) -> Result<Fetched, String> {
    let provenance = match source {
        PluginSource::Stock(_) => Provenance::Stock,
        PluginSource::File(_) => Provenance::File,
        _ => Provenance::Upload,
    };
    let provider = host.provider.clone();
    blocking(move || {
        let wasm = read_source(&source, &provider).map_err(|error| error.to_string())?;
        Ok(Fetched { code: Digest::of(&wasm), provenance, wasm: Some(wasm), warning: None })
    })
    .await
}

/// A pinned artifact that the store has needs no registry. A tag falls back on the store while its registry is down.
async fn pull(host: &Host, artifact: &OciRef, keys: &[SigningKey]) -> Result<Fetched, RegistryError> {
    let name =
        Digest::of(keys.iter().fold(artifact.to_string(), |name, key| format!("{name}\n{key}"))).to_string();
    let (store, file) = (host.store.clone(), name.clone());
    let kept = blocking(move || {
        let kept: Fetched = serde_json::from_slice(&store.get(Shelf::References, &file)?).ok()?;
        Some(Fetched { wasm: Some(store.blob(kept.code)?.into()), ..kept })
    })
    .await;
    let is_signed_by_all = |kept: &&Fetched| matches!(&kept.provenance, Provenance::Registry { signed_by, .. } if signed_by == keys);
    if let Some(kept) = kept.as_ref().filter(is_signed_by_all).filter(|_| artifact.digest().is_some()) {
        return Ok(kept.clone());
    }
    let download = async {
        let session = Session::open(&host.provider.registry, artifact).await?;
        let manifest = session.resolve().await?;
        let signed_by = session.signers(manifest.digest, keys).await?;
        let wasm = match kept.as_ref().filter(|kept| kept.code == manifest.code) {
            Some(kept) => kept.wasm.clone(),
            None => Some(session.pull(&manifest, host.provider.sandbox.module_size).await?.into()),
        };
        let provenance = Provenance::Registry { repository: artifact.repository().to_owned(), signed_by };
        Ok(Fetched { code: manifest.code, provenance, wasm, warning: None })
    };
    match (download.await, kept) {
        (Err(down @ RegistryError::Unreachable(_)), Some(kept)) => {
            Ok(Fetched { warning: Some(format!("{artifact}: {down}; using the copy in the store")), ..kept })
        }
        (Ok(fetched), _) => {
            let (store, record) = (host.store.clone(), serde_json::json!(fetched).to_string());
            let _ = blocking(move || store.put(Shelf::References, &name, record.as_bytes())).await;
            Ok(fetched)
        }
        (failed, _) => failed,
    }
}
