//! A request's own fragment of a pod, and its files, as far as no container is needed.

use hodei_k8s::{WorkerId, WorkerProvider};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

fn with_spec(spec: Value) -> hodei_k8s::WorkerSpec {
    request(json!({"pod": {"spec": spec}}))
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_fragment_gives_a_caller_no_reach_that_the_limits_do_not_name() {
    let provider =
        json!({"nodeSelector": {"pool": "jobs"}, "tolerations": [{"key": "jobs", "operator": "Exists"}]});
    let defaults = json!({"nodeSelector": {"team": "ml"}, "runAsUser": 1000});
    let usual = renderer(
        provider.clone(),
        &[tenant("default", json!({"defaults": defaults, "limits": {"maxLifetime": "1h"}}))],
    )
    .await;
    let tolerating = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let token = json!({"volumes": [{"name": "t", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}]});
    let worker = |fields: Value| json!({"containers": [merged(json!({"name": "worker"}), fields)]});
    for (spec, refusal) in [
        (json!({"nodeSelector": {"pool": "system"}}), "comes from the provider"),
        (json!({"nodeSelector": {"team": null}}), "the defaults of tenant default"),
        (json!({"nodeSelector": {"$patch": "replace", "disk": "ssd"}}), "only add other keys"),
        (json!({"nodeName": "a"}), "identity"),
        (tolerating.clone(), "`limits.tolerations`"),
        (json!({"tolerations": [{"operator": "Exists"}]}), "every taint"),
        (json!({"automountServiceAccountToken": true}), "`limits.serviceAccountToken: true`"),
        (json!({"automountServiceAccountToken": null}), "`limits.serviceAccountToken: true`"),
        (token.clone(), "pod.spec.volumes[t]"),
        (worker(json!({"securityContext": {"runAsUser": 0}})), "`runAsUser`"),
        (json!({"activeDeadlineSeconds": 7200}), "only be lowered"),
        (json!({"terminationGracePeriodSeconds": 7200}), "outlive"),
        (json!({"schedulingGates": [{"name": "hodei.io/queue"}]}), "set `queue`"),
        (worker(json!({"env": [{"name": "HODEI_WORKER_ID", "value": "a"}]})), "identity"),
        (json!({"hostNetwork": true}), "(written by the request)"),
        (
            worker(json!({"envFrom": [{"secretRef": {"name": "db"}}]})),
            "`limits.secrets` of tenant default (written by the request)",
        ),
        (json!({"serviceAccountName": "admin"}), "`limits.serviceAccounts`"),
    ] {
        assert_has(usual.render(&with_spec(spec)).await.unwrap_err(), &[refusal]);
    }
    for (map, key) in [("labels", "hodei.io/tenant"), ("annotations", "hodei.io/queue-priority")] {
        assert!(usual.render(&request(json!({"pod": {"metadata": {map: {key: "1"}}}}))).await.is_err());
    }
    let tpu = merged(
        json!({"nodeSelector": {"disk": "ssd", "pool": "jobs"}}),
        worker(json!({"resources": {"limits": {"google.com/tpu": 4}}})),
    );
    let spec = usual.render(&with_spec(tpu)).await.unwrap().pod["spec"].take();
    assert_eq!(spec["nodeSelector"], json!({"disk": "ssd", "pool": "jobs", "team": "ml"}));
    assert_eq!(spec["containers"][0]["resources"]["limits"]["google.com/tpu"], "4");

    let allowing = renderer(
        provider,
        &[tenant("default", json!({"limits": {"tolerations": ["+gpu"], "serviceAccountToken": true}}))],
    )
    .await;
    let spec = allowing.render(&with_spec(merged(tolerating, token))).await.unwrap().pod["spec"].take();
    assert_has(&spec["tolerations"], &["jobs", "gpu"]);
    let child = tenant("b", json!({"parent": "a", "limits": {"serviceAccountToken": true}}));
    let refused = load_error(configuration(json!({}), &[tenant("a", json!({})), child])).await;
    assert_has(refused, &["limits.serviceAccountToken", "goes beyond"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn plugins_take_a_fragment_for_the_requests_and_see_only_the_paths_of_files() {
    let patch = json!({"pod": {"spec": {"hostname": "patched", "subdomain": "patched"}}});
    let chosen = merged(
        stock("patch", "default", patch),
        json!({"spec": {"selector": {"matchLabels": {"kind": "a"}}}}),
    );
    let fragment = json!({"metadata": {"labels": {"kind": "a"}}, "spec": {"hostname": "mine"}});
    let spec = request(json!({"pod": fragment, "files": {"/job/key": "hunter2"}}));
    let rendered = renderer(json!({}), &[chosen]).await.render(&spec).await.unwrap();
    assert_eq!([&rendered.pod["spec"]["hostname"], &rendered.pod["spec"]["subdomain"]], ["mine", "patched"]);
    // This is the text that plugins are given.
    assert_eq!(json!(spec)["files"], json!(["/job/key"]));
    let shown = format!("{spec:?} {}", json!(rendered));
    assert!(!shown.contains("hunter2") && !shown.contains("aHVudGVyMg"), "{shown}");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_repeated_create_with_other_files_is_a_conflict() {
    let world = World::simulated(1).await;
    let (provider, id) = (world.provider(json!({}), &[]).await, WorkerId::random());
    let with = |script: &str| request(json!({"id": id, "files": {"/run.sh": script, "/empty": ""}}));
    let compare = async |provider: &hodei_k8s::KubernetesProvider| {
        for script in ["echo 2", "echo 10"] {
            assert_has(provider.create_worker(&with(script)).await.unwrap_err(), &["a different request"]);
        }
        provider.create_worker(&with("echo 1")).await.unwrap()
    };
    ready(&provider, &with("echo 1")).await;
    let worker = compare(&provider).await;

    provider.destroy_worker(&worker).await.unwrap();
    world.await_no_pod(id).await;
    let restarted = world.elsewhere(json!({}), &[]).await;
    assert_eq!(verdict(&ending(&restarted, &compare(&restarted).await).await), ("Destroyed", false));

    // A lost key must not turn a true repeat into a conflict.
    world.call("DELETE", "secrets/hodei-k8s-files-key", Value::Null).await.unwrap();
    restarted.create_worker(&with("echo 1")).await.unwrap();
    assert!(world.list("pods").await.is_empty());
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_mistake_in_a_fragment_or_a_file_has_its_line() {
    let folder = TempDir::new().unwrap();
    let worker = "pod:\n  spec:\n    containers:\n      - name: worker\n";
    for (text, message) in [
        (
            format!("{worker}        workingDr: /a"),
            "worker.yaml:6:9: pod.spec.containers[0]: unknown field `workingDr`; did you mean `workingDir`?",
        ),
        (format!("{worker}        livenessProbe:\n          httpGt: {{port: 80}}"), "worker.yaml:7:11: "),
        (format!("{worker}        env: {{A: b}}"), "a list is expected"),
        ("pod:\n  nodeSelector: {a: b}".into(), "worker.yaml:3:3: pod: put `nodeSelector` under `spec`"),
        ("pod:\n  spec:\n    restartPolicy: Always".into(), "worker.yaml:4:20: "),
        ("files:\n  run.sh: a".into(), "begin the path with `/`"),
        ("files:\n  /a/../b: a".into(), "worker.yaml:3:"),
        ("files: {/a: a, /a/b: b}".into(), "as its folder"),
        ("files: {/a: {base64: '!'}}".into(), "isn't base64"),
        (format!("files: {{/a: {}}}", "a".repeat(600_000)), "512 KiB"),
    ] {
        std::fs::write(folder.path().join("worker.yaml"), format!("image: busybox\n{text}\n")).unwrap();
        assert_has(hodei_in(folder.path(), &["render", "-f", "worker.yaml"]).await.stderr, &[message]);
    }
    let typed: hodei_k8s::WorkerSpec =
        hodei_k8s_core::yaml::read(b"{image: a, files: {/a: 12, /b: true, /c: 1.10, /d: }}").unwrap();
    assert_eq!(
        typed.files.values().map(|file| &file.content[..]).collect::<Vec<_>>(),
        [&b"12"[..], b"true", b"1.10", b""]
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_fragment_takes_no_siblings_account_repels_no_strangers_and_turns_no_patch_off() {
    let pinned =
        json!({"pod": {"spec": {"nodeSelector": {"pool": "jobs"}, "securityContext": {"fsGroup": 7}}}});
    let own = json!({"limits": {"serviceAccounts": ["a", "b"]}, "defaults": {"serviceAccount": "a"}});
    let renderer = renderer(json!({}), &[tenant("default", own), stock("patch", "default", pinned)]).await;
    let apart = |labels| {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
    };
    for (spec, why) in [
        (json!({"serviceAccountName": "b"}), "a request can't change it"),
        (json!({"serviceAccount": "b"}), "a request can't change it"),
        (apart(json!({"app": "hodei-worker"})), "add `hodei.io/tenant: default`"),
    ] {
        assert_has(renderer.render(&with_spec(spec)).await.unwrap_err(), &[why]);
    }
    let pasted = merged(
        apart(json!({"hodei.io/tenant": "default"})),
        json!({"nodeSelector": null, "securityContext": {}}),
    );
    let spec = renderer.render(&with_spec(pasted)).await.unwrap().pod["spec"].take();
    assert_eq!(
        (&spec["nodeSelector"]["pool"], &spec["securityContext"]["fsGroup"]),
        (&json!("jobs"), &json!(7))
    );
}
