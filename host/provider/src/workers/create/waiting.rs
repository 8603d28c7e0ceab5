//! Creates that wait: for a tenant's quota, a plugin's deferral, or a ResourceQuota.

use std::{sync::Arc, time::Duration};

use hodei_k8s_cluster::ClusterErrorKind;
use hodei_k8s_core::marks;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout_at};

use super::Creator;
use crate::{ProviderError, WorkerId, WorkerSpec, pipeline::Purpose};

const LONGEST_WAIT: Duration = Duration::from_hours(24);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const FULL_QUEUE_PAUSE: Duration = Duration::from_secs(1);

/// Gives back what the queue has reserved for a worker, unless a pod has come of it.
struct QueuePlace(Arc<Creator>, WorkerId);

impl Drop for QueuePlace {
    fn drop(&mut self) {
        let (creator, id) = (self.0.clone(), self.1);
        self.0.runtime.tasks.spawn(async move {
            // A write that is under way holds this.
            let _held = creator.lifecycle.locks.lock(id).await;
            creator.tracker.release_unless_known(id);
        });
    }
}

impl Creator {
    /// Each try renders the pod again, so that it meets the policy of its own time.
    pub async fn create_within(
        self: &Arc<Self>,
        spec: &WorkerSpec,
        max_wait: Duration,
    ) -> Result<(), ProviderError> {
        if max_wait > LONGEST_WAIT {
            return Err(ProviderError::InvalidRequest("a create waits for at most 24h: ask for less".into()));
        }
        let _memory = self.pipeline.hold_request(spec)?;
        let since = Timestamp::now();
        let times = (since, since.checked_add(max_wait).unwrap_or(Timestamp::MAX));
        let (deadline, mut place, mut counted, mut shown) = (Instant::now() + max_wait, None, None, None);
        loop {
            let has_waited = shown.is_some();
            let attempt = || self.create_from(spec, self.prepare(spec, Purpose::Real), has_waited);
            let tried = self.pipeline.within_limit_ranges(&spec.tenant, attempt).await;
            let Err(error) = tried else { return Ok(()) };
            // The quota that was kept for it here has gone to another replica.
            let was_served = place.take().is_some();
            let (reason, pause) = match &error {
                _ if Instant::now() >= deadline => return Err(error),
                // It is the queue that is full.
                ProviderError::OverQuota(_) if spec.queue => ("Quota", Some(FULL_QUEUE_PAUSE)),
                ProviderError::OverQuota(_) => ("Quota", was_served.then_some(SHORTEST_PAUSE)),
                ProviderError::Deferred { retry_after, .. } => ("Deferred", Some(*retry_after)),
                ProviderError::Cluster(error) if error.kind() == ClusterErrorKind::Quota => {
                    ("ResourceQuota", Some(Duration::ZERO))
                }
                ProviderError::Overloaded(_) if shown.is_some() => ("Overloaded", Some(SHORTEST_PAUSE)),
                _ => return Err(error),
            };
            if counted.take().is_none() {
                tracing::info!("worker {} is waiting: {error}", spec.id);
            }
            counted = Some(self.tracker.quota.count_waiting(&spec.tenant, reason)?);
            let waiting = shown.get_or_insert_with(|| self.tracker.show_waiting(spec));
            let Some(mut news) = waiting.keep_waiting(&error.to_string()) else {
                continue;
            };
            let turn = async {
                match pause {
                    Some(pause) => sleep(pause.max(SHORTEST_PAUSE)).await,
                    None => place = self.wait_in_queue(spec, times).await,
                }
            };
            let wait = async {
                let mut turn = std::pin::pin!(turn);
                loop {
                    tokio::select! {
                    () = &mut turn => return,
                    // Another tenant's cancellation of this id must not cost it its place.
                    _ = news.changed() => if self.is_decided(spec) { return },
                    }
                }
            };
            self.runtime
                .tasks
                .stop
                .run_until_cancelled(timeout_at(deadline, wait))
                .await
                .ok_or(ProviderError::ShutDown)?
                .map_err(|_| error)?;
        }
    }

    /// Waits until quota is reserved for the worker. If it can't be rendered any more, the next try says why.
    async fn wait_in_queue(
        self: &Arc<Self>,
        spec: &WorkerSpec,
        times: (Timestamp, Timestamp),
    ) -> Option<QueuePlace> {
        let prepared = self.prepare(spec, Purpose::Preview).await.ok()?;
        // Made before the ticket, and so dropped after it: nothing is reserved once this is given back.
        let place = QueuePlace(self.clone(), spec.id);
        let priority = marks::priority(&prepared.pod);
        let mut ticket =
            self.tracker.quota.join_queue(&prepared.tenant, spec.id, prepared.usage, priority, times);
        drop(prepared);
        (&mut ticket.served).await.ok().map(|()| place)
    }
}
