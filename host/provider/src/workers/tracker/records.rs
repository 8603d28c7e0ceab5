//! Writes and reads the Events that record endings and cancellations.

use std::{collections::BTreeSet, time::Duration};

use futures::future::try_join_all;
use hodei_k8s_cluster::{ClusterError, ClusterErrorKind, Collection};
use hodei_k8s_core::{
    object::{names, resource_version},
    status::{
        PodFacts,
        record::{BY_TOOL, Cancellation, Recorded, ending_event, stop_event},
    },
};
use jiff::Timestamp;
use serde_json::Value;

use super::{RETRY_FOR, Tracker};
use crate::{
    Name, Outcome, PoolId, Reason, WorkerId,
    runtime::{AuditEntry, Role},
    workers::TenantScope,
};

/// Whether waiting may help. A ResourceQuota on Events must not hold workers up until some expire.
fn may_be_transient(error: &ClusterError) -> bool {
    error.kind() == ClusterErrorKind::Unauthorized
        || (error.kind().is_transient() && error.kind() != ClusterErrorKind::Quota)
}

/// When a record was written, with a resource version that is at least its own.
pub(super) enum Written {
    Now(u64),
    Earlier(u64),
    Never,
}

fn audit_ending(facts: &PodFacts, outcome: &Outcome) {
    // The runtime's words about a container that didn't start quote its command.
    let detail = Some(&*outcome.message).filter(|_| {
        !matches!(outcome.reason, Reason::StartError | Reason::InitFailed | Reason::SidecarFailed)
    });
    let pod = facts.is_foreign().then(|| format!("{}/{}", facts.namespace, facts.name()));
    AuditEntry {
        who: Some("the provider"),
        tenant: Some(&facts.tenant),
        worker: facts.id,
        pod: pod.as_deref(),
        pool: facts.marks.pool.as_ref(),
        reason: Some(outcome.reason.as_str()),
        detail,
        ..AuditEntry::default()
    }
    .log("ending");
}

fn name(event: &Value) -> &str {
    event["metadata"]["name"].as_str().unwrap_or_default()
}

impl Tracker {
    /// Takes in an Event, if it is a record. One that memory has dropped comes back only if it `is_asked_for`.
    pub(in crate::workers) fn observe_record(&self, namespace: &Name, event: &Value, is_asked_for: bool) {
        let Some((id, recorded)) = Recorded::read(event, &self.runtime.id) else { return };
        let is_valid = |cancellation: &Cancellation| {
            let scope = cancellation.tenant.as_ref().map(|tenant| self.scope(tenant));
            *namespace == self.home_namespace()
                || (scope.is_some() && self.namespaces(scope.as_ref()).contains(namespace))
        };
        if matches!(&recorded, Recorded::Cancellation(cancellation) if !is_valid(cancellation)) {
            return;
        }
        let mut table = self.table.lock();
        let is_new = table.recorded.add(namespace, id, name(event));
        let is_recent = |at: Timestamp| {
            Timestamp::now().duration_since(at).unsigned_abs() < self.runtime.settings.retention.time
        };
        let is_wanted = |at| is_asked_for || (is_new && is_recent(at));
        match recorded {
            Recorded::Cancellation(cancellation) if is_new || is_asked_for => table.cancel(cancellation),
            Recorded::Cancellation(_) => {}
            Recorded::Ending(ending) => {
                let is_wanted = is_wanted(ending.at);
                let is_by_tool = event["metadata"]["annotations"][BY_TOOL].is_string();
                if is_by_tool
                    && is_new
                    && ending.at.as_second() >= self.runtime.started.as_second()
                    && self.leadership.leads()
                {
                    ending.pod.outcome.iter().for_each(|outcome| audit_ending(&ending.pod, outcome));
                }
                if table.observe_ending(id, *ending, is_wanted) {
                    self.start_task(&mut table, id);
                }
            }
        }
    }

    /// Notes that an Event has expired. A pod that has outlived its record gets a new one before it goes.
    pub(in crate::workers) fn lose_record(&self, namespace: &Name, event: &Value) {
        let Some((id, _)) = Recorded::read(event, &self.runtime.id) else { return };
        let mut table = self.table.lock();
        table.recorded.remove(namespace, id, name(event));
        table.get_mut(id).into_iter().for_each(|record| record.flags.is_recorded &= record.facts.gone);
    }

    /// Where the records that concern `scope` may be.
    pub(in crate::workers) fn record_namespaces(&self, scope: Option<&TenantScope>) -> BTreeSet<Name> {
        let mut all = self.namespaces(scope);
        all.insert(self.home_namespace());
        let table = self.table.lock();
        all.retain(|namespace| !table.recorded.is_forbidden(namespace));
        all
    }

    /// Asks the cluster for the id's records.
    pub(in crate::workers) async fn read_records(
        &self,
        id: WorkerId,
        namespaces: impl IntoIterator<Item = Name>,
    ) -> Result<(), ClusterError> {
        let read = async |namespace: Name| self.read_records_in(id, &namespace).await;
        try_join_all(namespaces.into_iter().map(read).collect::<Vec<_>>()).await.map(drop)
    }

