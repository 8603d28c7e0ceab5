//! A sandbox for one `.wasm` file that no Plugin document names.

use std::{path::Path, sync::Arc};

use hodei_k8s::{KubernetesConfig, Name, PluginSource};
use hodei_k8s_sandbox::{Code, Compiler, Sandbox, Store, read_source};

use crate::failure::{Failure, Result};

pub struct Workbench<'a> {
    provider: &'a KubernetesConfig,
    sandbox: Sandbox,
}

impl<'a> Workbench<'a> {
    pub fn new(provider: &'a KubernetesConfig) -> Result<Self> {
        let sandbox =
            Sandbox::new(provider.sandbox.clone(), Compiler::new(provider, Store::open(provider).into()));
        Ok(Self { provider, sandbox: sandbox.map_err(|error| Failure::said(error.to_string()))? })
    }

    /// The file's bytes and its code, if it is a plugin.
    pub async fn load(&self, file: &Path) -> Result<(Arc<[u8]>, Arc<Code>)> {
        let wasm = read_source(&PluginSource::File(file.into()), self.provider);
        let wasm = wasm.map_err(|error| Failure::said(error.to_string()))?;
        let code = self.sandbox.load(&Name::default(), wasm.clone(), true).await;
        Ok((wasm, code.map_err(|error| Failure::said(format!("{}: {error}", file.display())))?))
    }
}
