//! `registry-mirror`, `proxy-ca` and `harden` cover what later plugins add.

use super::*;

fn plugin(name: &str, source: &str, spec: &str) -> Value {
    document("Plugin", name, merged(json!({"source": format!("stock:{source}")}), yaml(spec)))
}

fn covering(owner: &str) -> Vec<Value> {
    vec![
        plugin(
            "a",
            "registry-mirror",
            &format!("{owner} settings: {{mirrors: {{docker.io: mirror.example}}}}"),
        ),
        plugin("b", "proxy-ca", &format!("{owner} settings: {{httpProxy: 'http://proxy:3128'}}")),
        plugin("c", "harden", owner),
    ]
}

/// Whether each of the three has been at the container.
fn marks(container: &Value) -> [bool; 3] {
    [
        container["image"].as_str().unwrap().starts_with("mirror.example/"),
        named(&container["env"], "NO_PROXY").is_object(),
        container["securityContext"]["allowPrivilegeEscalation"] == false,
    ]
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn containers_and_images_that_come_later_are_covered() {
    let pod = "{spec: {volumes: [{name: v, image: {reference: model}}], containers: [{name: worker, image: alpine}, {name: db, image: postgres}]}}";
    let later = [
        plugin("redis", "sidecar", "settings: {containers: [{name: redis, image: 'redis:7'}]}"),
        plugin("agent", "sidecar", "enforce: true, settings: {containers: [{name: agent, image: agent}]}"),
        plugin("db", "patch", &format!("tenant: default, settings: {{pod: {pod}}}")),
    ];
    let spec = rendered(&[covering(""), later.into()].concat(), "").await["spec"].take();
    for (list, name) in [
        ("containers", "worker"),
        ("containers", "db"),
        ("initContainers", "redis"),
        ("initContainers", "agent"),
    ] {
        assert_eq!(marks(named(&spec[list], name)), [true; 3], "{name}");
    }
    assert_eq!(spec["volumes"][0]["image"]["reference"], "mirror.example/library/model");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_trusted_container_keeps_its_privileges_and_is_safe_from_a_lower_tenant() {
    for (owner, expected) in [("", [true, true, false]), ("tenant: default,", [false; 3])] {
        let documents =
            [covering(owner), vec![plugin("docker", "sidecar", "trusted: true, settings: {preset: dind}")]];
        let dind = rendered(&documents.concat(), "").await["spec"]["initContainers"][0].take();
        assert_eq!((marks(&dind), &dind["securityContext"]["privileged"]), (expected, &json!(true)));
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn what_a_later_patch_sets_is_mended_whatever_its_name() {
    let later = of_worker(
        "env: [{name: NO_PROXY, value: corp}], securityContext: {runAsUser: 0, allowPrivilegeEscalation: true}",
    );
    let worker =
        rendered(&[covering(""), patches([later])].concat(), "").await["spec"]["containers"][0].take();
    assert_eq!((marks(&worker), worker["securityContext"].get("runAsUser")), ([true; 3], None));
    for name in ["NO_PROXY", "no_proxy"] {
        assert_has(&named(&worker["env"], name)["value"], &["corp,", "$(KUBERNETES_SERVICE_HOST)"]);
    }
}
