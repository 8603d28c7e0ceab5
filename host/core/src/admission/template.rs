//! The pod that a Job or another controller would make.

use serde_json::{Value, json};

use crate::{
    text::one_line,
    yaml::{Node, ReadError},
};

/// The pod in `document`, after a title such as `Job/nightly`.
pub fn read_pod(document: &Node) -> Result<(String, Value), ReadError> {
    let object: Value = document.read()?;
    let (kind, metadata) = (object["kind"].as_str().unwrap_or("Pod"), &object["metadata"]);
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or("unnamed");
    let title = one_line(&format!("{kind}/{name}"), 320);
    let template = [&object["spec"]["jobTemplate"]["spec"]["template"], &object["spec"]["template"]];
    let pod = match template.into_iter().find(|template| template["spec"].is_object()) {
        None if kind == "Pod" && object["spec"].is_object() => object.clone(),
        Some(template) if template["metadata"].is_object() || template["metadata"].is_null() => {
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
            pod["metadata"]["generateName"] = format!("{name}-").into();
            metadata
                .get("namespace")
                .into_iter()
                .for_each(|namespace| pod["metadata"]["namespace"] = namespace.clone());
            pod
        }
        _ => {
            return Err(document
                .error("this has no pod: give a Pod, or an object with a pod template, such as a Job"));
        }
    };
    Ok((title, pod))
}
