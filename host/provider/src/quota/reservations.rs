//! Compare-and-swaps reservations, in batches, into one ConfigMap for each top-level tenant.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hodei_k8s_core::{
    replicas::{PoolLimit, Reservation, Reservations, Resize},
    tenant::{EffectiveTenant, Usage},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Mutex as AsyncMutex, oneshot},
    time::{Instant, sleep, timeout},
};

use super::{Accounts, KnownPods, Quota, arrivals::ARRIVAL_TIME};
use crate::{Name, ProviderError, WorkerId, leader::SharedState, runtime::Runtime};

const KEY: &str = "reservations.v1";
/// Twice the time after which the API server gives a request up.
pub(crate) const LATEST_ARRIVAL: Duration = Duration::from_mins(2);
/// How long watches have to catch up by themselves.
const CATCH_UP: Duration = Duration::from_secs(1);
/// How long reservations that are over wait for another write to take them along.
const CLEANUP_DELAY: Duration = Duration::from_millis(250);
/// Replicas agree on this many of a queue's last places. That is far more than the pods that one can have missed, and it spares
/// a queue with much room the writes.
const SHARED_PLACES: u128 = 1000;

fn from_now(time: Duration) -> Timestamp {
    Timestamp::now().checked_add(time).unwrap_or(Timestamp::MAX)
}

/// The quota that every replica keeps.
pub(crate) struct SharedQuota<K> {
    runtime: Arc<Runtime>,
    state: Arc<SharedState>,
    quota: Arc<Quota>,
    pods: Arc<K>,
    batchers: Mutex<HashMap<Name, Arc<ReservationBatcher>>>,
}

struct Request {
    creation: String,
    reservation: Reservation,
    tenant: Arc<EffectiveTenant>,
    pool: Option<PoolLimit>,
    reply: oneshot::Sender<Result<(), ProviderError>>,
}

/// This process's side of one ConfigMap.
#[derive(Default)]
struct ReservationBatcher {
    /// The ConfigMap as it was last seen. A write over it fails if it has changed, so a create needn't read it.
    known: Mutex<Option<Value>>,
    requests: Mutex<Vec<Request>>,
    /// Creates that have left no pod, and can't any more.
    unused: Mutex<Vec<String>>,
    turn: AsyncMutex<()>,
    /// Held while a clean-up waits.
    cleanup: Arc<AsyncMutex<()>>,
}

/// Quota that every replica keeps for a create. Dropping it says that the create's write is over.
pub(crate) struct ReservationGuard<K: KnownPods> {
    shared: Arc<SharedQuota<K>>,
    batcher: Arc<ReservationBatcher>,
    top: Name,
    worker: WorkerId,
    creation: String,
    is_gated: bool,
}

impl<K: KnownPods> ReservationGuard<K> {
    /// Leaves the reservation to run out by itself, since the write may yet land.
    pub fn keep(mut self) {
        self.creation.clear();
    }
}

impl<K: KnownPods> Drop for ReservationGuard<K> {
    fn drop(&mut self) {
        if !self.shared.pods.may_have_pod(self.worker, self.is_gated) {
            self.batcher.unused.lock().push(self.creation.clone());
        }
        let (batcher, top) = (self.batcher.clone(), self.top.clone());
        if let Ok(waiting) = batcher.cleanup.clone().try_lock_owned() {
            let shared = self.shared.clone();
            // It outlasts a shutdown, or a command whose pod was refused would leave its quota taken.
            self.shared.runtime.tasks.spawn_to_end(async move {
                shared.runtime.tasks.stop.run_until_cancelled(sleep(CLEANUP_DELAY)).await;
                drop(waiting);
                let _turn = batcher.turn.lock().await;
                let _ = timeout(shared.runtime.settings.api.timeout, shared.write_batch(&top, &batcher, &[]))
                    .await;
            });
        }
    }
}

impl<K: KnownPods> SharedQuota<K> {
    pub fn new(runtime: Arc<Runtime>, state: Arc<SharedState>, quota: Arc<Quota>, pods: Arc<K>) -> Arc<Self> {
        Arc::new(Self { runtime, state, quota, pods, batchers: Mutex::default() })
    }

    /// Has the other replicas keep the quota too, and the worker's room in its `pool`.
    pub async fn reserve(
        self: &Arc<Self>,
        (worker, creation): (WorkerId, &str),
        tenant: &Arc<EffectiveTenant>,
        usage: Usage,
        pool: Option<PoolLimit>,
    ) -> Result<ReservationGuard<K>, ProviderError> {
        let mut reservation = Reservation::new(worker, tenant, usage, self.latest_create());
        reservation.pool = pool.as_ref().map(|limit| limit.pool.name.clone());
        self.request(creation, reservation, tenant, pool).await
    }

