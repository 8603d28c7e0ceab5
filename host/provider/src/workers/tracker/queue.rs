//! What is known of the workers in the queue: where each stands, and which are deferred or leaving.

use std::collections::HashMap;

use hodei_k8s_core::{queue::Job, status::IN_QUEUE, tenant::OverQuota};
use jiff::Timestamp;

use super::Tracker;
use crate::{
    Name, QueuedWorker, Reason, Worker, WorkerId,
    quota::Positions,
    workers::{
        TenantScope,
        table::{Record, Table},
    },
};

/// Says where workers stand. A status doesn't hold that, or each release would change every status behind it.
pub(super) struct Explainer<'a> {
    tracker: &'a Tracker,
    is_exact: bool,
    /// By top-level tenant.
    orders: HashMap<Name, Positions>,
}

fn jobs_ahead(count: usize) -> String {
    match count {
        0 => "no job is ahead of it".into(),
        1 => "1 job is ahead of it".into(),
        _ => format!("{count} jobs are ahead of it"),
    }
}

impl Explainer<'_> {
    fn order(&mut self, top: &Name) -> &Positions {
        self.orders.entry(top.clone()).or_insert_with(|| self.tracker.quota.positions(top, self.is_exact))
    }

    /// How many jobs are ahead of one that only quota holds, and a sentence about it.
    fn standing(&mut self, record: &Record) -> Option<(Option<usize>, String)> {
        let (id, facts, quota) = (record.id, &record.facts, &self.tracker.quota);
        if let Some(why) = record.release_failure.as_ref().filter(|_| record.deferred_until.is_some()) {
            return Some((None, format!("{IN_QUEUE}, since its gate can't be lifted: {why}")));
        } else if !record.waits_for_quota() || facts.is_deleted() {
            return None;
        }
        let Some(tenant) = self.tracker.policies.tenant(&facts.tenant) else {
            return Some((None, format!("{IN_QUEUE}, and tenant {} has gone or is in doubt", facts.tenant)));
        };
        let (has_turn, obstacle) = (quota.is_charged(id), quota.obstacle(id, &tenant, facts.usage));
        let order = self.order(tenant.top());
        // An order that is a little old lacks the newest jobs.
        let ahead = if has_turn { 0 } else { order.get(&id).map_or(order.len(), |(ahead, _)| *ahead) };
        let what = match obstacle {
            Some(OverQuota { tenant, what, bound, .. }) => {
                format!("for the quota of tenant {tenant} ({bound} {what})")
            }
            None if ahead == 0 => "for a running provider to release it".into(),
            None => format!("for its turn at the quota of tenant {}", tenant.top()),
        };
        Some((Some(ahead), format!("{IN_QUEUE} {what}, and {}", jobs_ahead(ahead))))
    }

    pub fn worker(&mut self, record: &Record) -> Worker {
        let mut worker = record.worker();
        // Unless a `map-state` plugin has had its say.
        let is_ours =
            worker.status.reason == Some(Reason::Queued) && worker.status.message.starts_with(IN_QUEUE);
        if let Some((_, message)) = is_ours.then(|| self.standing(record)).flatten() {
            worker.status.message = message;
        }
        worker
    }
}

