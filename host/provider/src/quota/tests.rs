use super::*;
use crate::{WorkerId, testing::*};

#[test]
fn what_is_released_goes_to_the_queue_and_tenants_take_turns() {
    let forest = forest(&[("top", "quota: {workers: 1}"), ("a", "parent: top"), ("b", "parent: top")]);
    let ([a, b], quota) = (["a", "b"].map(|own| forest.find(&name(own)).unwrap()), Quota::default());
    let ids = [(); 4].map(|()| WorkerId::random());
    quota.admit(ids[0], a, Usage::WORKER, Gating::Never).unwrap();
    let mut waiting = [(1, a), (2, a), (3, b)].map(|(at, tenant)| {
        quota.join_queue(tenant, ids[at], Usage::WORKER, 0, (Timestamp::now(), Timestamp::MAX))
    });
    for (ending, served) in [(0, [true, false, false]), (1, [false, false, true]), (3, [false, true, false])]
    {
        quota.set_charge(ids[ending], None);
        assert_eq!(waiting.each_mut().map(|one| one.served.try_recv().is_ok()), served);
        assert!(quota.admit(WorkerId::random(), b, Usage::WORKER, Gating::Never).is_err());
    }
}

#[test]
fn a_caller_that_has_given_up_gets_nothing() {
    let (tenant, quota, first) = (tenant_with_quota(1), Quota::default(), WorkerId::random());
    quota.admit(first, &tenant, Usage::WORKER, Gating::Never).unwrap();
    drop(quota.join_queue(&tenant, WorkerId::random(), Usage::WORKER, 0, (Timestamp::now(), Timestamp::MAX)));
    quota.set_charge(first, None);
    assert_eq!(quota.report(&tenant)["workers"]["used"], 0.0);
}

#[test]
fn a_raised_quota_serves_the_queue_and_a_removed_tenant_leaves_it() {
    let (tenant, quota) = (tenant_with_quota(0), Quota::default());
    let [mut first, mut second] = [(); 2].map(|()| {
        quota.join_queue(&tenant, WorkerId::random(), Usage::WORKER, 0, (Timestamp::now(), Timestamp::MAX))
    });
    quota.recharge(Vec::new(), |_| Some(tenant_with_quota(1)));
    assert_eq!(
        (first.served.try_recv(), second.served.try_recv()),
        (Ok(()), Err(oneshot::error::TryRecvError::Empty))
    );
    quota.recharge(Vec::new(), |_| None);
    assert_eq!(second.served.try_recv(), Err(oneshot::error::TryRecvError::Closed));
}

