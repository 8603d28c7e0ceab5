//! The stock plugins on other tools' pods, and replacing a plugin while those arrive.

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_is_swapped_shadowed_and_promoted_by_admitted_pods() {
    let world = World::simulated(1).await;
    let version = |value: &str, rollout: Value| {
        let plugin = stock("patch", "default", json!({"pod": {"metadata": {"labels": {"version": value}}}}));
        [team(&world, json!({})), merged(plugin, json!({"spec": rollout}))]
    };
    let _served = world.webhook("enforce", &version("1", json!({}))).await;
    let next_version = async || {
        let pod = create(&world, "", json!({"metadata": {"generateName": "next-"}})).await;
        pod["metadata"]["labels"]["version"].clone()
    };
    let foreseen_version = async || {
        let pod = world.call("POST", "pods?dryRun=All", plain_pod("dry", json!({}))).await.unwrap();
        pod["metadata"]["labels"]["version"].clone()
    };
    let status = async || run(&mut world.hodei(&["plugin", "status"]), "").await.ok();
    assert_eq!(next_version().await, "1");

    world.write_config(json!({"admission": {}}), &version("2", json!({})));
    until("the swap", async || foreseen_version().await == "2").await;
    assert_eq!(next_version().await, "2");

    world.write_config(json!({"admission": {}}), &version("3", json!({"rollout": {"mode": "shadow"}})));
    until("the shadow's report", async || {
        assert_eq!(next_version().await, "2");
        status().await.contains(r#"metadata.labels[version] changes ("2" → "3")"#)
    })
    .await;

    // The node needs room for the canary's pods.
    world.call("DELETE", "pods", NONE).await.unwrap();
    let canary = json!({"rollout": {"mode": "canary", "percent": 100, "promoteAfter": 2, "goodAfter": "0s"}});
    world.write_config(json!({"admission": {}}), &version("4", canary));
    until("the canary", async || foreseen_version().await == "4").await;
    let plugin =
        async || run(&mut world.hodei(&["plugin", "status", "-o", "json"]), "").await.json()[0].take();
    let candidate = plugin().await["rollout"]["candidate"].take();
    assert!(candidate.is_string());
    assert_eq!([next_version().await, next_version().await], ["4", "4"]);
    until("the promotion", async || plugin().await["revision"] == candidate).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn stock_plugins_shape_a_pod_whose_container_has_another_name() {
    let world = World::simulated(1).await;
    let plugin = |name, settings| stock(name, "default", settings);
    let documents = [
        team(&world, json!({"limits": {"configMaps": ["authorities"]}})),
        plugin(
            "sidecar",
            json!({"containers": [{"name": "db", "image": "busybox:1.35"}], "env": {"DB": "localhost"}}),
        ),
        plugin(
            "proxy-ca",
            json!({"httpProxy": "http://proxy.example", "caBundle": {"configMap": "authorities"}}),
        ),
        plugin("cache-volume", json!({})),
        plugin("cost-labels", json!({"derive": {"payer": "{tenant}"}})),
        plugin("spread", json!({})),
        plugin("gpu", json!({"sharedMemory": "1Gi"})),
        plugin("exit-codes", json!({"rules": [{"codes": [75], "reason": "DatasetBusy"}]})),
    ];
    let served = world.webhook("enforce", &documents).await;

    let pod = create(
        &world,
        "plain",
        json!({"metadata": {"annotations": {(hodei_test_rig::script::EXIT_CODE): "75"}}}),
    )
    .await;
    let main = &pod["spec"]["containers"][0];
    assert_eq!(
        [&main["name"], &pod["spec"]["initContainers"][0]["name"], &pod["metadata"]["labels"]["payer"]],
        ["base", "db", "default"]
    );
    assert_has(main, &["localhost", "http://proxy.example", "SSL_CERT_FILE", "/cache"]);
    assert_has(&pod["spec"]["topologySpreadConstraints"], &["topology.kubernetes.io/zone"]);
    await_worker(&served, "plain", "reason", "DatasetBusy").await;

    let trainer =
        json!({"name": "base", "image": "busybox:1.35", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
    let pod = create(&world, "trainer", json!({"spec": {"containers": [trainer]}})).await;
    assert_has(&pod["spec"], &["/dev/shm", r#""key":"nvidia.com/gpu""#]);
}
