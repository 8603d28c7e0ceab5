use std::{collections::HashSet, time::Duration};

use futures::future::join_all;
use hodei_k8s::{ProviderError, WorkerProvider};
use hodei_test_rig::{Fault, Rule};

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn each_warm_worker_goes_to_exactly_one_caller_across_processes() {
    let world = World::simulated(1).await;
    let config = world.config(json!({}), &[pool(json!({"warm": 12, "max": 12}))]);
    let first = host(config.clone()).await;
    await_warm(&first, 12).await;
    let second = KubernetesProvider::attach(config).await.unwrap();
    await_warm(&second, 12).await;

    let claim = async |provider: &KubernetesProvider| provider.pools().claim(&builders()).await;
    let results = join_all([&first, &second].into_iter().cycle().take(30).map(claim)).await;
    let (won, lost): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    let workers: HashSet<_> = won.iter().flatten().map(|claim| claim.worker.worker_id).collect();
    assert_eq!((won.len(), workers.len()), (12, 12));
    assert!(lost.iter().all(|result| matches!(result, Err(ProviderError::OverQuota(_)))), "{lost:?}");

    let claim = won[0].as_ref().unwrap();
    second.pools().release(claim).await.unwrap();
    first.pools().release(claim).await.unwrap();
    assert_eq!(verdict(&ending(&first, &claim.worker).await), ("Destroyed", false));
    await_warm(&first, 1).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn creates_on_several_replicas_keep_within_max_together() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let sized = |warm: u32| [pool(json!({"warm": warm, "max": 5, "warmWhen": "Ready"}))];
    let (first, second) =
        (world.provider(through.clone(), &sized(0)).await, world.provider(through, &sized(0)).await);
    // Neither replica can have heard of the other's pods when it decides.
    proxy.add_rule(Rule::always(Fault::DelayRequest(Duration::from_secs(2))).method("POST").path("/pods"));

    let claim = async |provider: &KubernetesProvider| provider.pools().claim(&builders()).await;
    let fill = async |provider: &KubernetesProvider| {
        let pools = world.config(json!({}), &sized(2)).pools;
        provider.plugins().update(|config| config.pools = pools).await.unwrap();
    };
    let claims = join_all([&first, &second].into_iter().cycle().take(12).map(claim));
    let (results, _) = tokio::join!(claims, join_all([&first, &second].map(fill)));
    let (won, lost): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    lost.into_iter().for_each(|lost| assert_has(lost.unwrap_err(), &["has its 5 workers"]));
    until("the pool to be full", async || world.list("pods").await.len() >= 5).await;
    assert_eq!((world.list("pods").await.len(), pool_status(&first).await.problem), (5, None));

    proxy.heal();
    for claim in won {
        second.pools().release(&claim.unwrap()).await.unwrap();
    }
    await_warm(&first, 2).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pool_whose_room_is_reserved_for_a_pod_that_never_comes_pauses_and_says_why() {
    let world = World::simulated(1).await;
    let sized = |warm: u32| [pool(json!({"warm": warm, "max": 1, "warmWhen": "Ready"}))];
    let (leader, (proxy, through)) = (world.provider(json!({}), &sized(0)).await, world.proxy().await);
    let stuck = world.provider(merged(through, json!({"api": {"retryFor": "5m"}})), &sized(0)).await;
    proxy.add_rule(Rule::always(Fault::BlackHole).method("POST").path("/pods"));
    tokio::spawn(async move { stuck.pools().claim(&builders()).await });
    until("its write", async || !proxy.fault_counts().is_empty()).await;

    let pools = world.config(json!({}), &sized(1)).pools;
    leader.plugins().update(|config| config.pools = pools).await.unwrap();
    until("a problem", async || pool_status(&leader).await.problem.is_some()).await;
    assert_has(pool_status(&leader).await.problem.unwrap(), &["reserved for creates"]);
    assert!(world.list("pods").await.is_empty());
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_cold_claim_makes_a_worker_that_passes_plugins_and_quota_and_is_reused() {
    let world = World::simulated(1).await;
    let documents =
        [tenant("default", json!({"quota": {"workers": 1}})), pool(json!({"reuse": true})), labelling("1")];
    let provider = host(world.config(json!({}), &documents)).await;
    let pools = provider.pools();
    let first = pools.claim(&builders()).await.unwrap();
    let id = first.worker.worker_id;
    assert!(!first.was_warm);
    reach(&provider, &first.worker, "Busy").await;
    let protection = async || {
        world.pod(id).await.unwrap()["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].take()
    };
    assert_eq!(
        (protection().await, &living(&provider).await[0].labels["version"]),
        (json!("true"), &"1".into())
    );
    assert_eq!(world.list("secrets").await.len(), 1);
    assert_has(pools.claim(&builders()).await.unwrap_err(), &["quota of 1 workers"]);
    assert_has(pools.claim(&"builder".parse().unwrap()).await.unwrap_err(), &["no pool", "builders"]);

    provider.mark_idle(&first.worker).await.unwrap();
    pools.release(&first).await.unwrap();
    assert_eq!(protection().await, Value::Null);
    let second = pools.claim(&builders()).await.unwrap();
    assert!(second.was_warm && second.worker == first.worker);
    pools.release(&first).await.unwrap();
    assert_eq!(
        provider.get_worker_status(&second.worker).await,
        Ok(WorkerState::Busy),
        "an old claim ended a new one"
    );
    assert_has(
        provider.metrics(),
        &[r#"pool_claims_total{tenant="default",pool="builders",result="Warm"} 1"#],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_worker_is_not_handed_out_before_its_agent_has_registered() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[pool(json!({"warm": 1, "max": 1}))]).await;
    assert_has(pool_status(&provider).await.problem.unwrap(), &["supply_tokens"]);
    provider.pools().supply_tokens(|_, _| async { Ok(None) });
    until("a worker", async || !living(&provider).await.is_empty()).await;
    let worker = provider.handle(living(&provider).await[0].id);
    reach(&provider, &worker, "Ready").await;
    assert_has(provider.pools().claim(&builders()).await.unwrap_err(), &["none is warm"]);
    provider.mark_idle(&worker).await.unwrap();
    assert_eq!(provider.pools().claim(&builders()).await.unwrap().worker, worker);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_template_that_cannot_start_backs_off_and_says_why() {
    let world = World::simulated(1).await;
    let failing = pool(json!({"warm": 2, "template": {"annotations": {"sim.test/exit-code": "3"}}}));
    let provider = KubernetesProvider::start(world.config(json!({}), &[failing])).await.unwrap();
    provider.pools().supply_tokens(|_, _| async { Ok(None) });
    until("a problem", async || pool_status(&provider).await.problem.is_some()).await;
    assert_has(
        format!("{:?}", provider.health_check().await),
        &["Degraded", "can't start workers", "code 3"],
    );
    until("another process to say why", async || {
        run(&mut world.hodei(&["pool", "list"]), "").await.stderr.contains("code 3")
    })
    .await;

    let mended = host(world.config(json!({}), &[pool(json!({"warm": 2}))]));
    provider.shutdown().await;
    await_warm(&mended.await, 2).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_worker_whose_agent_never_registered_is_not_reused() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[pool(json!({"reuse": true}))]).await;
    provider.pools().supply_tokens(|_, _| async { Ok(None) });
    let claim = provider.pools().claim(&builders()).await.unwrap();
    reach(&provider, &claim.worker, "Busy").await;
    provider.pools().release(&claim).await.unwrap();
    assert_eq!(verdict(&ending(&provider, &claim.worker).await).0, "Destroyed");
}
