//! One request makes one worker.

use futures::future::join_all;
use hodei_k8s::{KubernetesProvider, ProviderError, WorkerFilter, WorkerProvider, WorkerSpec, WorkerState};
use hodei_test_rig::{Fault, Rule, script};
use serde_json::{Value, json};

use crate::support::*;

/// It stays pending.
fn with_token() -> WorkerSpec {
    request(
        json!({"token": "one-time", "secretEnv": {"DB": "hunter2"}, "annotations": {(script::HOLD): "true"}}),
    )
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_repeat_gives_the_same_worker_and_another_request_is_refused() {
    let world = World::simulated(1).await;
    let (provider, spec) = (world.provider(json!({}), &[]).await, with_token());
    let other = world.provider(json!({}), &[]).await;
    let handles = join_all([&provider, &provider, &other, &other].map(|one| one.create_worker(&spec))).await;
    assert!(handles.iter().all(|handle| *handle == Ok(provider.handle(spec.id))), "{handles:?}");

    let (pods, secrets) = (world.list("pods").await, world.list("secrets").await);
    assert_eq!((pods.len(), secrets.len()), (1, 1));
    assert_eq!(secrets[0]["metadata"]["ownerReferences"][0]["uid"], pods[0]["metadata"]["uid"]);
    assert!(!pods[0].to_string().contains("one-time") && !pods[0].to_string().contains("hunter2"));

    let mut changed = spec.clone();
    changed.args.push("more".into());
    for provider in [&provider, &world.provider(json!({}), &[]).await] {
        let error = provider.create_worker(&changed).await.unwrap_err();
        assert!(matches!(error, ProviderError::Conflict(_)), "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_create_that_is_dropped_or_loses_its_replies_still_makes_one_worker() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let provider = world.provider(through, &[]).await;

    proxy.add_rule(Rule::once(Fault::DropReply).method("POST").path("/pods"));
    proxy.add_rule(Rule::once(Fault::DropReply).method("POST").path("/secrets"));
    provider.create_worker(&with_token()).await.unwrap();

    let (spec, seen) = (with_token(), proxy.requests().len());
    let rule = proxy.add_rule(Rule::always(Fault::ServerError).method("POST").path("/secrets"));
    tokio::select! {
        result = provider.create_worker(&spec) => panic!("it ended: {result:?}"),
        () = until("its Secret", async || proxy.requests()[seen..].iter().any(|r| r.path.ends_with("/secrets"))) => {}
    }
    proxy.remove_rule(rule);
    provider.create_worker(&spec).await.unwrap();
    assert_eq!((world.list("pods").await.len(), world.list("secrets").await.len()), (2, 2));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_new_process_finishes_a_create_that_stopped_between_pod_and_secret() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let (spec, first) =
        (with_token(), world.provider(merged(through, json!({"api": {"retryFor": "1s"}})), &[]).await);
    proxy.add_rule(Rule::always(Fault::DropRequest).path("/secrets"));
    assert!(first.create_worker(&spec).await.unwrap_err().is_retryable());
    first.shutdown().await;
    let pod = world.pod(spec.id).await.unwrap();
    assert_eq!(world.list("secrets").await, [] as [Value; 0]);

    world.provider(json!({}), &[]).await.create_worker(&spec).await.unwrap();
    let secret = &world.list("secrets").await[0]["metadata"];
    assert_eq!(secret["ownerReferences"][0]["uid"], pod["metadata"]["uid"]);
    assert_has(&pod["spec"], &[secret["name"].as_str().unwrap()]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn two_providers_in_one_namespace_leave_each_other_alone() {
    let world = World::simulated(1).await;
    let mine = world.provider(json!({}), &[]).await;
    let mut config = world.config(json!({"ttlSecondsAfterFinished": 0}), &[]);
    config.id = "second".parse().unwrap();
    let theirs = KubernetesProvider::start(config).await.unwrap();
    let spec = request(json!({}));
    let worker = ready(&mine, &spec).await;

    assert_eq!(theirs.list(&WorkerFilter::default()).await, []);
    assert_eq!(theirs.get_worker_status(&worker).await, Err(ProviderError::NotFound(spec.id)));
    assert_has(theirs.create_worker(&spec).await.unwrap_err(), &["isn't this provider's"]);
    theirs.destroy_worker(&theirs.handle(spec.id)).await.unwrap();
    assert_eq!(theirs.remove_disowned(|_| false).await.unwrap(), []);
    assert!(world.pod(spec.id).await.unwrap()["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(mine.get_worker_status(&worker).await, Ok(WorkerState::Ready));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn any_label_value_is_accepted_and_kept_whole() {
    let world = World::simulated(1).await;
    let labels = json!({"job": "café/main, run=#1 ".repeat(9), "empty": "", "plain": "a.b"});
    let spec = request(json!({"labels": labels}));
    world.provider(json!({}), &[]).await.create_worker(&spec).await.unwrap();
    let metadata = &world.pod(spec.id).await.unwrap()["metadata"];
    assert_eq!((&metadata["labels"]["plain"], &metadata["labels"]["empty"]), (&json!("a.b"), &json!("")));
    assert_eq!(
        metadata["annotations"]["hodei.io/original-labels"],
        json!({"job": labels["job"]}).to_string()
    );
}
