//! What the API server makes of a pod before a policy sees it. A worker's draft, or a file, hasn't been there.

use hodei_plugin_sdk::{Value, json};

use crate::library::quantity;

/// The flags that Kubernetes leaves out when they are false. It keeps the others, such as `privileged`.
const PLAIN_FLAGS: [&str; 7] = ["hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty", "readOnly"];

pub fn fill(pod: &mut Value) {
    set_missing(pod, json!({"apiVersion": "v1", "kind": "Pod"}));
    walk(&mut pod["spec"], "spec");
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let mut all = pod["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
        let is_covering = |it: &Value| {
            it.get("key").is_none_or(|own| own == key)
                && it.get("effect").is_none_or(|effect| effect == "NoExecute")
        };
        if !all.iter().any(is_covering) {
            all.push(
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
            );
        }
        pod["spec"]["tolerations"] = all.into();
    }
}

/// In Kubernetes nearly every pod has the volume of its token, so patches add to these lists without making them first.
pub fn open_volume_lists(pod: &mut Value) {
    set_missing(&mut pod["spec"], json!({"volumes": []}));
    containers(pod).for_each(|container| set_missing(container, json!({"volumeMounts": []})));
}

/// A patch isn't shown these, or a request that it sets to the limit would be taken for no change.
pub fn request_limits(pod: &mut Value) {
    for resources in containers(pod).filter_map(|container| container.get_mut("resources")) {
        if let Some(limits) = resources.get("limits").cloned() {
            set_missing(resources, json!({"requests": {}}));
            set_missing(&mut resources["requests"], limits);
        }
    }
}

fn containers(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod["spec"].as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(name, _)| matches!(name.as_str(), "containers" | "initContainers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

fn set_missing(object: &mut Value, defaults: Value) {
    if let (Value::Object(fields), Value::Object(defaults)) = (object, defaults) {
        for (name, value) in defaults {
            fields.entry(name).or_insert(value);
        }
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// The defaults of an object at `field`, or in the list there.
fn defaults(object: &Value, field: &str) -> Value {
    match field {
        "spec" if object.get("accessModes").is_none() => json!({
            "dnsPolicy": "ClusterFirst", "enableServiceLinks": true, "restartPolicy": "Always", "securityContext": {},
            "schedulerName": "default-scheduler", "serviceAccountName": "default", "terminationGracePeriodSeconds": 30,
        }),
        "containers" | "initContainers" => json!({
            "imagePullPolicy": pull_policy(object["image"].as_str().unwrap_or_default()), "resources": {},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        }),
        "ports" => json!({"protocol": "TCP"}),
        "livenessProbe" | "readinessProbe" | "startupProbe" => {
            json!({"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3})
        }
        "httpGet" => json!({"path": "/", "scheme": "HTTP"}),
        "fieldRef" => json!({"apiVersion": "v1"}),
        "hostPath" => json!({"type": ""}),
        "volumes" if object.as_object().is_some_and(|it| it.len() == 1) => json!({"emptyDir": {}}),
        _ => Value::Null,
    }
}

fn walk(value: &mut Value, field: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, field)),
        Value::Object(amounts) if matches!(field, "requests" | "limits") => {
            for amount in amounts.values_mut() {
                let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
                *amount = quantity::canonical(&text).unwrap_or(text).into();
            }
        }
        Value::Object(_) if matches!(field, "nodeSelector" | "matchLabels" | "volumeAttributes") => {}
        Value::Object(fields) => {
            fields.retain(|name, value| match value {
                Value::Array(items) => !items.is_empty(),
                Value::Object(entries) => !entries.is_empty() || !crate::pod_schema::is_map(name),
                Value::Bool(false) => !PLAIN_FLAGS.contains(&name.as_str()),
                Value::String(text) => !text.is_empty() || field != "env",
                other => !other.is_null(),
            });
            for (name, inner) in fields {
                if field == "volumes"
                    && ["configMap", "secret", "downwardAPI", "projected"].contains(&name.as_str())
                {
                    set_missing(inner, json!({"defaultMode": 0o644}));
                }
                walk(inner, name);
            }
            let defaults = defaults(value, field);
            set_missing(value, defaults);
        }
        _ => {}
    }
}
