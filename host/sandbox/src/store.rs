//! The plugin store: a private folder, in which every file appears whole or not at all.

use std::{
    collections::HashSet,
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};
use cap_tempfile::TempFile;
use hodei_k8s_core::{config::KubernetesConfig, value::Digest};

/// A kind of file in the store. Each has a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreFolder {
    /// `.wasm` files, by digest.
    Blobs,
    /// Native code.
    Compiled,
    /// What each reference to a registry last stood for.
    References,
    /// Each plugin's current, previous and rejected revisions.
    Histories,
    /// How each rollout is going.
    Trials,
    /// Recorded calls.
    Recordings,
    /// Tenants' totals of use, for a provider that can't keep them in the cluster.
    Usage,
}

impl StoreFolder {
    const ALL: [Self; 7] = [
        Self::Blobs,
        Self::Compiled,
        Self::References,
        Self::Histories,
        Self::Trials,
        Self::Recordings,
        Self::Usage,
    ];
    /// What can be fetched or made again.
    const CACHES: [Self; 3] = [Self::Blobs, Self::Compiled, Self::References];

    fn folder(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The store, or why there is none. Every method blocks.
#[derive(Debug)]
pub struct Store {
    shelves: Result<Vec<Dir>, String>,
    size: u64,
}

fn default_path() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(
        absolute("XDG_CACHE_HOME")
            .or_else(|| Some(absolute("HOME")?.join(".cache")))?
            .join("hodei-k8s/store"),
    )
}

impl Store {
    /// Opens the provider's `storeDir`. A store that can't be opened is empty, and takes nothing.
    pub fn open(provider: &KubernetesConfig) -> Self {
        let open = |path: PathBuf| {
            let shelves: io::Result<_> = StoreFolder::ALL
                .iter()
                .map(|store_folder| open_private(&path.join(store_folder.folder()), *store_folder))
                .collect();
            shelves.map_err(|error| {
                format!("the store {} can't be used: {error}; name another in `storeDir`", path.display())
            })
        };
        let path = provider.store_dir.clone().or_else(default_path);
        let shelves =
            path.ok_or_else(|| "there is no store: name a folder in `storeDir`".to_owned()).and_then(open);
        Self { shelves, size: provider.store_size as u64 }
    }

    fn store_folder(&self, store_folder: StoreFolder) -> io::Result<&Dir> {
        self.shelves
            .as_ref()
            .map(|shelves| &shelves[store_folder as usize])
            .map_err(|why| io::Error::other(why.clone()))
    }

    /// The file's bytes, if it can be read.
    pub fn get(&self, store_folder: StoreFolder, name: &str) -> Option<Vec<u8>> {
        self.store_folder(store_folder).ok()?.read(name).ok()
    }

    /// Replaces the file in one step.
    pub fn put(&self, store_folder: StoreFolder, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = TempFile::new(self.store_folder(store_folder)?)?;
        file.write_all(bytes)?;
        if store_folder == StoreFolder::Histories {
            file.as_file().sync_data()?;
        }
        file.replace(name)
    }

    /// Adds to the end of the file, and returns its size.
    pub fn append(&self, store_folder: StoreFolder, name: &str, bytes: &[u8]) -> io::Result<u64> {
        let mut file =
            self.store_folder(store_folder)?.open_with(name, OpenOptions::new().create(true).append(true))?;
        file.write_all(bytes)?;
        Ok(file.metadata()?.len())
    }

    /// Opens the file, to be locked.
    pub fn lock_file(&self, store_folder: StoreFolder, name: &str) -> io::Result<std::fs::File> {
        Ok(self
            .store_folder(store_folder)?
            .open_with(name, OpenOptions::new().create(true).read(true).write(true))?
            .into_std())
    }

    /// Renames a file, in place of any other.
    pub fn rename(&self, store_folder: StoreFolder, from: &str, to: &str) -> io::Result<()> {
        self.store_folder(store_folder)?.rename(from, self.store_folder(store_folder)?, to)
    }

