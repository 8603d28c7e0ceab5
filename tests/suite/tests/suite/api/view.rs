//! What a plugin sees of the cluster, and what it can't.

use hodei_k8s::{KubernetesProvider, WorkerProvider};
use hodei_test_rig::SET_LABEL;
use serde_json::{Value, json};

use crate::support::*;

const EVERYTHING: [&str; 10] = [
    "nodes",
    "workers",
    "namespace",
    "quota",
    "events",
    "logs",
    "createEvent",
    "createConfigMap",
    "configMaps/*",
    "objects/*",
];

fn all_seeing() -> Value {
    probe("probe", json!({"settings": {"cluster": EVERYTHING, "write": ["spec"]}}))
}

async fn ask(provider: &KubernetesProvider, tenant: &str, question: Value) -> Value {
    findings(provider.render(&probing(tenant, "customize", json!([{"ask": question}]))).await)[0].take()
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn hot_reads_are_right_follow_changes_and_come_from_caches() {
    let world = World::simulated(2).await;
    let (proxy, through) = world.proxy().await;
    let documents =
        [tenant("acme", json!({"quota": {"workers": 9}})), tenant("other", json!({})), all_seeing()];
    let provider = world.provider(through, &documents).await;
    let mine = ready(&provider, &request(json!({"tenant": "acme"}))).await;
    ready(&provider, &request(json!({"tenant": "other"}))).await;

    let prices = async || ask(&provider, "acme", json!({"configMap": "prices"})).await;
    assert_eq!(prices().await, Value::Null);
    world.apply(&[config_map("prices", json!({"cpu": "3"}))]).await;
    // The Lease is renewed, and use is counted, in the control namespace meanwhile.
    let calls = || {
        proxy
            .requests()
            .iter()
            .filter(|it| !it.is_watch() && it.method == "GET" && !it.path.contains("/hodei-system/"))
            .count()
    };
    until("the ConfigMap, from the cache", async || {
        let before = calls();
        prices().await == json!({"cpu": "3"}) && calls() == before
    })
    .await;

    let before = calls();
    assert_eq!(ask(&provider, "acme", json!("workers")).await, json!([mine.worker_id]));
    assert_eq!(ask(&provider, "acme", json!("quota")).await, json!([1.0, 9.0]));
    assert_eq!(
        ask(&provider, "acme", json!({"nodes": [SET_LABEL, world.namespace]})).await,
        json!(world.nodes().names())
    );
    assert_eq!(calls(), before);
    assert_eq!(
        ask(&provider, "acme", json!("namespace")).await["kubernetes.io/metadata.name"],
        world.namespace
    );
}

/// The provider is admin here, so only the gate stands in the way.
#[tokio::test]
#[ignore = "needs ./x test"]
async fn no_read_reaches_a_secret_or_another_tenants_worker() {
    let world = World::simulated(1).await;
    let own = format!("{}-own", world.namespace);
    world.add_namespace(&own).await;
    let documents = [tenant("sharer", json!({})), tenant("owner", json!({"namespace": own})), all_seeing()];
    let config = world.config(json!({"sandbox": {"clusterCalls": 2}}), &documents);
    let provider = KubernetesProvider::with_client(config, world.admin.clone()).await.unwrap();
    let victim = probing("default", "customize", json!([{"mount": {"key": "private"}}]));
    ready(&provider, &victim).await;
    let its_own =
        world.pod(victim.id).await.unwrap()["metadata"]["annotations"]["hodei.io/config-maps"].take();

    let accounts = json!({"object": ["v1", "serviceaccounts", "hodei-worker"]});
    assert_eq!(ask(&provider, "owner", accounts.clone()).await, "hodei-worker");
    for (tenant, question, refusal) in [
        ("sharer", json!({"configMap": its_own}), "belongs to a worker"),
        ("sharer", accounts.clone(), "no namespace of its own"),
        ("owner", json!({"objects": ["v1", "secrets"]}), "no grant lets a plugin read secrets"),
        ("owner", json!({"objects": ["v1", "pods"]}), "no grant lets a plugin read pods"),
        ("owner", json!({"objects": ["events.k8s.io/v1", "events"]}), "no grant lets a plugin read events"),
        ("owner", json!({"object": ["v1", "services", "../secrets/a"]}), "isn't an object's name"),
        ("owner", json!({"objects": ["v1/..", "services"]}), "by its API version"),
    ] {
        assert_has(&ask(&provider, tenant, question).await["error"], &[refusal]);
    }

    // A request can claim any id.
    let mut impostor =
        probing("sharer", "customize", json!([{"ask": "events"}, {"ask": "logs"}, {"ask": "workers"}]));
    impostor.id = victim.id;
    assert_eq!(findings(provider.render(&impostor).await), json!([[], [], []]));

    let thrice =
        probing("owner", "customize", json!([{"ask": accounts}, {"ask": accounts}, {"ask": accounts}]));
    assert_has(&findings(provider.render(&thrice).await)[2], &["`sandbox.clusterCalls` (2)"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_slow_cluster_and_a_high_rate_are_errors_for_the_plugin() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let limits = json!({"sandbox": {"clusterTimeout": "10ms", "clusterRate": 2}});
    let provider = world.provider(merged(through, limits), &[all_seeing()]).await;
    proxy.add_rule(hodei_test_rig::Rule::always(hodei_test_rig::Fault::BlackHole));
    let eight = probing("default", "customize", json!(vec![json!({"ask": "namespace"}); 8]));
    assert_has(
        findings(provider.render(&eight).await),
        &["`sandbox.clusterTimeout`", "`sandbox.clusterRate`"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugins_writes_come_with_the_pod_go_with_it_and_replace_nothing() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({"sandbox": {"configMapSize": 100}}), &[all_seeing()]).await;
    let mounting = |data: &str| {
        probing("default", "customize", json!([{"mount": {"k": data}}, {"event": ["Hello", "hi"]}]))
    };
    let name_for = async |spec| {
        provider.render(spec).await.unwrap().pod["spec"]["volumes"][0]["configMap"]["name"].take()
    };
    let get = async |name: &Value| {
        world.call("GET", &format!("configmaps/{}", name.as_str().unwrap()), Value::Null).await
    };
    let (spec, clashing) = (mounting("v"), mounting("v"));

    let (name, worker) = (name_for(&spec).await, ready(&provider, &spec).await);
    assert_eq!(get(&name).await.unwrap()["data"], json!({"k": "v"}));
    assert!(world.list("events").await.iter().any(|event| event["message"] == "plugin probe: hi"));
    provider.destroy_worker(&worker).await.unwrap();
    until("the ConfigMap to go", async || get(&name).await.is_err()).await;

    let name = name_for(&clashing).await;
    world.apply(&[config_map(name.as_str().unwrap(), json!({"k": "mine"}))]).await;
    assert_has(provider.create_worker(&clashing).await.unwrap_err(), &["isn't this worker's"]);
    assert_eq!(get(&name).await.unwrap()["data"], json!({"k": "mine"}));
    assert_has(
        provider.create_worker(&mounting(&"v".repeat(100))).await.unwrap_err(),
        &["`sandbox.configMapSize`"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn map_state_sees_its_own_events_and_no_token_even_one_in_the_pod() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({"tokenDelivery": "env"}), &[all_seeing()]).await;
    let questions = json!([{"ask": {"search": "t3rc3s"}}, {"ask": {"search": "edisni"}}, {"ask": "events"}]);
    let mut spec = probing("default", "mapState", questions);
    spec.token = Some("s3cr3t".into());
    spec.env.insert("PLAIN".into(), "inside".into());
    let worker = ready(&provider, &spec).await;
    assert_has(world.pod(spec.id).await.unwrap(), &["s3cr3t"]);
    let status =
        soon("its Event", provider.wait_until(&worker, |status| status.message.contains("Scheduled"))).await;
    assert_eq!(status.unwrap().message, r#"[false,true,["Scheduled"]]"#);
}
