use std::time::Duration;

use futures::{FutureExt, StreamExt};
use hodei_k8s_core::{config::Retention, lifecycle::destroyed, status::record::Cancellation, tenant::Usage};
use tokio::time::advance;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    quota::{Gating, LATEST_ARRIVAL},
    testing::*,
};

/// A table that watches the namespace of a tenant with a quota of one worker, and an id.
fn table() -> (Table, Arc<EffectiveTenant>, WorkerId) {
    let (mut table, tenant) = (Table::default(), tenant_with_quota(1));
    table.watches.insert(tenant.namespace.clone(), None);
    (table, tenant, WorkerId::random())
}

impl Table {
    fn put(&mut self, id: WorkerId, tenant: &Arc<EffectiveTenant>, uid: &str, version: u64) -> PodKind {
        self.observe_pod(id, pod(id, tenant, uid, version), None, &|_| Some(tenant.clone()))
    }

    fn has_room(&self, tenant: &EffectiveTenant) -> bool {
        self.charges.quota.admits(WorkerId::random(), tenant, Usage::WORKER).is_ok()
    }

    /// As a create that gets no answer leaves it.
    fn create_unconfirmed(&mut self, id: WorkerId, tenant: &EffectiveTenant) {
        assert_eq!(self.admit_if_new(id, tenant, Usage::WORKER, Gating::Never), Ok(Some(false)));
        self.unconfirmed.add(id, "lost".into(), tenant);
        self.release_unless_known(id);
    }

    fn cancel_for(&mut self, id: WorkerId, tenant: &str) {
        self.cancel(Cancellation {
            id,
            tenant: Some(name(tenant)),
            namespace: Name::default(),
            at: Default::default(),
        });
    }
}

#[test]
fn older_data_never_replaces_newer() {
    let (mut table, tenant, id) = table();
    assert!(matches!(table.put(id, &tenant, "a", 10), PodKind::New));
    assert!(matches!(table.put(id, &tenant, "a", 9), PodKind::Known));
    table.keep_only(&tenant.namespace, "9".into(), &HashSet::new());
    let facts = &table.get(id).unwrap().facts;
    assert!(facts.version == "10" && !facts.gone && !table.has_room(&tenant));

    table.keep_only(&tenant.namespace, "11".into(), &HashSet::new());
    table.put(id, &tenant, "a", 12);
    assert!(table.get(id).unwrap().facts.gone && table.has_room(&tenant));
}

#[test]
fn an_id_that_is_known_or_cancelled_takes_no_quota() {
    let (mut table, tenant, id) = table();
    table.cancel_for(id, "other");
    assert!(!table.is_decided(id, &tenant.name));
    table.cancel_for(id, "acme");
    assert_eq!(table.admit_if_new(id, &tenant, Usage::WORKER, Gating::Never), Ok(None));
    assert!(matches!(table.put(id, &tenant, "a", 1), PodKind::LateCopy(_)) && table.has_room(&tenant));

    let known = WorkerId::random();
    table.put(known, &tenant, "b", 2);
    assert_eq!(table.admit_if_new(known, &tenant, Usage::WORKER, Gating::Never), Ok(None));
    assert!(table.admit_if_new(WorkerId::random(), &tenant, Usage::WORKER, Gating::Never).is_err());
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_create_is_charged_until_a_fresh_watch_shows_that_it_left_no_pod() {
    let ((mut table, tenant, id), retention) = (table(), Retention::default());
    table.create_unconfirmed(id, &tenant);
    advance(LATEST_ARRIVAL - Duration::from_secs(1)).await;
    table.expire(&retention);
    assert!(table.may_have_pod(id) && !table.has_room(&tenant));

    advance(Duration::from_secs(1)).await;
    let watches = std::mem::take(&mut table.watches);
    table.expire(&retention);
    assert!(!table.has_room(&tenant));
    table.watches = watches;
    table.expire(&retention);
    assert!(!table.may_have_pod(id) && table.has_room(&tenant));
}

#[test]
fn an_unconfirmed_create_that_arrives_after_its_repeat_is_a_late_copy() {
    let (mut table, tenant, id) = table();
    table.create_unconfirmed(id, &tenant);
    table.put(id, &tenant, "repeat", 1);
    table.lose(id, "repeat");
    assert!(matches!(table.put(id, &tenant, "lost", 2), PodKind::LateCopy(_)));
    assert_eq!(table.get(id).unwrap().facts.uid, "repeat");
}

#[test]
fn only_its_own_tenant_cancels_an_unconfirmed_create() {
    let (mut table, tenant, id) = table();
    table.create_unconfirmed(id, &tenant);
    table.cancel_for(id, "other");
    assert!(!table.has_room(&tenant));
    table.cancel_for(id, "acme");
    assert!(table.has_room(&tenant));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_ended_is_forgotten_after_its_retention() {
    let ((mut table, tenant, id), retention) = (table(), Retention::default());
    table.put(id, &tenant, "a", 1);
    table.lose(id, "a");
    table.retire(id);
    for (time, is_known) in [(retention.time / 2, true), (retention.time / 2, false)] {
        advance(time).await;
        table.expire(&retention);
        assert_eq!(table.get(id).is_some(), is_known);
    }
}

#[test]
fn a_slow_reader_skips_to_the_latest_status() {
    let (mut table, tenant, id) = table();
    let mut changes = table.subscribe(None, CancellationToken::new()).boxed();
    table.put(id, &tenant, "a", 1);
    table.publish(id, WorkerStatus::queued("first"));
    table.publish(id, destroyed().into());
    assert_eq!(changes.next().now_or_never().flatten().unwrap().unwrap().status, destroyed().into());
    assert!(changes.next().now_or_never().is_none());
}

#[test]
fn a_worker_counts_for_its_new_ancestors_once_its_tenant_has_moved() {
    let (mut table, tenant, id) = table();
    table.put(id, &tenant, "a", 1);
    let moved = forest(&[("top", "quota: {workers: 1}"), ("acme", "parent: top")]);
    let top = moved.find(&name("top")).unwrap();
    assert!(table.has_room(top));
    table.follow_tenants(1, &|name| moved.find(name).cloned());
    assert!(!table.has_room(top));
}

#[test]
fn a_workers_ancestor_that_has_moved_is_charged_for_it_and_a_namesake_isnt() {
    let quota = "quota: {workers: 1}";
    let team = |place: &str| format!("{place}, {quota}");
    let before = forest(&[
        ("top", quota),
        ("team", "parent: top, namespace: team"),
        ("acme", "parent: team, namespace: acme"),
    ]);
    let (acme, id) = (before.find(&name("acme")).unwrap(), WorkerId::random());
    let known = before.iter().map(|it| hodei_k8s_core::replicas::TenantNamespace::of_tenant(it)).collect();
    let (mut table, mut facts) =
        (Table::new(Arc::default(), RwLock::new(known).into()), pod(id, acme, "a", 1));
    facts.tenant_path = acme.path().cloned().collect();
    table.observe_pod(id, facts, None, &|name| before.find(name).cloned());

    for (version, place, has_room) in [(1, "namespace: team", false), (2, "namespace: elsewhere", true)] {
        let after = forest(&[("top", quota), ("team", &team(place))]);
        table.follow_tenants(version, &|name| after.find(name).cloned());
        let rooms = ["top", "team"].map(|tenant| table.has_room(after.find(&name(tenant)).unwrap()));
        assert_eq!(rooms, [false, has_room], "{place}");
    }
}
