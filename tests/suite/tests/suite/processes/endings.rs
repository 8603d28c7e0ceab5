//! How a worker ended outlives its pod and its process.

use futures::future::join_all;
use hodei_k8s::ProviderError;

use super::*;

fn brief() -> Value {
    json!({"ttlSecondsAfterFinished": 0})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_create_that_is_repeated_after_a_restart_returns_the_recorded_outcome() {
    let world = World::simulated(1).await;
    let (first, specs) = (world.provider(brief(), &[]).await, [job("0"), job("3")]);
    let mut before = Vec::new();
    for spec in &specs {
        outcome(&first, spec).await;
        until("its pod to go", async || !first.worker(&first.handle(spec.id)).await.unwrap().has_pod).await;
        before.push(first.worker(&first.handle(spec.id)).await.unwrap());
    }
    first.shutdown().await;

    let (proxy, through) = world.proxy().await;
    // The second has no room to keep them in memory.
    for settings in [json!({}), json!({"retention": {"time": "0s"}})] {
        let second = world.provider(merged(through.clone(), settings), &[]).await;
        for (spec, before) in specs.iter().zip(&before) {
            assert_eq!(&second.worker(&second.create_worker(spec).await.unwrap()).await.unwrap(), before);
        }
        let mut other = specs[0].clone();
        other.args.push("more".into());
        assert!(matches!(second.create_worker(&other).await, Err(ProviderError::Conflict(_))));
    }
    assert_eq!(count(&proxy, "POST", "/pods"), 0);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_replica_that_missed_the_whole_ending_reports_it_all_the_same() {
    let world = World::simulated(1).await;
    let (leader, (proxy, through)) = (world.provider(brief(), &[]).await, world.proxy().await);
    let (cut_off, spec) = (world.provider(through, &[]).await, request(json!({})));
    reach(&cut_off, &ready(&leader, &spec).await, "Ready").await;

    let rule = proxy.add_rule(Rule::always(Fault::DropRequest));
    proxy.cut_streams();
    world.nodes().finish_pod(&world.namespace, &pod_name(spec.id), 0).await.unwrap();
    world.await_no_pod(spec.id).await;
    // Its pods are listed again, and its watch of Events stays broken.
    proxy.add_rule(Rule::once(Fault::Gone).path("/pods").path("watch=true"));
    proxy.add_rule(Rule::always(Fault::DropRequest).path("/events").path("watch=true"));
    proxy.remove_rule(rule);
    assert_eq!(
        ending(&cut_off, &cut_off.handle(spec.id)).await,
        ending(&leader, &leader.handle(spec.id)).await
    );
    assert_eq!(reason(&cut_off, &spec).await, "Completed");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_replica_whose_watches_are_silent_does_not_run_a_finished_job_again() {
    for takes_over in [false, true] {
        let world = World::simulated(1).await;
        let (first, (proxy, through)) = (world.provider(brief(), &[]).await, world.proxy().await);
        let (deaf, spec) = (world.provider(through, &[]).await, job("0"));
        let [pods, _] = ["/pods", "/events"]
            .map(|plural| proxy.add_rule(Rule::always(Fault::BlackHole).path(plural).path("watch=true")));
        outcome(&first, &spec).await;
        world.await_no_pod(spec.id).await;
        if takes_over {
            // It then lists the pods again, and from there on that watch is sound.
            first.shutdown().await;
            until("it to lead", async || deaf.is_leader()).await;
            proxy.remove_rule(pods);
        }
        deaf.create_worker(&spec).await.unwrap();
        assert_eq!(count(&proxy, "POST", "/secrets"), 0);
        assert_eq!(reason(&deaf, &spec).await, "Completed");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_finished_pod_stays_until_its_ending_is_recorded() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let (provider, spec) = (
        world.provider(merged(merged(through, brief()), json!({"api": {"retryFor": "1s"}})), &[]).await,
        job("0"),
    );
    proxy.add_rule(Rule::always(Fault::ServerError).method("POST").path("/events"));
    assert_eq!(verdict(&outcome(&provider, &spec).await), ("Completed", false));
    let tries = count(&proxy, "POST", "/events");
    until("more tries", async || count(&proxy, "POST", "/events") > tries + 8).await;
    assert!(world.pod(spec.id).await.is_some());
    proxy.heal();
    world.await_no_pod(spec.id).await;
    assert!(world.list("events").await.iter().any(|event| event["reason"] == "Completed"));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_record_costs_one_write_and_a_create_no_read_of_its_own() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let provider = world
        .provider(merged(through, brief()), &[tenant("default", json!({"quota": {"workers": 99}}))])
        .await;
    // A process that a busy machine has held up reads, as it should. So one quiet round is looked for.
    until("a create with no read", async || {
        let (spec, writes, seen) = (job("0"), count(&proxy, "POST", "/events"), proxy.requests().len());
        provider.create_worker(&spec).await.unwrap();
        let is_routine =
            |path: &str| ["/leases/", ".namespaces", ".cancellations"].iter().any(|it| path.contains(it));
        let reads = proxy.requests()[seen..]
            .iter()
            .filter(|it| it.method == "GET" && !it.is_watch() && !is_routine(&it.path))
            .count();
        world.await_no_pod(spec.id).await;
        assert_eq!(count(&proxy, "POST", "/events"), writes + 1);
        reads == 0
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_claim_that_is_repeated_anywhere_gives_the_same_worker() {
    let world = World::simulated(1).await;
    let pools = [pool(json!({"warm": 2}))];
    let (leader, other) =
        (host(world.config(json!({}), &pools)).await, host(world.config(json!({}), &pools)).await);
    for id in ["one", "two", "three"] {
        await_warm(&leader, 2).await;
        await_warm(&other, 2).await;
        let claim = async |provider: &KubernetesProvider| loop {
            match provider.pools().claim_as(&builders(), id.parse().unwrap()).await {
                Err(error) => assert!(error.is_retryable(), "{error}"),
                Ok(claim) => return claim,
            }
        };
        let claims = join_all([&leader, &other, &leader].map(claim)).await;
        assert!(claims.iter().all(|one| *one == claims[0]), "{claims:?}");
        assert_eq!(claim(&other).await, claims[0]);
        assert_eq!(leader.worker(&claims[0].worker).await.unwrap().claim.unwrap().as_str(), id);
        until("one claim to be listed", async || leader.pools().claims(&builders()) == claims[..1]).await;
        leader.pools().release(&claims[0]).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_deleted_node_or_an_out_of_service_taint_confirms_that_a_worker_has_stopped() {
    let world = World::simulated(2).await;
    let provider = world.provider(json!({"timeouts": {"nodeLost": "1s"}}), &[]).await;
    for action in [&["delete", "node"][..], &["taint", "node"]] {
        let worker = ready(&provider, &request(json!({}))).await;
        let node = provider.worker(&worker).await.unwrap().node.unwrap();
        world.nodes().lose(&node).await.unwrap();
        assert!(!ending(&provider, &worker).await.confirmed_stopped);
        let taint =
            (action[0] == "taint").then_some("node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
        kubectl(&[action, &[&node], taint.as_slice()].concat(), "").await;
        let outcome = soon("the confirmation", provider.wait_until_stopped(&worker)).await.unwrap();
        assert_eq!((verdict(&outcome), outcome.confirmed_stopped), (("NodeLost", true), true));
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_claim_that_is_given_up_and_withdrawn_at_once_leaves_no_worker() {
    let world = World::simulated(1).await;
    let provider = host(world.config(json!({}), &[pool(json!({"warm": 0}))])).await;
    let (pools, id) = (provider.pools(), "mine".parse::<hodei_k8s::Name>().unwrap());
    assert!(futures::FutureExt::now_or_never(pools.claim_as(&builders(), id.clone())).is_none());
    pools.withdraw(&builders(), &id).await.unwrap();
    let workers = provider.list(&Default::default()).await;
    assert_eq!(workers.len(), 1, "the claim was still under way");
    assert_eq!(ending(&provider, &provider.handle(workers[0].id)).await.reason.as_str(), "Destroyed");
}
