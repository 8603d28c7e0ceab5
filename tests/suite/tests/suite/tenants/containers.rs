//! From a delegate's resources to a real container.

use hodei_k8s::WorkerProvider;

use super::{delegation::acme, *};

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_delegates_worker_runs_under_both_levels_and_can_be_rendered_offline() {
    let (department, provider) = acme(World::new().await).await;
    let (home, world) = (&department.home, &department.world);
    let ml =
        tenant("ml", json!({"limits": {"resources": {"cpu": 0.5}}, "defaults": {"labels": {"team": "ml"}}}));
    assert_eq!(department.ask(home, &ml, "Ready").await["path"], "acme/ml");
    let file = format!("--from-file=code={}", built("plugins/patch.wasm").display());
    department.as_user(home, &["create", "configmap", "own", &file], "").await.ok();
    let own = with_spec(labelling("own", "user"), json!({"tenant": "ml", "source": "configmap:own/code"}));
    let revision = department.ask(home, &own, "Serving").await["revision"].as_str().unwrap().to_owned();
    assert_has(
        department.as_user(home, &["get", "plugins"], "").await.ok(),
        &["REVISION", "ROLLOUT", &revision],
    );

    let spec = request(json!({"tenant": "ml", "command": ["sleep", "20"]}));
    ready(&provider, &spec).await;
    let pod = get(home, &format!("pod/{}", pod_name(spec.id))).await;
    assert_eq!(
        ["rule", "own", "team"].map(|key| pod["metadata"]["labels"][key].clone()),
        ["operator", "user", "ml"]
    );
    for (fields, limit) in [
        (json!({"image": "quay.io/a/b"}), "limits.images"),
        (json!({"resources": {"cpu": 1}}), "limits.resources.cpu"),
    ] {
        let refused = provider.create_worker(&request(merged(json!({"tenant": "ml"}), fields))).await;
        assert_has(refused.unwrap_err(), &[limit]);
    }

    let hodei = async |arguments: &[&str]| run(&mut world.hodei(arguments), "").await.ok();
    assert_has(hodei(&["tenant", "tree"]).await, &["└─ ml", "1/3"]);
    let shown = hodei(&["tenant", "show", "ml"]).await.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(
        shown,
        &[
            "limits.resources.cpu ml 0.5",
            "quota.workers acme 3",
            "own ml false configmap:own/code rule acme true",
        ],
    );
    assert_has(hodei(&["plugin", "status"]).await, &["ml/own", &revision]);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ml.yaml"), hodei(&["tenant", "show", "ml", "-o", "yaml"]).await)
        .unwrap();
    std::fs::write(folder.path().join("w.yaml"), json!(spec).to_string()).unwrap();
    std::fs::copy(built("plugins/patch.wasm"), folder.path().join("ml.own.wasm")).unwrap();
    let offline =
        hodei_in(folder.path(), &["render", "-c", "ml.yaml", "-f", "w.yaml", "-o", "json"]).await.json();
    assert_eq!(offline["metadata"]["labels"], pod["metadata"]["labels"]);
    assert_eq!(
        offline["metadata"]["annotations"]["hodei.io/plugins"],
        pod["metadata"]["annotations"]["hodei.io/plugins"]
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_last_lines_of_a_job_are_shown_only_to_whoever_may_read_logs() {
    let (department, provider) = super::delegation::acme(World::new().await).await;
    let spec = request(json!({"tenant": "acme", "command": ["sh", "-c", "echo private; exit 1"]}));
    outcome(&provider, &spec).await;
    let served = department.world.serve_with_authentication(&[]).await;
    let (caller, path) = (
        served.caller((&department.control, "caller"), "acme", USUAL_RIGHTS).await,
        format!("GET acme/workers/{}", spec.id),
    );
    until("the lines", async || caller.ok(&path, Value::Null).await.to_string().contains("private")).await;
    let token = kubectl(&["-n", &department.home, "create", "token", "lead", "--audience=hodei"], "").await;
    let delegate = Api { token: Some(token.trim().into()), ..caller };
    let viewer = served.caller((&department.control, "viewer"), "acme", &["workers"]).await;
    until("its role", async || viewer.call(&path, Value::Null).await.1["id"].is_string()).await;
    let hidden = [&spec.id.to_string(), r#""lastLines":[]"#];
    for line in [&path, &format!("{path}/history"), "GET acme/workers", "GET /v1/workers"] {
        for reader in [&delegate, &viewer] {
            assert_has(reader.ok(line, Value::Null).await, &hidden);
        }
    }
    assert_has(viewer.ok("POST acme/workers", json!(spec)).await, &hidden);
    let (mut changes, mut heard) =
        (viewer.request("GET acme/changes", &Value::Null).send().await.unwrap(), Vec::new());
    while !heard.contains(&b'\n') {
        heard.extend(soon("a change", changes.chunk()).await.unwrap().unwrap());
    }
    assert_has(String::from_utf8(heard).unwrap(), &hidden);
}
