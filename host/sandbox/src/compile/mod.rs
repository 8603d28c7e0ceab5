//! From WebAssembly to native code: from the cache, in a child process, or here.

mod cache;
mod child;
mod estimate;

use std::{borrow::Cow, path::PathBuf, sync::Arc};

use hodei_k8s_core::{
    config::{KubernetesConfig, SandboxLimits},
    text,
    value::{Digest, duration},
};
use wasmtime::{Engine, component::Component};

use crate::{LoadError, Store, host::Runtime};
pub use child::{CHILD_COMMAND, serve_child};

const MAGIC: &[u8] = b"\0asm";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

/// Where plugins are compiled, and where the result is kept.
#[derive(Debug)]
pub struct Compiler {
    binary: Option<PathBuf>,
    store: Arc<Store>,
}

impl Compiler {
    /// As the provider's `compiler` says.
    pub fn new(provider: &KubernetesConfig, store: Arc<Store>) -> Self {
        Self { binary: provider.compiler.clone(), store }
    }

    /// The refusals that need no compiling.
    pub(crate) fn admit(
        &self,
        wasm: &[u8],
        is_foreign: bool,
        limits: &SandboxLimits,
    ) -> Result<(), LoadError> {
        if !wasm.starts_with(MAGIC) {
            Err(LoadError::NotAPlugin(
                "this isn't WebAssembly: name the .wasm file that the plugin's build left".into(),
            ))
        } else if wasm.len() > limits.module_size {
            Err(LoadError::TooLarge(limits.module_size))
        } else if is_foreign && self.binary.is_none() {
            Err(LoadError::NoCompiler)
        } else {
            Ok(())
        }
    }

    pub(crate) async fn compile(
        &self,
        runtime: &Runtime,
        digest: Digest,
        wasm: Arc<[u8]>,
    ) -> Result<Component, LoadError> {
        let (engine, store) = (runtime.engine.clone(), self.store.clone());
        let cached = blocking(move || {
            Ok(cache::get(&store, &engine, digest).and_then(|native| revive(&engine, &native).ok()))
        })
        .await?;
        if let Some(component) = cached {
            return Ok(component);
        }

        let (engine, limits) = (runtime.engine.clone(), &runtime.limits);
        let compiling = async {
            match &self.binary {
                Some(binary) => child::compile(binary, &wasm, limits).await,
                // Only the operator's own code gets here, since a thread can't be stopped or limited.
                None => {
                    let most = limits.compile_memory;
                    blocking(move || match estimate::memory(&wasm) {
                        needed if needed > most as u64 => Err(LoadError::Compile(format!(
                            "it might take more than `sandbox.compileMemory` ({most} bytes): set the provider's `compiler` to the hodei-k8s binary, which enforces that limit"
                        ))),
                        _ => precompile(&engine, &wasm).map_err(LoadError::NotAPlugin),
                    })
                    .await
                }
            }
        };
        let too_slow = |_| {
            LoadError::Compile(format!(
                "it took longer than `sandbox.compileTime` ({})",
                duration::print(limits.compile_time)
            ))
        };
        let native = tokio::time::timeout(limits.compile_time, compiling).await.map_err(too_slow)??;
        let (engine, store) = (runtime.engine.clone(), self.store.clone());
        blocking(move || {
            let component = revive(&engine, &native)?;
            cache::put(&store, &engine, digest, &native);
            Ok(component)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, LoadError> + Send + 'static,
) -> Result<T, LoadError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| LoadError::Compile(error.to_string()))?
}

/// `wasm` as a component: it is one, or a core module that wit-bindgen has described.
pub fn as_component(wasm: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    if !wasm.starts_with(CORE_MODULE) {
        return Ok(wasm.into());
    }
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(wasm);
    encoder
        .and_then(|mut encoder| encoder.encode())
        .map(Cow::Owned)
        .map_err(|error| text::message(&format!("{error:#}")))
}

fn precompile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>, String> {
    engine.precompile_component(&as_component(wasm)?).map_err(|error| text::message(&format!("{error:#}")))
}

#[expect(unsafe_code, reason = "wasmtime can't check native code")]
fn revive(engine: &Engine, native: &[u8]) -> Result<Component, LoadError> {
    // SAFETY: these bytes are what `precompile` made, here or in the operator's own binary. Those
    // from the cache have passed their checksum, in a folder that only this user can write.
    unsafe { Component::deserialize(engine, native) }
        .map_err(|error| LoadError::Compile(text::message(&format!("{error:#}"))))
}
