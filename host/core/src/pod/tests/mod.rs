mod placement;
mod seal;

use serde_json::{Value, json};

use super::*;
use crate::{
    draft::Draft,
    testing::{ID, World, assert_has, patch, path, request, yaml},
};

fn get(draft: &Draft, at: &str) -> Value {
    draft.get(&path(at)).cloned().unwrap_or_default()
}

#[test]
fn the_base_pod_is_the_documented_one() {
    let name = format!("hodei-worker-{ID}");
    assert_eq!(
        *World::new("serverAddress: 'http://cp:1'", &[]).draft("token: t, secretEnv: {S: s}").pod(),
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "hodei-workers", "labels": {
                "app": "hodei-worker", "hodei.io/worker-id": ID, "hodei.io/provider-id": "default",
                "hodei.io/managed": "true", "hodei.io/tenant": "default",
            }},
            "spec": {
                "restartPolicy": "Never", "serviceAccountName": "hodei-worker",
                "automountServiceAccountToken": false, "enableServiceLinks": false,
                "containers": [{"name": "worker", "image": "busybox", "env": [
                    {"name": "HODEI_WORKER_ID", "value": ID},
                    {"name": "HODEI_WORKER_NAME", "value": name},
                    {"name": "HODEI_SERVER_ADDRESS", "value": "http://cp:1"},
                    {"name": "HODEI_SERVER_PROTOCOL", "value": "http"},
                    {"name": "HODEI_SERVER_PORT", "value": "1"},
                ]}],
            },
        })
    );
}

#[test]
fn the_nearest_layer_wins_key_by_key_and_lists_add_up() {
    let world = World::new(
        "baseLabels: {a: p, b: p, c: p, d: p}, imagePullSecrets: [p], tolerations: [{key: p}]",
        &[
            ("acme", "defaults: {labels: {b: acme, c: acme, d: acme}, imagePullSecrets: [p, acme]}"),
            ("ml", "parent: acme, defaults: {labels: {c: ml, d: ml}, tolerations: [{key: p}, {key: ml}]}"),
        ],
    );
    let draft = world.draft("labels: {d: request}");
    let labels = ["a", "b", "c", "d"].map(|key| get(&draft, &format!("metadata.labels[{key}]")));
    assert_eq!(labels, ["p", "acme", "ml", "request"]);
    assert_eq!(draft.keys(&path("spec.imagePullSecrets")), ["p", "acme"]);
    assert_eq!(get(&draft, "spec.tolerations"), json!([{"key": "p"}, {"key": "ml"}]));
}

#[test]
fn a_default_amount_gives_way_to_a_request_that_contradicts_it() {
    let world = World::new("defaultResources: {requests: {cpu: 2}, limits: {cpu: 4}}", &[]);
    for (asked, expected) in [
        ("", ["2", "4"]),
        ("cpu: 1", ["1", "1"]),
        ("requests: {cpu: 3}", ["3", "4"]),
        ("requests: {cpu: 5}", ["5", "5"]),
        ("limits: {cpu: 1}", ["1", "1"]),
    ] {
        let resources =
            get(&world.draft(&format!("resources: {{{asked}}}")), "spec.containers[worker].resources");
        assert_eq!(["requests", "limits"].map(|side| resources[side]["cpu"].clone()), expected, "{asked}");
    }
}

#[test]
fn a_lifetime_is_defaulted_and_capped() {
    let deadline = |tenant: &str, asked: &str| {
        let draft = World::new("", &[("acme", tenant)]).base(&request(asked));
        draft.map(|draft| get(&draft, "spec.activeDeadlineSeconds").as_u64())
    };
    let capped = "limits: {maxLifetime: 1h}";
    assert_eq!(deadline("", ""), Ok(None));
    assert_eq!(deadline("defaults: {maxLifetime: 1m}", "maxLifetime: 2m"), Ok(Some(120)));
    assert_eq!(deadline(capped, ""), Ok(Some(3600)));
    assert_eq!(deadline(&format!("{capped}, defaults: {{maxLifetime: 2h}}"), ""), Ok(Some(3600)));
    assert_has(deadline(capped, "maxLifetime: 2h").unwrap_err(), "tenant acme allows at most 1h");
}

#[test]
fn only_the_requests_dollars_are_escaped() {
    let draft = World::limited("").draft("command: ['$(A)'], args: ['$$'], env: {V: 'a$(Y)$$b$'}");
    let draft = patch(draft, "p", "spec: {containers: [{name: worker, env: [{name: P, value: '$(V)'}]}]}");
    let fields = ["command", "args", "env[V].value", "env[P].value"];
    assert_eq!(
        fields.map(|field| get(&draft, &format!("spec.containers[worker].{field}"))),
        [json!(["$$(A)"]), json!(["$$$$"]), json!("a$$(Y)$$$$b$$"), json!("$(V)")]
    );
}

#[test]
fn a_request_that_cannot_be_met_names_its_field() {
    let world = World::new("architectures: [amd64], sandbox: {podSize: 64Ki}", &[]);
    for (fields, why) in [
        ("labels: {hodei.io/tenant: x}", "belongs to the provider"),
        ("env: {HODEI_WORKER_ID: x}", "the provider sets this variable"),
        ("architecture: arm64", "architecture:"),
        (&format!("env: {{BIG: {}}}", "x".repeat(70_000)), "`sandbox.podSize`"),
    ] {
        assert_has(world.base(&request(fields)).unwrap_err(), why);
    }
}

#[test]
fn the_agent_is_told_the_protocol_and_the_port_of_its_address() {
    for (fields, expected) in [
        ("serverAddress: 'https://cp.example'", ["https", "443"]),
        ("serverAddress: 'http://[::1]:7000/a'", ["http", "7000"]),
        ("serverAddress: 'cp:50051'", ["http", "50051"]),
        ("serverAddress: cp", ["http", "9090"]),
        ("serverAddress: 'cp:1', env: {HODEI_SERVER_PROTOCOL: https}", ["https", "1"]),
    ] {
        let draft = World::limited("").draft(fields);
        let value = |name| get(&draft, &format!("spec.containers[worker].env[HODEI_SERVER_{name}].value"));
        assert_eq!(["PROTOCOL", "PORT"].map(value), expected, "{fields}");
    }
}
