//! `render --pod`, and that the webhook's patch gives the same pod.

use fastrand::Rng;

use super::*;

/// Adds some of the `fields`.
fn with_some(random: &mut Rng, mut object: Value, fields: Value) -> Value {
    for (name, value) in fields.as_object().unwrap().iter().filter(|_| random.bool()) {
        object[name] = value.clone();
    }
    object
}

fn random_pod(random: &mut Rng, namespace: &str) -> Value {
    let mut names = ["worker", "base", "dagster", "proxy", "setup"];
    random.shuffle(&mut names);
    let (unknown, count) = (json!({"of": ["a", {"newer~/": 1}], "value": 7}), random.usize(1..4));
    let mut container = |name: &&str| {
        let reference = json!({"resourceFieldRef": {"containerName": names[0], "resource": "limits.cpu"}});
        let env = json!([{"name": "A", "value": "1"}, {"name": "CPU", "valueFrom": reference}, {"name": "A", "value": "2"}]);
        let fields = json!({"env": env, "newField": unknown, "resources": {"limits": {"memory": "1Gi"}}, "command": ["run", "$(A)"]});
        with_some(random, json!({"name": name, "image": "busybox:1.35"}), fields)
    };
    let [containers, inits] =
        [&names[..count], &names[4..]].map(|names| names.iter().map(&mut container).collect::<Value>());
    let more = json!({
        "initContainers": inits, "newField": unknown, "nodeName": "node-a", "schedulingGates": [{"name": "example.com/other"}],
        "tolerations": [{"key": "own"}], "restartPolicy": "OnFailure", "volumes": [{"name": "v", "emptyDir": {}}],
    });
    let notes = json!({"kubectl.kubernetes.io/default-container": names[count - 1], "a/b": "~", "hodei.io/attempt": "9"});
    let labels = json!({"app": "own", "hodei.io/tenant": "queued", "hodei.io/worker-id": "copied"});
    let metadata = json!({"labels": with_some(random, json!({}), labels), "annotations": with_some(random, json!({}), notes), "newField": unknown});
    let metadata = with_some(random, json!({"generateName": "job-", "namespace": namespace}), metadata);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": with_some(random, json!({"containers": containers}), more)});
    with_some(random, pod, json!({"newField": unknown}))
}

/// Each run gives a new id, and a new time of joining the queue.
fn comparable(pod: &Value) -> Value {
    let text =
        pod.to_string().replace(pod["metadata"]["labels"]["hodei.io/worker-id"].as_str().unwrap(), "ID");
    let mut pod: Value = serde_json::from_str(&text).unwrap();
    pod["metadata"]["annotations"]
        .get_mut("hodei.io/queued")
        .into_iter()
        .for_each(|mark| *mark = "SINCE".into());
    pod
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_patch_gives_the_pod_that_render_prints_and_unknown_fields_survive() {
    let world = World::new().await;
    let fragment = json!({"spec": {"containers": [{"name": "worker", "workingDir": "/job"}, {"name": "added", "image": "busybox"}]}});
    let documents = [
        tenant("default", json!({"defaults": {"labels": {"team": "ml"}, "resources": {"memory": "64Mi"}}})),
        tenant("queued", json!({"parent": "default", "quota": {"workers": 5}})),
        stock("patch", "default", json!({"pod": fragment})),
        stock("harden", "default", json!({})),
        stock("registry-mirror", "default", json!({"mirrors": {"docker.io": "mirror.example"}})),
        stock("spot-fallback", "default", json!({})),
    ];
    let (provider, mut random) =
        (world.provider(json!({"admission": {}}), &documents).await, Rng::with_seed(20));
    let pods: Vec<_> = (0..150).map(|_| random_pod(&mut random, &world.namespace)).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string();
    // More than a pipe holds.
    std::fs::write(world.folder.path().join("pods.json"), list).unwrap();
    let printed = run(&mut world.hodei(&["render", "--pod", "pods.json", "-o", "json"]), "").await.json();

    for (at, pod) in pods.iter().enumerate() {
        let patched = admitted(&world, &provider, pod).await;
        assert_eq!(comparable(&patched), comparable(&printed["items"][at]), "{pod}");

        let kept = [
            "/newField",
            "/metadata/newField",
            "/metadata/labels/app",
            "/spec/newField",
            "/spec/restartPolicy",
            "/spec/initContainers/0/name",
        ];
        let containers = pod["spec"]["containers"].as_array().unwrap();
        let each = (0..containers.len())
            .flat_map(|at| ["name", "newField", "env"].map(|field| format!("/spec/containers/{at}/{field}")));
        for place in kept.map(String::from).into_iter().chain(each) {
            assert_eq!(patched.pointer(&place), pod.pointer(&place), "{place} of {pod}");
        }
        let default = &pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"];
        let main = containers
            .iter()
            .position(|it| it["name"] == "worker")
            .or(containers.iter().position(|it| it["name"] == *default));
        assert_eq!(patched["spec"]["containers"][main.unwrap_or(0)]["workingDir"], "/job", "{pod}");
        let is_gated = patched["spec"]["schedulingGates"].to_string().contains("hodei.io/queue");
        assert_eq!(is_gated, pod["metadata"]["labels"]["hodei.io/tenant"] == "queued");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn render_takes_templates_and_lists_and_a_refusal_hides_no_other_pod() {
    let folder = tempfile::tempdir().unwrap();
    let acme = tenant("acme", json!({"namespace": "acme", "limits": {"images": ["mirror.example/*"]}}));
    let config = write_config(
        folder.path(),
        json!({}),
        &[acme, stock("registry-mirror", "acme", json!({"mirrors": {"docker.io": "mirror.example"}}))],
    );
    let render = async |options: &[&str], input: Value| {
        run(
            command(built("hodei-k8s"), &["render", "--pod", "-", "-c"]).arg(&config).args(options),
            &input.to_string(),
        )
        .await
    };
    let spec = json!({"jobTemplate": {"spec": job("", json!({}), json!({}))["spec"]}});
    let cron = json!({"kind": "CronJob", "metadata": {"name": "nightly", "namespace": "acme"}, "spec": spec});
    assert_eq!(
        render(&["-ojson"], cron.clone()).await.json()["spec"]["containers"][0]["image"],
        "mirror.example/library/busybox:1.35"
    );
    assert_eq!(render(&["-ojson"], json!({"kind": "List", "items": [cron]})).await.json()["kind"], "List");

    let limited = plain_pod(
        "a",
        json!({"spec": {"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": 2}}}]}}),
    );
    assert_eq!(
        render(&["-ojson"], limited).await.json()["spec"]["containers"][0]["resources"]["requests"]["cpu"],
        "2"
    );

    let bad =
        plain_pod("bad", json!({"spec": {"containers": [{"name": "a", "image": "evil.example/miner"}]}}));
    let live = plain_pod("live", json!({"metadata": {"uid": "1"}, "spec": {"nodeName": "node-a"}}));
    let audit = render(&["--tenant=acme", "--why"], json!({"kind": "List", "items": [bad, live]})).await;
    assert_has(&audit.stderr, &["Pod/bad", "`limits.images`"]);
    assert_has(&audit.stdout, &["Pod/live", "acme/registry-mirror"]);
    assert!(audit.code == Some(1) && !audit.stderr.contains("nodeName"));
    assert_has(
        render(&[], json!({"kind": "Service", "spec": {}})).await.stderr,
        &["standard input", "this has no pod"],
    );
    assert_has(
        render(&[], plain_pod("a", json!({"metadata": {"namespace": "other"}}))).await.stderr,
        &["--tenant"],
    );
}
