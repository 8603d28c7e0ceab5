//! Takes each worker from its pod's creation to its removal. Outcomes are made final and recorded here.

mod attempts;
mod claims;
mod control;
mod destroy;
mod disruption;
mod gate;
mod outcomes;
mod patch_rights;
mod reconcile;
mod start_times;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{sync::mpsc, time::Instant};

use self::{patch_rights::PatchRights, start_times::StartTimes};
use super::{Tracker, cluster_view::ClusterViews, tracker::NewWorker};
use crate::{
    ProviderError, WorkerId,
    runtime::{KeyLock, Locks, Runtime},
};

/// Proof that a worker's lock is held.
pub(super) type WorkerLock = KeyLock<WorkerId>;

pub(crate) struct Lifecycle {
    runtime: Arc<Runtime>,
    tracker: Arc<Tracker>,
    /// Whoever writes a worker's pod, or decides its status, holds its lock.
    pub(super) locks: Locks<WorkerId>,
    pub(super) views: ClusterViews,
    pub(super) start_times: Mutex<StartTimes>,
    patch_rights: PatchRights,
}

impl Lifecycle {
    /// Gives each of the `new_workers` its task.
    pub(super) fn start(
        tracker: Arc<Tracker>,
        views: ClusterViews,
        mut new_workers: mpsc::UnboundedReceiver<NewWorker>,
    ) -> Arc<Self> {
        let (runtime, locks, (start_times, patch_rights)) =
            (tracker.runtime.clone(), Locks::new(), Default::default());
        let lifecycle = Arc::new(Self { runtime, tracker, locks, views, start_times, patch_rights });
        let own = lifecycle.clone();
        lifecycle.runtime.tasks.spawn(async move {
            own.tracker.caches_synced.cancelled().await;
            while let Some((id, wake)) = new_workers.recv().await {
                own.runtime.tasks.spawn_to_end(own.clone().run_worker_task(id, wake));
            }
        });
        lifecycle
    }

    /// Until when a write is tried again on a pod that keeps changing.
    fn deadline(&self) -> Instant {
        Instant::now() + self.runtime.write_time() * 2
    }
}

fn check_deadline(id: WorkerId, deadline: Instant) -> Result<(), ProviderError> {
    let late = || ProviderError::Overloaded(format!("the pod of worker {id} keeps changing: try again"));
    (Instant::now() < deadline).then_some(()).ok_or_else(late)
}
