//! Real Jobs, which are really killed for their memory.

use super::*;

fn hungry(resources: Value) -> Value {
    let script = "sleep 1; dd if=/dev/zero of=/dev/null bs=100M count=1 2>/dev/null && echo fits";
    json!([{"name": "base", "image": "busybox:1.35", "command": ["sh", "-c", script], "resources": resources}])
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_job_that_was_killed_for_its_memory_gets_the_next_size_and_succeeds() {
    let world = World::new().await;
    let sizes =
        json!({"sizes": [{"name": "s", "memory": "32Mi"}, {"name": "m", "memory": "256Mi"}], "default": "s"});
    let documents =
        [tenant("default", json!({"quota": {"workers": 5}})), stock("size-class", "default", sizes)];
    world.write_config(json!({"admission": {}, "ttlSecondsAfterFinished": 0}), &documents);
    let served = world.serve_webhook(&[]).await;
    world.register(&served, "enforce").await;

    let restarted =
        json!({"restartPolicy": "OnFailure", "containers": hungry(json!({"limits": {"memory": "32Mi"}}))});
    create(&world, "restarted", json!({"spec": restarted})).await;
    world
        .apply(&[job(
            "hungry",
            json!({"spec": {"containers": hungry(json!({}))}}),
            json!({"backoffLimit": 1}),
        )])
        .await;
    let [first, second] = [pod_of(&world, "hungry", 1).await, pod_of(&world, "hungry", 2).await];
    let memory = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"]["memory"].clone();
    assert_eq!([memory(&first), memory(&second)], ["32Mi", "256Mi"]);
    assert_has(world.await_event(name(&first), "OutOfMemory").await, &["memory limit"]);
    assert_has(world.await_event("hungry", "OutOfMemory").await, &[name(&first)]);
    await_worker(&served, name(&second), "reason", "Completed").await;
    assert_eq!(run(&mut world.hodei(&["logs", name(&second)]), "").await.ok(), "fits\n");
    world.await_event("hungry", "Completed").await;

    assert_has(world.await_event("restarted", "OutOfMemory").await, &["Kubernetes restarts it"]);
    assert_ne!(served.api.ok("GET default/workers/restarted", NONE).await["state"], "Terminated");
    // Their owner is in charge, whatever our time to live.
    assert_eq!(world.list("pods").await.len(), 3);
    world.call("DELETE", "pods/restarted?gracePeriodSeconds=0", NONE).await.unwrap();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pod_keeps_its_quota_until_every_container_has_ended() {
    let world = World::new().await;
    let served = world.webhook("enforce", &[tenant("default", json!({"quota": {"workers": 1}}))]).await;
    let container = |name: &str, script: &str| json!({"name": name, "image": "busybox:1.35", "command": ["sh", "-c", script]});
    let containers =
        [container("first", "true"), container("big", "until [ -e /tmp/end ]; do sleep 1; done; exit 3")];
    create(&world, "two", json!({"spec": {"containers": containers}})).await;
    await_worker(&served, "two", "state", "Busy").await;
    create(&world, "next", json!({})).await;
    assert_has(world.await_event("next", "Queued").await, &["quota of tenant default"]);
    // The container may end before the command has.
    run(
        &mut command(
            "kubectl",
            &[
                "--kubeconfig",
                &variable("KUBECONFIG"),
                "-n",
                &world.namespace,
                "exec",
                "two",
                "-c",
                "big",
                "--",
                "touch",
                "/tmp/end",
            ],
        ),
        "",
    )
    .await;
    let ended = await_worker(&served, "two", "reason", "Failed").await;
    assert_eq!(
        [&ended["exitCode"], &ended["message"]],
        [&json!(3), &json!("Container `big` exited with code 3")]
    );
    await_worker(&served, "next", "reason", "Completed").await;
}
