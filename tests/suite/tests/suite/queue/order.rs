//! Who goes next, and who is told what.

use std::time::Duration;

use futures::future::join_all;
use hodei_k8s::ProviderError;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn weights_divide_a_quota_and_priority_counts_within_a_tenant() {
    let world = World::simulated(1).await;
    let documents = [
        tenant("top", json!({"quota": {"workers": 4}})),
        tenant("a", json!({"parent": "top"})),
        tenant("b", json!({"parent": "top", "weight": 3})),
    ];
    let provider = world.provider(json!({}), &documents).await;
    let holders =
        join_all([(); 4].map(async |()| ready(&provider, &job(json!({"tenant": "top"}))).await)).await;
    let mut jobs = Vec::new();
    for (tenant, priority) in [("a", 5), ("a", 9), ("a", 5), ("b", 0), ("b", 0), ("b", 0), ("b", 0)] {
        jobs.push(queued(&provider, json!({"tenant": tenant, "priority": priority})).await);
    }
    let order = [1, 3, 4, 5, 0, 6, 2].map(|at| jobs[at].worker_id);
    assert_eq!(provider.queue().await.iter().map(|job| job.id).collect::<Vec<_>>(), order);
    assert_has(message(&provider, &jobs[0]).await, &["quota of tenant top (4 workers)", "4 jobs are ahead"]);
    assert!(provider.metrics().contains("hodei_k8s_queue_length{tenant=\"b\"} 4"));

    // Nothing of the order is in this process alone.
    provider.shutdown().await;
    let provider = world.elsewhere(json!({}), &documents).await;
    for (holder, next) in holders.iter().zip(order) {
        remove(&provider, holder).await;
        reach(&provider, &provider.handle(next), "Ready").await;
    }
    assert_eq!(provider.queue().await.len(), 3);
    until("the metric", async || provider.metrics().contains("queue_wait_seconds_count{tenant=\"b\"} 3"))
        .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn room_is_kept_for_a_large_job_against_every_kind_of_create() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[with_quota(json!({"cpu": "400m"}))]).await;
    let (small, large) = (json!({"resources": {"cpu": "100m"}}), json!({"resources": {"cpu": "400m"}}));
    let first = ready(&provider, &job(small.clone())).await;
    let waiting = queued(&provider, large).await;
    let overtaker = ready(&provider, &job(small.clone())).await;

    provider
        .plugins()
        .update(|config| config.tenants[0].timeouts.overtake = Some(Duration::ZERO))
        .await
        .unwrap();
    let direct = job(merged(small.clone(), json!({"queue": false})));
    assert_has(provider.create_worker(&direct).await.unwrap_err(), &["for a job that has waited"]);
    let late = queued(&provider, small).await;
    for worker in [first, overtaker] {
        remove(&provider, &worker).await;
    }
    reach(&provider, &waiting, "Ready").await;
    remove(&provider, &waiting).await;
    reach(&provider, &late, "Ready").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_lowered_quota_refuses_what_can_never_fit_and_lets_the_rest_go() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[with_quota(json!({"cpu": "800m"}))]).await;
    let cores = |cpu: &str| json!({"resources": {"cpu": cpu}});
    let holder = ready(&provider, &job(cores("800m"))).await;
    let (own, spec) = (provider.clone(), job(merged(cores("800m"), json!({"queue": false}))));
    let in_memory =
        tokio::spawn(async move { own.create_worker_within(&spec, Duration::from_mins(10)).await });
    until("it to wait", async || {
        provider.queue().await.iter().any(|job| !job.has_pod && job.ahead == Some(0))
    })
    .await;
    let (large, small) = (queued(&provider, cores("800m")).await, queued(&provider, cores("100m")).await);

    provider
        .plugins()
        .update(|config| config.tenants[0].quota.cpu = Some("400m".parse().unwrap()))
        .await
        .unwrap();
    let refused = ending(&provider, &large).await;
    assert_eq!(verdict(&refused), ("Refused", false));
    assert_has(refused.message, &["more than the whole `quota.cpu` of tenant a (400m)"]);
    assert!(matches!(soon("the create", in_memory).await.unwrap(), Err(ProviderError::Violations(_))));
    world.await_no_pod(large.worker_id).await;
    remove(&provider, &holder).await;
    reach(&provider, &small, "Ready").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn replicas_that_race_for_a_quota_queue_the_rest_and_never_exceed_it() {
    let world = World::simulated(1).await;
    let (settings, documents) = (world.with_standbys("30s").await, [with_quota(json!({"workers": 3}))]);
    let replicas =
        [world.provider(settings.clone(), &documents).await, world.elsewhere(settings, &documents).await];
    let specs: Vec<_> = (0..24).map(|_| job(json!({}))).collect();
    for created in
        join_all(specs.iter().enumerate().map(|(at, spec)| replicas[at % 2].create_worker(spec))).await
    {
        created.unwrap();
    }
    for _ in 0..specs.len() / 3 {
        let mut released = Vec::new();
        until("three to be released", async || {
            released = world.list("pods").await;
            released.retain(|pod| {
                pod["spec"]["schedulingGates"].is_null() && pod["metadata"]["deletionTimestamp"].is_null()
            });
            assert!(released.len() <= 3, "{} pods are released", released.len());
            released.len() == 3
        })
        .await;
        for pod in released {
            remove(
                &replicas[1],
                &replicas[1].handle(pod["metadata"]["name"].as_str().unwrap().parse().unwrap()),
            )
            .await;
        }
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_command_and_the_service_list_the_queue_and_say_when_nobody_releases_it() {
    let world = World::simulated(1).await;
    world.write_config(
        world.with_standbys("30s").await,
        &[with_quota(json!({"workers": 1, "queued": 2})), tenant("b", json!({}))],
    );
    let create = async |more: &str| {
        run(
            &mut world.hodei(&["create", "--queue", "-f", "-"]),
            &format!("{{image: busybox, tenant: a{more}}}"),
        )
        .await
    };
    let holder = create("").await.ok();
    let second = create("").await;
    assert_has(&second.stderr, &["Queued", "no job is ahead", "no provider is running"]);
    let (second, first) = (second.ok(), create(", priority: 1").await.ok());
    assert_has(create("").await.stderr, &["the queue of tenant a is full at 2 jobs"]);

    let table = run(&mut world.hodei(&["queue"]), "").await.ok();
    let rows: Vec<_> = table.lines().collect();
    assert_has(rows[1], &[first.trim(), "quota of tenant a (1 workers)"]);
    assert_has(rows[2], &[second.trim(), "1 job is ahead"]);
    assert_has(
        run(&mut world.hodei(&["queue", "--tenant", "c"]), "").await.stderr,
        &["there is no tenant c"],
    );

    let served = world.serve(&["--no-authentication"]).await;
    served.await_lead(true).await;
    let listed = run(&mut world.hodei(&["queue", "-o", "json"]), "").await;
    assert!(!listed.stderr.contains("no provider"), "{listed:?}");
    let api = &served.api;
    assert_eq!(api.ok("GET a/queue", Value::Null).await["items"], listed.json());
    assert_eq!(api.ok("GET b/queue", Value::Null).await["items"], json!([]));
    assert_eq!(
        api.refusal("POST a/workers", json!({"image": "busybox", "queue": true})).await,
        "429 OverQuota"
    );
    api.ok(&format!("DELETE a/workers/{}", holder.trim()), Value::Null).await;
    assert_eq!(
        api.ok(&format!("GET a/workers/{}?until=Ready&wait=2m", first.trim()), Value::Null).await["state"],
        "Ready"
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn creates_on_several_replicas_fill_the_queue_exactly() {
    let world = World::simulated(1).await;
    let start = async || world.provider(json!({}), &[with_quota(json!({"workers": 1, "queued": 5}))]).await;
    let replicas = [start().await, start().await, start().await];
    let holder = ready(&replicas[0], &job(json!({}))).await;
    for replica in &replicas {
        reach(replica, &holder, "Ready").await;
    }
    let create = async |at: usize| replicas[at % 3].create_worker(&job(json!({}))).await;
    let (made, refused): (Vec<_>, Vec<_>) =
        futures::future::join_all((0..15).map(create)).await.into_iter().partition(Result::is_ok);
    assert_eq!((made.len(), world.list("pods").await.len()), (5, 6));
    refused.into_iter().for_each(|result| assert_has(result.unwrap_err(), &["is full at 5 jobs"]));
    remove(&replicas[0], made[0].as_ref().unwrap()).await;
    until("its place to be free", async || create(1).await.is_ok()).await;
}
