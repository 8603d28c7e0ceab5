//! What a process remembers of its pools. All of it is a cache or a pause, so a restart loses nothing.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::BoxFuture;
use hodei_k8s_core::{
    pool::{Guests, Member, Needs, Trouble},
    tenant::EffectiveTenant,
    value::Digest,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    PoolId, Secret, WorkerId,
    plugins::Asked,
    workers::{Fleet, Locks},
};

type TokenSource =
    dyn Fn(PoolId, WorkerId) -> BoxFuture<'static, Result<Option<Secret>, String>> + Send + Sync;

/// `memory` is locked before the fleet's table.
pub(crate) struct Keeper {
    pub(super) fleet: Arc<Fleet>,
    pub(super) tokens: Mutex<Option<Arc<TokenSource>>>,
    pub(super) memory: Mutex<Memory>,
    /// By a hash of a claim's pool and id.
    pub(super) claiming: Locks,
}

#[derive(Default)]
pub(super) struct Memory {
    pub pools: HashMap<PoolId, Recollection>,
    /// Workers whose pods are yet to be written.
    pub coming: HashMap<WorkerId, Member>,
    /// Workers that a claim in this process is trying for.
    pub sought: HashSet<WorkerId>,
    /// Workers that ended unclaimed, and have been held against their pools. `None` before the first survey.
    pub judged: Option<HashSet<WorkerId>>,
    /// What else runs on a node, and until when that is gone by.
    pub guests: HashMap<String, (Guests, Instant)>,
    /// Until when a worker is left alone after a write that failed.
    pub paused: HashMap<WorkerId, Instant>,
    /// Until when a worker isn't looked at for drift, after a render that failed.
    pub unrendered: HashMap<WorkerId, Instant>,
}

pub(super) struct Recollection {
    /// What `base` follows from.
    pub source: (std::sync::Weak<Asked>, Arc<EffectiveTenant>),
    /// A digest of its template and the settings.
    pub base: Digest,
    /// What a new worker would be rendered from. When that changes, the rest is forgotten.
    pub inputs: String,
    pub trouble: Option<Trouble>,
    /// What its next pod would ask of a node, unless it can't be rendered, and until when that is gone by.
    pub needs: Option<(Option<Needs>, Instant)>,
}

impl Recollection {
    pub fn fail(&mut self, pool: &PoolId, why: &str, at: Timestamp) {
        if self.trouble.as_ref().is_none_or(|trouble| trouble.is_over) {
            tracing::warn!("pool {pool} can't start workers: {why}");
        }
        self.trouble = Some(Trouble::after(self.trouble.as_ref(), why, at));
    }
}

impl Keeper {
    /// Its loops run until the provider stops, and act only while it leads.
    pub fn start(fleet: &Arc<Fleet>) -> Arc<Self> {
        let keeper = Arc::new(Self {
            fleet: fleet.clone(),
            tokens: Mutex::default(),
            memory: Mutex::default(),
            claiming: Locks::default(),
        });
        fleet.spawn(|_| keeper.clone().keep_executing());
        fleet.spawn(|_| keeper.clone().keep_inspecting());
        keeper
    }
}
