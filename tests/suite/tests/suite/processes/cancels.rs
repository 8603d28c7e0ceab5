//! An id that is destroyed before it has a pod never runs.

use std::time::Duration;

use hodei_k8s::{ProviderError, WorkerId};

use super::*;

fn is_cancelled(worker: &Value) -> bool {
    (&worker["state"], &worker["reason"], &worker["hasPod"])
        == (&json!("Terminated"), &json!("Destroyed"), &json!(false))
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_waiting_create_shows_and_a_delete_on_any_replica_ends_it() {
    let world = World::simulated(1).await;
    world.write_config(json!({}), &[tenant("a", json!({"quota": {"workers": 1}})), tenant("b", json!({}))]);
    let (one, other) = (world.serve(OPEN).await, world.serve(OPEN).await);
    let holder = one.api.ok("POST a/workers", json!({"image": "a"})).await;

    for canceller in [&one, &other] {
        let id = WorkerId::random();
        let cancel = async {
            let line = format!("GET a/workers/{id}");
            until("it to show", async || one.api.call(&line, NONE).await.1["reason"] == "Queued").await;
            assert_has(
                one.api.ok("GET a/workers?state=Creating&reason=Queued", NONE).await,
                &[&id.to_string(), "quota"],
            );
            assert_eq!(one.api.refusal(&format!("GET b/workers/{id}"), NONE).await, "404 NotFound");
            canceller.api.ok(&format!("DELETE b/workers/{id}"), NONE).await;
            assert_eq!(one.api.ok(&line, NONE).await["reason"], "Queued");
            canceller.api.ok(&format!("DELETE a/workers/{id}"), NONE).await;
        };
        let (answer, ()) =
            tokio::join!(one.api.ok("POST a/workers?wait=5m", json!({"id": id, "image": "a"})), cancel);
        assert!(is_cancelled(&answer), "{answer}");
        for replica in [&one, &other] {
            assert!(is_cancelled(&replica.api.ok(&format!("GET a/workers/{id}"), NONE).await));
        }
    }
    let id = holder["id"].as_str().unwrap();
    one.api.ok(&format!("DELETE a/workers/{id}"), NONE).await;
    let next = one.api.ok("POST a/workers?wait=5m", json!({"image": "a"})).await;
    until("only the next to have a pod", async || {
        world.list("pods").await.iter().map(|pod| &pod["metadata"]["name"]).eq([&next["pod"]])
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_delete_before_its_create_holds_after_a_restart_and_for_that_tenant_alone() {
    let world = World::simulated(1).await;
    let tenants = [tenant("a", json!({})), tenant("b", json!({}))];
    let (first, id) = (world.provider(json!({}), &tenants).await, WorkerId::random());
    let [a, b] = ["a", "b"].map(|name| request(json!({"id": id, "tenant": name})));
    first.tenant(&a.tenant).destroy(id).await.unwrap();
    first.shutdown().await;

    let second = world.provider(json!({}), &tenants).await;
    assert_eq!(verdict(&outcome(&second, &a).await), ("Destroyed", false));
    assert!(world.list("pods").await.is_empty());
    let theirs = ready(&second, &b).await;
    second.tenant(&a.tenant).destroy(id).await.unwrap();
    assert!(is_cancelled(&json!(second.tenant(&a.tenant).worker(id).await.unwrap())));
    assert!(matches!(second.tenant(&a.tenant).handle(id).await, Err(ProviderError::Conflict(_))));
    assert_eq!(second.get_worker_status(&theirs).await.unwrap().name(), "Ready");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_embedders_destroy_holds_for_a_tenant_in_any_namespace() {
    let world = World::simulated(1).await;
    let home = format!("{}-a", world.namespace);
    world.add_namespace(&home).await;
    let (tenants, spec) = ([tenant("a", json!({"namespace": home}))], request(json!({"tenant": "a"})));
    let (one, other) = (world.provider(json!({}), &tenants).await, world.provider(json!({}), &tenants).await);
    one.destroy_worker(&one.handle(spec.id)).await.unwrap();
    assert_eq!(verdict(&outcome(&other, &spec).await), ("Destroyed", false));
    until("no pod", async || kubectl(&["-n", &home, "get", "pods", "-o", "name"], "").await.is_empty()).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_create_that_is_being_tried_again_never_writes_its_secret() {
    let world = World::simulated(1).await;
    let (other, (proxy, through)) = (world.provider(json!({}), &[]).await, world.proxy().await);
    let creator = world.provider(merged(through, json!({"api": {"retryFor": "2m"}})), &[]).await;
    deafen(&proxy);
    let (rule, spec) =
        (proxy.add_rule(Rule::always(Fault::ServerError).method("POST").path("/pods")), job("0"));
    let cancel = async {
        until("its first try", async || count(&proxy, "POST", "/pods") > 0).await;
        other.destroy_worker(&other.handle(spec.id)).await.unwrap();
        proxy.remove_rule(rule);
    };
    tokio::join!(creator.create_worker(&spec), cancel).0.unwrap();
    world.await_no_pod(spec.id).await;
    assert_eq!(count(&proxy, "POST", "/secrets"), 0);
    proxy.heal();
    assert_eq!([reason(&creator, &spec).await, reason(&other, &spec).await], ["Destroyed"; 2]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_replica_whose_watch_is_broken_asks_before_it_writes() {
    let world = World::simulated(1).await;
    let (other, (proxy, through)) = (world.provider(json!({}), &[]).await, world.proxy().await);
    let (creator, spec) = (world.provider(through, &[]).await, job("0"));
    proxy.add_rule(Rule::always(Fault::ServerError).path("/events").path("watch=true"));
    proxy.cut_streams();
    other.destroy_worker(&other.handle(spec.id)).await.unwrap();
    assert_eq!(verdict(&outcome(&creator, &spec).await), ("Destroyed", false));
    assert_eq!(count(&proxy, "POST", "/pods"), 0);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_wait_that_is_given_up_stops_showing() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({}), &[tenant("default", json!({"quota": {"workers": 0}}))]).await;
    let spec = job("0");
    tokio::select! {
        result = provider.create_worker_within(&spec, Duration::from_hours(1)) => panic!("{result:?}"),
        () = until("it to show", async || provider.list(&Default::default()).await.len() == 1) => {}
    }
    assert_eq!(
        provider.get_worker_status(&provider.handle(spec.id)).await,
        Err(ProviderError::NotFound(spec.id))
    );
}

/// Only the first has a Secret.
fn with_and_without_token() -> [WorkerSpec; 2] {
    [job("0"), request(json!({}))]
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_replica_whose_watch_of_events_is_silent_lets_no_cancelled_job_start() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let creator = world.provider(through, &[]).await;
    // It stands for a command, which is gone by the time of the create.
    let (other, specs) = (world.provider(json!({}), &[]).await, with_and_without_token());
    // A watch that never connects shows that it is behind, so this one first has to bring something.
    other.destroy_worker(&other.handle(WorkerId::random())).await.unwrap();
    until("it to hear of that", async || !creator.list(&Default::default()).await.is_empty()).await;
    proxy.add_rule(Rule::always(Fault::BlackHole).path("/events").path("watch=true"));
    for spec in &specs {
        other.destroy_worker(&other.handle(spec.id)).await.unwrap();
    }
    other.shutdown().await;
    for spec in &specs {
        creator.create_worker(spec).await.unwrap();
        assert_eq!(count(&proxy, "POST", "/secrets"), 0);
        world.await_no_pod(spec.id).await;
        assert_eq!(reason(&creator, spec).await, "Destroyed");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pod_with_no_secret_cannot_start_before_its_create_is_finished() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let first = world.provider(merged(through, json!({"api": {"retryFor": "0s"}})), &[]).await;
    proxy.add_rule(Rule::always(Fault::DropRequest).method("PATCH").path("/pods"));
    let [repeated, destroyed] = [(); 2].map(|()| request(json!({})));
    for spec in [&repeated, &destroyed] {
        assert!(first.create_worker(spec).await.unwrap_err().is_retryable());
        let pod = world.pod(spec.id).await.unwrap();
        assert_eq!(pod["spec"]["schedulingGates"], json!([{"name": "hodei.io/create"}]));
    }
    first.shutdown().await;

    let second = world.provider(json!({}), &[]).await;
    assert_has(
        second.worker(&second.handle(repeated.id)).await.unwrap().status.message,
        &["same create again"],
    );
    ready(&second, &repeated).await;
    assert!(world.pod(repeated.id).await.unwrap()["spec"]["schedulingGates"].is_null());
    second.destroy_worker(&second.handle(destroyed.id)).await.unwrap();
    assert_eq!(verdict(&outcome(&second, &destroyed).await), ("Destroyed", false));
}
