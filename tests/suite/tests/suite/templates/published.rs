//! Templates of our own, in the shapes in which other tools publish theirs.

use tempfile::TempDir;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_whole_pod_with_its_own_main_container_shapes_the_worker() {
    let world = World::new().await;
    for (container, rest, fields) in [
        (
            "base",
            "apiVersion: v1, kind: Pod, metadata: {name: placeholder, namespace: elsewhere}",
            "image: unused, args: [], command: [], envFrom: [], ports: []",
        ),
        (
            "executor",
            "Kind: Pod, metadata: {labels: {app: etl, tier: a}, creationTimestamp: null}, status: {}",
            "image: null",
        ),
        (
            "$job",
            "kind: PodTemplate, metadata: {annotations: {a: b}}",
            "env: [{name: A, value: a}, {name: A, value: b}]",
        ),
        ("maven", "apiVersion: v1, kind: Pod", "image: maven, command: [sleep], args: [99d], tty: true"),
        (
            "build",
            "metadata: {}",
            "env: [{name: M, valueFrom: {resourceFieldRef: {containerName: build, resource: limits.memory}}}]",
        ),
    ] {
        let settings = yaml(&format!(
            "container: '{container}', pod: {{{rest}, spec: {{restartPolicy: Never, affinity: {{}}, tolerations: [], hostNetwork: false,
            containers: [{{name: '{container}', workingDir: /opt, {fields}}}, {{name: helper, image: helper}}]}}}}"
        ));
        let provider = world.provider(json!({}), &patches([settings])).await;
        let spec = shell("true");
        provider.dry_run(&spec).await.unwrap();
        let containers = provider.render(&spec).await.unwrap().pod["spec"]["containers"].take();
        let worker = &containers[0];
        assert_eq!(
            json!([
                worker["image"],
                worker["workingDir"],
                worker["command"][0],
                worker["args"],
                containers[1]["name"],
                containers[2]
            ]),
            json!(["busybox:1.35", "/opt", "sh", null, "helper", null])
        );
        assert!(!containers.to_string().contains(&format!(r#""{container}""#)), "{containers}");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn check_says_what_a_template_would_get_wrong() {
    let main = "pod: {spec: {containers: [{name: main, image: placeholder}]}}";
    let failing = probe("probe", json!({"settings": {"customize": [{"fail": "broken"}]}}));
    let patch = |settings: &str| patches([yaml(settings)]).remove(0);
    for (plugin, code, said) in [
        (patch(main), 0, "the template has no container `worker`, so `main` runs beside"),
        (patch(&format!("container: base, {main}")), 1, "no container `base`: name one of `main`"),
        (patch("pod: {spec: {restartPolicy: OnFailure}}"), 1, "write Never"),
        (patch("pod: {kind: Job, spec: {}}"), 1, "give only its pod's"),
        (patch("pod: {spec: {volumes: [{name: a, $patch: remove}]}}"), 1, "`delete`, `replace` or `merge`"),
        (
            patch("pod: {spec: {volumes: [{name: a, secret: {secretName: a}}]}}"),
            1,
            "no worker of tenant default can be made",
        ),
        (
            merged(patch("pod: {spec: {hostPID: true}}"), yaml("spec: {selector: {matchLabels: {a: b}}}")),
            1,
            "spec.hostPID",
        ),
        (failing.clone(), 1, "it fails: broken"),
        (merged(failing, yaml("spec: {onFailure: skip}")), 0, "is skipped"),
    ] {
        let folder = TempDir::new().unwrap();
        write_config(folder.path(), json!({}), &[plugin]);
        let check = hodei_in(folder.path(), &["check", "-c", "hodei.yaml"]).await;
        assert_eq!(check.code, Some(code), "{check:?}");
        assert_has(check.stderr, &[said]);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_bare_spec_is_taken_without_the_containers_that_its_own_tool_would_make() {
    let settings =
        yaml("container: build, pod: {containers: [{name: build, tty: true}, {name: helper, tty: true}]}");
    let containers = rendered(&patches([settings]), "").await["spec"]["containers"].take();
    assert_eq!(json!([containers[0]["tty"], containers[1]]), json!([true, null]));
}
