//! Sums up tenants and workers, for people. Where `scopes` are optional, `None` is every tenant.

use std::{cmp::Reverse, collections::HashMap, ops::Range, time::Duration};

use hodei_k8s_core::{status::PodFacts, tenant::metering::Run};
use jiff::Timestamp;

use super::Tracker;
use crate::{
    FailureGroup, Name, Outcome, ProviderError, Reason, TenantStatus, WorkerFilter, WorkerHistory, WorkerId,
    WorkerPage,
    workers::{TenantScope, table::Record},
};

/// How long a failure counts as one of now.
const RECENT: Duration = Duration::from_hours(1);
const MAX_EARLIER_ATTEMPTS: usize = 20;

/// What is wrong with the worker now, or was lately.
fn failure(record: &Record, now: Timestamp) -> Option<&Reason> {
    let reason =
        record.status.reason.as_ref().filter(|reason| !matches!(reason, Reason::Queued | Reason::Gated))?;
    let is_recent = record.finished().is_none_or(|at| now.duration_since(at).unsigned_abs() < RECENT);
    (is_recent && record.facts.is_alarming(&Outcome::new(reason.clone(), ""))).then_some(reason)
}

impl Tracker {
    /// Each tenant that `is_chosen`, by name.
    pub fn tenant_statuses(&self, is_chosen: impl Fn(&Name) -> bool) -> Vec<TenantStatus> {
        let desired = self.policies.desired();
        let parents: HashMap<_, _> = desired.config.tenants.iter().map(|it| (&it.name, &it.parent)).collect();
        let status = |name: &Name| {
            let tenant = desired.forest.find(name);
            TenantStatus {
                name: name.clone(),
                parent: parents.get(name).and_then(|parent| (*parent).clone()),
                namespace: tenant.map(|tenant| tenant.namespace.clone()),
                usage: tenant.map(|tenant| self.quota.report(tenant)),
                queued: self.quota.queued(name),
                doubt: desired.forest.in_doubt().get(name).cloned(),
                notes: tenant.map(|tenant| tenant.quota_notes()).unwrap_or_default(),
            }
        };
        desired.forest.names().into_iter().filter(|name| is_chosen(name)).map(status).collect()
    }

    /// The `part` of the workers that match, newest first. Only those are copied.
    pub fn page(
        &self,
        scopes: Option<&[TenantScope]>,
        filter: &WorkerFilter,
        part: Range<usize>,
    ) -> WorkerPage {
        let (table, mut explainer) = (self.table(), self.explainer(false));
        let podless = table
            .podless_in(scopes)
            .into_iter()
            .map(|one| &one.worker)
            .filter(|worker| filter.matches(worker));
        let chosen = table.records_in(scopes).into_iter().filter(|record| filter.chooses(&record.filtered()));
        let mut all: Vec<_> = chosen
            .map(|record| ((record.facts.created, record.id), Ok(record)))
            .chain(podless.map(|worker| ((worker.created, worker.id), Err(worker))))
            .collect();
        all.sort_unstable_by_key(|(order, _)| Reverse(*order));
        let items = all.iter().skip(part.start).take(part.len());
        let items = items.map(|(_, one)| one.map_or_else(Clone::clone, |record| explainer.worker(record)));
        WorkerPage { items: items.collect(), total: all.len() }
    }

    /// What is failing now, the commonest reason first.
    pub fn failures(&self, scopes: Option<&[TenantScope]>) -> Vec<FailureGroup> {
        let (table, now, mut groups) = (self.table(), Timestamp::now(), HashMap::<_, Vec<_>>::new());
        for record in table.records_in(scopes) {
            failure(record, now)
                .into_iter()
                .for_each(|reason| groups.entry(reason).or_default().push(record));
        }
        let group = |(reason, records): (&Reason, Vec<&Record>)| {
            Some(FailureGroup {
                reason: reason.clone(),
                count: records.len(),
                tenants: records.iter().map(|record| record.facts.tenant.clone()).collect(),
                message: records.iter().max_by_key(|it| (it.facts.created, it.id))?.status.message.clone(),
            })
        };
        let mut all: Vec<_> = groups.into_iter().filter_map(group).collect();
        all.sort_by_cached_key(|group| (Reverse(group.count), group.reason.to_string()));
        all
    }

    pub async fn history(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Result<WorkerHistory, ProviderError> {
        let worker = self.worker(id, scope).await?;
        let table = self.table();
        let record = table.get_in(id, scope);
        let timeline = record.map(|record| {
            let why = record.status.state.outcome().map(|outcome| outcome.reason.as_str());
            record.facts.timeline(&record.events, record.finished().or(record.ended_at).zip(why))
        });
        // A request may name any id, so only its own tenant's earlier tries are followed.
        let earlier = std::iter::successors(record, |later| {
            let is_earlier = |it: &&Record| {
                it.facts.tenant == later.facts.tenant && it.facts.attempt < later.facts.attempt
            };
            table.get_in(later.facts.previous_worker?, scope).filter(is_earlier)
        });
        Ok(WorkerHistory {
            explanation: worker.status.explanation(),
            timeline: timeline.unwrap_or_default(),
            earlier_attempts: earlier.skip(1).take(MAX_EARLIER_ATTEMPTS).map(Record::worker).collect(),
            worker,
        })
    }

    /// The runs of the known workers that hadn't finished at `since`, and of those that were dropped since the last call.
    pub fn take_runs(&self, since: Timestamp) -> Vec<(WorkerId, Run)> {
        let all: Vec<_> = {
            let mut table = self.table.lock();
            let forgotten = table.forgotten.replace(Vec::new()).into_iter().flatten();
            let known = table.records().map(|record| (record.facts.clone(), record.finished()));
            forgotten.chain(known).filter(|(_, finished)| finished.is_none_or(|at| at > since)).collect()
        };
        let mut scopes = HashMap::new();
        let run = |(facts, finished): (std::sync::Arc<PodFacts>, _)| {
            let (tenant, usage, started) = (facts.tenant.clone(), facts.usage, facts.process_started?);
            // Whoever can write pods in one namespace can label them as any tenant's.
            let is_its_own =
                scopes.entry(tenant.clone()).or_insert_with(|| self.scope(&tenant)).shows(&facts);
            is_its_own.then_some((facts.id?, Run { tenant, usage, started, finished }))
        };
        all.into_iter().filter_map(run).collect()
    }
}
