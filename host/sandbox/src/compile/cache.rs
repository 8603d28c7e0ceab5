//! Compiled code on disk, by digest. It is only a cache: whatever goes wrong, the code is compiled again.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use cap_tempfile::TempFile;
use hodei_k8s_core::value::Digest;
use wasmtime::Engine;

/// The most that is kept. The oldest entries go first.
const MAX_BYTES: u64 = 1 << 30;
const SUFFIX: &str = ".cwasm";

pub(super) fn default_dir() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(
        absolute("XDG_CACHE_HOME")
            .or_else(|| Some(absolute("HOME")?.join(".cache")))?
            .join("hodei-k8s/compiled"),
    )
}

pub(super) struct Cache {
    folder: Dir,
    /// Stands for the engine's version, settings and processor.
    engine: u64,
}

impl Cache {
    pub fn open(path: &Path, engine: &Engine) -> Option<Self> {
        let folder = open_private(path).inspect_err(
            |error| tracing::info!(%error, path = %path.display(), "compiled plugins aren't cached"),
        );
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { folder: folder.ok()?, engine: hasher.finish() })
    }

    fn name(&self, digest: Digest) -> String {
        format!("{digest}-{:016x}{SUFFIX}", self.engine)
    }

    /// An entry begins with this, so that damage or a renamed file is noticed.
    fn checksum(digest: Digest, native: &[u8]) -> Digest {
        Digest::of([*digest.as_bytes(), *Digest::of(native).as_bytes()].as_flattened())
    }

    pub fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        let entry = self.folder.read(self.name(digest)).ok()?;
        let (checksum, native) = entry.split_first_chunk()?;
        (checksum == Self::checksum(digest, native).as_bytes()).then(|| native.to_vec())
    }

    pub fn put(&self, digest: Digest, native: &[u8]) {
        let write = || {
            let mut file = TempFile::new(&self.folder)?;
            file.write_all(Self::checksum(digest, native).as_bytes())?;
            file.write_all(native)?;
            file.replace(self.name(digest))?;
            self.trim()
        };
        if let Err(error) = write() {
            tracing::info!(%error, "a compiled plugin wasn't cached");
        }
    }

    fn trim(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in self
            .folder
            .entries()?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(SUFFIX))
        {
            let metadata = entry.metadata()?;
            entries.push((metadata.modified()?, metadata.len(), entry));
        }
        entries.sort_by_key(|(modified, ..)| std::cmp::Reverse(*modified));
        let mut total = 0;
        for (_, size, entry) in entries {
            total += size;
            if total > MAX_BYTES {
                entry.remove_file()?;
            }
        }
        Ok(())
    }
}

/// Opens the folder, unless someone else could put native code in it.
#[cfg(unix)]
fn open_private(path: &Path) -> io::Result<Dir> {
    use std::os::unix::fs::DirBuilderExt;

    use cap_std::fs::MetadataExt;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let folder = Dir::open_ambient_dir(path, ambient_authority())?;
    let metadata = folder.dir_metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to the folder"));
    }
    Ok(folder)
}

#[cfg(not(unix))]
fn open_private(path: &Path) -> io::Result<Dir> {
    std::fs::create_dir_all(path)?;
    Dir::open_ambient_dir(path, ambient_authority())
}
