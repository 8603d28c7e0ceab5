//! The audit log, tenants' use over time, and finding workers.

use hodei_k8s::{Timestamp, WorkerProvider};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_audit_log_says_who_asked_for_what_and_holds_no_secret() {
    let world = World::simulated(1).await;
    let settings = world.with_standbys("15s").await;
    let control = settings["controlNamespace"].as_str().unwrap().to_owned();
    let pool =
        json!({"tenant": "acme", "template": {"image": "busybox:1.35"}, "warm": 0, "warmWhen": "Ready"});
    let mut documents =
        vec![tenant("acme", json!({"limits": {"resources": {"cpu": 1}}})), document("WorkerPool", "p", pool)];
    world.write_config(settings.clone(), &documents);
    let served = world.serve_with_authentication(&["--audit-log=audit.jsonl"]).await;
    let api = served.caller((&control, "ana"), "acme", USUAL_RIGHTS).await;
    let secretive =
        || merged(worker(), json!({"token": "s3cret", "secretEnv": {"A": "s3cret"}, "args": ["s3cret"]}));
    let (first, second) =
        (api.ok("POST acme/workers", secretive()).await, api.ok("POST acme/workers", worker()).await);
    api.refusal("POST acme/workers", merged(secretive(), json!({"resources": {"cpu": 2}}))).await;
    api.refusal(&format!("POST {}/exec", path("acme", &first)), json!({"command": ["s3cret"]})).await;
    api.ok(&format!("DELETE {}", path("acme", &first)), NONE).await;
    run(&mut world.hodei(&["destroy", &second["id"].as_str().unwrap()[..13]]), "").await.ok();
    api.refusal("POST acme/workers", json!({"s3cret": 1})).await;
    api.ok("POST acme/pools/p/claims?id=c", NONE).await;
    api.ok("DELETE acme/pools/p/claims/c", NONE).await;
    documents.push(stock("patch", "acme", json!({"pod": {}})));
    world.write_config(settings, &documents);

    let (ana, mut text) = (format!("system:serviceaccount:{control}:ana"), String::new());
    until("three endings and the plugin", async || {
        text = std::fs::read_to_string(world.folder.path().join("audit.jsonl")).unwrap();
        text.matches("\"ending\"").count() >= 3 && text.contains("pluginChange") && text.ends_with('\n')
    })
    .await;
    assert!(!text.contains("s3cret"), "{text}");
    let entries: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let destroyed_by = |name: &str| format!("The worker was destroyed by {name}");
    for wanted in [
        json!({"action": "create", "who": ana, "tenant": "acme", "worker": first["id"]}),
        json!({"action": "refusal", "who": ana, "reason": "Violations"}),
        json!({"action": "refusal", "who": ana, "reason": "Forbidden"}),
        json!({"action": "refusal", "who": ana, "reason": "InvalidRequest"}),
        json!({"action": "destroy", "who": ana, "worker": first["id"]}),
        json!({"action": "ending", "worker": first["id"], "reason": "Destroyed", "detail": destroyed_by(&ana)}),
        json!({"action": "ending", "worker": second["id"], "detail": destroyed_by("system:serviceaccount:hodei-system:hodei-control-plane")}),
        json!({"action": "claim", "who": ana, "pool": "p", "claim": "c"}),
        json!({"action": "release", "who": ana, "claim": "c"}),
        json!({"action": "pluginChange", "plugin": "acme/patch", "reason": "Serving"}),
    ] {
        let matching = entries.iter().filter(|entry| merged((*entry).clone(), wanted.clone()) == **entry);
        assert_eq!(matching.count(), 1, "{wanted} in {text}");
    }
}

mod containers {
    use super::*;

