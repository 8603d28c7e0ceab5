//! No worker is left behind by a tenant, a caller or a provider that has gone.

use hodei_k8s::{HealthStatus, WorkerId};

use super::*;

async fn objects(namespace: &str) -> String {
    kubectl(&["-n", namespace, "get", "pods,secrets", "-o", "name"], "").await
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_removed_tenants_namespace_is_watched_until_its_workers_have_gone() {
    let world = World::simulated(1).await;
    let home = format!("{}-a", world.namespace);
    world.add_namespace(&home).await;
    let first = world.provider(json!({}), &[tenant("a", json!({"namespace": home}))]).await;
    let [destroyed, finishing] = [(); 2].map(|()| request(json!({"tenant": "a", "token": "t"})));
    for spec in [&destroyed, &finishing] {
        ready(&first, spec).await;
    }
    first.shutdown().await;

    let second =
        world.elsewhere(json!({"ttlSecondsAfterFinished": 0, "retention": {"time": "0s"}}), &[]).await;
    second.tenant(&destroyed.tenant).destroy(destroyed.id).await.unwrap();
    world.nodes().finish_pod(&home, &pod_name(finishing.id), 0).await.unwrap();
    until("nothing to be left", async || objects(&home).await.is_empty()).await;
    let stored = format!("configmap/hodei-k8s.main.in.{}.namespaces", world.namespace);
    until("the namespace to be forgotten", async || {
        !kubectl(&["-n", "hodei-system", "get", &stored, "-o", "jsonpath={.data}"], "").await.contains(&home)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_removed_tenants_namespace_that_cannot_be_read_is_reported() {
    let world = World::simulated(1).await;
    let (home, spec) = (format!("{}-a", world.namespace), request(json!({"tenant": "a"})));
    world.add_namespace(&home).await;
    let first = world.provider(json!({}), &[tenant("a", json!({"namespace": home}))]).await;
    ready(&first, &spec).await;
    first.shutdown().await;

    let (proxy, through) = world.proxy().await;
    let forbidden = Fault::refuse(403, "Forbidden", r#"User "a" cannot list resource "pods""#);
    proxy.add_rule(Rule::always(forbidden).path(&format!("/namespaces/{home}/")));
    let second = world.provider(through, &[]).await;
    assert!(
        matches!(second.health_check().await, Ok(HealthStatus::Degraded(why)) if why.concat().contains(&home))
    );
    assert_has(second.tenant(&spec.tenant).destroy(spec.id).await.unwrap_err(), &["lacks the right", &home]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_caller_that_crashed_lists_its_claims_and_removes_what_it_no_longer_knows() {
    let world = World::simulated(1).await;
    world.write_config(json!({}), &[tenant("other", json!({})), pool(json!({}))]);
    let api = &world.serve(OPEN).await;
    let (api, [kept, lost, theirs]) = (&api.api, [(); 3].map(|()| WorkerId::random()));
    for (tenant, id) in [("default", kept), ("default", lost), ("other", theirs)] {
        api.ok(&format!("POST {tenant}/workers"), json!({"id": id, "image": "a"})).await;
    }
    let known = api.ok("POST default/pools/builders/claims?id=known", NONE).await;
    let forgotten = api.ok("POST default/pools/builders/claims?id=forgotten", NONE).await;
    assert_eq!(api.ok("GET default/pools/builders/claims", NONE).await["items"], json!([known, forgotten]));

    assert_eq!(api.refusal("POST default/remove-disowned", json!({})).await, "400 InvalidRequest");
    let remove = async |path: &str, body| {
        api.ok(&format!("POST default{path}/remove-disowned"), body).await["items"].take()
    };
    assert_eq!(remove("", json!({"keep": [], "since": "2020-01-01T00:00:00Z"})).await, json!([]));
    assert_eq!(remove("", json!({"keep": [kept]})).await, json!([lost]));
    assert_eq!(remove("/pools/builders", json!({"keep": ["known"]})).await, json!([forgotten]));
    until("three to be left", async || world.list("pods").await.len() == 3).await;
    assert_has(
        objects(&world.namespace).await,
        &[&kept.to_string(), &theirs.to_string(), known["worker"]["workerId"].as_str().unwrap()],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn with_no_leader_the_next_command_removes_what_has_outlived_its_time() {
    let world = World::simulated(1).await;
    let leader = world.provider(json!({}), &[]).await;
    let spec = job("0");
    outcome(&leader, &spec).await;
    world.write_config(json!({"ttlSecondsAfterFinished": 0}), &[]);
    let list = async || run(&mut world.hodei(&["list"]), "").await.ok();
    list().await;
    assert!(world.pod(spec.id).await.is_some());

    leader.shutdown().await;
    run(&mut world.hodei(&["plan"]), "").await.ok();
    assert!(world.pod(spec.id).await.is_some());
    until("nothing to be left", async || {
        list().await.contains("Completed") && objects(&world.namespace).await.is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn run_removes_a_pod_whose_create_it_could_not_finish() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    world.write_config(merged(through, json!({"api": {"retryFor": "0s"}})), &[]);
    proxy.add_rule(Rule::once(Fault::TooManyRequests).method("PATCH").path("/pods"));
    let ran = run(&mut world.hodei(&["run", "-f", "-"]), "image: busybox").await;
    assert!(!ran.stderr.contains("Created:") && count(&proxy, "POST", "/pods") == 1, "{ran:?}");
    until("no pod", async || world.list("pods").await.is_empty()).await;
}
