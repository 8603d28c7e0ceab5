//! The ways round the guard and the quota that somebody with rights to pods might try.

use hodei_k8s::WorkerProvider;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn nothing_gets_around_the_guard_or_the_quota() {
    let world = World::simulated(1).await;
    let spec = json!({
        "defaults": {"resources": {"cpu": "1"}},
        "limits": {"images": ["docker.io/library/*"], "resources": {"cpu": "3"}},
        "quota": {"cpu": "3500m", "workers": 2},
    });
    let agent = json!({"name": "agent", "image": "vendor.example/agent", "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}});
    let trusted = json!({"spec": {"trusted": true, "selector": {"matchLabels": {"agent": "yes"}}}});
    let agent = merged(stock("patch", "default", json!({"pod": {"spec": {"containers": [agent]}}})), trusted);
    kubectl(
        &[
            "label",
            "--overwrite",
            "namespace",
            &world.namespace,
            "pod-security.kubernetes.io/enforce=privileged",
        ],
        "",
    )
    .await;
    let (served, user) =
        (world.webhook("enforce", &[team(&world, spec), agent]).await, User::new(&world).await);
    let refusal = async |arguments: &[&str], input: Value| {
        let ran = user.kubectl(arguments, &input).await;
        assert_eq!(ran.code, Some(1), "{arguments:?} went through");
        ran.stderr
    };

    let forged = json!({"metadata": {"labels": {"hodei.io/managed": "true"}}});
    assert_has(
        refusal(&["create", "-f", "-"], plain_pod("forged", forged)).await,
        &["only the provider may set this"],
    );
    let copied = json!({"hodei.io/outcome": r#"{"reason": "Completed"}"#, "hodei.io/queued": r#"{"released": "2020-01-01T00:00:00Z"}"#});
    let sized = json!({"containers": [{"name": "base", "image": "busybox:1.35", "resources": {"limits": {"cpu": "2"}}}]});
    create(&world, "a", json!({"metadata": {"annotations": copied}, "spec": sized})).await;
    create(&world, "b", json!({"metadata": {"labels": {"agent": "yes"}}})).await;
    for pod in ["a", "b"] {
        await_worker(&served, pod, "state", "Ready").await;
    }
    let node = format!("{}-0", world.namespace);
    let bound = user
        .kubectl(&["create", "-ojson", "-f", "-"], &plain_pod("c", json!({"spec": {"nodeName": node}})))
        .await;
    assert_has(&bound.stderr, &["`nodeName` is replaced"]);
    assert!(bound.json()["spec"]["nodeName"].is_null());
    await_worker(&served, "c", "reason", "Queued").await;

    let resize = |cpu: &str| {
        json!({"spec": {"containers": [{"name": "base", "resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}}]}}).to_string()
    };
    for (arguments, why) in [
        (
            &["patch", "pod/c", "--type=merge", "-p", r#"{"spec": {"schedulingGates": null}}"#][..],
            "only the provider may lift the gate",
        ),
        (&["label", "pod/a", "hodei.io/provider-id-"], "only the provider may change the label"),
        (&["label", "pod/a", "hodei.io/managed=true"], "only the provider may change the label"),
        (&["annotate", "pod/c", "hodei.io/queue-priority=9"], "only the provider may change the annotation"),
        (&["set", "image", "pod/a", "base=evil.example/miner"], "`limits.images`"),
        // An allowed image mustn't inherit what a trusted plugin's container may do.
        (&["set", "image", "pod/b", "agent=busybox"], "NET_ADMIN"),
        (&["debug", "pod/b", "--image=busybox", "--profile=baseline", "--target=agent"], "NET_ADMIN"),
        (&["debug", "pod/a", "--image=evil.example/miner", "--profile=baseline"], "`limits.images`"),
        (&["debug", "pod/a", "--image=busybox", "--profile=sysadmin"], "forbids privileged containers"),
        (
            &[
                "patch",
                "pod/a",
                "--type=json",
                "-p",
                r#"[{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}]"#,
            ],
            "every taint",
        ),
    ] {
        assert_has(refusal(arguments, NONE).await, &[why]);
    }
    for arguments in [
        &["set", "image", "pod/b", "base=alpine"][..],
        &["debug", "pod/b", "--image=busybox", "--profile=baseline"],
        &["label", "pod/a", "own=label"],
    ] {
        user.kubectl(arguments, &NONE).await.ok();
    }

    // Kubernetes resizes only a pod whose kubelet has reported its resources.
    let status = json!({"status": {"containerStatuses": [{"name": "base", "image": "busybox", "imageID": "", "ready": true, "restartCount": 0, "resources": {}, "state": {"running": {}}}]}});
    if kubectl(&["get", "--raw", "/api/v1"], "").await.contains("pods/resize") {
        world.call("PATCH", "pods/a/status", status).await.unwrap();
        assert_has(
            refusal(&["patch", "pod/a", "--subresource=resize", "-p", &resize("3200m")], NONE).await,
            &["`limits.resources.cpu`"],
        );
        assert_has(
            refusal(&["patch", "pod/a", "--subresource=resize", "-p", &resize("3")], NONE).await,
            &["exceed its quota of 3500m cpu"],
        );
        user.kubectl(&["patch", "pod/a", "--subresource=resize", "-p", &resize("2500m")], &NONE).await.ok();
    }

    // With the webhook down nothing new gets in, and what is there can still be finished and removed.
    drop(served);
    assert_has(refusal(&["create", "-f", "-"], plain_pod("d", json!({}))).await, &["failed calling webhook"]);
    user.kubectl(&["label", "pod/a", "checked=yes"], &NONE).await.ok();
    user.kubectl(&["delete", "pod/a"], &NONE).await.ok();
    assert_has(run(&mut world.hodei(&["admission", "ungate"]), "").await.stderr, &["1 pods"]);
    until("its node", async || world.call("GET", "pods/c", NONE).await.unwrap()["spec"]["nodeName"] == node)
        .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn resizes_on_two_replicas_cannot_take_the_same_quota() {
    let world = World::new().await;
    let (settings, documents) =
        (json!({"admission": {}}), [tenant("default", json!({"quota": {"cpu": "3"}}))]);
    let one = world.provider(settings.clone(), &documents).await;
    let other = world.elsewhere(settings, &documents).await;
    let mut pods = Vec::new();
    for _ in 0..2 {
        let spec = request(json!({"resources": {"cpu": "1"}, "pod": {"spec": {"schedulerName": "nobody"}}}));
        pods.push(world.pod(one.create_worker(&spec).await.unwrap().worker_id).await.unwrap());
    }
    let may_grow = async |provider: &KubernetesProvider, old: &Value, is_dry_run: bool| {
        let mut new = old.clone();
        new["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "2"}});
        let change = json!({"request": {"operation": "UPDATE", "oldObject": old, "dryRun": is_dry_run}});
        let review = merged(review(&world.namespace, &new), change);
        let answer = provider.admit(review, AdmissionMode::Enforce, PATIENCE).await.unwrap();
        let is_allowed = answer["response"]["allowed"] == true;
        assert!(is_allowed || answer.to_string().contains("quota of 3 cpu"), "{answer}");
        is_allowed
    };

    assert!(may_grow(&other, &pods[1], true).await);
    assert!(may_grow(&one, &pods[0], false).await, "a dry run took quota");
    assert!(may_grow(&other, &pods[0], false).await, "a repeat was refused by its own first try");
    for provider in [&one, &other] {
        assert!(!may_grow(provider, &pods[1], false).await);
        let refusal = provider.create_worker(&request(json!({"resources": {"cpu": "1"}}))).await;
        assert_eq!(refusal.unwrap_err().kind(), "OverQuota");
    }

    // The first resize was never written, and now it can't be.
    kubectl(&["-n", &world.namespace, "annotate", "pod", name(&pods[0]), "changed=yes"], "").await;
    until("the quota to be free", async || may_grow(&one, &pods[1], false).await).await;
    one.shutdown().await;
    other.shutdown().await;
}
