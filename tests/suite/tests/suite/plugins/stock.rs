//! What holds for every stock plugin, over each of its own cases.

use std::path::PathBuf;

use hodei_k8s::{Rendered, WorkerSpec};
use hodei_k8s_core::yaml;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn wrong_settings_and_names_are_errors_at_load() {
    for (name, settings, message) in [
        ("pach", json!({}), "did you mean `patch`?"),
        ("patch", json!({"pods": {}}), "`pods`"),
        ("patch", json!({"pod": {"spec": {"containers": [{"image": "a"}]}}}), "needs a `name`"),
        ("patch", json!({"pod": {"spec": {"hostnme": "a"}}}), "did you mean `hostname`?"),
        ("registry-mirror", json!({"mirrors": {"docker.io": "https://m.example"}}), "with no scheme"),
        ("spot-fallback", json!({"weight": 0}), "`weight`"),
        ("sidecar", json!({"preset": "dnid"}), "did you mean `dind`?"),
        ("proxy-ca", json!({"httpProxy": "proxy:3128"}), "with its scheme"),
        ("gpu", json!({"sharedMemroy": "1Gi"}), "did you mean `sharedMemory`?"),
        ("size-class", json!({"default": "m", "sizes": [{"name": "s", "memory": "1Gi"}]}), "no size `m`"),
        (
            "size-class",
            json!({"sizes": [{"name": "l", "memory": "1Gi"}, {"name": "s", "memory": "64Mi"}]}),
            "smallest first",
        ),
        ("patch", json!({"pod": {"nodeSelector": {"a": "b"}}}), "under `metadata` or `spec`"),
        ("exit-codes", json!({"rules": [{"codes": [1], "reason": "Completed"}]}), "only the host gives it"),
        ("cache-volume", json!({"storageClass": "fast"}), "needs a `size`"),
        ("cost-labels", json!({"derive": {"team": "{tenat}"}}), "use {tenant}"),
        ("harden", json!({"runAsUser": 0}), "runAsUser: expected a number from 1"),
        ("spread", json!({"by": []}), "`by` or `maxWorkers`"),
        ("log-reasons", json!({"rules": [{"pattern": "a", "reason": "two words"}]}), "one word"),
        ("exit-codes", json!({"rules": [{"codes": [0], "reason": "Fine"}]}), "other than 0"),
    ] {
        let error = load_error(configuration(json!({}), &[stock(name, "default", settings)])).await;
        assert_has(error, &["hodei.yaml:", &format!("plugin default/{name}"), message]);
    }
}

/// Each plugin's name, with its file of cases.
fn all() -> impl Iterator<Item = (String, PathBuf)> {
    let names = std::fs::read_dir(source("plugins"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.map(|name| (name.clone(), source(&format!("plugins/{name}/cases/{name}.yaml"))))
}

/// The cases of a plugin that give a pod.
fn cases(file: &PathBuf) -> Vec<Value> {
    let cases = yaml::documents(&std::fs::read(file).unwrap())
        .unwrap()
        .into_iter()
        .map(|case| case.read::<Value>().unwrap());
    cases.filter(|case| case["expect"]["refusal"].is_null()).collect()
}

/// The case's pod, with the plugin run `times` over.
async fn render(name: &str, case: &Value, times: usize, provider: Value) -> Rendered {
    let spec: WorkerSpec = request(merged(
        json!({"id": "00000000-0000-4000-8000-000000000000"}),
        case.get("worker").cloned().unwrap_or(json!({})),
    ));
    let flags = json!({"enforce": case["enforce"] == true, "trusted": case["trusted"] == true});
    let plugin = merged(json!({"source": format!("stock:{name}"), "settings": case["settings"]}), flags);
    let earlier = json!({"source": "stock:patch", "order": -1, "settings": {"pod": case.get("pod").unwrap_or(&json!({}))}});
    let mut documents =
        vec![tenant(spec.tenant.as_str(), case["tenant"].clone()), document("Plugin", "earlier", earlier)];
    documents.extend((0..times).map(|time| document("Plugin", &format!("run-{time}"), plugin.clone())));
    let cluster = serde_json::from_value(case.get("cluster").cloned().unwrap_or(json!({}))).unwrap();
    renderer(provider, &documents).await.seeing(cluster).render(&spec).await.unwrap()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn each_passes_its_cases_and_is_in_the_manual() {
    let manual = std::fs::read_to_string(source("docs/stock-plugins.md")).unwrap();
    for (name, file) in all() {
        hodei_in(
            &source(""),
            &["plugin", "test", "--source", &format!("stock:{name}"), "--cases", file.to_str().unwrap()],
        )
        .await
        .ok();
        let entry = manual.split("\n## ").find(|entry| entry.starts_with(&format!("{name}\n"))).expect(&name);
        let report = hodei_in(&source(""), &["plugin", "inspect", &format!("stock:{name}"), "-o", "json"])
            .await
            .json();
        for setting in report["settings"]["properties"].as_object().unwrap().keys() {
            assert!(entry.contains(&format!("`{setting}`")), "the manual lacks {name}'s {setting}");
        }
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_second_run_changes_nothing() {
    for (name, file) in all() {
        for case in cases(&file) {
            let rendered = render(&name, &case, 2, json!({})).await;
            let again: Vec<_> =
                rendered.changes.iter().filter(|change| change.plugin.name.as_str() == "run-1").collect();
            assert!(again.is_empty(), "{name}: {}: {again:?}", case["name"]);
        }
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_api_server_accepts_every_pod_and_a_hardened_one_under_restricted() {
    let (open, restricted) = (World::new().await, World::new().await);
    kubectl(
        &["label", "namespace", &restricted.namespace, "pod-security.kubernetes.io/enforce=restricted"],
        "",
    )
    .await;
    let try_out = async |world: &World, name: &str, case: &Value| {
        let pod = render(name, case, 1, json!({"namespace": world.namespace})).await.pod;
        world
            .call("POST", "pods?dryRun=All&fieldValidation=Strict", pod)
            .await
            .map_err(|error| format!("{name}: {}: {error}", case["name"]))
    };
    let plain = json!({"settings": {"pod": {}}});
    until("the label to apply", async || try_out(&restricted, "patch", &plain).await.is_err()).await;
    for (name, file) in all() {
        for case in cases(&file) {
            try_out(if name == "harden" { &restricted } else { &open }, &name, &case).await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_selector_limits_a_plugin_to_the_requests_that_match() {
    let world = World::simulated(1).await;
    let chosen =
        |plugin| merged(plugin, json!({"spec": {"selector": {"matchLabels": {"kind": "ci/build"}}}}));
    let documents = [
        chosen(stock("cache-volume", "default", json!({}))),
        chosen(stock("exit-codes", "default", json!({"rules": [{"codes": [3], "reason": "Chosen"}]}))),
    ];
    let provider = world.provider(json!({}), &documents).await;
    for (kind, reason, has_cache) in [("ci/build", "Chosen", true), ("test", "Failed", false)] {
        let spec = request(
            json!({"labels": {"kind": kind}, "annotations": {(hodei_test_rig::script::EXIT_CODE): "3"}}),
        );
        assert_eq!(outcome(&provider, &spec).await.reason.as_str(), reason);
        assert_eq!(world.pod(spec.id).await.unwrap()["spec"]["volumes"].is_array(), has_cache);
    }
}
