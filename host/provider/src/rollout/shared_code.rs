//! Code that can't be fetched again, in a ConfigMap for each digest.

use std::{collections::HashSet, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::value::Digest;
use parking_lot::Mutex;
use serde_json::json;

use crate::leader::SharedState;

const KEY: &str = "plugin.wasm";
/// What a ConfigMap holds.
const MAX_SIZE: usize = (1 << 20) - KEY.len();

pub(crate) struct SharedCode {
    state: Arc<SharedState>,
    /// What this process has written, or found that it needn't or can't.
    kept: Mutex<HashSet<Digest>>,
    /// What histories needed when that was last looked at.
    needed: Mutex<HashSet<Digest>>,
}

fn suffix(digest: Digest) -> String {
    format!("code.{digest}")
}

impl SharedCode {
    pub(super) fn new(state: Arc<SharedState>, needed: HashSet<Digest>) -> Self {
        Self { state, kept: Mutex::default(), needed: Mutex::new(needed) }
    }

    pub async fn get(&self, digest: Digest) -> Result<Option<Vec<u8>>, ClusterError> {
        let object = self.state.read(&suffix(digest)).await?;
        let wasm = object["binaryData"][KEY].as_str().and_then(|text| STANDARD.decode(text).ok());
        Ok(wasm.filter(|wasm| Digest::of(wasm) == digest))
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.kept.lock().contains(&digest)
    }

    /// Keeps the code, if there is any and it fits.
    pub async fn put(&self, digest: Digest, wasm: Option<Vec<u8>>) -> Result<(), ClusterError> {
        if let Some(wasm) = wasm.filter(|wasm| wasm.len() <= MAX_SIZE) {
            let mut object = self.state.blank(&suffix(digest));
            (object["immutable"], object["binaryData"]) = (true.into(), json!({KEY: STANDARD.encode(wasm)}));
            self.state.write(&object).await?;
        }
        self.kept.lock().insert(digest);
        self.needed.lock().insert(digest);
        Ok(())
    }

    /// Notes what is `needed` now. A process that `leads` deletes what no longer is.
    pub async fn keep_only(&self, needed: HashSet<Digest>, leads: bool) -> Result<(), ClusterError> {
        self.kept.lock().retain(|digest| leads && needed.contains(digest));
        let unused: Vec<_> = self.needed.lock().difference(&needed).copied().filter(|_| leads).collect();
        for digest in unused {
            self.state.delete(&self.state.read(&suffix(digest)).await?).await?;
        }
        *self.needed.lock() = needed;
        Ok(())
    }
}
