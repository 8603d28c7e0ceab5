//! Warm pools, and the disruption of workers.

mod cache;
mod claim;
mod executor;
mod inspection;
mod report;
mod snapshot;
mod supply;

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use self::cache::PoolCache;
use crate::{
    Name, PoolId, Secret, WorkerId,
    runtime::{Locks, Runtime},
    workers::{Creator, Lifecycle, Tracker, Workers},
};

type TokenSource =
    dyn Fn(PoolId, WorkerId) -> BoxFuture<'static, Result<Option<Secret>, String>> + Send + Sync;

/// `cache` is locked before the table of workers.
pub(crate) struct PoolManager {
    pub runtime: Arc<Runtime>,
    pub tracker: Arc<Tracker>,
    pub lifecycle: Arc<Lifecycle>,
    creator: Arc<Creator>,
    tokens: Mutex<Option<Arc<TokenSource>>>,
    cache: Mutex<PoolCache>,
    claiming: Locks<(PoolId, Name)>,
}

impl PoolManager {
    /// Its loops run until the provider stops, and act only while it leads.
    pub fn start(Workers { tracker, lifecycle, creator }: Workers) -> Arc<Self> {
        let (runtime, (tokens, cache)) = (tracker.runtime.clone(), Default::default());
        let manager =
            Arc::new(Self { runtime, tracker, lifecycle, creator, tokens, cache, claiming: Locks::new() });
        manager.runtime.tasks.spawn(manager.clone().keep_executing());
        manager.runtime.tasks.spawn(manager.clone().keep_inspecting());
        manager
    }

    pub fn set_token_source(&self, source: Arc<TokenSource>) {
        *self.tokens.lock() = Some(source);
        self.tracker.pools_changed.notify_one();
    }
}
