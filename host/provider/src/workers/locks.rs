//! A lock for each worker id, which takes no memory while nobody wants it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::WorkerId;

#[derive(Default, Clone)]
pub(crate) struct Locks(Arc<Mutex<HashMap<WorkerId, Arc<AsyncMutex<()>>>>>);

/// Proof that a worker's lock is held.
pub(crate) struct Held {
    pub id: WorkerId,
    guard: Option<OwnedMutexGuard<()>>,
    locks: Locks,
}

impl Locks {
    pub async fn lock(&self, id: WorkerId) -> Held {
        // Made first, so that a caller who gives up while waiting also cleans up.
        let mut held = Held { id, guard: None, locks: self.clone() };
        let lock = self.0.lock().entry(id).or_default().clone();
        held.guard = Some(lock.lock_owned().await);
        held
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.guard = None;
        let mut locks = self.locks.0.lock();
        if locks.get(&self.id).is_some_and(|lock| Arc::strong_count(lock) == 1) {
            locks.remove(&self.id);
        }
    }
}
