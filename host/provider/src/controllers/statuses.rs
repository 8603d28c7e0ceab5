//! Says on each resource whether it is in force, and why not.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use hodei_k8s_cluster::Collection;
use hodei_k8s_core::{
    config::{API_VERSION, Kind},
    object::{fields, items},
    resource::{Claim, Key, Resource},
    rollout::VERDICT,
    status::record::event,
    text,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ResourceController, collection, hierarchy::Notes};
use crate::{Name, PluginId, PoolStatus, RolloutPhase, policy::Loaded, pools::PoolManager, workers::Tracker};

const WRITES: usize = 8;

/// A `Ready` condition, and the other fields of a status.
struct Report {
    is_ready: bool,
    reason: &'static str,
    message: String,
    fields: Value,
}

impl Report {
    fn new(is_ready: bool, reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { is_ready, reason, message: text::one_line(message.as_ref(), 2000), fields: json!({}) }
    }

    /// The patch that says this of `object`, unless it is said, and whether its condition is news.
    fn patch(&self, object: &Value) -> Option<(Value, bool)> {
        let (old, generation) = (&object["status"], &object["metadata"]["generation"]);
        let before = items(&old["conditions"]).next().cloned().unwrap_or_default();
        let status = if self.is_ready { "True" } else { "False" };
        let since = if before["status"] == status {
            before["lastTransitionTime"].clone()
        } else {
            format!("{:.0}", Timestamp::now()).into()
        };
        let condition = json!({
            "type": "Ready", "status": status, "reason": self.reason, "message": self.message,
            "observedGeneration": generation, "lastTransitionTime": since,
        });
        let (is_news, mut new) = (condition != before, self.fields.clone());
        (new["conditions"], new["observedGeneration"]) = (json!([condition]), generation.clone());
        let differs = fields(&new).any(|(name, value)| old[name] != *value);
        differs.then(|| (json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "status": new}), is_news))
    }
}

fn tenant(loaded: &Loaded, name: &Name, notes: &Notes) -> Option<Report> {
    let forest = &loaded.desired.forest;
    let planned = forest.get_planned(name);
    let notes =
        planned.filter(|tenant| tenant.owns_namespace).and_then(|tenant| notes.get(&tenant.namespace));
    let notes = notes.map(|notes| notes.join("; ")).filter(|notes| !notes.is_empty());
    let report = match (forest.in_doubt().get(name), notes) {
        (Some(why), notes) => Report::new(
            false,
            "InDoubt",
            notes.map_or_else(|| why.clone(), |notes| format!("{why}; {notes}")),
        ),
        _ if !loaded.tenants.contains(name) => return None,
        (None, Some(notes)) => Report::new(true, "NotAllCopied", notes),
        (None, None) => {
            let notes =
                planned.iter().flat_map(|tenant| tenant.quota_notes()).map(|note| format!("; {note}"));
            Report::new(true, "Ready", format!("It takes workers{}", notes.collect::<String>()))
        }
    };
    let path = planned.map(|tenant| tenant.path().map(Name::as_str).collect::<Vec<_>>().join("/"));
    Some(Report {
        fields: json!({"path": path, "namespace": planned.map(|tenant| &tenant.namespace)}),
        ..report
    })
}

fn plugin(loaded: &Loaded, id: &PluginId) -> Option<Report> {
    let (status, history) = loaded.plugins.get(id)?;
    let rolled_back = status.rollout.as_ref().filter(|rollout| rollout.phase == RolloutPhase::RolledBack);
    let report = match (&status.problem, &status.revision, rolled_back) {
        (Some(why), Some(_), _) => Report::new(false, "KeepingLastGood", why),
        (Some(why), None, _) => Report::new(false, "NotLoaded", why),
        (None, Some(_), _) if !status.failures().is_empty() => {
            let reason = if status.cut_off.is_empty() { "BreaksLimits" } else { "CutOff" };
            Report::new(false, reason, status.failures().join("; "))
        }
        (None, _, Some(rollout)) => {
            Report::new(false, "RolledBack", rollout.reason.as_deref().unwrap_or_default())
        }
        (None, None, None) => Report::new(false, "NotLoaded", status.warning.as_deref().unwrap_or_default()),
        (None, Some(revision), None) => Report::new(
            true,
            "Serving",
            status.warning.clone().unwrap_or_else(|| format!("Revision {revision} serves")),
        ),
    };
    let rollout = status.rollout.as_ref().map(|rollout| match rollout.phase {
        RolloutPhase::Canary => {
            format!("Canary {} ({} good, {} failed)", rollout.candidate, rollout.good, rollout.failed)
        }
        phase => format!("{phase:?} {}", rollout.candidate),
    });
    let fields = json!({"tenant": id.tenant, "revision": status.revision, "rollout": rollout, "history": json!(history).to_string()});
    Some(Report { fields, ..report })
}

fn pool(status: &PoolStatus) -> Report {
    let PoolStatus { pool, wanted, warm, busy, draining, drifted, problem, .. } = status;
    let report = match problem {
        Some(why) => Report::new(false, "Failing", why),
        None => Report::new(true, "Ready", "It takes claims"),
    };
    let fields = json!({"tenant": pool.tenant, "wanted": wanted, "warm": warm, "busy": busy, "draining": draining, "drifted": drifted});
    Report { fields, ..report }
}