    #[tokio::test]
    #[ignore = "needs ./x test"]
    async fn use_is_counted_once_across_replicas_and_a_time_with_none() {
        let world = World::new().await;
        let (settings, documents) =
            (world.with_standbys("15s").await, [tenant("default", json!({"quota": {"cpu": 2}}))]);
        let (leader, standby) =
            (replica(&world, &settings, &documents).await, replica(&world, &settings, &documents).await);
        let sample = |provider: &KubernetesProvider, name: &str| {
            let name = format!("hodei_k8s_tenant_{name} ");
            provider.metrics().lines().find_map(|line| line.strip_prefix(&name)?.parse::<f64>().ok())
        };
        let counted =
            |provider: &KubernetesProvider| sample(provider, r#"cpu_seconds_total{tenant="default"}"#);
        let spec = request(
            json!({"command": ["sh", "-c", "until [ -f /tmp/done ]; do sleep 0.2; done"], "resources": {"cpu": "250m", "memory": "32Mi"}}),
        );
        let handle = ready(&standby, &spec).await;
        until("the first count", async || counted(&leader) > Some(0.0)).await;
        assert_eq!(counted(&standby), None);
        let quota = |side| sample(&standby, &format!(r#"quota_{side}{{tenant="default",resource="cpu"}}"#));
        assert_eq!([quota("used"), quota("limit")], [Some(0.25), Some(2.0)]);

        tokio::join!(standby.shutdown(), leader.shutdown());
        let (pod, namespace) = (pod_name(spec.id), &world.namespace);
        kubectl(
            &[
                "-n",
                namespace,
                "exec",
                &pod,
                "--",
                "sh",
                "-c",
                "(sleep 1; touch /tmp/done) >/dev/null 2>&1 &",
            ],
            "",
        )
        .await;
        until("its end", async || world.pod(spec.id).await.unwrap()["status"]["phase"] == "Succeeded").await;
        let ran =
            world.pod(spec.id).await.unwrap()["status"]["containerStatuses"][0]["state"]["terminated"].take();
        let [started, finished] =
            ["startedAt", "finishedAt"].map(|at| ran[at].as_str().unwrap().parse::<Timestamp>().unwrap());

        let next = replica(&world, &settings, &documents).await;
        next.destroy_worker(&handle).await.unwrap();
        let whole = 0.25 * finished.duration_since(started).as_secs_f64();
        until("the whole run", async || counted(&next).is_some_and(|seconds| (seconds - whole).abs() < 1e-6))
            .await;
        world.await_no_pod(spec.id).await;
        let recalled = replica(&world, &settings, &documents).await.worker(&handle).await.unwrap();
        assert_eq!((recalled.started, recalled.finished), (Some(started), Some(finished)));
        assert_eq!((recalled.resources.cpu_millis, recalled.resources.memory_bytes), (250, 32 << 20));
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn workers_are_found_by_label_pool_and_the_start_of_their_id() {
    let world = World::simulated(1).await;
    let pool =
        json!({"tenant": "acme", "template": {"image": "busybox:1.35"}, "warm": 0, "warmWhen": "Ready"});
    world.write_config(json!({}), &[tenant("acme", json!({})), document("WorkerPool", "p", pool)]);
    let served = world.serve(OPEN).await;
    let (api, id) = (&served.api, |digit| format!("abcd{digit}000-0000-4000-8000-000000000000"));
    let create = async |digit, team| {
        let fields = json!({"id": id(digit), "labels": {"team": team}, "resources": {"cpu": "250m"}});
        api.ok("POST acme/workers", merged(worker(), fields)).await
    };
    let (ml, _) = (create(1, "ml").await, create(2, "web").await);
    let claimed = api.ok("POST acme/pools/p/claims", NONE).await["worker"]["workerId"].take();
    let hodei = async |line: &str| run(&mut world.hodei(&line.split(' ').collect::<Vec<_>>()), "").await;
    let ids = |list: &Value| list.as_array().unwrap().iter().map(|it| it["id"].clone()).collect::<Vec<_>>();

    assert_eq!(ids(&api.ok("GET acme/workers?labelSelector=team%3Dml", NONE).await["items"]), [json!(id(1))]);
    assert_eq!(api.refusal("GET acme/workers?labelSelector=team%3Dm%20l", NONE).await, "400 InvalidRequest");
    assert_eq!(ids(&hodei("list -l team,team!=ml -o json").await.json()), [json!(id(2))]);
    assert_eq!(ids(&hodei("list --pool acme/p -o json").await.json()), [claimed]);
    assert_has(hodei("list -o wide").await.ok(), &["REQUESTS", "cpu=250m", "team=web"]);
    assert_eq!(hodei("status abcd1 -o json").await.json()["id"], ml["id"]);
    assert_has(hodei("destroy abcd").await.stderr, &["several workers' ids begin with abcd"]);

    let mut watch = world.hodei(&["list", "-w", "-l", "team=ml"]).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut await_line = async |part: &str| loop {
        let line = soon(part, lines.next_line()).await.unwrap().unwrap();
        assert!(!line.contains(&id(2)));
        if line.contains(part) {
            break;
        }
    };
    await_line(&id(1)).await;
    api.ok("DELETE acme/workers/abcd2", NONE).await;
    api.ok("DELETE acme/workers/abcd1", NONE).await;
    await_line("Terminated").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn what_one_command_prints_is_all_that_a_new_tenants_namespace_needs() {
    let world = World::simulated(1).await;
    let home = format!("{}-new", world.namespace);
    let documents = [tenant("new", json!({"namespace": home}))];
    world.write_config(json!({}), &documents);
    let manifests =
        run(&mut world.hodei(&["tenant", "manifests", &home, "--delegate-group", "a: b"]), "").await.ok();
    assert!(!manifests.contains("hodei-workers"), "{manifests}");
    kubectl(&["apply", "-f", "-"], &manifests).await;
    let group = kubectl(
        &["-n", &home, "get", "rolebinding/hodei-delegates", "-o", "jsonpath={.subjects[0].name}"],
        "",
    )
    .await;
    assert_eq!(group, "a: b");
    until("doctor to pass", async || run(&mut world.hodei(&["doctor"]), "").await.code == Some(0)).await;
    ready(&world.provider(json!({}), &documents).await, &request(json!({"tenant": "new", "token": "t"})))
        .await;
}
