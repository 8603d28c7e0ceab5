//! The workers on a cluster. The tracker knows them, the lifecycle acts on them, and the creator makes them.

mod cluster_view;
mod create;
mod lifecycle;
mod table;
mod tracker;

use std::sync::Arc;

use hodei_k8s_cluster::Cluster;
use tokio::sync::mpsc;

use self::cluster_view::ClusterViews;
pub(crate) use self::{
    create::Creator,
    lifecycle::Lifecycle,
    table::{Staleness, TenantScope},
    tracker::Tracker,
};
use crate::{cache::ConfigMaps, leader::Leadership, pipeline::Pipeline, quota::SharedQuota};

#[derive(Clone)]
pub(crate) struct Workers {
    pub tracker: Arc<Tracker>,
    pub lifecycle: Arc<Lifecycle>,
    pub creator: Arc<Creator>,
}

impl Workers {
    /// Nothing is known of any worker until the tracker is started.
    pub fn new(pipeline: Arc<Pipeline>, cluster: Cluster, leadership: Leadership) -> Self {
        let (runtime, (sender, new_workers)) = (pipeline.policies.runtime.clone(), mpsc::unbounded_channel());
        let tracker = Tracker::new(pipeline.policies.clone(), cluster, leadership.clone(), sender);
        let views = ClusterViews { tracker: tracker.clone(), config_maps: ConfigMaps::default() };
        let lifecycle = Lifecycle::start(tracker.clone(), views, new_workers);
        let shared_quota = leadership
            .shared
            .ok()
            .map(|state| SharedQuota::new(runtime.clone(), state, tracker.quota.clone(), tracker.clone()));
        let creator = Arc::new(Creator {
            pipeline,
            runtime,
            tracker: tracker.clone(),
            lifecycle: lifecycle.clone(),
            shared_quota,
        });
        Self { tracker, lifecycle, creator }
    }
}
