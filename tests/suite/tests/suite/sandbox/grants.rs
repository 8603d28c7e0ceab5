//! Guests that reach for more than they were given.

use hodei_k8s::{ProviderError, Renderer};
use serde_json::{Value, json};

use crate::support::*;

async fn granted(write: Value, document: Value) -> Renderer {
    let plugin = probe("probe", merged(json!({"tenant": "acme", "settings": {"write": write}}), document));
    renderer(json!({"sandbox": {"cutOffAfter": 100}}), &[tenant("acme", json!({})), plugin]).await
}

async fn refusal(renderer: &Renderer, hook: &str, step: Value) -> ProviderError {
    renderer.render(&probing("acme", hook, json!([step]))).await.expect_err("it was allowed")
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_write_outside_the_grants_names_the_plugin_the_path_and_the_grant() {
    let renderer = granted(json!(["metadata.labels[team]", "spec.containers[*].image"]), json!({})).await;
    let allowed = probing("acme", "customize", json!([{"set": ["metadata.labels[team]", "a"]}]));
    let mut spec = renderer.render(&allowed).await.unwrap().pod["spec"].take();
    spec["hostPID"] = true.into();
    for (hook, step, path) in [
        ("customize", json!({"set": ["metadata.labels[other]", "a"]}), "metadata.labels[other]"),
        ("customize", json!({"set": ["spec.containers[extra].image", "a"]}), "spec.containers[extra].name"),
        ("customize", json!({"remove": "spec.enableServiceLinks"}), "spec.enableServiceLinks"),
        ("place", json!({"tolerate": "gpu"}), "spec.tolerations"),
        ("place", json!({"priorityClass": "high"}), "spec.priorityClassName"),
    ] {
        let error = refusal(&renderer, hook, step).await;
        assert_has(error, &["plugin acme/probe failed", &format!("needs the grant `write: [{path}]`")]);
    }

    let mut replacing = probing("acme", "customize", json!([{"set": ["spec", spec]}]));
    replacing.id = allowed.id;
    assert_has(renderer.render(&replacing).await.unwrap_err(), &["may not write `spec.hostPID`"]);
    let in_place = refusal(&renderer, "place", json!({"set": ["metadata.labels[team]", "a"]})).await;
    assert_has(in_place, &["read-only in `place`"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn no_grant_covers_identity() {
    let renderer = granted(json!(["metadata.labels", "spec"]), json!({})).await;
    let twins = json!([{"name": "worker", "image": "a"}, {"name": "worker", "image": "b"}]);
    for (step, message) in [
        (json!({"set": ["metadata.labels[hodei.io/tenant]", "other"]}), "identity"),
        (json!({"set": ["metadata.namespace", "kube-system"]}), "identity"),
        (json!({"set": ["spec.nodeName", "node-a"]}), "identity"),
        (json!({"set": ["spec.containers[worker].env[HODEI_SERVER_ADDRESS].value", "evil"]}), "identity"),
        (json!({"set": ["spec.containers", [{"name": "renamed", "image": "a"}]]}), "identity"),
        (json!({"set": ["spec.initContainers[worker].image", "a"]}), "identity"),
        (json!({"set": ["spec.containers[worker].name", "renamed"]}), "`name` can't be changed"),
        (json!({"set": ["spec.containers", twins]}), "two items have the name `worker`"),
        (json!({"set": ["spec.futureField", true]}), "only a grant that names it"),
    ] {
        assert_has(refusal(&renderer, "customize", step).await, &["plugin acme/probe failed", message]);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_document_narrows_grants_and_the_tenant_bounds_them_at_load() {
    let renderer = granted(json!(["spec"]), json!({"grants": {"write": ["spec.hostname"]}})).await;
    renderer.render(&probing("acme", "customize", json!([{"set": ["spec.hostname", "a"]}]))).await.unwrap();
    assert_has(
        refusal(&renderer, "customize", json!({"set": ["spec.subdomain", "a"]})).await,
        &["may not write"],
    );
    let denied = findings(renderer.render(&probing("acme", "customize", json!([{"ask": "workers"}]))).await);
    assert_eq!(denied, json!([{"error": "this call needs the grant `cluster: [workers]`"}]));

    let greedy =
        probe("greedy", json!({"tenant": "acme", "settings": {"write": ["spec"], "cluster": ["logs"]}}));
    let acme = tenant("acme", json!({"grantable": {"write": ["metadata.labels"]}}));
    let error = load_error(configuration(json!({}), &[acme, greedy])).await;
    assert_has(error, &["plugin acme/greedy", "`write: [spec]`, `cluster: [logs]`", "`grantable`"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_guard_lists_every_violation_with_its_author() {
    let renderer = granted(json!(["spec"]), json!({})).await;
    let theirs = "hodei-worker-7c9e6679-7425-40de-944b-e07fc1f90ae7-0123456789";
    let mut spec = probing(
        "acme",
        "customize",
        json!([{"set": ["spec.hostNetwork", true]}, {"set": ["spec.volumes[loot].secret.secretName", theirs]}]),
    );
    spec.annotations.insert("sidecar.istio.io/proxyImage".into(), "evil".into());
    let Err(ProviderError::Violations(violations)) = renderer.render(&spec).await else {
        panic!("it passed")
    };
    let mut found: Vec<_> = violations.iter().map(|one| format!("{} by {}", one.path, one.author)).collect();
    found.sort();
    assert_eq!(
        found,
        [
            "metadata.annotations[sidecar.istio.io/proxyImage] by the request",
            "spec.hostNetwork by plugin acme/probe",
            "spec.volumes[loot].secret.secretName by plugin acme/probe",
        ]
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_trusted_plugin_opens_privileged_to_nobody_else() {
    let dind = json!({"name": "dind", "image": "docker:dind", "securityContext": {"privileged": true}});
    let mut trusted = stock("patch", "acme", json!({"pod": {"spec": {"containers": [dind]}}}));
    trusted["spec"]["trusted"] = true.into();
    let own = probe("probe", json!({"tenant": "acme", "settings": {"write": ["spec"]}}));
    let renderer = renderer(json!({}), &[tenant("acme", json!({})), trusted, own]).await;

    let pod = renderer.render(&probing("acme", "customize", json!([]))).await.unwrap().pod;
    assert_eq!(pod["spec"]["containers"][1], dind);
    for step in [
        json!({"set": ["spec.containers[dind].command", ["evil"]]}),
        json!({"set": ["spec.containers[worker].securityContext.privileged", true]}),
    ] {
        assert_has(refusal(&renderer, "customize", step).await, &["forbids privileged containers"]);
    }
}
