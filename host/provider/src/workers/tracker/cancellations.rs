//! Records cancellations, and lets a create find out whether its watch has missed one.
//!
//! A watch can go silent with no sign, and a read of Events for each create would cost too much. So one ConfigMap says how far
//! a watch must have come, and creates that are under way together share a read of that.

use std::{sync::Arc, time::Duration};

use hodei_k8s_cluster::{ClusterError, ClusterErrorKind};
use hodei_k8s_core::{replicas::LatestCancellations, status::record::Cancellation};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::Mutex as AsyncMutex,
    time::{Instant, timeout},
};

use super::{Tracker, records::Written};
use crate::{
    Name, WorkerId,
    leader::SharedState,
    quota::LATEST_ARRIVAL,
    workers::{TenantScope, table::PROPAGATION},
};

const SUFFIX: &str = "cancellations";
const KEY: &str = "latest.v1";
/// How old a read may be when a create goes by it. A destroy waits for longer before it looks for a pod, so a create
/// whose pod it misses goes by a read that came after its write.
const MAX_AGE: Duration = PROPAGATION.saturating_sub(Duration::from_millis(100));
/// After this long, creates ask for their own records instead.
const READ_TIME: Duration = Duration::from_secs(2);

/// `None` if the read failed.
type Reply = Option<Arc<LatestCancellations>>;

/// This process's side of the ConfigMap.
#[derive(Default)]
pub(super) struct SharedCancellations {
    /// When the last read began, and what it gave.
    last_read: Mutex<Option<(Instant, Reply)>>,
    reading: AsyncMutex<()>,
    unwritten: Mutex<Vec<(Name, u64)>>,
    /// As it was last written.
    written: AsyncMutex<LatestCancellations>,
}

fn parse(config_map: &Value) -> LatestCancellations {
    serde_json::from_str(config_map["data"][KEY].as_str().unwrap_or_default()).unwrap_or_default()
}

impl SharedCancellations {
    /// What a read gave that began at most `max_age` before this call.
    async fn read(&self, shared: &SharedState, max_age: Duration) -> Reply {
        let asked = Instant::now();
        let recent = || self.last_read.lock().clone().filter(|(began, _)| *began + max_age >= asked);
        if let Some((_, reply)) = recent() {
            return reply;
        }
        let _turn = self.reading.lock().await;
        if let Some((_, reply)) = recent() {
            return reply;
        }
        let began = Instant::now();
        let config_map = timeout(READ_TIME, shared.read(SUFFIX)).await.ok().and_then(Result::ok);
        let reply = config_map.map(|config_map| parse(&config_map).into());
        *self.last_read.lock() = Some((began, reply.clone()));
        reply
    }

    /// Makes sure that it has at least this `version` for the namespace, for some `time`. Callers that wait here share the next write.
    async fn write(
        &self,
        shared: &SharedState,
        (namespace, version): (&Name, u64),
        time: Duration,
    ) -> Result<(), ClusterError> {
        self.unwritten.lock().push((namespace.clone(), version));
        let mut written = self.written.lock().await;
        let mut wanted = std::mem::take(&mut *self.unwritten.lock());
        // An earlier caller may have taken it along, and failed.
        wanted.push((namespace.clone(), version));
        while wanted
            .iter()
            .any(|(namespace, version)| written.version(namespace, Timestamp::now()) < *version)
        {
            let (mut config_map, now) = (shared.read(SUFFIX).await?, Timestamp::now());
            let (mut all, until) = (parse(&config_map), now.checked_add(time).unwrap_or(Timestamp::MAX));
            wanted.iter().for_each(|(namespace, version)| all.add(namespace, *version, (now, until)));
            config_map["data"][KEY] = json!(all).to_string().into();
            if shared.write(&config_map).await?.is_some() {
                *written = all;
            }
        }
        Ok(())
    }
}

impl Tracker {
    /// Stops every create of the id in `scope` that finishes here from now on, or elsewhere after [`PROPAGATION`].
    pub(in crate::workers) async fn record_cancellation(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Result<(), ClusterError> {
        let namespace =
            scope.and_then(TenantScope::namespace).cloned().unwrap_or_else(|| self.home_namespace());
        let tenant = scope.map(|scope| scope.name.clone());
        let cancellation = Cancellation { id, tenant, namespace: namespace.clone(), at: Timestamp::now() };
        let written =
            self.write_record(id, &namespace, &cancellation.event(&self.runtime.id), Duration::MAX).await?;
        self.table.lock().cancel(cancellation);
        let (Written::Now(version) | Written::Earlier(version)) = written else {
            tracing::warn!(
                "only this process knows that worker {id} was destroyed: let it create Events in namespace {namespace}"
            );
            return Ok(());
        };
        let Ok(shared) = &self.leadership.shared else { return Ok(()) };
        // A silent watch is given up after three of a call's time-outs.
        let time = LATEST_ARRIVAL + self.runtime.settings.api.timeout * 3;
        match self.cancellations.write(shared, (&namespace, version), time).await {
            Err(error) if !error.kind().is_transient() || error.kind() == ClusterErrorKind::Quota => {
                tracing::warn!(
                    "a replica whose watch is behind won't know that worker {id} was destroyed: {error}"
                );
                Ok(())
            }
            result => result,
        }
    }

    /// Reads ahead for [`Self::lacks_cancellations`], so that a create can do that while it writes its pod.
    pub(in crate::workers) async fn refresh_cancellations(&self) {
        if let Ok(shared) = &self.leadership.shared {
            self.cancellations.read(shared, MAX_AGE / 2).await;
        }
    }

    /// Tells for a namespace whether its watch may lack a cancellation that is older than [`PROPAGATION`].
    pub(in crate::workers) async fn lacks_cancellations(&self) -> impl Fn(&Name) -> bool {
        let latest = match &self.leadership.shared {
            Ok(shared) => self.cancellations.read(shared, MAX_AGE).await,
            Err(_) => Some(Arc::default()),
        };
        move |namespace| {
            let heard = self.table().recorded.heard(namespace);
            latest.as_ref().is_none_or(|latest| heard < latest.version(namespace, Timestamp::now()))
        }
    }
}
