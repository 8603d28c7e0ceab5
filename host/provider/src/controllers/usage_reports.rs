//! Writes a TenantUsage into each tenant's own namespace, for it and for each descendant, so that its delegates can see them.
//!
//! They can't read their own Tenant, which is in their parent's namespace, nor pods, which may hold tokens.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use hodei_k8s_cluster::{ClusterError, Collection};
use hodei_k8s_core::{
    config::API_VERSION,
    object::names,
    tenant::{RESOURCES, describe_use},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{Name, TenantStatus, Worker, WorkerFilter, workers::Tracker};

const INTERVAL: Duration = Duration::from_secs(2);
/// The pause after each write, so that reports never crowd out workers.
const PACE: Duration = Duration::from_millis(50);
/// How long a namespace is left alone that took no report, and how soon one that somebody else changed is put right.
const RECHECK: [Duration; 2] = [Duration::from_secs(15), Duration::from_mins(5)];
const MAX_WORKERS: usize = 50;

/// One namespace's reports, as they were last listed or written.
struct Written {
    /// `None` if they couldn't be.
    objects: Option<HashMap<String, Value>>,
    since: Instant,
}

fn status(tracker: &Tracker, tenant: &TenantStatus) -> Value {
    let summary = |Worker { id, pod, status, created, .. }: Worker| {
        let reason = status.reason.map(|reason| reason.to_string()).unwrap_or_default();
        json!({"id": id, "pod": pod, "state": status.state.name(), "reason": reason, "message": status.message, "created": created})
    };
    let workers =
        tracker.page(Some(&[tracker.scope(&tenant.name)]), &WorkerFilter::default(), 0..MAX_WORKERS);
    let mut status = json!({
        "parent": tenant.parent.as_ref().map_or("", Name::as_str),
        "queued": tenant.queued.to_string(),
        "note": tenant.notes.join("; "),
        "latestWorkers": workers.items.into_iter().map(summary).collect::<Value>(),
    });
    for resource in RESOURCES {
        status[resource] = describe_use(tenant.usage.as_ref().unwrap_or(&Value::Null), resource).into();
    }
    status
}

async fn write(
    tracker: &Tracker,
    namespace: &Name,
    tenants: &[&TenantStatus],
    known: Option<HashMap<String, Value>>,
) -> Result<HashMap<String, Value>, ClusterError> {
    let (cluster, id) = (tracker.cluster.retrying_for(Duration::ZERO), &tracker.runtime.id);
    let reports = Collection::new(API_VERSION, "tenantusages", Some(namespace));
    let mut old = match known {
        Some(known) => known,
        None => {
            let listed =
                cluster.whole_list(&reports.clone().labelled(format!("{}={id}", names::PROVIDER_ID))).await?;
            listed
                .into_iter()
                .filter_map(|it| Some((it["metadata"]["name"].as_str()?.to_owned(), it)))
                .collect()
        }
    };
    let mut new = HashMap::new();
    for tenant in tenants {
        let (name, status) = (tenant.name.to_string(), status(tracker, tenant));
        let blank = || json!({"apiVersion": API_VERSION, "kind": "TenantUsage", "metadata": {"name": name, "labels": {(names::PROVIDER_ID): id}}});
        let mut object = old.remove(&name).unwrap_or_else(blank);
        if object["status"] != status {
            object["status"] = status;
            object = match object["metadata"]["uid"].is_string() {
                true => cluster.replace(&reports, &name, &object, &[]).await?,
                false => cluster.create(&reports, &object, &[]).await?.0,
            };
            sleep(PACE).await;
        }
        new.insert(name, object);
    }
    for (name, object) in old {
        cluster.delete(&reports, &name, object["metadata"]["uid"].as_str().unwrap_or_default(), None).await?;
    }
    Ok(new)
}

async fn pass(tracker: &Tracker, written: &mut HashMap<Name, Written>) {
    let (desired, statuses) = (tracker.policies.desired(), tracker.tenant_statuses(|_| true));
    let mut wanted: BTreeMap<Name, Vec<_>> = written.keys().map(|name| (name.clone(), Vec::new())).collect();
    for status in &statuses {
        for namespace in desired.forest.delegated_namespaces(&status.name) {
            wanted.entry(namespace.clone()).or_default().push(status);
        }
    }
    for (namespace, tenants) in wanted {
        let last = written
            .remove(&namespace)
            .filter(|it| it.since.elapsed() < RECHECK[usize::from(it.objects.is_some())]);
        let next = match last {
            Some(refused @ Written { objects: None, .. }) => refused,
            last => {
                let (known, since) = last.map_or((None, Instant::now()), |last| (last.objects, last.since));
                match write(tracker, &namespace, &tenants, known).await {
                    Ok(objects) => Written { objects: Some(objects), since },
                    Err(error) => {
                        tracing::debug!(%error, "a TenantUsage wasn't written");
                        Written { objects: None, since: Instant::now() }
                    }
                }
            }
        };
        written.extend((!tenants.is_empty()).then_some((namespace, next)));
    }
}

pub(super) async fn keep_reporting(tracker: Arc<Tracker>) {
    let mut written = HashMap::new();
    loop {
        sleep(INTERVAL).await;
        tracker.leadership.while_leading(pass(&tracker, &mut written)).await;
        if !tracker.leadership.leads() {
            written.clear();
        }
    }
}
