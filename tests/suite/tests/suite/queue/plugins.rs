//! What `place` hooks can do to a queued job.

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_overrides_the_priority_that_a_request_asks_for() {
    let world = World::simulated(1).await;
    let settings =
        json!({"write": ["metadata.annotations[hodei.io/queue-priority]"], "place": [{"priority": 3}]});
    let cap = probe(
        "cap",
        json!({"tenant": "a", "selector": {"matchLabels": {"capped": "yes"}}, "settings": settings}),
    );
    let limited = tenant("a", json!({"quota": {"workers": 1}, "limits": {"annotations": []}}));
    let provider = world.provider(json!({}), &[limited, cap]).await;
    ready(&provider, &job(json!({}))).await;
    queued(&provider, json!({"priority": 100, "labels": {"capped": "yes"}})).await;
    queued(&provider, json!({"priority": 4})).await;
    assert_eq!(provider.queue().await.iter().map(|job| job.priority).collect::<Vec<_>>(), [4, 3]);
    let sly = job(json!({"annotations": {"hodei.io/queue-priority": "100"}}));
    assert_has(provider.create_worker(&sly).await.unwrap_err(), &["set `priority`"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_large_job_is_whole_when_it_is_placed_again() {
    let world = World::simulated(1).await;
    let rule = "object.spec.containers[0].env.exists(e, e.name == 'LARGE' && !e.value.endsWith('end'))";
    let rules = stock("cel", "a", json!({"placement": [{"when": rule, "defer": "it is cut"}]}));
    let provider = world.provider(json!({}), &[with_quota(json!({"workers": 1})), rules]).await;
    let holder = ready(&provider, &job(json!({}))).await;
    let large = queued(&provider, json!({"env": {"LARGE": format!("{}end", "x".repeat(60_000))}})).await;
    remove(&provider, &holder).await;
    reach(&provider, &large, "Ready").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_deferred_job_stays_gated_and_is_asked_about_again() {
    let world = World::simulated(1).await;
    let spread = stock("spread", "a", json!({"maxWorkers": 1, "retryAfterSeconds": 1, "by": []}));
    let provider = world.provider(json!({}), &[tenant("a", json!({})), spread]).await;
    let mut running = ready(&provider, &job(json!({}))).await;
    let mut waiting = Vec::new();
    for _ in 0..3 {
        waiting.push(queued(&provider, json!({})).await.worker_id);
    }
    until("the reason", async || {
        message(&provider, &provider.handle(waiting[0])).await.contains("plugin a/spread defers it")
    })
    .await;
    while !waiting.is_empty() {
        remove(&provider, &running).await;
        until("a release", async || provider.queue().await.len() < waiting.len()).await;
        let left: Vec<_> = provider.queue().await.iter().map(|job| job.id).collect();
        running = provider.handle(*waiting.iter().find(|id| !left.contains(id)).unwrap());
        reach(&provider, &running, "Ready").await;
        assert_eq!(provider.queue().await.len(), waiting.len() - 1);
        waiting = left;
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_that_had_deferred_a_job_places_it_and_one_that_fails_costs_it_nothing() {
    let world = World::simulated(1).await;
    let settings = |steps| json!({"write": ["spec.tolerations", "spec.affinity.nodeAffinity", "spec.priorityClassName"], "place": steps});
    let plugin = probe("when", json!({"tenant": "a", "settings": settings(json!([{"defer": 1}]))}));
    let any = tenant("a", json!({"limits": {"tolerations": ["*"], "priorityClasses": ["*"]}}));
    let provider = world.provider(json!({"sandbox": {"cutOffAfter": 100}}), &[any, plugin]).await;
    let swap = async |steps| {
        provider.plugins().update(|config| config.plugins[0].settings = settings(steps)).await.unwrap()
    };
    let worker = queued(&provider, json!({})).await;

    swap(json!([{"fail": "it is broken"}])).await;
    until("the failure", async || message(&provider, &worker).await.contains("it is broken")).await;
    swap(
        json!([{"tolerate": "late"}, {"require": ["kubernetes.io/os", "linux"]}, {"priorityClass": "high"}]),
    )
    .await;
    reach(&provider, &worker, "Ready").await;
    let spec = world.pod(worker.worker_id).await.unwrap()["spec"].take();
    assert_has(&spec["tolerations"], &["late", "node.kubernetes.io/not-ready"]);
    assert_has(&spec["affinity"], &["kubernetes.io/os"]);
    world.await_event(&pod_name(worker.worker_id), "PlacementIncomplete").await;

    swap(json!([{"defer": 1}])).await;
    let worker = queued(&provider, json!({})).await;
    swap(json!([{"reject": "not any more"}])).await;
    assert_has(ending(&provider, &worker).await.message, &["plugin a/when refused", "not any more"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_deferred_job_is_created_with_the_placement_that_cannot_be_added_later() {
    let rules = json!([{"priorityClass": "high", "priority": 3, "tolerate": ["late"]}, {"defer": "not yet"}]);
    let any = tenant("a", json!({"limits": {"tolerations": ["*"], "priorityClasses": ["*"]}}));
    let renderer = renderer(json!({}), &[any, stock("cel", "a", json!({"placement": rules}))]).await;
    let pod = renderer.render(&job(json!({"queue": true, "priority": 100}))).await.unwrap().pod;
    let spec = &pod["spec"];
    assert_eq!(pod["metadata"]["annotations"]["hodei.io/queue-priority"], "3");
    assert_eq!((&spec["priorityClassName"], &spec["tolerations"]), (&json!("high"), &Value::Null));
    assert_eq!(spec["schedulingGates"][0]["name"], "hodei.io/queue");

    let world = World::simulated(1).await;
    let spread = stock("spread", "a", json!({"maxWorkers": 1, "retryAfterSeconds": 1, "by": ["node"]}));
    let provider = world.provider(json!({}), &[tenant("a", json!({})), spread]).await;
    let first = ready(&provider, &job(json!({}))).await;
    let second = queued(&provider, json!({})).await;
    remove(&provider, &first).await;
    reach(&provider, &second, "Ready").await;
    let constraints = world.pod(second.worker_id).await.unwrap()["spec"]["topologySpreadConstraints"].take();
    assert_eq!(
        constraints.as_array().unwrap().iter().map(|it| &it["topologyKey"]).collect::<Vec<_>>(),
        ["kubernetes.io/hostname"]
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_large_job_that_stays_deferred_keeps_no_room_from_others() {
    let world = World::simulated(1).await;
    let rule = json!({"when": "'night' in object.metadata.?labels.orValue({})", "defer": "not yet", "retryAfterSeconds": 1});
    let team = tenant("a", json!({"quota": {"cpu": 4}, "timeouts": {"overtake": "1ms"}}));
    let provider = world.provider(json!({}), &[team, stock("cel", "a", json!({"placement": [rule]}))]).await;
    let small = || job(json!({"resources": {"cpu": "100m"}}));
    let running = ready(&provider, &small()).await;
    let large = queued(&provider, json!({"labels": {"night": "yes"}, "resources": {"cpu": "4"}})).await;
    let calls = || gauge(&provider.metrics(), "plugin_calls_total");
    let before = calls();
    until("its plugin to be asked again", async || calls() >= before + 2.0).await;
    let other = ready(&provider, &small()).await;

    provider.plugins().update(|config| config.plugins.clear()).await.unwrap();
    until("it to wait for quota", async || message(&provider, &large).await.contains("quota of tenant a"))
        .await;
    remove(&provider, &running).await;
    remove(&provider, &other).await;
    reach(&provider, &large, "Ready").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_rule_sees_the_request_that_kubernetes_takes_from_a_limit() {
    let rule =
        json!({"when": "object.spec.containers[0].resources.requests.cpu == '32'", "defer": "not yet"});
    let renderer =
        renderer(json!({}), &[tenant("a", json!({})), stock("cel", "a", json!({"placement": [rule]}))]).await;
    let large = job(json!({"queue": true, "resources": {"limits": {"cpu": 32}}}));
    assert_eq!(
        renderer.render(&large).await.unwrap().pod["spec"]["schedulingGates"][0]["name"],
        "hodei.io/queue"
    );
}
