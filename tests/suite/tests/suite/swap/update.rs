//! Swaps through the library.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::future::join_all;
use hodei_k8s::{HealthStatus, KubernetesProvider, WorkerProvider};
use tempfile::TempDir;

use super::*;

/// The default and both plugins all say `number`, and the limits take no other image.
fn generation(number: usize) -> [Value; 4] {
    let (text, mirror) = (number.to_string(), format!("m{number}.example"));
    [
        tenant(
            "acme",
            json!({"defaults": {"labels": {"own": text}}, "limits": {"images": [format!("{mirror}/*")]}}),
        ),
        with(labeller("wide", "acme", &text), json!({"tenant": null})),
        labeller("near", "acme", &text),
        stock("registry-mirror", "acme", json!({"mirrors": {"docker.io": mirror}})),
    ]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs ./x test"]
async fn under_steady_creates_200_swaps_fail_no_request_and_mix_no_pod() {
    let world = World::simulated(1).await;
    let (provider, is_over) = (world.provider(json!({}), &generation(0)).await, AtomicBool::new(false));
    let create = async || {
        let spec =
            request(json!({"tenant": "acme", "annotations": {(hodei_test_rig::script::HOLD): "true"}}));
        provider.create_worker(&spec).await.unwrap();
    };
    let creating = join_all([(); 2].map(async |()| {
        while !is_over.load(SeqCst) {
            create().await;
        }
    }));
    let swapping = async {
        for number in 1..=200 {
            update(&provider.plugins(), &generation(number)).await;
        }
        create().await;
        is_over.store(true, SeqCst);
    };
    tokio::join!(creating, swapping);

    let mut revisions = std::collections::HashMap::new();
    for metadata in world.list("pods").await.iter().map(|pod| &pod["metadata"]) {
        let (labels, made_by) = (&metadata["labels"], &metadata["annotations"]["hodei.io/plugins"]);
        assert_eq!([&labels["wide"], &labels["near"]], [&labels["own"]; 2]);
        assert_eq!(revisions.entry(labels["own"].clone()).or_insert_with(|| made_by.clone()), made_by);
    }
    assert!(revisions.len() > 20, "only {} generations made a pod", revisions.len());
    assert_has(&revisions[&json!("200")], &[&status(&provider.plugins(), "acme/near").revision.unwrap()]);
    world.call("DELETE", "pods?gracePeriodSeconds=0", json!({})).await.unwrap();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_bad_change_keeps_the_last_good_revision_and_holds_up_no_other() {
    let tenants = [tenant("a", json!({})), tenant("b", json!({}))];
    let all = |a: Value, b: &str| [&tenants[..], &[a, labeller("p", "b", b)]].concat();
    let renderer = renderer(json!({}), &all(labeller("p", "a", "good"), "0")).await;
    let plugins = renderer.plugins();
    for (index, (change, problem)) in [
        (json!({"source": "/absent.wasm"}), "can't read /absent.wasm"),
        (json!({"settings": {"pods": 1}}), "unknown field `pods`"),
        (json!({"settings": {"pod": {"spec": {"novel": 1}}}}), "can't grant"),
        (json!({"enforce": true, "onFailure": "skip"}), "can't be skipped"),
    ]
    .into_iter()
    .enumerate()
    {
        update(&plugins, &all(with(labeller("p", "a", "bad"), change), &index.to_string())).await;
        assert_eq!(
            (label(&renderer, "a", "p").await, label(&renderer, "b", "p").await),
            ("good".into(), index.to_string())
        );
        assert_has(status(&plugins, "a/p").problem.unwrap(), &["hodei.yaml:", problem]);
    }

    update(&plugins, &all(labeller("p", "misspelt", "bad"), "0")).await;
    assert_has(status(&plugins, "misspelt/p").problem.unwrap(), &["there is no tenant"]);
    assert_eq!(label(&renderer, "a", "p").await, "good");

    let cycle =
        plugins.update(|config| config.tenants[0].parent = Some(config.tenants[0].name.clone())).await;
    assert_has(cycle.unwrap_err(), &["break the cycle"]);
    assert_has(
        plugins.update(|config| config.provider.service_account = "x".into()).await.unwrap_err(),
        &["restart"],
    );

    update(&plugins, &tenants[..1]).await;
    assert_eq!((label(&renderer, "a", "p").await.as_str(), plugins.statuses()), ("unset", vec![]));
    assert_has(label(&renderer, "b", "p").await, &["there is no tenant `b`"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_that_has_never_loaded_or_has_lost_its_grants_refuses_workers() {
    let renderer = renderer(json!({}), &[labeller("p", "default", "1")]).await;
    let plugins = renderer.plugins();
    update(
        &plugins,
        &[tenant("default", json!({"grantable": {"write": ["spec"]}})), labeller("p", "default", "1")],
    )
    .await;
    assert_has(label(&renderer, "default", "p").await, &["it isn't loaded", "can't grant"]);

    let absent = with(labeller("new", "default", "1"), json!({"source": "/absent.wasm"}));
    update(&plugins, std::slice::from_ref(&absent)).await;
    assert_has(label(&renderer, "default", "new").await, &["plugin default/new failed: it isn't loaded"]);
    update(&plugins, &[with(absent, json!({"onFailure": "skip"}))]).await;
    assert_eq!(renderer.render(&request(json!({}))).await.unwrap().skipped.len(), 1);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_that_is_slow_to_load_holds_up_no_other_tenant_and_no_call() {
    let tenants = [tenant("slow", json!({})), tenant("quick", json!({}))];
    let all = |slow: Value, quick: &str| [&tenants[..], &[slow, labeller("p", "quick", quick)]].concat();
    let renderer =
        renderer(json!({"sandbox": {"time": "1h"}}), &all(labeller("p", "slow", "old"), "0")).await;
    let (plugins, stuck) =
        (renderer.plugins(), probe("p", json!({"tenant": "slow", "settings": {"configure": ["loop"]}})));
    for value in ["1", "2"] {
        let documents = all(stuck.clone(), value);
        tokio::select! {
            () = update(&plugins, &documents) => panic!("the loop ended"),
            () = until("the other swap", async || label(&renderer, "quick", "p").await == value) => {}
        }
        assert_eq!(label(&renderer, "slow", "p").await, "old");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_last_good_revision_survives_a_restart_and_health_says_why_it_serves() {
    let (world, folder) = (World::simulated(1).await, TempDir::new().unwrap());
    let file = folder.path().join("patch.wasm");
    std::fs::copy(built("plugins/patch.wasm"), &file).unwrap();
    let start = async |value| {
        world.provider(json!({}), &[with(labeller("p", "default", value), json!({"source": file}))]).await
    };
    let labelled = async |provider: &KubernetesProvider| {
        provider.render(&request(json!({}))).await.unwrap().pod["metadata"]["labels"]["p"].take()
    };
    start("good").await.shutdown().await;

    std::fs::write(&file, "half of a fi").unwrap();
    let provider = start("bad").await;
    assert_eq!(labelled(&provider).await, "good");
    let HealthStatus::Degraded(reasons) = provider.health_check().await.unwrap() else {
        panic!("it isn't degraded")
    };
    assert_has(&reasons[0], &["plugin default/p", "isn't WebAssembly"]);
    assert_has(provider.metrics(), &[r#"hodei_k8s_plugin_load_failed{plugin="default/p"} 1"#]);
    assert_has(
        run(&mut world.hodei(&["plugin", "status"]), "").await.ok(),
        &["KeepingLastGood", "isn't WebAssembly"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_new_tenants_namespace_is_watched_and_a_move_takes_its_charges_along() {
    let world = World::simulated(1).await;
    let (provider, namespace) = (world.provider(json!({}), &[]).await, format!("{}-new", world.namespace));
    world.add_namespace(&namespace).await;
    let forest = |parent: Value| {
        [
            tenant("top", json!({"quota": {"workers": 1}})),
            tenant("new", json!({"namespace": namespace, "parent": parent})),
        ]
    };
    update(&provider.plugins(), &forest(Value::Null)).await;
    ready(&provider, &request(json!({"tenant": "new"}))).await;

    update(&provider.plugins(), &forest(json!("top"))).await;
    assert_has(
        provider.create_worker(&request(json!({"tenant": "top"}))).await.unwrap_err(),
        &["quota of 1 workers"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_store_is_bounded_and_keeps_what_a_rollback_needs() {
    use crate::sandbox::handwritten::{GIVE_BACK, guest};
    let (store, folder) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let renderer = renderer(json!({"storeDir": store.path(), "storeSize": 1}), &[]).await;
    let plugins = renderer.plugins();
    for number in 0..5 {
        let file = folder.path().join("guest.wasm");
        std::fs::write(&file, guest("", &format!("(drop (i32.const {number})) {GIVE_BACK}"))).unwrap();
        update(&plugins, &[document("Plugin", "guest", json!({"source": file}))]).await;
    }
    let count = |shelf| std::fs::read_dir(store.path().join(shelf)).unwrap().count();
    assert_eq!((count("blobs"), count("compiled")), (2, 0));
    let previous = status(&plugins, "guest").previous;
    plugins.roll_back(&"guest".parse().unwrap()).await.unwrap();
    assert_eq!(status(&plugins, "guest").revision, previous);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn an_edit_of_one_tree_also_takes_in_changed_files_and_retries_what_has_not_loaded() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("own.wasm");
    let wasm = std::fs::read(built("plugins/patch.wasm")).unwrap();
    std::fs::write(&file, &wasm).unwrap();
    let own = with(labeller("p", "b", "1"), json!({"source": file}));
    let documents = [tenant("a", json!({})), tenant("b", json!({})), labeller("p", "a", "1"), own];
    let renderer = renderer(json!({}), &documents).await;
    let plugins = renderer.plugins();
    let edit_a = async |value: &str| {
        plugins
            .update(|config| _ = config.tenants[0].defaults.labels.insert("own".into(), value.into()))
            .await
            .unwrap();
        assert_eq!(label(&renderer, "a", "own").await, value);
        status(&plugins, "b/p")
    };
    let first = edit_a("1").await.revision;

    std::fs::remove_file(&file).unwrap();
    assert_has(edit_a("2").await.problem.unwrap(), &["can't read"]);
    // An empty custom section makes it other code.
    std::fs::write(&file, [&wasm[..], b"\0\x02\x01a"].concat()).unwrap();
    let mended = edit_a("3").await;
    assert!(mended.problem.is_none() && mended.revision != first);

    let wrong =
        plugins.update(|config| config.tenants[1].defaults.max_lifetime = Some(std::time::Duration::ZERO));
    assert_has(wrong.await.unwrap_err(), &["defaults.maxLifetime"]);
    plugins.update(|config| assert_eq!(config.tenants[1].defaults.max_lifetime, None)).await.unwrap();
}
