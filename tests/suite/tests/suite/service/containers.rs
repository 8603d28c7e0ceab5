use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_chart_installs_and_runs_a_worker_and_a_job_and_upgrades() {
    let (control, image) = ("chart-system", "local.test/hodei-k8s");
    // Both are made as `./x package` makes them.
    let dist = tempfile::tempdir().unwrap();
    let [archive, chart] =
        ["image.tar", "hodei-k8s-0.1.0.tgz"].map(|name| dist.path().join(name).display().to_string());
    let tagged = format!("{image}:0.1.0");
    run(
        &mut command(
            source("scripts/make-image"),
            &[built("hodei-k8s").to_str().unwrap(), &tagged, &archive],
        ),
        "",
    )
    .await
    .ok();
    cluster_ctl(&["load-image", &tagged, &archive]).await;
    run(&mut helm(&["package", "deploy/chart", "--destination", dist.path().to_str().unwrap()]), "")
        .await
        .ok();
    kubectl(&["create", "namespace", control], "").await;
    kubectl(&["label", "namespace", control, "pod-security.kubernetes.io/enforce=restricted"], "").await;
    let patch = json!({"pod": {"spec": {"containers": [{"name": "worker", "env": [{"name": "FROM", "value": "a plugin"}]}]}}});
    let values = json!({
        "image": {"repository": image},
        "provider": {"namespace": "chart-workers", "customResources": true, "sandbox": {"time": "60s"}},
        "documents": [tenant("acme", json!({"namespace": "chart-acme", "quota": {"workers": 5}})), stock("patch", "acme", patch)],
        "callers": [{"name": "caller", "namespace": control, "tenants": ["acme"]}],
        "rights": {"configMaps": true},
        "admission": {"enabled": true, "namespaceLabels": {"release": "chart"}},
        "networkPolicy": {"enabled": true, "extraEgress": [{"ports": [{"port": 443}]}]},
        "resources": {"requests": {"cpu": "10m"}},
    });
    let install =
        ["upgrade", "--install", "hodei", &chart, "-n", control, "--wait", "--timeout=140s", "-f", "-"];
    run(&mut helm(&install), &values.to_string()).await.ok();
    kubectl(
        &["label", "namespace", "chart-workers", "chart-acme", "hodei.io/admission=enforce", "release=chart"],
        "",
    )
    .await;
    let doctor = [
        "--kubeconfig",
        &variable("KUBECONFIG"),
        "-n",
        control,
        "exec",
        "deploy/hodei",
        "--",
        "hodei-k8s",
        "doctor",
        "--serve",
    ];
    until("doctor to find nothing", async || {
        let report = run(&mut command("kubectl", &doctor), "").await.stdout;
        println!("{report}");
        report.contains("the webhook answers") && report.lines().all(|line| line.starts_with("ok"))
    })
    .await;

    // In a pod too, the variable comes before the pod's own account.
    let once = ["--image", &tagged, "--restart=Never", "--env=KUBECONFIG=/absent", "--", "list"];
    kubectl(&[&["-n", "default", "run", "chart-image"][..], &once].concat(), "").await;
    kubectl(
        &[
            "-n",
            "default",
            "wait",
            "pod/chart-image",
            "--for=jsonpath={.status.phase}=Failed",
            "--timeout=2m",
        ],
        "",
    )
    .await;
    assert_has(
        kubectl(&["-n", "default", "logs", "chart-image"], "").await,
        &["can't read kubeconfig /absent"],
    );

    let read_authority = async || {
        kubectl(
            &[
                "-n",
                control,
                "get",
                "secret",
                "hodei-tls",
                "-o",
                r#"go-template={{index .data "ca.crt" | base64decode}}"#,
            ],
            "",
        )
        .await
    };
    let authority = read_authority().await;

    // Through a forwarded port, since the test cluster has neither DNS nor a proxy for Services.
    let mut forward = command(
        "kubectl",
        &[
            "--kubeconfig",
            &variable("KUBECONFIG"),
            "-n",
            control,
            "port-forward",
            "service/hodei",
            "18443:443",
        ],
    );
    let _forward = forward.stdout(std::process::Stdio::null()).spawn().unwrap();
    let client =
        http_client().tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes()).unwrap()]);
    let client = client.resolve("hodei.chart-system.svc", ([127, 0, 0, 1], 0).into()).build().unwrap();
    let caller = Api {
        url: "https://hodei.chart-system.svc:18443".into(),
        token: token_of(control, "caller", &[]).await,
        client,
    };
    until("the port", async || caller.request("GET /readyz", &NONE).send().await.is_ok()).await;
    let request = merged(worker(), json!({"command": ["sh", "-c", "echo $FROM"], "token": "t"}));
    let stranger = Api { token: token_of(control, "stranger", &[]).await, ..caller.clone() };
    assert_eq!(stranger.refusal("POST acme/workers", request.clone()).await, "403 Forbidden");
    let at = path("acme", &caller.ok("POST acme/workers", request).await);
    assert_eq!(caller.ok(&format!("GET {at}/logs?follow=true"), NONE).await["message"], "a plugin");
    assert_eq!(caller.ok(&format!("GET {at}?until=Terminated&wait=2m"), NONE).await["reason"], "Completed");

    kubectl(
        &[
            "-n",
            "chart-acme",
            "create",
            "job",
            "plain",
            "--image=busybox:1.35",
            "--",
            "sh",
            "-c",
            "echo $FROM",
        ],
        "",
    )
    .await;
    kubectl(&["-n", "chart-acme", "wait", "job/plain", "--for=condition=Complete", "--timeout=2m"], "").await;
    assert_eq!(kubectl(&["-n", "chart-acme", "logs", "job/plain"], "").await, "a plugin\n");
    let logs =
        kubectl(&["-n", control, "logs", "-l", "app.kubernetes.io/instance=hodei", "--tail=-1"], "").await;
    assert_has(
        logs,
        &[
            r#""action":"create","who":"system:serviceaccount:chart-system:caller""#,
            r#""action":"create","who":"admin""#,
        ],
    );

    let (admin, pods) = (hodei_test_rig::admin_client().await.unwrap(), "/api/v1/namespaces/chart-acme/pods");
    let replicas = async || kubectl(&["-n", control, "get", "pods", "-o", "name"], "").await;
    let old = replicas().await;
    let upgrade: Vec<_> = install.into_iter().filter(|argument| *argument != "--wait").collect();
    run(
        &mut helm(&upgrade),
        &merged(values.clone(), json!({"resources": {"requests": {"cpu": "11m"}}})).to_string(),
    )
    .await
    .ok();
    assert_eq!(read_authority().await, authority);
    until("a rolling update that fails no pod", async || {
        let pod =
            call(&admin, "POST", &format!("{pods}?dryRun=All"), plain_pod("a", json!({}))).await.unwrap();
        assert_eq!(pod["spec"]["containers"][0]["env"][0]["value"], "a plugin");
        replicas().await.lines().all(|name| !old.contains(name))
    })
    .await;

    // The namespace of a tenant that is removed keeps its protection while workers are known there.
    let without_acme = merged(values, json!({"documents": []})).to_string();
    let dry_run = [&upgrade[..], &["--dry-run=server"]].concat();
    assert_has(
        run(&mut helm(&dry_run), &without_acme).await.ok(),
        &[r#"hodei-worker-ingress, namespace: "chart-acme""#, r#"hodei-workers, namespace: "chart-acme""#],
    );

    let held = plain_pod("held", json!({"spec": {"schedulingGates": [{"name": "example.com/other"}]}}));
    assert_has(
        &call(&admin, "POST", pods, held).await.unwrap()["spec"]["schedulingGates"],
        &["hodei.io/queue"],
    );
    run(&mut helm(&["uninstall", "hodei", "-n", control]), "").await.ok();
    let held = call(&admin, "GET", &format!("{pods}/held"), NONE).await.unwrap();
    assert_eq!(held["spec"]["schedulingGates"], json!([{"name": "example.com/other"}]));
}
