//! Finds and reads a plugin's `.wasm` file.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use hodei_k8s_core::{
    config::{KubernetesConfig, PluginSource},
    text::suggest,
    value::Name,
};

use crate::LoadError;

/// The file that `source` stands for, if it is one. This blocks.
pub fn locate(source: &PluginSource, provider: &KubernetesConfig) -> Result<Option<PathBuf>, LoadError> {
    match source {
        PluginSource::Stock(name) => find_stock(name, provider.stock_dir.clone()).map(Some),
        PluginSource::File(path) => Ok(Some(path.clone())),
        _ => Ok(None),
    }
}

/// The bytes of a source on this machine. This blocks.
pub fn read_source(source: &PluginSource, provider: &KubernetesConfig) -> Result<Arc<[u8]>, LoadError> {
    if let PluginSource::Upload(wasm) = source {
        return Ok(wasm.clone());
    }
    let path =
        locate(source, provider)?.ok_or_else(|| LoadError::NotAPlugin(format!("{source} isn't a file")))?;
    // One byte past the limit is enough for the loader to refuse it.
    read(&path, provider.sandbox.module_size as u64 + 1)
        .map(Arc::from)
        .map_err(|error| LoadError::Unreadable { path, error })
}

fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let path = path.canonicalize()?;
    let not_a_file = || io::Error::other("it isn't a file");
    let (folder, name) = path.parent().zip(path.file_name()).ok_or_else(not_a_file)?;
    let folder = Dir::open_ambient_dir(folder, ambient_authority())?;
    // Opening a pipe or a device could block for ever.
    if !folder.metadata(name)?.is_file() {
        return Err(not_a_file());
    }
    let mut wasm = Vec::new();
    folder.open(name)?.take(limit).read_to_end(&mut wasm)?;
    Ok(wasm)
}

fn find_stock(name: &Name, configured: Option<PathBuf>) -> Result<PathBuf, LoadError> {
    let variable =
        std::env::var_os("HODEI_K8S_STOCK_DIR").filter(|value| !value.is_empty()).map(PathBuf::from);
    let beside =
        std::env::current_exe().ok().and_then(|exe| Some(exe.canonicalize().ok()?.parent()?.join("plugins")));
    let folders: Vec<PathBuf> = [configured, variable, beside].into_iter().flatten().collect();
    if let Some(path) =
        folders.iter().map(|folder| folder.join(format!("{name}.wasm"))).find(|path| path.exists())
    {
        return Ok(path);
    }
    let entries = folders
        .iter()
        .filter_map(|folder| Dir::open_ambient_dir(folder, ambient_authority()).ok()?.entries().ok());
    let files = entries.flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut known: Vec<String> =
        files.filter_map(|file| Some(file.strip_suffix(".wasm")?.to_owned())).collect();
    known.sort();
    Err(LoadError::NoSuchStock(if known.is_empty() {
        let folders: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
        format!(
            "there are no stock plugins in {}: `./x build` in a checkout of hodei-k8s leaves them in \
             target/release/plugins; name that folder in `stockDir` or HODEI_K8S_STOCK_DIR",
            folders.join(" or ")
        )
    } else {
        format!(
            "there is no stock plugin `{name}`; {}",
            suggest(name.as_str(), known.iter().map(String::as_str))
        )
    }))
}
