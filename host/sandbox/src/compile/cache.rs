//! Compiled code in the store. It is only a cache: whatever goes wrong, the code is compiled again.

use std::hash::{DefaultHasher, Hash, Hasher};

use hodei_k8s_core::value::Digest;
use wasmtime::Engine;

use crate::{Store, StoreFolder};

/// The name also stands for the engine's version, settings and processor.
fn name(engine: &Engine, digest: Digest) -> String {
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    format!("{digest}-{:016x}", hasher.finish())
}

/// An entry begins with this, so that damage or a renamed file is noticed.
fn checksum(digest: Digest, native: &[u8]) -> Digest {
    Digest::of([*digest.as_bytes(), *Digest::of(native).as_bytes()].as_flattened())
}

pub(super) fn get(store: &Store, engine: &Engine, digest: Digest) -> Option<Vec<u8>> {
    let entry = store.get(StoreFolder::Compiled, &name(engine, digest))?;
    let (stated, native) = entry.split_first_chunk()?;
    (stated == checksum(digest, native).as_bytes()).then(|| native.to_vec())
}

pub(super) fn put(store: &Store, engine: &Engine, digest: Digest, native: &[u8]) {
    let entry = [checksum(digest, native).as_bytes(), native].concat();
    if let Err(error) = store.put(StoreFolder::Compiled, &name(engine, digest), &entry) {
        tracing::debug!(%error, "a compiled plugin wasn't cached");
    }
}
