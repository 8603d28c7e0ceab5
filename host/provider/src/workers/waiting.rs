//! Creates that wait: for a tenant's quota, a plugin's deferral, or a ResourceQuota.

use std::{sync::Arc, time::Duration};

use hodei_k8s_cluster::ClusterErrorKind;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

use super::Fleet;
use crate::{Name, ProviderError, WorkerId, WorkerSpec, render::Purpose};

const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// For one tenant and one reason.
const MAX_WAITING: usize = 10_000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

/// Counts a create among those that wait.
struct Counted<'a>(&'a Fleet, (Name, &'static str));

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().entry(self.1.clone()).and_modify(|count| *count -= 1);
    }
}

/// Shows a create among the workers, by its ticket in the table.
struct Shown<'a>(&'a Fleet, WorkerId, u64);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.0.table.lock().remove_podless(self.1, self.2);
    }
}

/// Gives back what the line has reserved for a worker, unless a pod has come of it.
struct Place(Arc<Fleet>, WorkerId);

impl Drop for Place {
    fn drop(&mut self) {
        let id = self.1;
        self.0.spawn(|fleet| async move {
            // A write that is under way holds this.
            let _held = fleet.locks.lock(id).await;
            fleet.table.lock().release_unless_known(id);
        });
    }
}

impl Fleet {
    /// Each try renders the pod again, so that it meets the policy of its own time.
    pub async fn create_within(
        self: &Arc<Self>,
        spec: &WorkerSpec,
        patience: Duration,
    ) -> Result<(), ProviderError> {
        if patience > LONGEST_WAIT {
            return Err(ProviderError::InvalidRequest("a create waits for at most 24h: ask for less".into()));
        }
        let _memory = crate::render::hold_request(&self.plugins, spec)?;
        let (deadline, mut place, mut counted, mut shown) = (Instant::now() + patience, None, None, None);
        loop {
            let has_waited = shown.is_some();
            let attempt = || self.create_from(spec, self.prepare(spec, Purpose::Real), has_waited);
            let tried = self.plugins.within_limit_ranges(&spec.tenant, attempt).await;
            let Err(error) = tried else { return Ok(()) };
            // The quota that was kept for it here has gone to another replica.
            let was_served = place.take().is_some();
            let (reason, pause) = match &error {
                _ if Instant::now() >= deadline => return Err(error),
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
            counted = Some(self.count_waiting(&spec.tenant, reason)?);
            let Shown(.., ticket) = shown.get_or_insert_with(|| self.show_waiting(spec));
            let Some(mut news) = self.table.lock().keep_waiting(spec, *ticket, &error.to_string()) else {
                continue;
            };
            let turn = async {
                match pause {
                    Some(pause) => sleep(pause.max(SHORTEST_PAUSE)).await,
                    None => place = self.stand_in_line(spec).await,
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
            self.stop
                .run_until_cancelled(timeout_at(deadline, wait))
                .await
                .ok_or(ProviderError::ShutDown)?
                .map_err(|_| error)?;
        }
    }

    fn show_waiting(&self, spec: &WorkerSpec) -> Shown<'_> {
        let namespace =
            self.scope(&spec.tenant).namespace().unwrap_or(&self.plugins.provider.namespace).clone();
        Shown(self, spec.id, self.table.lock().add_waiting(spec, namespace))
    }

    fn count_waiting(&self, tenant: &Name, reason: &'static str) -> Result<Counted<'_>, ProviderError> {
        let mut waiting = self.waiting.lock();
        let count = waiting.entry((tenant.clone(), reason)).or_default();
        if *count >= MAX_WAITING {
            return Err(ProviderError::Overloaded(format!(
                "tenant {tenant} has {MAX_WAITING} creates waiting: slow down"
            )));
        }
        *count += 1;
        Ok(Counted(self, (tenant.clone(), reason)))
    }

    /// Waits until quota is reserved for the worker. If it can't be rendered any more, the next try says why.
    async fn stand_in_line(self: &Arc<Self>, spec: &WorkerSpec) -> Option<Place> {
        let prepared = self.prepare(spec, Purpose::Preview).await.ok()?;
        // Made before the channel, and so dropped after it: nothing is reserved once this is given back.
        let place = Place(self.clone(), spec.id);
        let (caller, served) = oneshot::channel();
        self.table.lock().join_line(&prepared.tenant, spec.id, prepared.usage, caller);
        drop(prepared);
        served.await.ok().map(|()| place)
    }
}
