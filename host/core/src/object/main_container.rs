//! The container of another tool's pod that stands for `worker`.

use serde_json::Value;

use super::{
    items,
    names::{APPARMOR_ANNOTATION, MAIN_CONTAINER, WORKER},
};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// The one that the webhook chose, else `worker`, else kubectl's default container, else the first.
pub(crate) fn main_container(pod: &Value) -> &str {
    let notes = &pod["metadata"]["annotations"];
    let mut all = items(&pod["spec"]["containers"]).filter_map(|container| container["name"].as_str());
    let wanted = [notes[MAIN_CONTAINER].as_str(), Some(WORKER), notes[DEFAULT_CONTAINER].as_str()];
    let chosen = wanted.into_iter().flatten().find(|name| all.clone().any(|other| other == *name));
    chosen.or_else(|| all.next()).unwrap_or(WORKER)
}

/// Calls the pod's main container `worker`, as plugins and the guard know it, and returns its real name.
pub fn main_container_as_worker(pod: &mut Value) -> String {
    let main = main_container(pod).to_owned();
    swap_with_worker(pod, &main);
    main
}

/// Exchanges the names `main` and `worker` wherever a pod names a container. Doing it twice changes nothing.
pub(crate) fn swap_with_worker(pod: &mut Value, main: &str) {
    if main == WORKER {
        return;
    }
    let swap = |name: &mut Value| match name.as_str() {
        Some(WORKER) => *name = main.into(),
        Some(other) if other == main => *name = WORKER.into(),
        _ => {}
    };
    for list in [
        "/spec/initContainers",
        "/spec/containers",
        "/spec/ephemeralContainers",
        "/status/initContainerStatuses",
        "/status/containerStatuses",
    ] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        containers.filter_map(|container| container.get_mut("name")).for_each(swap);
    }
    pod.get_mut("spec").into_iter().for_each(|spec| swap_references(spec, &swap));
    if let Some(Value::Object(notes)) = pod.pointer_mut("/metadata/annotations") {
        notes.get_mut(DEFAULT_CONTAINER).into_iter().for_each(swap);
        let keys = [main, WORKER].map(|name| format!("{APPARMOR_ANNOTATION}{name}"));
        let profiles = keys.each_ref().map(|key| notes.remove(key));
        notes.extend(keys.into_iter().rev().zip(profiles).filter_map(|(key, profile)| Some((key, profile?))));
    }
}

fn swap_references(value: &mut Value, swap: &impl Fn(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| swap_references(item, swap)),
        Value::Object(fields) => fields.iter_mut().for_each(|(field, value)| match field.as_str() {
            "resourceFieldRef" => value.get_mut("containerName").into_iter().for_each(swap),
            "targetContainerName" => swap(value),
            _ => swap_references(value, swap),
        }),
        _ => {}
    }
}
