//! Compare-and-swaps reservations, in batches, into one ConfigMap for each top-level tenant.

use std::{sync::Arc, time::Duration};

use hodei_k8s_core::{
    replicas::{Reservation, Reservations},
    tenant::{EffectiveTenant, OverQuota, Usage},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Mutex as AsyncMutex, oneshot},
    time::{Instant, sleep, timeout},
};

use crate::{
    ClusterError, ClusterErrorKind, Name, ProviderError, WorkerId,
    workers::{Fleet, LATEST_ARRIVAL},
};

const KEY: &str = "reservations.v1";
/// How long a watch has to catch up by itself, and how often that is looked at.
const CATCH_UP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_millis(2));
/// How long reservations that are over wait for another write to take them along.
const TIDYING: Duration = Duration::from_millis(250);

struct Ask {
    creation: String,
    reservation: Reservation,
    tenant: Arc<EffectiveTenant>,
    reply: oneshot::Sender<Result<(), ProviderError>>,
}

/// This process's side of one ConfigMap.
#[derive(Default)]
pub(crate) struct Desk {
    /// The ConfigMap as it was last seen. A write over it fails if it has changed, so a create needn't read it.
    known: Mutex<Option<Value>>,
    asks: Mutex<Vec<Ask>>,
    /// Creates that have left no pod, and can't any more.
    unused: Mutex<Vec<String>>,
    turn: AsyncMutex<()>,
    /// Held while a tidying waits.
    tidying: Arc<AsyncMutex<()>>,
}

/// Quota that every replica keeps for a create. Dropping it says that the create's write is over.
pub(crate) struct Promise {
    fleet: Arc<Fleet>,
    desk: Arc<Desk>,
    top: Name,
    worker: WorkerId,
    creation: String,
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !self.fleet.table.lock().may_have_pod(self.worker) {
            self.desk.unused.lock().push(self.creation.clone());
        }
        let (desk, top) = (self.desk.clone(), self.top.clone());
        if let Ok(waiting) = desk.tidying.clone().try_lock_owned() {
            let fleet = self.fleet.clone();
            // It outlasts a shutdown, or a command whose pod was refused would leave its quota taken.
            self.fleet.tasks.spawn_on(
                async move {
                    fleet.stop.run_until_cancelled(sleep(TIDYING)).await;
                    drop(waiting);
                    let _turn = desk.turn.lock().await;
                    let _ =
                        timeout(fleet.plugins.provider.api.timeout, fleet.exchange(&top, &desk, &[])).await;
                },
                &self.fleet.plugins.runtime,
            );
        }
    }
}

impl Fleet {
    /// Has the other replicas keep the quota too, if there are any and there is one.
    pub async fn promise(
        self: &Arc<Self>,
        (worker, creation): (WorkerId, &str),
        tenant: &Arc<EffectiveTenant>,
        usage: Usage,
    ) -> Result<Option<Promise>, ProviderError> {
        if self.shared().is_none() || !tenant.has_quota() {
            return Ok(None);
        }
        let (top, (reply, mut answer)) = (tenant.top().clone(), oneshot::channel());
        let desk = self.desks.lock().entry(top.clone()).or_default().clone();
        // The exchange and the create each have their time.
        let until =
            Timestamp::now().checked_add(self.write_time() * 2 + LATEST_ARRIVAL).unwrap_or(Timestamp::MAX);
        let reservation = Reservation::new(worker, tenant, usage, until);
        desk.asks.lock().push(Ask { creation: creation.into(), reservation, tenant: tenant.clone(), reply });
        let promise =
            Promise { fleet: self.clone(), desk: desk.clone(), top, worker, creation: creation.into() };

        let _turn = desk.turn.lock().await;
        if let Ok(result) = answer.try_recv() {
            return result.map(|()| Some(promise));
        }
        let asks = std::mem::take(&mut *desk.asks.lock());
        let verdicts = self.exchange(&promise.top, &desk, &asks).await;
        for (at, ask) in asks.into_iter().enumerate() {
            let refuse = |why: OverQuota| ProviderError::OverQuota(why.to_string());
            let verdict =
                verdicts.as_ref().map_err(Clone::clone).and_then(|all| all[at].clone().map_err(refuse));
            let _ = ask.reply.send(verdict);
        }
        answer.await.unwrap_or(Err(ProviderError::ShutDown)).map(|()| Some(promise))
    }