impl ResourceController {
    fn provider(&self, loaded: &Loaded, key: &Key, object: &Value) -> Report {
        let config = &loaded.desired.config;
        if key.name != config.id.as_str() {
            Report::new(
                false,
                "Refused",
                format!("provider {} serves this namespace: give it that name", config.id),
            )
        } else if config.has_provider_document() {
            Report::new(false, "Refused", "a file defines this provider too, and wins: remove one")
        } else if self.settings.as_ref() == Some(&Resource::read(object)) {
            Report::new(true, "Ready", "Its settings are in force")
        } else if let Err(why) = Resource::read(object).spec::<crate::KubernetesConfig>() {
            Report::new(false, "Refused", why)
        } else {
            Report::new(false, "RestartNeeded", "Its settings take effect when the provider restarts")
        }
    }

    /// `None` while what it says now is still being loaded.
    fn report(
        &self,
        (loaded, notes, pools): (&Loaded, &Notes, &[PoolStatus]),
        key: &Key,
        object: &Value,
    ) -> Option<Report> {
        match loaded.desired.claims.get(key) {
            _ if key.kind == Kind::Provider => Some(self.provider(loaded, key, object)),
            _ if !loaded.desired.is_of(key, object) => None,
            Some(Ok(Claim::Tenant(name))) => tenant(loaded, name, notes),
            Some(Ok(Claim::Plugin(id))) => plugin(loaded, id),
            Some(Ok(Claim::Pool(id))) => {
                pools.binary_search_by_key(&id, |status| &status.pool).ok().map(|at| pool(&pools[at]))
            }
            Some(Err(why)) => Some(Report::new(false, "Refused", why)),
            None => Some(Report::new(
                false,
                "Orphaned",
                format!("no tenant owns namespace {} any more", key.namespace),
            )),
        }
    }

    /// Promotes and rolls back as Plugin resources' annotations say. What can't be done is said once, in an Event.
    pub(super) async fn apply_verdict_annotations(&self, tracker: &Tracker, refused: &mut HashSet<String>) {
        let (loaded, earlier) = (tracker.policies.loaded().await, std::mem::take(refused));
        for (key, object) in self.objects(Kind::Plugin, &loaded.desired.config.provider.control_namespace) {
            let Some(Ok(Claim::Plugin(id))) =
                loaded.desired.claims.get(&key).filter(|_| loaded.desired.is_of(&key, &object))
            else {
                continue;
            };
            let value = object["metadata"]["annotations"][VERDICT].as_str();
            let Some((_, history)) =
                loaded.plugins.get(id).filter(|(_, history)| history.annotation.as_deref() != value)
            else {
                continue;
            };
            let attempt = json!([id, value, object["metadata"]["generation"], history]).to_string();
            if !earlier.contains(&attempt) {
                match tracker.policies.apply_verdict_annotation(id, value).await {
                    Err(error) if !error.is_retryable() => {
                        _ = emit_event(
                            tracker,
                            &key,
                            &object,
                            ("Warning", "VerdictRefused"),
                            &error.to_string(),
                        )
                        .await
                    }
                    _ => continue,
                }
            }
            refused.insert(attempt);
        }
    }

    pub(super) async fn write_statuses(&self, tracker: &Tracker, pool_manager: &PoolManager, notes: &Notes) {
        let (loaded, pools) = (tracker.policies.loaded().await, pool_manager.statuses());
        let control = &loaded.desired.config.provider.control_namespace;
        let mut writes = Vec::new();
        for (key, object) in [Kind::Provider, Kind::Tenant, Kind::Plugin, Kind::WorkerPool]
            .map(|kind| self.objects(kind, control))
            .concat()
        {
            let Some(report) = self.report((&loaded, notes, &pools), &key, &object) else { continue };
            writes.extend(
                report
                    .patch(&object)
                    .map(|(patch, is_news)| write(tracker, key, object, patch, is_news.then_some(report))),
            );
        }
        stream::iter(writes).buffer_unordered(WRITES).collect::<()>().await;
    }
}

async fn write(tracker: &Tracker, key: Key, object: Value, patch: Value, news: Option<Report>) {
    let written = async {
        tracker.cluster.patch_status(&collection(key.kind, &key.namespace), &key.name, &patch).await?;
        let Some(Report { is_ready, reason, message, .. }) = news else { return Ok(()) };
        emit_event(tracker, &key, &object, (if is_ready { "Normal" } else { "Warning" }, reason), &message)
            .await
    };
    if let Some(error) = written.await.err().filter(|error| !error.is_race()) {
        tracing::debug!(%error, "a resource's status wasn't written");
    }
}

async fn emit_event(
    tracker: &Tracker,
    key: &Key,
    object: &Value,
    (kind, reason): (&str, &str),
    message: &str,
) -> Result<(), crate::ClusterError> {
    let about = json!({"apiVersion": API_VERSION, "kind": format!("{:?}", key.kind), "namespace": key.namespace, "name": key.name, "uid": object["metadata"]["uid"]});
    let event = event(about, kind, reason, message, Timestamp::now());
    tracker.cluster.create(&Collection::core("events", &key.namespace), &event, &[]).await.map(drop)
}
