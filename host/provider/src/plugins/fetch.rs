//! From a source to its code: a file, an upload, a ConfigMap, or an artifact in a registry.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::join_all;
use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    tenant::{Forest, Provenance},
    value::{Digest, OciRef, SigningKey},
};
use hodei_k8s_registry::{RegistryError, Session};
use hodei_k8s_sandbox::{StoreFolder, read_source};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::PluginHost;
use crate::{Name, Plugin, PluginSource, runtime::blocking};

/// What a source stands for. A registry's is kept in the store, as this, for when it is down.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fetched {
    pub code: Digest,
    /// The source, as exactly as it can be named.
    pub source: Option<String>,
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
pub(crate) struct Sources(Mutex<HashMap<Request, Once>>);

/// A source, the namespace of a ConfigMap, and the keys whose signatures matter.
type Request = (PluginSource, Option<Name>, Vec<SigningKey>);

impl Sources {
    /// Reads `source` for whoever wrote `document`, if they may have it read.
    pub async fn fetch(
        &self,
        host: &PluginHost,
        forest: &Forest,
        document: &Plugin,
        source: &PluginSource,
    ) -> Result<Fetched, String> {
        forest.may_read(document, source)?;
        let (namespace, keys) = match source {
            PluginSource::Oci(artifact) => (None, forest.keys_for(document, artifact.repository())?),
            PluginSource::ConfigMap { .. } => (document.namespace(), Vec::new()),
            _ => (None, Vec::new()),
        };
        let once = self.once((source.clone(), namespace.cloned(), keys.clone()));
        let fetch = async || match source {
            PluginSource::Oci(artifact) => {
                pull(host, artifact, &keys).await.map_err(|error| format!("{artifact}: {error}"))
            }
            PluginSource::ConfigMap { name, key, .. } => {
                let wasm =
                    config_map(host, namespace, name, key).await.map_err(|why| format!("{source}: {why}"))?;
                Ok(Fetched {
                    source: Some(source.to_string()),
                    ..read(host, PluginSource::Upload(wasm.into())).await?
                })
            }
            _ => read(host, source.clone()).await,
        };
        once.get_or_init(fetch).await.clone()
    }

    fn once(&self, request: Request) -> Once {
        self.0.lock().entry(request).or_default().clone()
    }

    /// The digest of each `.wasm` file that has been read. Unlike other sources, a file is read again by each load.
    pub fn code_files(&self) -> HashMap<PluginSource, Digest> {
        let all = self.0.lock();
        let files = all
            .iter()
            .filter(|((source, ..), _)| matches!(source, PluginSource::File(_) | PluginSource::Stock(_)));
        files
            .filter_map(|((source, ..), once)| Some((source.clone(), once.get()?.as_ref().ok()?.code)))
            .collect()
    }

    /// Whether the [`code_files`](Self::code_files) of an earlier load still have those digests.
    pub async fn still_has(&self, host: &PluginHost, code_files: HashMap<PluginSource, Digest>) -> bool {
        let is_same = async |(source, digest): (PluginSource, Digest)| {
            let once = self.once((source.clone(), None, Vec::new()));
            once.get_or_init(|| read(host, source)).await.as_ref().is_ok_and(|now| now.code == digest)
        };
        join_all(code_files.into_iter().map(is_same).collect::<Vec<_>>())
            .await
            .into_iter()
            .all(|is_same| is_same)
    }
}

async fn config_map(
    host: &PluginHost,
    namespace: Option<&Name>,
    name: &str,
    key: &str,
) -> Result<Vec<u8>, String> {
    let (cluster, namespace) =
        host.cluster.as_ref().zip(namespace).ok_or("there is no cluster to read it from")?;
    let found = cluster
        .get(&Collection::core("configmaps", namespace), name)
        .await
        .map_err(|error| error.to_string())?;
    let found = found.ok_or_else(|| format!("namespace {namespace} has no such ConfigMap"))?;
    let code = found["binaryData"][key].as_str().and_then(|text| STANDARD.decode(text).ok());
    code.ok_or_else(|| format!("its `binaryData` has no such key: make it with `kubectl create configmap {name} --from-file={key}`"))
}

async fn read(host: &PluginHost, source: PluginSource) -> Result<Fetched, String> {
    let provenance = match source {
        PluginSource::Stock(_) => Provenance::Stock,
        PluginSource::File(_) => Provenance::File,
        _ => Provenance::Upload,
    };
    let runtime = host.runtime.clone();
    blocking(move || {
        let wasm = read_source(&source, &runtime.settings).map_err(|error| error.to_string())?;
        Ok(Fetched {
            code: Digest::of(&wasm),
            source: Some(source.to_string()),
            provenance,
            wasm: Some(wasm),
            warning: None,
        })
    })
    .await
}

/// A pinned artifact that the store has needs no registry. A tag falls back on the store while its registry is down.
async fn pull(host: &PluginHost, artifact: &OciRef, keys: &[SigningKey]) -> Result<Fetched, RegistryError> {
    let name =
        Digest::of(keys.iter().fold(artifact.to_string(), |name, key| format!("{name}\n{key}"))).to_string();
    let (store, file) = (host.store.clone(), name.clone());
    let kept = blocking(move || {
        let kept: Fetched = serde_json::from_slice(&store.get(StoreFolder::References, &file)?).ok()?;
        Some(Fetched { wasm: Some(store.blob(kept.code)?.into()), ..kept })
    })
    .await;
    let is_signed_by_all = |kept: &&Fetched| matches!(&kept.provenance, Provenance::Registry { signed_by, .. } if signed_by == keys);
    if let Some(kept) = kept.as_ref().filter(is_signed_by_all).filter(|_| artifact.digest().is_some()) {
        return Ok(kept.clone());
    }
    let download = async {
        let _step = tracing::info_span!("step", what = %format_args!("Pulling {artifact}"));
        let session = Session::open(&host.runtime.settings.registry, artifact).await?;
        let manifest = session.resolve().await?;
        let signed_by = session.signers(manifest.digest, keys).await?;
        let wasm = match kept.as_ref().filter(|kept| kept.code == manifest.code) {
            Some(kept) => kept.wasm.clone(),
            None => Some(session.pull(&manifest, host.runtime.settings.sandbox.module_size).await?.into()),
        };
        let provenance = Provenance::Registry { repository: artifact.repository().to_owned(), signed_by };
        let source = Some(format!("oci://{}@sha256:{}", artifact.repository(), manifest.digest));
        Ok(Fetched { code: manifest.code, source, provenance, wasm, warning: None })
    };
    match (download.await, kept) {
        (Err(down @ RegistryError::Unreachable(_)), Some(kept)) => {
            Ok(Fetched { warning: Some(format!("{artifact}: {down}; using the copy in the store")), ..kept })
        }
        (Ok(fetched), _) => {
            let (store, record) = (host.store.clone(), serde_json::json!(fetched).to_string());
            let _ = blocking(move || store.put(StoreFolder::References, &name, record.as_bytes())).await;
            Ok(fetched)
        }
        (failed, _) => failed,
    }
}