    async fn exchange(
        self: &Arc<Self>,
        top: &Name,
        desk: &Desk,
        asks: &[Ask],
    ) -> Result<Vec<Result<(), OverQuota>>, ProviderError> {
        let Some(state) = self.shared() else { return Ok(asks.iter().map(|_| Ok(())).collect()) };
        let (suffix, mut is_read) = (format!("quota.{top}"), false);
        let (deadline, unused) = (Instant::now() + self.write_time(), desk.unused.lock().clone());
        while Instant::now() < deadline {
            let known = desk.known.lock().clone().unwrap_or_else(|| state.blank(&suffix));
            let mut object = if is_read { state.read(&suffix).await? } else { known };
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let before = object["data"][KEY].as_str().map(serde_json::from_str::<Reservations>).transpose();
            let damaged =
                |_| ProviderError::InvalidConfig(vec![format!("ConfigMap {name} is damaged: delete it")]);
            let before = before.map_err(damaged)?.unwrap_or_default();
            let mut shared = before.clone();
            shared.open.retain(|creation, _| !unused.contains(creation));
            if !asks.is_empty() {
                self.catch_up(&mut shared).await?;
            }
            let verdicts = {
                let mut table = self.table.lock();
                shared
                    .strike_off(|one| table.get(one.worker).map(|it| it.facts.version.parse().unwrap_or(0)));
                // A repeated create whose first pod has come meanwhile is counted already.
                let is_new: Vec<_> =
                    asks.iter().map(|ask| table.get(ask.reservation.worker).is_none()).collect();
                let new = asks.iter().zip(&is_new).filter(|(_, is_new)| **is_new);
                let new = new.map(|(ask, _)| (ask.creation.as_str(), &ask.reservation, &*ask.tenant));
                let mut verdicts = shared.admit(&mut table.ledger, new).into_iter();
                is_new
                    .iter()
                    .map(|is_new| is_new.then(|| verdicts.next()).flatten().unwrap_or(Ok(())))
                    .collect()
            };
            object["data"][KEY] = serde_json::to_string(&shared).unwrap_or_default().into();
            // A verdict counts only once a write or a read has shown that it went by the latest version.
            let latest =
                if shared == before { is_read.then_some(object) } else { state.write(&object).await? };
            if latest.is_some() {
                *desk.known.lock() = latest;
                desk.unused.lock().drain(..unused.len());
                return Ok(verdicts);
            }
            is_read = true;
        }
        Err(ProviderError::Overloaded(format!(
            "other replicas keep changing the quota of tenant {top}: try again"
        )))
    }

    /// Makes sure that every pod that was struck off is known here, and drops the reservations that have run out.
    async fn catch_up(self: &Arc<Self>, shared: &mut Reservations) -> Result<(), ProviderError> {
        let (began, now) = (Instant::now(), Timestamp::now());
        for (namespace, version) in &mut shared.heard {
            let heard = || self.table.lock().heard_until(namespace);
            while heard().is_some_and(|heard| heard < *version) && began.elapsed() < CATCH_UP.0 {
                sleep(CATCH_UP.1).await;
            }
            if heard().is_some_and(|heard| heard < *version) {
                self.cluster.list_again(|plural, within| plural == "pods" && within == Some(namespace)).await;
                // Once it has stopped, no watch lists.
                self.check_running()?;
                if let Some(Some((error, _))) = self.table.lock().watches.get(namespace) {
                    return Err(error.clone().into());
                }
                // Lower only after the cluster was restored from a backup.
                *version = heard().unwrap_or_default().min(*version);
            }
        }
        let late: Vec<_> = shared
            .open
            .iter()
            .filter(|(_, one)| one.until < now)
            .map(|(name, one)| (name.clone(), one.clone()))
            .collect();
        for (creation, one) in late {
            // Where no pod can be read, none can be counted either. Any other failure only puts this off.
            let is_absent = |found: Result<Option<_>, ClusterError>| {
                found.map_or_else(|error| error.kind() == ClusterErrorKind::Rbac, |pod| pod.is_none())
            };
            if self.facts(one.worker).is_none() && is_absent(self.fetch(one.worker, &one.namespace).await) {
                shared.open.remove(&creation);
            }
        }
        Ok(())
    }
}
