//! Keeps the summary of an audit in a ConfigMap, since the API server spreads its reviews over the replicas.

use std::{collections::HashSet, sync::Arc, time::Duration};

use hodei_k8s_core::text::one_line;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex as AsyncMutex, Notify},
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::{
    audit::Found,
    totals::{Batch, Findings, Totals},
};
use crate::{AuditFinding, ClusterError, Name, leader::SharedState, runtime::Runtime};

/// The end of the ConfigMap's name, and its key.
const NAME: &str = "audit";
/// However many pods and readers come, the ConfigMap is written at most this often, and read for them at most this often.
const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct AuditSummary {
    runtime: Arc<Runtime>,
    /// `None` if this process runs alone, or admits no pods.
    shared: Option<Arc<SharedState>>,
    /// What has been counted since the last batch was made.
    recent: Mutex<Findings>,
    counted: Notify,
    stored: AsyncMutex<Stored>,
}

#[derive(Default)]
struct Stored {
    /// What the ConfigMap holds, and when it was read or written.
    known: Option<(Instant, Totals)>,
    /// The batch whose write hasn't been confirmed.
    unconfirmed: Option<Batch>,
}

fn totals_in(config_map: &Value) -> Totals {
    let json = config_map["data"][NAME].as_str();
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl AuditSummary {
    pub(super) fn start(runtime: &Arc<Runtime>, shared: Option<&Arc<SharedState>>) -> Arc<Self> {
        let summary = Arc::new(Self {
            runtime: runtime.clone(),
            shared: shared.filter(|_| runtime.settings.admission.is_some()).cloned(),
            recent: Mutex::default(),
            counted: Notify::new(),
            stored: AsyncMutex::default(),
        });
        if let Some(shared) = summary.shared.clone() {
            runtime.tasks.spawn_to_end(summary.clone().keep_storing(shared));
        }
        summary
    }

    pub(super) fn count(&self, (tenant, namespace, pod): (Option<&Name>, &Name, &str), found: &[Found]) {
        let mut seen = HashSet::new();
        for Found { effect, cause, warning } in found.iter().filter(|it| seen.insert((it.effect, &it.cause)))
        {
            let own = tenant.map(Name::to_string).unwrap_or_default();
            let labels = [("tenant", own), ("effect", format!("{effect:?}")), ("cause", cause.clone())];
            self.runtime.metrics.audit_findings.get_or_create(&labels).inc();
            self.recent.lock().add(AuditFinding {
                tenant: tenant.cloned(),
                effect: *effect,
                cause: cause.clone(),
                count: 1,
                example: one_line(&format!("{pod}: {warning}"), 1024),
                namespace: namespace.clone(),
                last_seen: Timestamp::now(),
            });
            self.counted.notify_one();
        }
    }

    /// What every replica has stored, with what this one has counted since.
    pub async fn findings(&self) -> Result<Vec<AuditFinding>, ClusterError> {
        let mut stored = self.stored.lock().await;
        let is_old = stored.known.as_ref().is_none_or(|(at, _)| at.elapsed() > INTERVAL);
        if let Some(shared) = self.shared.as_ref().filter(|_| is_old) {
            // While the API server is away, the last that was read will do.
            let read = shared.read(NAME).await.map(|config_map| totals_in(&config_map));
            let totals = read.or_else(|error| stored.known.take().map(|(_, known)| known).ok_or(error))?;
            stored.known = Some((Instant::now(), totals));
        }
        let mut totals = stored.known.as_ref().map(|(_, known)| known.clone()).unwrap_or_default();
        let recent = Batch { id: Uuid::new_v4(), findings: self.recent.lock().clone() };
        stored.unconfirmed.clone().into_iter().chain([recent]).for_each(|batch| totals.add(batch));
        totals.expire(Timestamp::now());
        Ok(totals.findings.into())
    }

    async fn keep_storing(self: Arc<Self>, shared: Arc<SharedState>) {
        let steadily = async {
            let mut last = Ok(true);
            loop {
                if last == Ok(true) {
                    self.counted.notified().await;
                }
                sleep(INTERVAL).await;
                let result = self.store(&shared).await;
                if let (Err(error), Ok(_)) = (&result, &last) {
                    tracing::warn!("other replicas see this one's audit findings later: {error}");
                }
                last = result;
            }
        };
        self.runtime.tasks.stop.run_until_cancelled(steadily).await;
        // A rolling update must lose none.
        let rest = async { while self.store(&shared).await == Ok(false) {} };
        let _ = timeout(self.runtime.settings.api.timeout, rest).await;
    }

    /// Stores all that has been counted, and says whether that worked. It doesn't if another replica writes at the same moment.
    async fn store(&self, shared: &SharedState) -> Result<bool, ClusterError> {
        let mut stored = self.stored.lock().await;
        if !stored.confirm(shared).await? {
            return Ok(false);
        }
        let findings = std::mem::take(&mut *self.recent.lock());
        stored.unconfirmed = (!findings.is_empty()).then(|| Batch { id: Uuid::new_v4(), findings });
        stored.confirm(shared).await
    }
}

impl Stored {
    /// Adds the unconfirmed batch to the ConfigMap, and says whether none is left.
    async fn confirm(&mut self, shared: &SharedState) -> Result<bool, ClusterError> {
        let Some(batch) = self.unconfirmed.clone() else { return Ok(true) };
        let mut config_map = shared.read(NAME).await?;
        let mut totals = totals_in(&config_map);
        totals.add(batch);
        totals.expire(Timestamp::now());
        totals.trim();
        config_map["data"] = json!({NAME: json!(totals).to_string()});
        if shared.write(&config_map).await?.is_some() {
            *self = Self { known: Some((Instant::now(), totals)), unconfirmed: None };
        }
        Ok(self.unconfirmed.is_none())
    }
}
