//! Warm pools, and the disruption of workers.

mod cache;
mod claim;
mod executor;
mod inspection;
mod report;
mod snapshot;
mod supply;
mod withdrawals;

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use self::{cache::PoolCache, withdrawals::Withdrawals};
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
    withdrawals: Mutex<Withdrawals>,
}

impl PoolManager {
    /// Its loops run until the provider stops. Those that plan act only while it leads.
    pub fn start(Workers { tracker, lifecycle, creator }: Workers) -> Arc<Self> {
        let (runtime, (tokens, cache, withdrawals)) = (tracker.runtime.clone(), Default::default());
        let manager = Arc::new(Self {
            runtime,
            tracker,
            lifecycle,
            creator,
            tokens,
            cache,
            claiming: Locks::new(),
            withdrawals,
        });
        manager.runtime.tasks.spawn(manager.clone().keep_executing());
        manager.runtime.tasks.spawn(manager.clone().keep_inspecting());
        manager.runtime.tasks.spawn(manager.clone().keep_releasing_withdrawn());
        manager
    }

    pub fn set_token_source(&self, source: Arc<TokenSource>) {
        *self.tokens.lock() = Some(source);
        self.tracker.pools_changed.notify_one();
    }
}