impl Tracker {
    pub(super) fn explainer(&self, is_exact: bool) -> Explainer<'_> {
        Explainer { tracker: self, is_exact, orders: HashMap::new() }
    }

    /// The gated pods and the creates that wait in this process, by top-level tenant and in order.
    pub async fn queue(&self, scopes: Option<&[TenantScope]>) -> Vec<QueuedWorker> {
        self.await_all_first_statuses().await;
        let (table, mut explainer, mut all) = (self.table(), self.explainer(true), Vec::new());
        let top = |name: &Name| {
            self.policies.tenant(name).map_or_else(|| name.clone(), |tenant| tenant.top().clone())
        };
        for record in table.records_in(scopes) {
            let Some(mark) = record.facts.queued().filter(|_| record.outcome().is_none()) else { continue };
            let (ahead, message) =
                explainer.standing(record).unwrap_or_else(|| (None, record.status.message.clone()));
            let (id, tenant, priority, since) =
                (record.id, record.facts.tenant.clone(), mark.priority, mark.since);
            all.push(QueuedWorker { id, tenant, ahead, priority, since, has_pod: true, message });
        }
        for one in table.podless_in(scopes).into_iter().filter(|one| !one.is_cancelled()) {
            let Worker { id, tenant, status, created: since, .. } = one.worker.clone();
            let place = explainer.order(&top(&tenant)).get(&id).copied();
            let (ahead, priority) =
                place.map_or((None, one.priority), |(ahead, Job { priority, .. })| (Some(ahead), priority.0));
            all.push(QueuedWorker {
                id,
                tenant,
                ahead,
                priority,
                since,
                has_pod: false,
                message: status.message,
            });
        }
        drop(table);
        all.sort_by_cached_key(|one| (top(&one.tenant), one.ahead.unwrap_or(usize::MAX), one.since));
        all
    }

    fn recharge(&self, table: &mut Table, id: WorkerId) {
        table.charge(id, &|name| self.policies.tenant(name));
    }

    /// From now on, plugins count it among its tenant's workers.
    pub fn note_leaving_queue(&self, id: WorkerId) {
        self.update(id, |record| record.flags.is_leaving_queue = true);
    }

    pub async fn note_release_failure(&self, id: WorkerId, why: String) {
        let is_news = self.update(id, |record| record.release_failure.replace(why.as_str().into()).is_none());
        if let (Some(true), Some(facts)) = (is_news, self.facts(id)) {
            tracing::warn!(worker = %id, "its gate can't be lifted: {why}");
            self.emit_event(&facts, "Warning", "ReleaseFailed", &why).await;
        }
    }

    /// Ends a gated pod's turn. If it is still gated it takes its place again, at once or when it is no longer deferred.
    pub fn end_release(&self, id: WorkerId, deferred_until: Option<Timestamp>) {
        let mut table = self.table.lock();
        if let Some(record) = table.get_mut(id) {
            (record.flags.is_leaving_queue, record.deferred_until) = (false, deferred_until);
            record.flags.was_deferred = false;
            deferred_until.inspect(|_| record.wake.notify_one());
        }
        self.quota.end_release(id);
        self.recharge(&mut table, id);
    }

    /// After a change of limits or plugins, has other tools' pods judged again that may have been ruled out in the queue.
    pub(super) fn cut_foreign_deferrals_short(&self) {
        let mut table = self.table.lock();
        let deferred =
            table.records().filter(|record| record.facts.is_foreign() && record.deferred_until.is_some());
        for id in deferred.map(|record| record.id).collect::<Vec<_>>() {
            if let Some(record) = table.get_mut(id) {
                record.deferred_until = Some(Timestamp::MIN);
                record.wake.notify_one();
            }
        }
    }

    /// Ends a gated pod's deferral if that is due, and else returns when it will be.
    ///
    /// Only the leader asks plugins again. To other processes a pod is deferred for as long as it says so.
    pub(in crate::workers) fn follow_deferral(&self, id: WorkerId) -> Option<Timestamp> {
        let (leads, now, mut table) = (self.leadership.leads(), Timestamp::now(), self.table.lock());
        let record = table.get_mut(id)?;
        let until = match leads {
            true => record.deferred_until.filter(|until| *until > now),
            false => record.deferred_until.or(record.facts.queued()?.until),
        };
        let has_changed = std::mem::replace(&mut record.deferred_until, until) != until;
        let was_deferred = leads && until.is_none() && (has_changed || record.flags.was_deferred);
        if std::mem::replace(&mut record.flags.was_deferred, was_deferred) != was_deferred || has_changed {
            self.recharge(&mut table, id);
        }
        until.filter(|_| leads)
    }
}
