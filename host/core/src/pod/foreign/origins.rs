//! Tells what a pod's creator set from what Kubernetes has filled in since. Defaults and plugins may replace the latter.

use serde_json::{Value, json};

use crate::{
    draft::{ClusterChoices, Path, Step, differences},
    object::{injected, items, names::WORKER},
};

/// The API server notes a creator's fields before admission begins. If it hasn't, all are taken to be the creator's.
pub(super) fn cluster_choices(pod: &Value) -> ClusterChoices {
    let managers = items(&pod["metadata"]["managedFields"]).map(|manager| &manager["fieldsV1"]["f:spec"]);
    let chosen = |field: &str| {
        let is_noted = managers.clone().any(Value::is_object);
        let is_chosen = is_noted && managers.clone().all(|spec| spec[format!("f:{field}")].is_null());
        if is_chosen { &pod["spec"][field] } else { &Value::Null }
    };
    ClusterChoices {
        priority_class: chosen("priorityClassName").as_str().map(str::to_owned),
        pull_secrets: items(chosen("imagePullSecrets"))
            .filter_map(|it| Some(it["name"].as_str()?.into()))
            .collect(),
    }
}

/// Whether a LimitRange has set this amount, going by a note such as "cpu, memory limit for container base".
fn is_from_limit_range(pod: &Value, main: &str, side: &str, name: &str) -> bool {
    let note = pod["metadata"]["annotations"][injected::LIMIT_RANGER].as_str().unwrap_or_default();
    let ending = format!(" {} for container {main}", side.trim_end_matches('s'));
    let mut lists = note.split([':', ';']).filter_map(|part| part.strip_suffix(&ending));
    lists.any(|list| list.split(',').any(|listed| listed.trim() == name))
}

fn default_pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if digest.is_none() => "Always",
        _ => "IfNotPresent",
    }
}

/// The paths that the creator of `pod` set. Its `main` container is called `worker` already.
pub(super) fn requested(pod: &Value, main: &str, chosen: &ClusterChoices) -> Vec<Path> {
    let spec = &pod["spec"];
    let named =
        |list: &str, name: &str| items(&spec[list]).find(|item| item["name"] == name).unwrap_or(&Value::Null);
    let is_filled = |steps: &[&str], value: &Value| match *steps {
        ["metadata", "labels" | "annotations", _] => false,
        ["spec", "serviceAccountName"] => value == "default",
        ["spec", "dnsPolicy"] => value == "ClusterFirst",
        ["spec", "schedulerName"] => value == "default-scheduler",
        ["spec", "terminationGracePeriodSeconds"] => value == 30,
        ["spec", "enableServiceLinks"] => value == true,
        ["spec", "priorityClassName"] => chosen.priority_class.is_some(),
        ["spec", "imagePullSecrets", ..] => !chosen.pull_secrets.is_empty(),
        // Tolerations are noted one by one.
        ["spec", "priority" | "preemptionPolicy" | "overhead" | "tolerations", ..] => true,
        ["spec", _, _, "terminationMessagePath"] => value == "/dev/termination-log",
        ["spec", _, _, "terminationMessagePolicy"] => value == "File",
        ["spec", list, name, "imagePullPolicy"] => {
            value == default_pull_policy(named(list, name)["image"].as_str().unwrap_or_default())
        }
        ["spec", "containers", WORKER, "resources", side, name] => is_from_limit_range(pod, main, side, name),
        ["spec", .., "resources" | "securityContext" | "nodeSelector" | "affinity"] => *value == json!({}),
        ["spec", ..] => false,
        _ => true,
    };
    let mut all = Vec::new();
    for (mut path, _, value) in differences(&json!({}), pod) {
        let steps: Vec<&str> = path.0.iter().map(Step::as_str).collect();
        if is_filled(&steps, &value.unwrap_or_default()) {
            continue;
        }
        // As in a request, a variable, a mount and a volume are each set as a whole, and a command with its arguments.
        let len = match steps[..] {
            ["spec", "volumes", _, ..] => 3,
            ["spec", _, _, "env" | "volumeMounts", _, ..] => 5,
            ["spec", list, name, "command"] => {
                all.push(Path::of(["spec", list, name, "args"]));
                4
            }
            _ => steps.len(),
        };
        path.0.truncate(len);
        all.push(path);
    }
    all.dedup();
    let own = items(&spec["tolerations"]).filter(|toleration| !injected::is_toleration(toleration));
    all.extend(own.map(|toleration| Path::of(["spec", "tolerations"]).item(toleration)));
    all
}