    /// Removes the file, if that can be done.
    pub fn remove(&self, store_folder: StoreFolder, name: &str) {
        let _ = self.store_folder(store_folder).and_then(|folder| folder.remove_file(name));
    }

    /// The name, size and time of each file whose name begins with `prefix`.
    pub fn list(&self, store_folder: StoreFolder, prefix: &str) -> Vec<(String, u64, SystemTime)> {
        let describe = |entry: cap_std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| name.starts_with(prefix))?;
            let metadata = entry.metadata().ok()?;
            Some((name, metadata.len(), metadata.modified().ok()?.into_std()))
        };
        self.store_folder(store_folder)
            .and_then(Dir::entries)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(describe)
            .collect()
    }

    /// The `.wasm` file with this digest, unless it is absent or damaged.
    pub fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.get(StoreFolder::Blobs, &digest.to_string()).filter(|wasm| Digest::of(wasm) == digest)
    }

    /// Keeps a `.wasm` file whose digest this is.
    pub fn put_blob(&self, digest: Digest, wasm: &[u8]) -> io::Result<()> {
        let name = digest.to_string();
        if self.get(StoreFolder::Blobs, &name).is_some_and(|kept| kept == wasm) {
            Ok(())
        } else {
            self.put(StoreFolder::Blobs, &name, wasm)
        }
    }

    /// Removes the oldest code until `storeSize` holds, but no blob that is `needed`.
    pub fn trim(&self, needed: impl FnOnce() -> HashSet<Digest>) {
        let each = StoreFolder::CACHES.into_iter().flat_map(|store_folder| {
            self.list(store_folder, "").into_iter().map(move |file| (store_folder, file))
        });
        let mut files: Vec<_> = each.collect();
        let mut total: u64 = files.iter().map(|(_, (_, size, _))| size).sum();
        if total <= self.size {
            return;
        }
        let needed = needed();
        files.retain(|(store_folder, (name, ..))| {
            *store_folder != StoreFolder::Blobs || !name.parse().is_ok_and(|digest| needed.contains(&digest))
        });
        // A reference is tiny, and without it a needed blob can't be found while its registry is down.
        files.sort_by_key(|(store_folder, (.., modified))| {
            (*store_folder == StoreFolder::References, *modified)
        });
        for (store_folder, (name, size, _)) in files {
            if total > self.size {
                self.remove(store_folder, &name);
                total -= size;
            }
        }
    }
}

/// Opens the folder, unless someone else could put native code in it.
#[cfg(unix)]
fn open_private(path: &Path, store_folder: StoreFolder) -> io::Result<Dir> {
    use std::os::unix::fs::DirBuilderExt;

    use cap_std::fs::MetadataExt;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let folder = Dir::open_ambient_dir(path, ambient_authority())?;
    let metadata = folder.dir_metadata()?;
    let is_own = metadata.uid() == rustix::process::geteuid().as_raw();
    // This is how a volume is handed to a pod with an `fsGroup`, each time that it is mounted.
    let groups = rustix::process::getgroups()?.into_iter().chain([rustix::process::getegid()]);
    let is_pods = metadata.mode() & 0o2002 == 0o2000
        && groups.map(|group| group.as_raw()).any(|group| group == metadata.gid());
    if !is_own || (metadata.mode() & 0o022 != 0 && !is_pods) {
        return Err(io::Error::other("other users can write to the folder"));
    }
    if metadata.mode() & 0o020 != 0 {
        // Native code can't be checked, and is only a cache.
        if store_folder == StoreFolder::Compiled {
            folder.entries()?.try_for_each(|entry| entry?.remove_file())?;
        }
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    }
    Ok(folder)
}

#[cfg(not(unix))]
fn open_private(path: &Path, _: StoreFolder) -> io::Result<Dir> {
    std::fs::create_dir_all(path)?;
    Dir::open_ambient_dir(path, ambient_authority())
}
