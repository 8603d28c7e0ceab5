//! New pods: changed, refused, queued and audited.

use super::*;

fn mirror() -> Value {
    stock("registry-mirror", "default", json!({"mirrors": {"images.example": "docker.io/library"}}))
}

fn with_image(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "base", "image": image, "env": [{"name": "PASSWORD", "value": "s3cr3t"}]}]}})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_job_is_changed_refused_queued_and_explained() {
    let world = World::simulated(1).await;
    let limits = json!({"images": ["docker.io/library/*"], "labels": ["team"], "annotations": ["sim.test/*"], "tolerations": ["sim.test/*"], "volumeTypes": []});
    let spec = json!({"defaults": {"labels": {"team": "ml"}}, "limits": limits, "quota": {"workers": 1, "queued": 1}});
    let served = world
        .webhook("enforce", &[team(&world, spec), merged(mirror(), json!({"spec": {"record": true}}))])
        .await;

    world.apply(&[job("first", with_image("images.example/busybox:1.35"), json!({}))]).await;
    let first = pod_of(&world, "first", 1).await;
    assert_eq!(first["spec"]["containers"][0]["image"], "docker.io/library/busybox:1.35");
    assert_eq!(
        [&first["spec"]["containers"][0]["name"], &first["metadata"]["labels"]["team"]],
        ["base", "ml"]
    );
    assert_has(&first["metadata"]["annotations"]["hodei.io/plugins"], &["default/registry-mirror@"]);
    assert!(first["metadata"]["labels"]["hodei.io/managed"].is_null());
    let worker = await_worker(&served, name(&first), "state", "Ready").await;
    assert_eq!([&worker["owner"], &worker["admitted"]], [&json!("Job/first"), &json!(true)]);

    world.apply(&[job("bad", with_image("evil.example/miner"), json!({}))]).await;
    assert_has(
        world.await_event("bad", "FailedCreate").await,
        &["tenant default", "evil.example/miner", "`limits.images`"],
    );

    world.apply(&[job("second", with_image("busybox:1.35"), json!({}))]).await;
    let second = pod_of(&world, "second", 1).await;
    assert_has(
        world.await_event("second", "Queued").await,
        &[name(&second), "quota of tenant default (1 workers)"],
    );
    assert_has(world.await_event(name(&second), "Queued").await, &["no job is ahead"]);
    let third = User::new(&world).await.kubectl(&["create", "-f", "-"], &plain_pod("third", json!({}))).await;
    assert_has(third.stderr, &["TooManyRequests", "`quota.queued`"]);
    assert_has(run(&mut world.hodei(&["list"]), "").await.ok(), &[name(&first), "Job/second"]);
    assert_has(run(&mut world.hodei(&["explain", name(&second)]), "").await.ok(), &["Creating (Queued)"]);
    assert_has(
        run(&mut world.hodei(&["status", &format!("pod/{}", name(&first))]), "").await.ok(),
        &["Job/first"],
    );

    // A control plane that has lost track of its workers doesn't own these.
    assert_eq!(served.api.ok("POST default/remove-disowned", json!({"keep": []})).await["items"], json!([]));
    kubectl(&["-n", &world.namespace, "delete", "job/first", "job/bad"], "").await;
    await_worker(&served, name(&second), "state", "Ready").await;

    let mut recording = String::new();
    until("the recording", async || {
        recording =
            run(&mut world.hodei(&["plugin", "recording", "default/registry-mirror"]), "").await.stdout;
        recording.contains("second-")
    })
    .await;
    assert!(recording.contains("PASSWORD") && !(recording.clone() + &served.log()).contains("s3cr3t"));
    run(&mut world.hodei(&["plugin", "replay", "default/registry-mirror", "-f", "-"]), &recording).await.ok();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn pods_that_reach_several_replicas_together_keep_within_the_length_of_the_queue() {
    let world = World::new().await;
    let documents = [tenant("default", json!({"quota": {"workers": 1, "queued": 3}}))];
    let start = async || world.provider(json!({"admission": {}}), &documents).await;
    let replicas = [start().await, start().await];
    let is_allowed = async |at: usize, is_dry_run: bool| {
        let mut review = review(&world.namespace, &plain_pod("a", json!({})));
        review["request"]["dryRun"] = is_dry_run.into();
        let within = std::time::Duration::from_mins(1);
        let answer = replicas[at % 2].admit(review, hodei_k8s::AdmissionMode::Enforce, within);
        answer.await.unwrap()["response"]["allowed"] == true
    };
    for (is_dry_run, allowed) in [(true, 8), (false, 3)] {
        let answers = futures::future::join_all((0..8).map(|at| is_allowed(at, is_dry_run))).await;
        assert_eq!(answers.into_iter().filter(|is_allowed| *is_allowed).count(), allowed);
    }
    // None of those pods was written.
    until("their places to be given back", async || is_allowed(0, false).await).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_worker_is_shaped_once_and_a_dry_run_leaves_nothing() {
    let world = World::simulated(1).await;
    let steps = json!([{"trace": "x"}, {"event": ["Shaped", "by the probe"]}]);
    let settings = json!({"write": ["metadata.annotations", "spec"], "cluster": ["createEvent", "createConfigMap"], "customize": steps});
    let grantable = json!({"cluster": ["createEvent", "createConfigMap"]});
    let documents = [
        team(&world, json!({"quota": {"workers": 9}, "grantable": grantable})),
        probe("trace", json!({"tenant": "default", "settings": settings})),
    ];
    let (served, user) = (world.webhook("enforce", &documents).await, User::new(&world).await);

    let dry = user
        .kubectl(&["create", "--dry-run=server", "-ojson", "-f", "-"], &plain_pod("dry", json!({})))
        .await;
    assert_has(&dry.stderr, &["Warning: hodei-k8s: Shaped: plugin default/trace: by the probe"]);
    assert_eq!(dry.json()["metadata"]["annotations"]["trace"], "x");
    assert_eq!([world.list("pods").await, world.list("events").await], [[NONE; 0], []]);
    assert!(!served.api.ok("GET /metrics", NONE).await.to_string().contains("admission_reviews_total{"));

    let mount = json!({"metadata": {"annotations": {"probe/customize": r#"[{"mount": {"a": "b"}}]"#}}});
    let refused = user.kubectl(&["create", "-f", "-"], &plain_pod("mount", mount)).await;
    assert_has(
        refused.stderr,
        &["plugin default/trace failed", "no ConfigMap can be made for another tool's pod"],
    );

    let id = served.api.ok("POST default/workers", json!({"image": "busybox:1.35"})).await["id"].take();
    let own = world.pod(id.as_str().unwrap().parse().unwrap()).await.unwrap();
    assert_eq!(
        [&own["metadata"]["annotations"]["trace"], &own["metadata"]["labels"]["hodei.io/admitted"]],
        [&json!("x"), &NONE]
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn what_kubernetes_filled_in_passes_and_follows_a_plugins_choice() {
    let world = World::simulated(1).await;
    let (class, range) = (
        &world.namespace,
        json!({"limits": [{"type": "Container", "default": {"memory": "1Gi", "cpu": "1"}}]}),
    );
    world
        .apply(&[
            json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": class}, "value": -5}),
            json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual"}, "spec": range}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}, "imagePullSecrets": [{"name": "pull"}]}),
        ])
        .await;
    let spec = json!({"defaults": {"resources": {"memory": "64Mi"}}, "limits": {"priorityClasses": [class]}});
    let patch = json!({"priorityClassName": class, "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 3, "tolerations": [{"key": "added"}]});
    let _served = world
        .webhook("enforce", &[team(&world, spec), stock("patch", "default", json!({"pod": {"spec": patch}}))])
        .await;

    let spec =
        create(&world, "plain", json!({"spec": {"tolerations": [{"key": "own"}]}})).await["spec"].take();
    assert_eq!([&spec["priority"], &spec["terminationGracePeriodSeconds"]], [-5, 3]);
    assert_eq!(spec["containers"][0]["resources"]["limits"], json!({"cpu": "1", "memory": "64Mi"}));
    assert_eq!([&spec["imagePullSecrets"][0]["name"], &spec["volumes"]], [&json!("pull"), &NONE]);
    assert_has(&spec["tolerations"], &["own", "added", "not-ready"]);
    // What the provider's own workers may have, another tool's pod may not.
    let borrowed = plain_pod("borrowed", json!({"spec": {"serviceAccountName": "hodei-worker"}}));
    assert_has(world.call("POST", "pods", borrowed).await.unwrap_err(), &["`limits.serviceAccounts`"]);
    // The same name is held to the limits when the creator gives it.
    let named = plain_pod("named", json!({"spec": {"imagePullSecrets": [{"name": "pull"}]}}));
    assert_has(world.call("POST", "pods", named).await.unwrap_err(), &["`limits.secrets`"]);
    let stranger = plain_pod("stranger", json!({"metadata": {"labels": {"hodei.io/tenant": "other"}}}));
    assert_has(
        world.call("POST", "pods", stranger).await.unwrap_err(),
        &["no such tenant runs its pods in namespace"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn each_pod_of_a_burst_is_told_why_it_waits() {
    let world = World::simulated(1).await;
    let _served = world.webhook("enforce", &[team(&world, json!({"quota": {"workers": 1}}))]).await;
    create(&world, "holder", json!({})).await;
    let names: Vec<_> = (0..60).map(|number| format!("pod-{number}")).collect();
    futures::future::join_all(names.iter().map(|name| create(&world, name, json!({})))).await;
    for name in &names {
        assert_has(world.await_event(name, "Queued").await, &["waits in the queue"]);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pod_that_is_ruled_out_in_the_queue_stays_and_runs_once_it_is_allowed_again() {
    let world = World::simulated(1).await;
    let documents = |images: &str| {
        [team(
            &world,
            json!({"quota": {"workers": 1}, "limits": {"images": [images]}, "timeouts": {"queue": "1s"}}),
        )]
    };
    let served = world.webhook("enforce", &documents("*")).await;
    create(&world, "first", json!({})).await;
    await_worker(&served, "first", "state", "Ready").await;
    create(&world, "second", with_image("other.example/tool")).await;
    world.await_event("second", "Queued").await;
    world.write_config(json!({"admission": {}}), &documents("busybox"));
    let again = plain_pod("again", with_image("other.example/tool"));
    until("the new limit", async || world.call("POST", "pods?dryRun=All", again.clone()).await.is_err())
        .await;
    world.call("DELETE", "pods/first", NONE).await.unwrap();
    until("the reason", async || {
        await_worker(&served, "second", "reason", "Queued").await["message"]
            .to_string()
            .contains("limits.images")
    })
    .await;
    world.write_config(json!({"admission": {}}), &documents("*"));
    await_worker(&served, "second", "state", "Ready").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn audit_changes_and_refuses_nothing_and_sums_up_what_it_would_have() {
    let world = World::simulated(1).await;
    let spec = json!({"limits": {"images": ["docker.io/library/*"]}, "quota": {"workers": 1}});
    let (served, user) =
        (world.webhook("audit", &[team(&world, spec), mirror()]).await, User::new(&world).await);
    for (name, image, warning) in [
        ("a", "evil.example/miner", "would be refused: spec.containers[worker].image"),
        ("b", "evil.example/other", "`limits.images`"),
        (
            "c",
            "images.example/busybox",
            "plugin default/registry-mirror would change spec.containers[worker].image",
        ),
    ] {
        let mut pod = plain_pod(name, with_image(image));
        pod["spec"]["schedulerName"] = "nobody".into();
        let created = user.kubectl(&["create", "-ojson", "-f", "-"], &pod).await;
        assert_has(&created.stderr, &[warning]);
        let pod = created.json();
        assert_eq!(
            [
                &pod["spec"]["containers"][0]["image"],
                &pod["metadata"]["labels"],
                &pod["spec"]["schedulingGates"]
            ],
            [&json!(image), &NONE, &NONE]
        );
    }
    let summary = served.api.ok("GET default/audit", NONE).await;
    let lines: Vec<_> = summary["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["effect"], it["cause"], it["count"]]))
        .collect();
    assert_eq!(
        json!(lines),
        json!([
            ["Refused", "limit images", 2],
            ["Changed", "defaults", 1],
            ["Changed", "plugin default/registry-mirror", 1],
            ["Queued", "quota", 1]
        ])
    );
    assert_eq!(
        gauge(
            served.api.ok("GET /metrics", NONE).await.as_str().unwrap(),
            "admission_duration_seconds_count"
        ),
        3.0
    );
    drop(served);
    create(&world, "while-it-is-down", json!({"spec": {"schedulerName": "nobody"}})).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_tenants_account_brings_its_own_token_and_pull_secrets() {
    let world = World::simulated(1).await;
    let account = |name: &str| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}, "imagePullSecrets": [{"name": name}]});
    world
        .apply(&[
            account("default"),
            merged(account("runner"), json!({"automountServiceAccountToken": false})),
        ])
        .await;
    let spec = json!({"defaults": {"serviceAccount": "runner"}, "limits": {"serviceAccounts": ["runner"]}});
    let _served = world.webhook("enforce", &[team(&world, spec)]).await;
    let spec = create(&world, "plain", json!({})).await["spec"].take();
    assert_eq!(
        [&spec["serviceAccountName"], &spec["imagePullSecrets"], &spec["volumes"]],
        [&json!("runner"), &json!([{"name": "runner"}]), &NONE]
    );
}