    /// Returns the resource version of the latest.
    async fn read_records_in(&self, id: WorkerId, namespace: &Name) -> Result<u64, ClusterError> {
        let labels = format!("{}={id},{}={}", names::WORKER_ID, names::PROVIDER_ID, self.runtime.id);
        let events =
            match self.cluster.first_page(&Collection::core("events", namespace).labelled(labels)).await {
                Err(error) if may_be_transient(&error) => return Err(error),
                events => events.unwrap_or_default(),
            };
        events.iter().for_each(|event| self.observe_record(namespace, event, true));
        Ok(events.iter().filter_map(resource_version).max().unwrap_or_default())
    }

    /// Makes sure that a create knows the id's records. That takes a read only if memory has dropped one, or if the watch
    /// may be behind, by its own signs or by what `is_behind` says of its namespace.
    pub(in crate::workers) async fn catch_up_records(
        &self,
        id: WorkerId,
        tenant: &Name,
        is_behind: impl Fn(&Name) -> bool,
    ) -> Result<(), ClusterError> {
        let mut namespaces = self.record_namespaces(Some(&self.scope(tenant)));
        namespaces.retain(|namespace| {
            let (is_behind, table) = (is_behind(namespace), self.table());
            let is_known = table.get(id).is_some_and(|record| record.outcome().is_some())
                || table.is_cancelled(id, tenant);
            let index = &table.recorded;
            !is_known && (is_behind || index.may_be_behind(namespace) || index.has(namespace, id))
        });
        self.read_records(id, namespaces).await
    }

    /// Writes a record, or reads the one that is there. Says whether the cluster has it now.
    pub(super) async fn write_record(
        &self,
        id: WorkerId,
        namespace: &Name,
        event: &Value,
        time: Duration,
    ) -> Result<Written, ClusterError> {
        match self.cluster.retrying_for(time).create(&Collection::core("events", namespace), event, &[]).await
        {
            Ok((event, _)) => {
                self.observe_record(namespace, &event, true);
                Ok(Written::Now(resource_version(&event).unwrap_or_default()))
            }
            Err(error) if error.kind() == ClusterErrorKind::AlreadyExists => {
                self.read_records_in(id, namespace).await.map(Written::Earlier)
            }
            Err(error) if may_be_transient(&error) => Err(error),
            Err(error) => {
                tracing::debug!(%error, "a record wasn't written");
                Ok(Written::Never)
            }
        }
    }

    /// Records how the worker with this pod ended, unless that is done. It tries for at most `time`.
    pub(in crate::workers) async fn record_ending(
        &self,
        facts: &PodFacts,
        outcome: &Outcome,
        time: Duration,
    ) -> Result<(), ClusterError> {
        let is_due = |id: &WorkerId| self.table().get(*id).is_some_and(|record| !record.flags.is_recorded);
        let Some(id) = facts.id.filter(is_due) else { return Ok(()) };
        let mut event = ending_event(facts, outcome, Timestamp::now());
        if self.runtime.role != Role::Provider {
            event["metadata"]["annotations"][BY_TOOL] = "true".into();
        }
        // Of several processes only one makes the record, so the ending is logged once.
        match self.write_record(id, &facts.namespace, &event, time).await? {
            Written::Now(_) => audit_ending(facts, outcome),
            Written::Never if self.leadership.leads() => audit_ending(facts, outcome),
            _ => {}
        }
        self.update(id, |record| record.flags.is_recorded = true);
        if facts.is_alarming(outcome) {
            self.tell_owner(facts, "Warning", &outcome.reason, &outcome.message).await;
        }
        Ok(())
    }

    /// Records that the worker's last container has stopped. Callers are told even if that can't be done.
    pub(in crate::workers) async fn record_stop(&self, id: WorkerId, facts: &PodFacts, outcome: &Outcome) {
        let _ = self
            .write_record(id, &facts.namespace, &stop_event(facts, outcome, Timestamp::now()), RETRY_FOR)
            .await;
    }

    /// Why the pool's workers last failed to start, as far as Events remember.
    pub async fn last_failure(&self, pool: &PoolId, namespace: &Name) -> Option<Outcome> {
        let PoolId { tenant, name, .. } = pool;
        let labels = format!("{}={name},{}={tenant}", names::POOL, names::TENANT);
        let events =
            Collection::core("events", namespace).labelled(labels).with_fields("type=Warning".into());
        let events = self.cluster.retrying_for(RETRY_FOR).first_page(&events).await.ok()?;
        let endings = events.iter().filter_map(|event| match Recorded::read(event, &self.runtime.id)? {
            (_, Recorded::Ending(ending)) if !ending.pod.may_have_job() => Some(ending),
            _ => None,
        });
        endings.max_by_key(|ending| ending.at)?.pod.outcome
    }
}