    /// Has the other replicas keep a worker's place in the queue too, if few are left.
    pub async fn reserve_place(
        self: &Arc<Self>,
        (worker, creation): (WorkerId, &str),
        tenant: &Arc<EffectiveTenant>,
    ) -> Result<Option<ReservationGuard<K>>, ProviderError> {
        if !self.has_few_places(tenant) {
            return Ok(None);
        }
        let reservation = Reservation::for_place(worker, tenant, self.latest_create());
        self.request(&format!("queue-{creation}"), reservation, tenant, None).await.map(Some)
    }

    /// The same for a pod that the webhook is about to let in, until that has come or is overdue.
    pub async fn reserve_arrival(
        self: &Arc<Self>,
        worker: WorkerId,
        tenant: &Arc<EffectiveTenant>,
    ) -> Result<(), ProviderError> {
        if !self.has_few_places(tenant) {
            return Ok(());
        }
        let reservation = Reservation::for_place(worker, tenant, from_now(ARRIVAL_TIME));
        self.reserve_for_review(format!("queue-{worker}"), reservation, tenant).await
    }

    fn has_few_places(&self, tenant: &EffectiveTenant) -> bool {
        self.quota.accounts.lock().gated().free_places(tenant).unwrap_or(0) < SHARED_PLACES
    }

    /// The reservation and the create each have their time.
    fn latest_create(&self) -> Timestamp {
        from_now(self.runtime.write_time() * 2 + LATEST_ARRIVAL)
    }

    /// Has every replica keep what a resize adds, until its pod has changed or the API server has given the resize up.
    pub async fn reserve_growth(
        self: &Arc<Self>,
        resize: Resize,
        tenant: &Arc<EffectiveTenant>,
    ) -> Result<(), ProviderError> {
        // The API server reviews a resize again if its pod has changed, and the first try then has to be struck off.
        self.pods.catch_up(&tenant.namespace, resize.version, Instant::now() + CATCH_UP).await?;
        let reservation = Reservation::for_growth(resize, tenant, from_now(LATEST_ARRIVAL));
        self.reserve_for_review(format!("resize-{}", reservation.worker), reservation, tenant).await
    }

    /// For a write that the API server makes after our answer, or never.
    async fn reserve_for_review(
        self: &Arc<Self>,
        name: String,
        reservation: Reservation,
        tenant: &Arc<EffectiveTenant>,
    ) -> Result<(), ProviderError> {
        let (shared, tenant, id) = (self.clone(), tenant.clone(), reservation.worker);
        let reserve = async move {
            let result = shared.request(&name, reservation, &tenant, None).await;
            // Nothing may come to end this charge, so only the ConfigMap keeps it.
            shared.quota.set_charge(id, None);
            result.map(ReservationGuard::keep)
        };
        self.runtime.tasks.finish(reserve).await
    }

