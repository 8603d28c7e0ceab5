//! Fields that are each valid, and that merging can bring together into a pod that isn't.

use std::collections::HashSet;

use serde_json::Value;

use super::{Guard, values::quantity};
use crate::{
    containers::{Container, Resource, Side, containers, total},
    draft::Path,
    object::{items, names::WORKER},
    text::quoted,
};

impl Guard<'_> {
    pub(super) fn combinations(&mut self) {
        let (pod, mut names) = (self.draft.pod(), HashSet::new());
        let (spec, volumes) =
            (&pod["spec"], items(&pod["spec"]["volumes"]).map(|volume| &volume["name"]).collect());
        for container in containers(pod) {
            if !names.insert(&container.value["name"]) {
                self.report(container.path(), "an init container or a sidecar has this name too: rename one");
            }
            self.container_combinations(container, &volumes);
        }
        for file in &self.draft.file_paths {
            let mount = Path::of(["spec", "containers", WORKER, "volumeMounts", file]);
            if self.draft.get(&mount).is_some() {
                self.report(mount, "one of the request's `files` has this path: move that");
            }
        }
        if spec["dnsPolicy"] == "None" && spec["dnsConfig"]["nameservers"][0].is_null() {
            self.report(Path::of(["spec", "dnsPolicy"]), "`None` needs `dnsConfig.nameservers`: add one");
        }
        for (what, key) in Resource::IMPLICIT.into_iter().filter_map(|what| Some((what, what.key()?))) {
            let Some(Ok(shared)) = spec["resources"]["limits"].get(key).map(quantity) else { continue };
            let largest = containers(pod)
                .map(|container| what.amount(&container.value["resources"], Side::Limit))
                .max();
            if largest.unwrap_or_default().max(total(pod, what, Side::Request, |_| true)) > shared.milli() {
                let problem =
                    format!("the containers ask for more than the pod's own limit of {shared}: raise it");
                self.report(Path::of(["spec", "resources", "limits", key]), problem);
            }
        }
    }

    fn container_combinations(&mut self, container: Container<'_>, volumes: &HashSet<&Value>) {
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
        for field in ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"] {
            if container.list == "initContainers" && !container.is_sidecar() && !value[field].is_null() {
                self.report(
                    at.join([field]),
                    "an init container can't have this: remove it, or set `restartPolicy: Always`",
                );
            }
        }
        // From Kubernetes 1.36 such a rule restarts the worker too, whatever the pod's `restartPolicy`.
        if items(&value["restartPolicyRules"]).any(|rule| rule["action"] != "Restart") {
            self.report(
                at.join(["restartPolicyRules"]),
                "this would run the job again: use only the action `Restart`",
            );
        }
    }
}
