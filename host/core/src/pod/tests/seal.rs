use serde_json::Value;

use super::*;
use crate::{
    config::TokenDelivery,
    object::{fields, items, names},
    status::PodFacts,
    value::label,
};

const SECRETS: &str = "env: {A: a, HODEI_OTP_TOKEN: hush$1}, secretEnv: {KEY: hush$2}";

/// Seals a pod in which a plugin has set a variable that the request keeps secret.
fn seal(fields: &str, delivery: TokenDelivery) -> Sealed {
    let draft = World::limited("").draft(fields);
    assert!(!draft.pod().to_string().contains("hush"));
    let draft = patch(draft, "p", "spec: {containers: [{name: worker, env: [{name: KEY, value: planted}]}]}");
    let (spec, plugins) = (&request(fields), &["p@1".to_owned()]);
    Seal { spec, delivery, creation: "x1", plugins, config_maps: &[] }.apply(draft.into_parts().0)
}

fn variables(pod: &Value) -> Value {
    items(&pod["spec"]["containers"][0]["env"]).skip(2).cloned().collect()
}

#[test]
fn with_secret_delivery_the_pod_only_refers_to_the_values() {
    let sealed = seal(SECRETS, TokenDelivery::Secret);
    let secret = format!("hodei-worker-{ID}-x1");
    let reference = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    assert_eq!(
        variables(sealed.expose()),
        json!([reference("HODEI_OTP_TOKEN"), reference("KEY"), {"name": "A", "value": "a"}])
    );
    assert_eq!(secret_data(&request(SECRETS)), json!({"HODEI_OTP_TOKEN": "hush$1", "KEY": "hush$2"}));
    assert!(!sealed.expose().to_string().contains("hush"));
    assert_eq!(sealed.expose().clone(), sealed.redacted());
}

#[test]
fn with_env_delivery_the_values_are_escaped_and_redacted_wherever_they_are_copied() {
    let mut pod = seal(SECRETS, TokenDelivery::Env).expose().clone();
    let values =
        |pod: &Value| items(&variables(pod)).map(|variable| variable["value"].clone()).collect::<Vec<_>>();
    assert_eq!(values(&pod), ["hush$$1", "hush$$2", "a"]);
    pod["spec"]["initContainers"] = pod["spec"]["containers"].clone();
    redact(&mut pod);
    assert_eq!(values(&pod), ["[redacted]", "[redacted]", "a"]);
    assert!(!pod.to_string().contains("hush"));
}

#[test]
fn what_is_sealed_can_be_read_back_from_the_pod() {
    let fields = format!("{SECRETS}, attempt: 2");
    let facts = PodFacts::read(seal(&fields, TokenDelivery::Secret).expose());
    assert_eq!((facts.id, facts.tenant.as_str(), facts.attempt), (ID.parse().ok(), "acme", 2));
    assert_eq!(facts.request_hash, request_hash(&request(&fields)));
    assert_eq!(facts.plugins, ["p@1"]);
    assert_eq!(facts.secret_keys, ["HODEI_OTP_TOKEN", "KEY"]);
}

#[test]
fn an_invalid_label_value_is_shortened_and_kept_whole_in_an_annotation() {
    let pod = seal("labels: {job: café/main, team: ok}", TokenDelivery::Secret).redacted();
    let metadata = &pod["metadata"];
    assert!(fields(&metadata["labels"]).all(|(_, value)| label::is_value(value.as_str().unwrap())));
    assert_eq!(metadata["labels"]["team"], "ok");
    assert_eq!(metadata["annotations"][names::ORIGINAL_LABELS], r#"{"job":"café/main"}"#);
}

#[test]
fn the_request_hash_ignores_the_values_of_secrets_and_nothing_else() {
    let hash = |fields: &str| request_hash(&request(fields));
    assert_eq!(hash(SECRETS), hash("env: {A: a}, token: other, secretEnv: {KEY: other}"));
    let distinct =
        ["", "image: alpine", "args: ['']", "env: {A: ''}", "secretEnv: {A: ''}", "labels: {a: ''}"];
    assert_eq!(std::collections::HashSet::from(distinct.map(hash)).len(), distinct.len());
}

/// Pods in clusters carry this hash, so a new field must not change it.
#[test]
fn the_request_hash_covers_only_what_is_set() {
    let set = json!({
        "id": ID, "tenant": "default", "image": "busybox", "attempt": 1,
        "volumes": [{"name": "v", "mountPath": "/v", "readOnly": false}],
    });
    let hash = request_hash(&request("volumes: [{name: v, mountPath: /v}]"));
    assert_eq!(hash, crate::value::Digest::of_json(set).to_string());
}
