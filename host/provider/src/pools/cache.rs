//! What a process remembers of its pools. All of it is a cache or a pause, so a restart loses nothing.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use hodei_k8s_core::{
    pool::{Member, NodeRequirements, OtherPods, StartBackoff},
    tenant::EffectiveTenant,
    value::Digest,
};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::{PoolId, WorkerId, policy::DesiredState};

#[derive(Default)]
pub(super) struct PoolCache {
    pub pools: HashMap<PoolId, CachedPool>,
    /// Workers whose pods are yet to be written.
    pub pending: HashMap<WorkerId, Member>,
    /// Workers that a claim in this process is trying for.
    pub being_claimed: HashSet<WorkerId>,
    /// Workers that ended unclaimed, and have been held against their pools. `None` before the first snapshot.
    pub counted_failures: Option<HashSet<WorkerId>>,
    /// What else runs on a node, and until when that is gone by.
    pub other_pods: HashMap<String, (OtherPods, Instant)>,
    /// Until when a worker is left alone after a write that failed.
    pub paused: HashMap<WorkerId, Instant>,
    /// Until when a worker isn't looked at for drift, after a render that failed.
    pub unrendered: HashMap<WorkerId, Instant>,
}

pub(super) struct CachedPool {
    /// What `base` follows from.
    pub source: (std::sync::Weak<DesiredState>, Arc<EffectiveTenant>),
    /// A digest of its template and the settings.
    pub base: Digest,
    /// What a new worker would be rendered from. When that changes, the rest is forgotten.
    pub inputs: String,
    pub backoff: Option<StartBackoff>,
    /// What its next pod would ask of a node, unless it can't be rendered, and until when that is gone by.
    pub needs: Option<(Option<NodeRequirements>, Instant)>,
}

impl CachedPool {
    pub fn fail(&mut self, pool: &PoolId, why: &str, at: Timestamp) {
        if self.backoff.as_ref().is_none_or(|backoff| backoff.is_over) {
            tracing::warn!("pool {pool} can't start workers: {why}");
        }
        self.backoff = Some(StartBackoff::after(self.backoff.as_ref(), why, at));
    }
}
