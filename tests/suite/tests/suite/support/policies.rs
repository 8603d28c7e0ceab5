//! Kubernetes' own admission policies, for one test's namespace.

use serde_json::{Value, json};

use super::{World, merged};

impl World {
    /// A policy with this `spec`, and its binding to the pods here that have these labels.
    pub fn admission_policy(&self, name: &str, spec: Value, labels: Value) -> [Value; 2] {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
        let (mut spec, name) = (
            merged(json!({"matchConstraints": {"resourceRules": [rule]}}), spec),
            format!("{}-{name}", self.namespace),
        );
        let mut binding = json!({"policyName": name, "matchResources": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
            "objectSelector": {"matchLabels": labels},
        }});
        if !spec["paramKind"].is_null() {
            binding["paramRef"] = json!({"name": "params", "parameterNotFoundAction": "Deny"});
        }
        let (version, kind) = if spec["mutations"].is_null() {
            binding["validationActions"] = json!(["Deny"]);
            ("v1", "ValidatingAdmissionPolicy")
        } else {
            spec["reinvocationPolicy"] = "Never".into();
            ("v1beta1", "MutatingAdmissionPolicy")
        };
        let version = format!("admissionregistration.k8s.io/{version}");
        [(kind.to_owned(), spec), (format!("{kind}Binding"), binding)]
            .map(|(kind, spec)| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
    }
}