#[test]
fn waiting_creates_are_bounded_for_each_tenant() {
    let quota = Quota::default();
    let waiting: Vec<_> = std::iter::from_fn(|| quota.count_waiting(&name("a"), "Quota").ok()).collect();
    assert!(waiting.len() == MAX_WAITING && quota.count_waiting(&name("b"), "Quota").is_ok());
    drop(waiting);
    assert!(quota.waiting().values().all(|count| *count == 0));
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_creates_holds_up_neither_a_lookup_nor_another_tenant() {
    let (forest, turns) = (forest(&[("a", ""), ("b", "")]), ApiTurns::default());
    let ([a, b], mut api) =
        (["a", "b"].map(|own| forest.find(&name(own)).unwrap()), crate::config::ApiSettings::default());
    api.concurrent_creates = 1.try_into().unwrap();
    let _only = turns.wait(&api, a, Calls::Creates).await.unwrap();
    assert!(
        turns.wait(&api, a, Calls::Lookups).await.is_ok()
            && turns.wait(&api, b, Calls::Creates).await.is_ok()
    );
    assert!(turns.wait(&api, a, Calls::Creates).await.unwrap_err().is_retryable());
}

fn join_as_pod(quota: &Quota, tenant: &Arc<EffectiveTenant>, id: WorkerId) {
    let job = Job {
        priority: Reverse(0),
        since: Timestamp::now(),
        key: JobKey { id, ticket: None },
        urgent_from: None,
    };
    quota.set_charge(
        id,
        Some(Charge::Queued(
            vec![tenant.name.clone()],
            Some(Waiting { tenant: tenant.clone(), usage: Usage::WORKER, job, was_deferred: false }),
        )),
    );
}

fn gated(quota: &Quota, tenant: &Arc<EffectiveTenant>) -> WorkerId {
    let id = WorkerId::random();
    assert_eq!(quota.admit(id, tenant, Usage::WORKER, Gating::IfNeeded), Ok(true));
    join_as_pod(quota, tenant, id);
    id
}

#[test]
fn a_gated_pod_is_charged_only_at_its_turn_and_nothing_that_waits_gets_past_it() {
    let (tenant, quota, running) = (tenant_with_quota(1), Quota::default(), WorkerId::random());
    assert_eq!(quota.admit(running, &tenant, Usage::WORKER, Gating::IfNeeded), Ok(false));
    let first = gated(&quota, &tenant);
    let mut in_memory =
        quota.join_queue(&tenant, WorkerId::random(), Usage::WORKER, 0, (Timestamp::now(), Timestamp::MAX));
    assert!(quota.take_ready(|_| false).is_empty());
    quota.set_charge(running, None);
    gated(&quota, &tenant);
    assert!(in_memory.served.try_recv().is_err());
    assert_eq!(
        (quota.take_ready(|_| false), &quota.report(&tenant)["workers"]["used"]),
        (vec![(name("acme"), vec![first])], &1.0.into())
    );
    quota.end_release(first);
    quota.set_charge(first, None);
    assert!(in_memory.served.try_recv().is_ok() && quota.take_ready(|_| false).is_empty());
}

#[test]
fn the_queue_is_bounded_at_every_tenant_that_says_so_and_at_the_top() {
    let forest = forest(&[("top", ""), ("a", "parent: top, quota: {queued: 2}")]);
    let ([top, a], quota) = (["top", "a"].map(|own| forest.find(&name(own)).unwrap()), Quota::default());
    let room = |tenant| {
        std::iter::from_fn(|| quota.admit(WorkerId::random(), tenant, Usage::WORKER, Gating::Always).ok())
            .count()
    };
    assert_eq!([room(a), room(top)], [2, hodei_k8s_core::tenant::MAX_QUEUED as usize - 2]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_let_in_counts_once_until_it_goes_or_fails_to_come() {
    let (forest, quota) = (forest(&[("acme", "quota: {queued: 2}")]), Quota::default());
    let (tenant, [comes, refused]) =
        (forest.find(&name("acme")).unwrap(), [(); 2].map(|()| WorkerId::random()));
    let has_room = |id| quota.check_queue(tenant, id).is_ok();
    assert!(has_room(Some(comes)));
    join_as_pod(&quota, tenant, comes);
    assert!(has_room(None) && has_room(Some(refused)) && !has_room(None));
    tokio::time::advance(arrivals::ARRIVAL_TIME).await;
    assert!(has_room(Some(WorkerId::random())) && !has_room(None));
}

fn cores(count: &str) -> Usage {
    let pod = serde_json::json!({"spec": {"containers": [{"resources": {"requests": {"cpu": count}}}]}});
    Usage::of(&pod, &Default::default())
}

#[test]
fn what_a_pod_gives_up_by_shrinking_goes_to_the_queue() {
    let (forest, quota, id) = (forest(&[("acme", "quota: {cpu: 4}")]), Quota::default(), WorkerId::random());
    let resize = |count| quota.set_charge(id, Some(Charge::Running(vec![name("acme")], cores(count))));
    resize("4");
    let (tenant, times) = (forest.find(&name("acme")).unwrap(), (Timestamp::now(), Timestamp::MAX));
    let mut waiting = quota.join_queue(tenant, WorkerId::random(), cores("2"), 0, times);
    assert!(waiting.served.try_recv().is_err());
    resize("1");
    assert!(waiting.served.try_recv().is_ok());
}

#[test]
fn plugins_see_a_pod_in_the_quota_only_once_they_have_let_it_go() {
    let (tenant, quota) = (tenant_with_quota(2), Quota::default());
    let ids = [(); 2].map(|()| WorkerId::random());
    ids.iter().for_each(|id| join_as_pod(&quota, &tenant, *id));
    assert_eq!(quota.take_ready(|_| false)[0].1.len(), 2);
    assert_eq!(quota.report_to_plugins(&tenant, |id| id == ids[0])["workers"]["used"], 1.0);
}

#[test]
fn room_is_kept_for_a_caller_once_half_of_its_wait_is_over() {
    let (forest, quota, now) = (forest(&[("acme", "quota: {cpu: 4}")]), Quota::default(), Timestamp::now());
    let (tenant, minute) = (forest.find(&name("acme")).unwrap(), jiff::SignedDuration::from_mins(1));
    quota.admit(WorkerId::random(), tenant, cores("1"), Gating::Never).unwrap();
    for (left, is_overtaken) in [(minute * 3, true), (minute, false)] {
        let _large =
            quota.join_queue(tenant, WorkerId::random(), cores("4"), 0, (now - minute * 2, now + left));
        assert_eq!(quota.admits(WorkerId::random(), tenant, cores("1")).is_ok(), is_overtaken);
    }
}

#[test]
fn once_many_releases_are_under_way_each_tenant_still_gets_a_few() {
    let (forest, quota) =
        (forest(&[("a", "quota: {workers: 9000}"), ("b", "quota: {workers: 9000}")]), Quota::default());
    let released = ["a", "b"].map(|own| {
        let tenant = forest.find(&name(own)).unwrap();
        (0..600).for_each(|_| join_as_pod(&quota, tenant, WorkerId::random()));
        let batches = quota.take_ready(|_| false);
        batches.into_iter().map(|(top, ids)| (top, ids.len())).collect::<Vec<_>>()
    });
    assert_eq!(released, [[(name("a"), 512)], [(name("b"), 4)]]);
}
