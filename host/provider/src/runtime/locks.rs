//! A lock for each key, which takes no memory while nobody wants it.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

pub(crate) struct Locks<K>(Arc<Mutex<HashMap<K, Arc<AsyncMutex<()>>>>>);

/// Proof that the lock of `id` is held.
pub(crate) struct KeyLock<K: Hash + Eq> {
    pub id: K,
    guard: Option<OwnedMutexGuard<()>>,
    locks: Locks<K>,
}

impl<K: Hash + Eq + Clone> Locks<K> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub async fn lock(&self, id: K) -> KeyLock<K> {
        // Made first, so that a caller who gives up while waiting also cleans up.
        let mut held = KeyLock { id: id.clone(), guard: None, locks: Self(self.0.clone()) };
        let lock = self.0.lock().entry(id).or_default().clone();
        held.guard = Some(lock.lock_owned().await);
        held
    }
}

impl<K: Hash + Eq> Drop for KeyLock<K> {
    fn drop(&mut self) {
        self.guard = None;
        let mut locks = self.locks.0.lock();
        if locks.get(&self.id).is_some_and(|lock| Arc::strong_count(lock) == 1) {
            locks.remove(&self.id);
        }
    }
}
