//! What a later patch makes of an earlier one, and of the request.

use super::*;

async fn worker(settings: impl IntoIterator<Item = Value>, request: &str) -> Value {
    rendered(&patches(settings), request).await["spec"]["containers"][0].take()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn of_fields_that_exclude_each_other_the_later_stands() {
    for (earlier, later) in [
        ("env: [{name: A, value: a}]", "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"),
        ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: a}}}]", "env: [{name: A, value: a}]"),
        (
            "env: [{name: A, valueFrom: {fieldRef: {fieldPath: a}}}]",
            "env: [{name: A, valueFrom: {resourceFieldRef: {resource: b}}}]",
        ),
        ("readinessProbe: {exec: {command: [a]}}", "readinessProbe: {tcpSocket: {port: 1}}"),
        ("lifecycle: {preStop: {exec: {command: [a]}}}", "lifecycle: {preStop: {sleep: {seconds: 1}}}"),
        (
            "securityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}",
            "securityContext: {seccompProfile: {type: RuntimeDefault}}",
        ),
        ("ports: [{name: web, containerPort: 80}]", "ports: [{name: web, containerPort: 81}]"),
    ] {
        let id = format!("id: {}", hodei_k8s::WorkerId::random());
        assert_eq!(worker([earlier, later].map(of_worker), &id).await, worker([of_worker(later)], &id).await);
    }
    let source =
        merged(of_worker("env: [{name: A, valueFrom: {fieldRef: {fieldPath: a}}}]"), yaml("overwrite: true"));
    assert_eq!(named(&worker([source], "env: {A: a}").await["env"], "A").get("value"), None);
    let volumes = ["emptyDir: {medium: Memory}", "downwardAPI: {defaultMode: 0440}"];
    let pod = rendered(
        &patches(volumes.map(|it| yaml(&format!("pod: {{spec: {{volumes: [{{name: v, {it}}}]}}}}")))),
        "",
    )
    .await;
    assert_eq!(pod["spec"]["volumes"], json!([{"name": "v", "downwardAPI": {"defaultMode": 288}}]));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_command_and_its_arguments_stay_together() {
    for (patch, request, expected) in [
        ("command: [sleep], args: [1h]", "command: [echo, hello]", json!([["echo", "hello"], null])),
        ("args: [1h]", "command: [echo]", json!([["echo"], null])),
        ("command: [sleep], args: [1h]", "args: [hello]", json!([null, ["hello"]])),
        ("command: [tini]", "args: [hello]", json!([["tini"], ["hello"]])),
    ] {
        let worker = worker([of_worker(patch)], request).await;
        assert_eq!(json!([worker["command"], worker["args"]]), expected, "{patch}");
    }
    let echo = merged(of_worker("command: [echo]"), yaml("overwrite: true"));
    assert_eq!(worker([echo], "command: [sleep], args: [1h]").await["args"], Value::Null);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_request_never_ends_up_above_its_limit() {
    let sizes = of_worker("resources: {requests: {memory: 512Mi}, limits: {memory: 1Gi}}");
    let small = of_worker("resources: {limits: {memory: 100Mi}}");
    for (settings, request, amount) in [
        (vec![sizes.clone()], "resources: {limits: {memory: 200Mi}}", "200Mi"),
        (vec![sizes.clone()], "resources: {requests: {memory: 2Gi}}", "2Gi"),
        (vec![sizes, small.clone()], "", "100Mi"),
        (vec![merged(small, yaml("overwrite: true"))], "resources: {memory: 1Gi}", "100Mi"),
    ] {
        let expected = json!({"requests": {"memory": amount}, "limits": {"memory": amount}});
        assert_eq!(worker(settings, request).await["resources"], expected, "{request}");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_directive_spares_the_pods_identity_and_what_the_request_set() {
    let earlier = yaml(
        "pod: {metadata: {labels: {old: a}}, spec: {tolerations: [{key: old}],
        containers: [{name: worker, env: [{name: OLD, value: a}], ports: [{containerPort: 1, name: a}, {containerPort: 2}]}, {name: db, image: a}]}}",
    );
    let later = yaml(
        "pod: {metadata: {labels: {$patch: replace, new: a}}, spec: {tolerations: [{$patch: replace}, {key: new}],
        containers: [{name: db, $patch: delete},
            {name: worker, env: [{$patch: replace}, {name: NEW, value: a}], ports: [{containerPort: 1, $patch: delete}]}]}}",
    );
    let pod = rendered(&patches([earlier, later]), "labels: {own: a}, env: {OWN: a}").await;
    let labels = ["old", "new", "own", "app"].map(|key| pod["metadata"]["labels"][key].is_string());
    let worker = &pod["spec"]["containers"][0];
    let variables =
        ["OLD", "NEW", "OWN", "HODEI_WORKER_ID"].map(|name| named(&worker["env"], name).is_object());
    assert_eq!([labels, variables], [[false, true, true, true]; 2]);
    assert_eq!(
        json!([pod["spec"]["tolerations"], worker["ports"], pod["spec"]["containers"][1]]),
        json!([[{"key": "new"}], [{"containerPort": 2}], null])
    );
}
