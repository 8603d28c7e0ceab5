//! The leader's count of what tenants' workers have requested over time.
//!
//! The totals are stored with the moment up to which they count, and they go by the pods' own times. So whoever leads next
//! counts the time in between, and no second is counted twice.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hodei_k8s_core::tenant::metering::{Run, Totals};
use hodei_k8s_sandbox::StoreFolder;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{ClusterError, ClusterErrorKind, WorkerId, runtime::blocking, workers::Tracker};

const INTERVAL: Duration = Duration::from_secs(10);
/// How long a kubelet may take to report that a process has started or stopped.
const REPORTING_TIME: Duration = Duration::from_secs(5);
/// How long counting waits for a stale watch, and how long a standby keeps the runs that memory has dropped.
const PATIENCE: Duration = Duration::from_mins(5);
/// The most runs that wait for totals that can't be stored.
const MAX_RUNS: usize = 500_000;
/// The end of the ConfigMap's name, and its key.
const NAME: &str = "usage";

pub(crate) struct Meter {
    tracker: Arc<Tracker>,
    /// With the ConfigMap that they are from. `None` unless this process leads.
    stored: Mutex<Option<(Totals, Value)>>,
}

fn ago(time: Duration) -> Timestamp {
    Timestamp::now().checked_sub(time).unwrap_or(Timestamp::MIN)
}

impl Meter {
    pub fn new(tracker: Arc<Tracker>) -> Arc<Self> {
        Arc::new(Self { tracker, stored: Mutex::default() })
    }

    /// Only the leader has them.
    pub fn totals(&self) -> Option<Totals> {
        Some(self.stored.lock().as_ref().filter(|_| self.tracker.leadership.leads())?.0.clone())
    }

    pub async fn run(self: Arc<Self>) {
        let (mut runs, mut counted) = (HashMap::new(), None::<Instant>);
        loop {
            let leads = self.tracker.leadership.leads();
            if counted.is_none_or(|at| at.elapsed() >= INTERVAL) || leads != self.stored.lock().is_some() {
                counted = Some(Instant::now());
                if !leads {
                    *self.stored.lock() = None;
                    self.gather(&mut runs, ago(PATIENCE));
                } else if let Err(error) = self.count(&mut runs).await {
                    tracing::warn!("tenants' use is counted later: {error}");
                    sleep(INTERVAL).await;
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn gather(&self, runs: &mut HashMap<WorkerId, Run>, since: Timestamp) {
        runs.retain(|_, run| run.finished.is_some_and(|at| at > since.max(run.started)));
        if runs.len() > MAX_RUNS {
            tracing::warn!(
                "the use of {} workers isn't counted, since the totals can't be stored",
                runs.drain().len()
            );
        }
        runs.extend(self.tracker.take_runs(since));
    }

    async fn count(&self, runs: &mut HashMap<WorkerId, Run>) -> Result<(), ClusterError> {
        let known = self.stored.lock().clone();
        let (totals, object) = match known {
            Some(known) => known,
            None => self.read().await.inspect_err(|_| self.gather(runs, Timestamp::MIN))?,
        };
        *self.stored.lock() = Some((totals.clone(), object.clone()));
        self.gather(runs, totals.until.unwrap_or(Timestamp::MIN));
        // A worker that has stopped unheard would be counted on.
        let is_behind = self
            .tracker
            .table()
            .watches
            .values()
            .flatten()
            .any(|(error, since)| error.kind() != ClusterErrorKind::Rbac && since.elapsed() < PATIENCE);
        let exists = |name: &_| self.tracker.policies.get(name).is_some();
        if let Some(next) = totals.advanced(runs.values(), ago(REPORTING_TIME), exists).filter(|_| !is_behind)
        {
            // After a lost race they are read again.
            let written = self.write(&next, object).await?;
            *self.stored.lock() = written.map(|object| (next, object));
        }
        Ok(())
    }

    async fn read(&self) -> Result<(Totals, Value), ClusterError> {
        let (store, id) = (self.tracker.policies.host().store.clone(), self.tracker.runtime.id.to_string());
        let (json, object) = match &self.tracker.leadership.shared {
            Ok(shared) => {
                let object = shared.read(NAME).await?;
                (object["data"][NAME].as_str().map(Vec::from), object)
            }
            Err(_) => (blocking(move || store.get(StoreFolder::Usage, &id)).await, Value::Null),
        };
        Ok((json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default(), object))
    }

    async fn write(&self, totals: &Totals, mut object: Value) -> Result<Option<Value>, ClusterError> {
        let json = json!(totals).to_string();
        if let Ok(shared) = &self.tracker.leadership.shared {
            object["data"] = json!({NAME: json});
            return shared.write(&object).await;
        }
        let (store, id) = (self.tracker.policies.host().store.clone(), self.tracker.runtime.id.to_string());
        if let Err(error) = blocking(move || store.put(StoreFolder::Usage, &id, json.as_bytes())).await {
            tracing::debug!(%error, "tenants' use won't be remembered after a restart");
        }
        Ok(Some(object))
    }
}
