//! Shadows and canaries.

use hodei_k8s::{KubernetesProvider, RolloutPhase, WorkerProvider};

use super::*;

fn canary(more: Value) -> Value {
    json!({"rollout": merged(json!({"mode": "canary", "percent": 100}), more)})
}

async fn label_of_next(world: &World, provider: &KubernetesProvider) -> Value {
    let worker = ready(provider, &request(json!({}))).await;
    world.pod(worker.worker_id).await.unwrap()["metadata"]["labels"]["p"].take()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_shadow_reports_each_field_and_changes_nothing() {
    let world = World::simulated(1).await;
    let version = |steps: Value| {
        let settings = json!({"write": ["metadata.labels"], "cluster": ["createEvent", "createConfigMap"], "customize": steps});
        probe("probe", json!({"settings": settings, "rollout": {"mode": "shadow"}}))
    };
    let provider = world
        .provider(
            json!({"sandbox": {"time": "1h"}}),
            &[version(json!([{"set": ["metadata.labels[p]", "old"]}]))],
        )
        .await;
    let plugins = provider.plugins();
    let shadowed = async |steps: Value| {
        let documents = [version(steps)];
        world.write_config(json!({}), &documents);
        update(&plugins, &documents).await;
        for _ in 0..3 {
            assert_eq!(label_of_next(&world, &provider).await, "old");
        }
    };
    let reported = async |line: &str| {
        until(line, async || run(&mut world.hodei(&["plugin", "status"]), "").await.ok().contains(line)).await
    };

    shadowed(json!([{"set": ["metadata.labels[p]", "new"]}, {"event": ["Shadowy", "hi"]}])).await;
    reported(r#"3 of 3 pods: metadata.labels[p] changes ("old" → "new")"#).await;
    reported("3 of 3 pods: the list of Events and ConfigMaps changes").await;
    assert!(world.list("events").await.iter().all(|event| event["reason"] != "Shadowy"));
    shadowed(json!([{"fail": "broken"}])).await;
    reported("3 of 3 pods: it fails (broken)").await;
    // Were a create to wait for its shadow, this would never return.
    shadowed(json!([{"abuse": "loop"}])).await;
    provider.shutdown().await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_canary_gets_its_share_by_id_and_is_promoted_after_enough_good_workers() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[labeller("p", "default", "old")]).await;
    let (plugins, next) = (
        provider.plugins(),
        [with(
            labeller("p", "default", "new"),
            canary(json!({"percent": 30, "promoteAfter": 4, "goodAfter": "0s"})),
        )],
    );
    update(&plugins, &next).await;

    let mut taken = Vec::new();
    for spec in (0..100).map(|id| request(json!({"id": format!("{id:032x}")}))) {
        taken.extend(
            (provider.render(&spec).await.unwrap().pod["metadata"]["labels"]["p"] == "new").then_some(spec),
        );
    }
    assert!((20..=40).contains(&taken.len()), "{}", taken.len());
    for spec in &taken[..3] {
        assert_eq!(
            world.pod(ready(&provider, spec).await.worker_id).await.unwrap()["metadata"]["labels"]["p"],
            "new"
        );
    }
    provider.shutdown().await;

    let provider = world.provider(json!({}), &next).await;
    provider.list(&Default::default()).await;
    let rollout = provider.plugins().statuses().remove(0).rollout.unwrap();
    assert_eq!((rollout.phase, rollout.good), (RolloutPhase::Canary, 3));
    ready(&provider, &taken[3]).await;
    soon(
        "the promotion",
        provider.plugins().wait_until(|all| all[0].revision.as_ref() == Some(&rollout.candidate)),
    )
    .await;
    assert_eq!(phase(&world.provider(json!({}), &next).await.plugins()), None);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_failing_canary_fails_no_worker_and_is_blamed_only_for_its_own_faults() {
    let world = World::simulated(1).await;
    let version = |steps: Value| {
        probe(
            "probe",
            merged(
                canary(json!({})),
                json!({"settings": {"write": ["metadata.labels", "spec"], "customize": steps}}),
            ),
        )
    };
    let provider =
        world.provider(json!({}), &[version(json!([{"set": ["metadata.labels[p]", "old"]}]))]).await;
    let plugins = provider.plugins();
    for (steps, why) in [
        (json!([{"abuse": {"panic": "oops"}}]), "oops"),
        (json!([{"set": ["spec.hostPID", true]}]), "spec.hostPID"),
    ] {
        update(&plugins, &[version(steps)]).await;
        let wrong = request(json!({"volumes": [{"name": "v", "mountPath": "/v", "hostPath": "/"}]}));
        provider.create_worker(&wrong).await.unwrap_err();
        for failed in 0..3 {
            assert_eq!(
                plugins.statuses()[0].rollout.as_ref().map(|r| (r.phase, r.failed)),
                Some((RolloutPhase::Canary, failed))
            );
            assert_eq!(label_of_next(&world, &provider).await, "old");
        }
        soon("the rollback", plugins.wait_until(|_| phase(&plugins) == Some(RolloutPhase::RolledBack))).await;
        assert_has(
            format!("{:?}", provider.health_check().await),
            &["is rolled back", "3 of 3 workers", why],
        );
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_command_promotes_and_rolls_back_under_a_running_provider() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[labeller("p", "default", "old")]).await;
    let hodei = async |verb| run(&mut world.hodei(&["plugin", verb, "default/p"]), "").await;
    assert_has(hodei("rollback").await.stderr, &["it has no previous revision"]);

    let (plugins, next) =
        (provider.plugins(), [with(labeller("p", "default", "new"), canary(json!({"percent": 0})))]);
    world.write_config(json!({}), &next);
    update(&plugins, &next).await;
    for (verb, after, label) in [
        ("promote", None, "new"),
        ("rollback", Some(RolloutPhase::RolledBack), "old"),
        ("promote", None, "new"),
    ] {
        hodei(verb).await.ok();
        soon(verb, plugins.wait_until(|_| phase(&plugins) == after)).await;
        assert_eq!(label_of_next(&world, &provider).await, label);
    }
}

mod containers {
    use super::*;

    #[tokio::test]
    #[ignore = "needs ./x test"]
    async fn a_canary_that_sets_a_malformed_image_is_rolled_back_for_good() {
        let world = World::new().await;
        let provider = world.provider(json!({}), &[labeller("p", "default", "old")]).await;
        let image = json!({"settings": {"pod": {"spec": {"containers": [{"name": "worker", "image": "Not::An-Image"}]}}}});
        let bad = with(with(labeller("p", "default", "new"), image), canary(json!({})));
        let plugins = provider.plugins();
        update(&plugins, std::slice::from_ref(&bad)).await;
        for expected in ["ImageInvalid", "ImageInvalid", "ImageInvalid", "Completed"] {
            assert_eq!(outcome(&provider, &shell("true")).await.reason.as_str(), expected);
        }
        soon("the rollback", plugins.wait_until(|_| phase(&plugins) == Some(RolloutPhase::RolledBack))).await;
        provider.shutdown().await;

        let provider = world.provider(json!({}), std::slice::from_ref(&bad)).await;
        assert_eq!(outcome(&provider, &shell("true")).await.reason.as_str(), "Completed");
        assert_has(
            run(&mut world.hodei(&["plugin", "status"]), "").await.ok(),
            &["RolledBack", "ImageInvalid"],
        );
        update(&provider.plugins(), &[with(bad, canary(json!({"percent": 5})))]).await;
        assert_eq!(phase(&provider.plugins()), Some(RolloutPhase::Canary));
    }
}
