//! Numbers, sizes and combinations that the API server would refuse without saying where they are, or who wrote them.

use std::collections::HashSet;

use serde_json::Value;

use super::Guard;
use crate::{
    draft::{
        Path,
        scalars::{FREE, WHOLE_NUMBERS},
        shape::CONTAINER_LISTS,
    },
    pod::{Container, containers, fields, items},
    text::quoted,
    value::{InvalidValue, Quantity},
};

const SIZES: [&str; 2] = ["sizeLimit", "storage"];

pub(super) fn quantity(value: &Value) -> Result<Quantity, InvalidValue> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
}

/// What is wrong with the field `name`, or with the first of those below it.
fn flaw(name: &str, value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Object(_) if FREE.contains(&name) => None,
        Value::Object(_) => fields(value).find_map(|(name, value)| flaw(name, value)),
        Value::Array(_) => items(value).find_map(|item| flaw("", item)),
        _ if !value.is_i64() && WHOLE_NUMBERS.contains(&name) => {
            Some(format!("`{name}` takes a whole number in decimal, without quotes"))
        }
        _ if SIZES.contains(&name) => {
            quantity(value).and_then(|size| size.check_bytes()).err().map(|why| format!("`{name}`: {why}"))
        }
        _ => None,
    }
}

impl Guard<'_> {
    fn combinations(&mut self, container: Container<'_>, volumes: &HashSet<&Value>) {
        let (at, value) = (container.path(), container.value);
        for mount in items(&value["volumeMounts"]).filter(|mount| !volumes.contains(&mount["name"])) {
            let [name, place] = ["name", "mountPath"].map(|field| mount[field].as_str().unwrap_or_default());
            let problem = format!("the pod has no volume {}: add it, or remove this mount", quoted(name));
            self.report(at.join(["volumeMounts", place]), problem);
        }
        let context = &value["securityContext"];
        if context["privileged"] == true && context["allowPrivilegeEscalation"] == false {
            let problem = "a privileged container can't have `allowPrivilegeEscalation: false`: remove one";
            self.report(at.join(["securityContext"]), problem);
        }
        // From Kubernetes 1.36 such a rule restarts the worker too, whatever the pod's `restartPolicy`.
        if items(&value["restartPolicyRules"]).any(|rule| rule["action"] != "Restart") {
            self.report(
                at.join(["restartPolicyRules"]),
                "this would run the job again: use only the action `Restart`",
            );
        }
    }

    pub(super) fn values(&mut self) {
        let pod = self.draft.pod();
        let volumes = items(&pod["spec"]["volumes"]).map(|volume| &volume["name"]).collect();
        for container in containers(pod) {
            flaw("", container.value).into_iter().for_each(|problem| self.report(container.path(), problem));
            self.combinations(container, &volumes);
        }
        for (name, value) in
            fields(&pod["spec"]).filter(|(name, _)| !CONTAINER_LISTS.contains(&name.as_str()))
        {
            let mut check = |value, key: Option<&str>| {
                let path =
                    || key.map_or_else(|| Path::of(["spec", name]), |key| Path::of(["spec", name, key]));
                flaw(name, value).into_iter().for_each(|problem| self.report(path(), problem));
            };
            if name == "volumes" {
                items(value).for_each(|volume| check(volume, volume["name"].as_str()));
            } else {
                check(value, None);
            }
        }
    }
}
