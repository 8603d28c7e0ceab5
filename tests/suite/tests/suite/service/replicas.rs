use futures::future::join_all;
use hodei_k8s::{ProviderError, WorkerProvider};
use hodei_test_rig::{Fault, Rule};

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn quota_is_exact_across_replicas_even_if_one_hears_nothing() {
    let world = World::simulated(1).await;
    let settings = world.with_standbys("15s").await;
    let tenants =
        [tenant("acme", json!({"quota": {"workers": 20}})), tenant("ml", json!({"parent": "acme"}))];
    let (proxy, through) = world.proxy().await;
    proxy.add_rule(Rule::always(Fault::BlackHole).path("watch=true"));
    let mut replicas = vec![replica(&world, &merged(settings.clone(), through), &tenants).await];
    for _ in 0..2 {
        replicas.push(replica(&world, &settings, &tenants).await);
    }
    let flood = async |replicas: &[KubernetesProvider]| {
        let create = async |(provider, tenant): (&KubernetesProvider, &&str)| {
            provider.create_worker(&request(json!({"tenant": tenant}))).await
        };
        let results =
            join_all(replicas.iter().cycle().zip(["acme", "ml"].iter().cycle()).take(90).map(create)).await;
        assert!(
            results.iter().all(|result| matches!(result, Ok(_) | Err(ProviderError::OverQuota(_)))),
            "{results:?}"
        );
        results.into_iter().flatten().collect::<Vec<_>>()
    };
    let workers = flood(&replicas[1..]).await;
    assert_eq!((workers.len(), flood(&replicas[..1]).await.len()), (20, 0));

    for worker in &workers[..7] {
        replicas[1].destroy_worker(worker).await.unwrap();
        world.await_no_pod(worker.worker_id).await;
    }
    until("the freed quota to be used", async || {
        flood(&replicas).await;
        let count = world.list("pods").await.len();
        assert!(count <= 20, "{count} pods");
        count == 20
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn only_the_leader_acts_and_it_hands_over_when_it_shuts_down() {
    let world = World::simulated(1).await;
    let settings = merged(world.with_standbys("1h").await, json!({"ttlSecondsAfterFinished": 0}));
    let leader = replica(&world, &settings, &[]).await;
    await_lead(&leader).await;
    let (standby, tool) = (
        replica(&world, &settings, &[]).await,
        KubernetesProvider::attach(world.config(settings.clone(), &[])).await.unwrap(),
    );
    let worker = ready(&standby, &shell("")).await;
    for _ in 0..5 {
        leader.mark_busy(&worker).await.unwrap();
        standby.mark_idle(&worker).await.unwrap();
        assert_has(
            &world.pod(worker.worker_id).await.unwrap()["metadata"]["annotations"]["hodei.io/activity"],
            &["idle"],
        );
    }
    assert!(!standby.is_leader() && !tool.is_leader());

    standby.resign();
    leader.shutdown().await;
    world.nodes().finish_pod(&world.namespace, &pod_name(worker.worker_id), 3).await.unwrap();
    assert_eq!(ending(&standby, &worker).await.exit_code, Some(3));
    assert!(
        world.pod(worker.worker_id).await.unwrap()["metadata"]["annotations"]["hodei.io/outcome"].is_string()
    );

    await_lead(&replica(&world, &settings, &[]).await).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_leader_that_cannot_renew_stops_acting_and_a_new_one_lists_first() {
    let world = World::simulated(1).await;
    let (settings, (proxy, through)) = (world.with_standbys("6s").await, world.proxy().await);
    let settings = merged(merged(settings, through), json!({"ttlSecondsAfterFinished": 0}));
    let provider = replica(&world, &settings, &[]).await;
    await_lead(&provider).await;
    let worker = ready(&provider, &shell("")).await;
    proxy.add_rule(Rule::always(Fault::BlackHole).path("/leases"));
    until("it to step down", async || !provider.is_leader()).await;
    world.nodes().finish_pod(&world.namespace, &pod_name(worker.worker_id), 0).await.unwrap();
    ending(&provider, &worker).await;
    let lists = || {
        provider
            .metrics()
            .lines()
            .find(|line| line.contains(r#"requests_total{verb="list",resource="pods""#))
            .map(str::to_owned)
    };
    let before = lists();
    assert!(world.pod(worker.worker_id).await.is_some());
    proxy.heal();
    await_lead(&provider).await;
    assert_ne!(lists(), before);
    world.await_no_pod(worker.worker_id).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn neither_a_refused_command_nor_a_dead_replica_keeps_quota() {
    let world = World::simulated(1).await;
    let (settings, tenants) =
        (world.with_standbys("15s").await, [tenant("default", json!({"quota": {"workers": 1}}))]);
    let left = json!({
        "worker": hodei_k8s::WorkerId::random(), "namespace": "kube-system", "until": "2020-01-01T00:00:00Z",
        "path": ["default"], "usage": [1000, 0, 0, 0],
    });
    let data = format!("--from-literal=reservations.v1={}", json!({"open": {"a": left}, "heard": {}}));
    let control = settings["controlNamespace"].as_str().unwrap();
    kubectl(&["-n", control, "create", "configmap", "hodei-k8s.main.quota.default", &data], "").await;

    world.write_config(
        merged(settings.clone(), json!({"serviceAccount": "absent", "api": {"retryFor": "1s"}})),
        &tenants,
    );
    assert_has(run(&mut world.hodei(&["create", "-f", "-"]), "image: a").await.stderr, &["service account"]);
    ready(&replica(&world, &settings, &tenants).await, &shell("")).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_create_that_reaches_a_deaf_replica_late_revives_no_worker() {
    let world = World::simulated(1).await;
    let (settings, (proxy, through)) = (world.with_standbys("1h").await, world.proxy().await);
    let leader = replica(&world, &settings, &[]).await;
    proxy.add_rule(Rule::always(Fault::BlackHole).path("watch=true"));
    let deaf = replica(&world, &merged(settings, through), &[]).await;
    let spec = request(json!({"token": "t"}));
    let worker = ready(&leader, &spec).await;
    leader.destroy_worker(&worker).await.unwrap();
    world.await_no_pod(worker.worker_id).await;
    let outcome = ending(&leader, &worker).await;

    deaf.create_worker(&spec).await.unwrap();
    world.await_no_pod(worker.worker_id).await;
    proxy.heal();
    for provider in [&leader, &deaf] {
        assert_eq!(verdict(&ending(provider, &worker).await), verdict(&outcome));
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_claim_that_got_no_answer_is_withdrawn_by_its_id_on_a_deaf_replica() {
    let world = World::simulated(1).await;
    let (settings, (proxy, through)) = (world.with_standbys("1h").await, world.proxy().await);
    let pools = [pool(json!({"warm": 1}))];
    let leader = host(world.config(settings.clone(), &pools)).await;
    await_warm(&leader, 1).await;
    proxy.add_rule(Rule::always(Fault::BlackHole).path("watch=true"));
    let deaf = replica(&world, &merged(settings, through), &pools).await;
    let claim = async |id: &str| leader.pools().claim_as(&builders(), id.parse().unwrap()).await.unwrap();
    let [lost, repeated, other] = [claim("job-1").await, claim("job-1").await, claim("job-2").await];
    assert!(lost.was_warm && repeated == lost);

    for _ in 0..2 {
        deaf.pools().withdraw(&builders(), &lost.id).await.unwrap();
    }
    deaf.pools().withdraw(&"testers".parse().unwrap(), &other.id).await.unwrap();
    assert_eq!(verdict(&ending(&leader, &lost.worker).await).0, "Destroyed");
    reach(&leader, &other.worker, "Busy").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_claim_that_is_held_up_in_one_replica_is_withdrawn_on_another() {
    let world = World::simulated(1).await;
    let (settings, (proxy, through)) = (world.with_standbys("1h").await, world.proxy().await);
    let pools = [pool(json!({"warm": 1, "reuse": true}))];
    let leader = host(world.config(settings.clone(), &pools)).await;
    await_warm(&leader, 1).await;
    let slow = replica(&world, &merged(settings, through), &pools).await;

    // A claim that begins after a withdrawal is a new one.
    let second = "job-2".parse::<hodei_k8s::Name>().unwrap();
    leader.pools().withdraw(&builders(), &second).await.unwrap();
    let wanted = slow.pools().claim_as(&builders(), second).await.unwrap();

    // It is held up before it has a worker, and then once it has won one tentatively.
    for (claim, reads) in [("early", 0), ("tentative", 1)] {
        let refusals = || proxy.fault_counts().get(&hodei_test_rig::FaultKind::Refuse).copied();
        let (before, name) = (refusals(), claim.parse::<hodei_k8s::Name>().unwrap());
        proxy.add_rule(Rule::times(reads, Fault::DelayRequest(std::time::Duration::ZERO)).path(claim));
        proxy.add_rule(Rule::always(Fault::refuse(503, "ServiceUnavailable", "busy")).path(claim));
        let withdraw = async {
            until("a read to be held up", async || refusals() > before).await;
            let pods = world.list("pods").await;
            let holders = pods.iter().filter(|pod| pod["metadata"]["labels"]["hodei.io/claim"] == claim);
            assert_eq!(holders.count(), reads);
            leader.pools().withdraw(&builders(), &name).await.unwrap();
            proxy.heal();
        };
        let (pools, id) = (slow.pools(), builders());
        let (late, ()) = tokio::join!(pools.claim_as(&id, name.clone()), withdraw);
        assert_eq!(verdict(&ending(&leader, &late.unwrap().worker).await).0, "Destroyed");
    }
    assert_eq!(leader.pools().claims(&builders()), [wanted]);
}
