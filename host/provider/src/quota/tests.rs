use super::*;
use crate::{WorkerId, testing::*};

#[test]
fn what_is_released_goes_to_the_queue_and_tenants_take_turns() {
    let forest = forest(&[("top", "quota: {workers: 1}"), ("a", "parent: top"), ("b", "parent: top")]);
    let ([a, b], quota) = (["a", "b"].map(|own| forest.find(&name(own)).unwrap()), Quota::default());
    let ids = [(); 4].map(|()| WorkerId::random());
    quota.reserve(ids[0], a, one_worker()).unwrap();
    let mut waiting =
        [(1, a), (2, a), (3, b)].map(|(at, tenant)| quota.join_queue(tenant, ids[at], one_worker()));
    for (ending, served) in [(0, [true, false, false]), (1, [false, false, true]), (3, [false, true, false])]
    {
        quota.set_charge(ids[ending], None);
        assert_eq!(waiting.each_mut().map(|one| one.try_recv().is_ok()), served);
        assert!(quota.reserve(WorkerId::random(), b, one_worker()).is_err());
    }
}

#[test]
fn a_caller_that_has_given_up_gets_nothing() {
    let (tenant, quota, first) = (tenant_with_quota(1), Quota::default(), WorkerId::random());
    quota.reserve(first, &tenant, one_worker()).unwrap();
    drop(quota.join_queue(&tenant, WorkerId::random(), one_worker()));
    quota.set_charge(first, None);
    assert_eq!(quota.report(&tenant)["workers"]["used"], 0.0);
}

#[test]
fn a_raised_quota_serves_the_queue_and_a_removed_tenant_leaves_it() {
    let (tenant, quota) = (tenant_with_quota(0), Quota::default());
    let [mut first, mut second] =
        [(); 2].map(|()| quota.join_queue(&tenant, WorkerId::random(), one_worker()));
    quota.recharge(Vec::new(), |_| Some(tenant_with_quota(1)));
    assert_eq!((first.try_recv(), second.try_recv()), (Ok(()), Err(oneshot::error::TryRecvError::Empty)));
    quota.recharge(Vec::new(), |_| None);
    assert_eq!(second.try_recv(), Err(oneshot::error::TryRecvError::Closed));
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
