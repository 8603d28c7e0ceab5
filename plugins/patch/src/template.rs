//! Makes a fragment of a whole Pod, as other tools publish them for their workers.

use hodei_plugin_sdk::{Error, Result, Value, json};

/// What says which object a template is, and nothing about a worker.
#[rustfmt::skip]
const OWN_METADATA: [&str; 8] =
    ["name", "generateName", "namespace", "creationTimestamp", "uid", "resourceVersion", "generation", "managedFields"];
const APPARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";

fn wrong(what: String) -> Error {
    Error::fail(format!("settings.pod: {what}"))
}

fn take(pod: &mut Value, parent: &str, field: &str) -> Option<Value> {
    pod.pointer_mut(parent)?.as_object_mut()?.remove(field)
}

/// Points every `containerName` that is `name` at the worker.
fn rename_references(value: &mut Value, name: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rename_references(item, name)),
        Value::Object(fields) => fields.iter_mut().for_each(|(field, value)| match field.as_str() {
            "containerName" | "kubectl.kubernetes.io/default-container" if value == name => {
                *value = "worker".into()
            }
            _ => rename_references(value, name),
        }),
        _ => {}
    }
}

/// Makes the container `name` the worker, without its placeholder image.
fn choose_main(pod: &mut Value, name: &str) -> Result {
    let containers = pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    let containers = containers.map_or(&mut [][..], Vec::as_mut_slice);
    let names: Vec<_> =
        containers.iter().filter_map(|it| it["name"].as_str()).map(|it| format!("`{it}`")).collect();
    if name != "worker" && containers.iter().any(|container| container["name"] == "worker") {
        return Err(wrong(format!("it has both `{name}` and `worker`: rename the second")));
    }
    let Some(main) = containers.iter_mut().find(|container| container["name"] == name) else {
        let known = if names.is_empty() {
            "remove this".to_owned()
        } else {
            format!("name one of {}", names.join(", "))
        };
        return Err(Error::fail(format!(
            "settings.container: the template has no container `{name}`: {known}"
        )));
    };
    main["name"] = "worker".into();
    take(main, "", "image");
    if let Some(profile) = take(pod, "/metadata/annotations", &format!("{APPARMOR}{name}")) {
        pod["metadata"]["annotations"][format!("{APPARMOR}worker")] = profile;
    }
    rename_references(pod, name);
    Ok(())
}

/// What of `template` is to be merged.
pub fn fragment(template: &Value, main: Option<&str>) -> Result<Value> {
    // A PodTemplate may hold the pod one level down, and GitLab's patches are a bare `spec`.
    let mut pod = match template.get("template").unwrap_or(template) {
        spec if spec["spec"].is_null() && spec["containers"].is_array() => json!({"spec": spec}),
        pod => pod.clone(),
    };
    for kind in ["kind", "Kind"].into_iter().filter_map(|field| take(&mut pod, "", field)) {
        if kind != "Pod" && kind != "PodTemplate" {
            return Err(wrong(format!("it is a {kind}: give only its pod's `metadata` and `spec`")));
        }
    }
    if let Some(policy) = take(&mut pod, "/spec", "restartPolicy").filter(|it| it != "Never" && !it.is_null())
    {
        return Err(Error::fail(format!(
            "settings.pod.spec.restartPolicy: a worker is never restarted: write Never in place of {policy}"
        )));
    }
    let unused = [("", "apiVersion"), ("", "status"), ("/metadata/labels", "app")];
    for (parent, field) in unused.into_iter().chain(OWN_METADATA.map(|field| ("/metadata", field))) {
        take(&mut pod, parent, field);
    }
    let mut fields = pod.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(stray) = fields.find(|name| !["metadata", "spec"].contains(&name.as_str())) {
        return Err(wrong(format!("put `{stray}` under `metadata` or `spec`")));
    }
    main.into_iter().try_for_each(|name| choose_main(&mut pod, name))?;
    Ok(pod)
}
