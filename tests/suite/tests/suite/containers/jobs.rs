//! Files in, results out, and sidecars that have work to finish.

use std::{fs, os::unix::fs::PermissionsExt};

use hodei_k8s::{WorkerProvider, WorkerSpec};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_script_goes_in_by_files_and_its_json_comes_out() {
    let world = World::new().await;
    world.write_config(json!({}), &[]);
    let folder = world.folder.path().join("job");
    fs::create_dir_all(folder.join("in put")).unwrap();
    let script = "#!/bin/sh\necho working\nprintf '{\"bytes\": \"%s\", \"in\": \"%s\", \"key\": \"%s\"}\\n' \
        \"$(od -An -tx1 'in put/data' | tr -d ' ')\" \"$(cat /etc/note)$POD\" \"$KEY\" >/dev/termination-log";
    fs::write(folder.join("run.sh"), script).unwrap();
    fs::set_permissions(folder.join("run.sh"), fs::Permissions::from_mode(0o700)).unwrap();
    fs::write(folder.join("in put/data"), [0, 255, 10]).unwrap();
    let from_pod = json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}});
    let worker = json!({"name": "worker", "workingDir": "/job", "env": [from_pod], "securityContext": {"runAsUser": 1000}});
    let file = json!({"image": "busybox:1.35", "files": {"/etc/note": "$(x) in "}, "pod": {"spec": {"containers": [worker]}}});
    let mut hodei = command(
        built("hodei-k8s"),
        &[
            "run",
            "-c",
            "hodei.yaml",
            "-f",
            "-",
            "--file",
            "job:/job",
            "-e",
            "KEY",
            "-ojson",
            "--",
            "./run.sh",
        ],
    );
    let ran = run(hodei.current_dir(&world.folder).env("KEY", "k"), &file.to_string()).await;
    assert_has(&ran.stderr, &["working"]);
    let ended = ran.json();
    let result: Value = serde_json::from_str(ended["result"].as_str().unwrap()).unwrap();
    assert_eq!(result, json!({"bytes": "00ff0a", "in": format!("$(x) in {}", world.namespace), "key": "k"}));

    until("the pod to go", async || world.list("pods").await.is_empty()).await;
    let recorded =
        run(&mut world.hodei(&["status", ended["id"].as_str().unwrap(), "-ojson"]), "").await.json();
    assert_eq!((&recorded["result"], &recorded["resultTruncated"]), (&ended["result"], &json!(false)));
    until("the files to go, and only the key to stay", async || {
        world.list("secrets").await.iter().map(|it| &it["metadata"]["name"]).eq(["hodei-k8s-files-key"])
    })
    .await;

    fs::write(folder.join("large"), vec![0; 600_000]).unwrap();
    let refused = run(&mut world.hodei(&["run", "--image", "busybox:1.35", "--file", "job:/job"]), "").await;
    assert_has(refused.stderr, &["512 KiB", "through `exec`"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn one_command_runs_an_image_in_a_namespace_that_nobody_has_prepared() {
    let namespace = format!("t-{:08x}", fastrand::u32(..));
    kubectl(&["create", "namespace", &namespace], "").await;
    let arguments = [
        "run",
        "--kubeconfig",
        &variable("KUBECONFIG"),
        "-n",
        &namespace,
        "--image",
        "busybox:1.35",
        "--",
        "echo",
        "hello",
    ];
    assert_eq!(hodei_in(&source(""), &arguments).await.ok(), "hello\n");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_result_that_may_be_cut_says_so_and_a_runtimes_complaint_is_none() {
    let world = World::new().await;
    let provider = world.provider(json!({}), &[]).await;
    let writing = |bytes: usize, inits: usize| {
        let inits = (0..inits).map(
            |number| json!({"name": format!("i{number}"), "image": "busybox:1.35", "command": ["true"]}),
        );
        let mut spec = shell(&format!("yes | head -c {bytes} >/dev/termination-log"));
        spec.pod = Some(json!({"spec": {"initContainers": inits.collect::<Value>()}}));
        spec
    };
    let specs =
        [writing(4000, 0), writing(5000, 0), writing(4000, 3), request(json!({"command": ["/nothing"]}))];
    let outcomes = futures::future::join_all(specs.iter().map(|spec| outcome(&provider, spec))).await;
    let found: Vec<_> =
        outcomes.iter().map(|it| (it.result.as_ref().map(String::len), it.result_truncated)).collect();
    assert_eq!(found, [(Some(4000), false), (Some(4096), true), (Some(3072), true), (None, false)]);
    assert_has(&outcomes[1].message, &["may have cut its result short"]);
}

/// The manual's recipe, with `upload` in place of its command.
fn uploading(upload: &str) -> Value {
    let page = fs::read_to_string(source("docs/jobs.md")).unwrap();
    let (_, block) =
        crate::docs::blocks(&page).find(|(_, block)| block.starts_with("# upload.yaml")).unwrap();
    let mut plugin: Value = hodei_k8s_core::yaml::read(block.as_bytes()).unwrap();
    let container = &mut plugin["spec"]["settings"]["containers"][0];
    let script = container["command"][2].as_str().unwrap();
    let (before, after) = script.split_once("rclone copy /results remote:results/$POD").unwrap();
    (container["command"][2], container["image"]) =
        (format!("{before}{upload}{after}").into(), "busybox:1.35".into());
    plugin
}

fn writing_a_report() -> WorkerSpec {
    let worker = json!({"name": "worker", "volumeMounts": [{"name": "results", "mountPath": "/results"}]});
    request(
        json!({"command": ["sh", "-c", "echo done >/results/report"], "pod": {"spec": {"containers": [worker]}}}),
    )
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn an_outcome_waits_for_an_upload_that_outlasts_the_usual_grace_and_tells_of_one_that_fails() {
    let ends = async |upload: &str| {
        let (world, spec) = (World::new().await, writing_a_report());
        let provider = world.provider(json!({}), &[uploading(upload)]).await;
        let ended = outcome(&provider, &spec).await;
        (ended, kubectl(&["-n", &world.namespace, "logs", &pod_name(spec.id), "-c", "upload"], "").await)
    };
    let ((slow, log), (failed, _)) = tokio::join!(ends("sleep 35; cat /results/report"), ends("(exit 3)"));
    assert_eq!(
        (slow.reason.as_str(), slow.confirmed_stopped, &*log),
        ("Completed", true, "done\n"),
        "{slow:?}"
    );
    assert_eq!((failed.reason.as_str(), failed.exit_code), ("SidecarFailed", Some(0)));
    assert_has(failed.message, &["sidecar `upload` exited with code 3"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_stop_is_confirmed_only_after_the_sidecars_and_names_one_that_was_killed() {
    let world = World::new().await;
    let provider = world.provider(json!({}), &[]).await;
    let deaf = json!({"name": "deaf", "image": "busybox:1.35", "command": ["sleep", "999"], "restartPolicy": "Always"});
    let mut spec = shell("true");
    spec.pod = Some(json!({"spec": {"initContainers": [deaf], "terminationGracePeriodSeconds": 8}}));
    let worker = provider.create_worker(&spec).await.unwrap();
    let stopped = soon("the stop", provider.wait_until_stopped(&worker)).await.unwrap();
    assert!(
        world.pod(spec.id).await.unwrap()["status"]["initContainerStatuses"][0]["state"]["terminated"]
            .is_object()
    );
    assert_eq!((stopped.reason.as_str(), stopped.failed_sidecar.as_deref()), ("Completed", Some("deaf")));
    provider.destroy_worker(&worker).await.unwrap();
    world.await_no_pod(spec.id).await;
    let explained = run(&mut world.hodei(&["explain", &spec.id.to_string()]), "").await.ok();
    assert_has(explained, &["sidecar `deaf` was killed", "`finishSeconds`"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_result_outlasts_a_destroy_during_an_upload_and_a_failed_upload_is_named_first() {
    let world = World::new().await;
    let provider = world.provider(json!({}), &[]).await;
    let job = || {
        let sidecar = |name| json!({"name": name, "image": "busybox:1.35", "command": ["sleep", "999"], "restartPolicy": "Always"});
        let mut spec = shell("printf 42 >/dev/termination-log");
        spec.annotations.insert("hodei.io/await-containers".into(), "upload".into());
        let sidecars = ["proxy", "upload"].map(sidecar);
        spec.pod = Some(json!({"spec": {"initContainers": sidecars, "terminationGracePeriodSeconds": 8}}));
        spec
    };
    let destroyed = async {
        let worker = provider.create_worker(&job()).await.unwrap();
        reach(&provider, &worker, "Terminating").await;
        provider.destroy_worker(&worker).await.unwrap();
        ending(&provider, &worker).await
    };
    let killed = job();
    let (destroyed, killed) = tokio::join!(destroyed, outcome(&provider, &killed));
    assert_eq!(destroyed.result.as_deref(), Some("42"), "{destroyed:?}");
    assert_eq!((killed.reason.as_str(), killed.failed_sidecar.as_deref()), ("SidecarFailed", Some("upload")));
}