    async fn request(
        self: &Arc<Self>,
        creation: &str,
        reservation: Reservation,
        tenant: &Arc<EffectiveTenant>,
        pool: Option<PoolLimit>,
    ) -> Result<ReservationGuard<K>, ProviderError> {
        let (top, (reply, mut answer)) = (tenant.top().clone(), oneshot::channel());
        let (worker, is_gated) = (reservation.worker, reservation.is_gated);
        let batcher = self.batchers.lock().entry(top.clone()).or_default().clone();
        batcher.requests.lock().push(Request {
            creation: creation.into(),
            reservation,
            tenant: tenant.clone(),
            pool,
            reply,
        });
        let guard = ReservationGuard {
            shared: self.clone(),
            batcher: batcher.clone(),
            top,
            worker,
            creation: creation.into(),
            is_gated,
        };

        let _turn = batcher.turn.lock().await;
        if let Ok(result) = answer.try_recv() {
            return result.map(|()| guard);
        }
        let requests = std::mem::take(&mut *batcher.requests.lock());
        let verdicts = self.write_batch(&guard.top, &batcher, &requests).await;
        for (at, request) in requests.into_iter().enumerate() {
            let verdict = verdicts
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|all| all[at].clone().map_err(ProviderError::OverQuota));
            let _ = request.reply.send(verdict);
        }
        answer.await.unwrap_or(Err(ProviderError::ShutDown)).map(|()| guard)
    }

    /// The workers of the reservations, as last seen, whose names begin with `prefix`.
    pub fn reserved_workers(&self, top: &Name, prefix: &str) -> Vec<WorkerId> {
        let known = self
            .batchers
            .lock()
            .get(top)
            .and_then(|batcher| batcher.known.lock().clone())
            .unwrap_or_default();
        let shared =
            known["data"][KEY].as_str().and_then(|text| serde_json::from_str::<Reservations>(text).ok());
        let open = shared.unwrap_or_default().open.into_iter();
        open.filter(|(name, _)| name.starts_with(prefix)).map(|(_, one)| one.worker).collect()
    }

    async fn write_batch(
        self: &Arc<Self>,
        top: &Name,
        batcher: &ReservationBatcher,
        requests: &[Request],
    ) -> Result<Vec<Result<(), String>>, ProviderError> {
        let state = &self.state;
        let (suffix, mut is_read) = (format!("quota.{top}"), false);
        let (deadline, unused) = (Instant::now() + self.runtime.write_time(), batcher.unused.lock().clone());
        while Instant::now() < deadline {
            let known = batcher.known.lock().clone().unwrap_or_else(|| state.blank(&suffix));
            let mut object = if is_read { state.read(&suffix).await? } else { known };
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let before = object["data"][KEY].as_str().map(serde_json::from_str::<Reservations>).transpose();
            let damaged =
                |_| ProviderError::InvalidConfig(vec![format!("ConfigMap {name} is damaged: delete it")]);
            let before = before.map_err(damaged)?.unwrap_or_default();
            let mut shared = before.clone();
            shared.open.retain(|creation, _| !unused.contains(creation));
            if !requests.is_empty() {
                self.catch_up(&mut shared).await?;
            }
            let verdicts = self.judge(&mut shared, requests);
            // A place's few seconds begin at its write, however long it has waited for that.
            for Request { creation, .. } in requests.iter().filter(|it| it.reservation.is_gated) {
                shared
                    .open
                    .get_mut(creation)
                    .into_iter()
                    .for_each(|place| place.until = place.until.max(from_now(ARRIVAL_TIME)));
            }
            object["data"][KEY] = serde_json::to_string(&shared).unwrap_or_default().into();
            // A verdict counts only once a write or a read has shown that it went by the latest version.
            let latest =
                if shared == before { is_read.then_some(object) } else { state.write(&object).await? };
            if latest.is_some() {
                *batcher.known.lock() = latest;
                batcher.unused.lock().drain(..unused.len());
                return Ok(verdicts);
            }
            is_read = true;
        }
        Err(ProviderError::Overloaded(format!(
            "other replicas keep changing the quota of tenant {top}: try again"
        )))
    }

    /// Strikes off what is known, and adds each of `requests` that has room in its pool and in its quota.
    fn judge(&self, shared: &mut Reservations, requests: &[Request]) -> Vec<Result<(), String>> {
        if requests.iter().any(|request| request.pool.is_some()) {
            // This comes first, so that a worker whose pod arrives meanwhile is still reserved or already a member.
            self.pods.with_pods(|known| shared.remove_known(known));
        }
        let mut pools = HashMap::new();
        let check_pool = |Request { pool, tenant, reservation, .. }: &Request| {
            let Some(limit) = pool else { return Ok(()) };
            let members = pools.entry(limit.pool.clone()).or_insert_with(|| {
                let mut members = self.pods.pool_members(tenant, &limit.pool.name);
                members.extend(shared.in_pool(&limit.pool));
                members
            });
            if limit.admit(members, reservation.worker) { Ok(()) } else { Err(limit.refusal()) }
        };
        let mut verdicts: Vec<_> = requests.iter().map(check_pool).collect();
        self.pods.with_pods(|known| {
            shared.remove_known(known);
            // A repeated create whose first pod has come meanwhile is counted already.
            let is_open =
                |at: &usize| verdicts[*at].is_ok() && requests[*at].reservation.replaced_at(known).is_none();
            let open: Vec<_> = (0..requests.len()).filter(is_open).collect();
            let asks =
                open.iter().map(|at| &requests[*at]).map(|it| (&*it.creation, &it.reservation, &*it.tenant));
            let Accounts { ledger, queued, .. } = &mut *self.quota.accounts.lock();
            open.iter()
                .zip(shared.admit((ledger, queued), asks))
                .for_each(|(at, verdict)| verdicts[*at] = verdict);
        });
        verdicts
    }

    /// Makes sure that every pod that was struck off is known here, and drops the reservations that have run out.
    async fn catch_up(self: &Arc<Self>, shared: &mut Reservations) -> Result<(), ProviderError> {
        let (deadline, now) = (Instant::now() + CATCH_UP, Timestamp::now());
        for (namespace, version) in &mut shared.heard {
            *version = self.pods.catch_up(namespace, *version, deadline).await?;
        }
        let late: Vec<_> = shared
            .open
            .iter()
            .filter(|(_, one)| one.until < now)
            .map(|(name, one)| (name.clone(), one.clone()))
            .collect();
        for (creation, one) in late {
            let is_over = match one.resized {
                Some((worker, _)) => self.pods.read_again(worker, &one.namespace).await,
                // Another tool's pod can't be asked for by its id.
                None if one.is_gated => true,
                None => self.pods.is_absent(one.worker, &one.namespace).await,
            };
            if is_over {
                // If the resize was written after all, the other replicas have to hear of that.
                self.pods.with_pods(|known| shared.remove_known(known));
                shared.open.remove(&creation);
            }
        }
        Ok(())
    }
}
