//! Reads a configuration from a file or a folder.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use hodei_k8s_core::{
    config::{ConfigErrors, read_documents, salvage_documents, unreadable_plugins},
    yaml::{self, MAX_FILE},
};

use crate::{Configuration, ProviderError};

/// Reads the Provider, Tenant, Plugin and WorkerPool documents in a file, or in a folder and its subfolders.
///
/// In a folder, only `.yaml`, `.yml` and `.json` files that aren't hidden count. The `HODEI_K8S_*`
/// variables override the Provider document. This blocks.
pub fn load(path: impl AsRef<Path>) -> Result<Configuration, ProviderError> {
    let (mut config, mut problems) = (Configuration::default(), ConfigErrors::default());
    for file in files_at(path.as_ref())? {
        match read_file(&file).and_then(|bytes| read_documents(&mut config, &file, &bytes)) {
            Ok(notes) => notes.iter().for_each(|note| tracing::info!("{note}")),
            Err(errors) => problems.add(errors),
        }
    }
    problems.add(unreadable_plugins(&config));
    problems.check()?;
    config.provider =
        config.provider.with_variables(|name| std::env::var(name).ok()).map_err(ConfigErrors::new)?;
    Ok(config)
}

/// What is wrong with the files at `path` and, unless some of it can't be parsed, the rest to find more in.
pub(crate) fn salvage(path: &Path) -> (ConfigErrors, Option<Configuration>) {
    let (mut config, mut problems, mut is_whole) = (Configuration::default(), ConfigErrors::default(), true);
    for file in files_at(path).unwrap_or_default() {
        let read = read_file(&file).map(|bytes| salvage_documents(&mut config, &file, &bytes));
        let (own, is_all) = read.unwrap_or_else(|errors| (errors, false));
        problems.add(own);
        is_whole &= is_all;
    }
    let overridden = config.provider.clone().with_variables(|name| std::env::var(name).ok());
    config.provider = overridden.unwrap_or(config.provider);
    (problems, is_whole.then_some(config))
}

const MAX_DEPTH: usize = 8;
const MAX_ENTRIES: usize = 100_000;
const MAX_BYTES: u64 = 256 << 20;

fn unreadable(path: &Path, why: impl std::fmt::Display) -> ConfigErrors {
    ConfigErrors::new(format_args!("can't read {}: {why}", path.display()))
}

pub(super) fn read_file(file: &Path) -> Result<Vec<u8>, ConfigErrors> {
    let mut bytes = Vec::new();
    // One byte past the limit is enough for the parser to refuse it.
    let read = fs::File::open(file).and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| unreadable(file, error))
}

/// `path` itself, or the configuration files in it, in order.
pub(super) fn files_at(path: &Path) -> Result<Vec<PathBuf>, ConfigErrors> {
    walk(path, |_| ())
}

/// The same. `note_folder` is told of each subfolder.
pub(super) fn walk(path: &Path, mut note_folder: impl FnMut(&Path)) -> Result<Vec<PathBuf>, ConfigErrors> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut files, mut bytes, mut count) = (Vec::new(), 0, 0);
    // Links are followed here, because walkdir would open a hidden one before its name could be checked.
    let mut roots = vec![(path.to_owned(), 0)];
    while let Some((root, root_depth)) = roots.pop() {
        let entries = walkdir::WalkDir::new(root).min_depth(1).into_iter();
        for entry in entries.filter_entry(|entry| !yaml::is_hidden(entry.file_name())) {
            let entry = entry.map_err(|error| unreadable(path, error))?;
            let (is_folder, depth) = (entry.path().is_dir(), root_depth + entry.depth());
            if is_folder {
                note_folder(entry.path());
            }
            if is_folder && depth >= MAX_DEPTH {
                return Err(unreadable(path, "folders nest more than 8 deep"));
            } else if is_folder && entry.path_is_symlink() {
                roots.push((entry.into_path(), depth));
            } else if !is_folder && yaml::is_document_file(entry.file_name()) {
                bytes += fs::metadata(entry.path()).map_or(0, |metadata| metadata.len().min(MAX_FILE as u64));
                files.push(entry.into_path());
            }
            count += 1;
            if count > MAX_ENTRIES || bytes > MAX_BYTES {
                return Err(unreadable(
                    path,
                    "it holds over 100,000 entries, or 256 MiB of documents: name a narrower folder",
                ));
            }
        }
    }
    files.sort();
    if files.is_empty() {
        Err(unreadable(path, "the folder has no .yaml, .yml or .json file"))
    } else {
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_unless_they_are_hidden() {
        let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let at = |name: &str| folder.path().join(name);
        fs::write(at("a.yaml"), "").unwrap();
        fs::write(elsewhere.path().join("b.yaml"), "").unwrap();
        symlink(elsewhere.path(), at("linked")).unwrap();
        symlink(".", at(".current")).unwrap();
        symlink("nowhere", at(".#a.yaml")).unwrap();
        assert_eq!(files_at(folder.path()).unwrap(), [at("a.yaml"), at("linked/b.yaml")]);

        symlink(".", at("again")).unwrap();
        assert!(files_at(folder.path()).unwrap_err().to_string().contains("nest more than 8 deep"));
    }
}
