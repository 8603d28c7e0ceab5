//! What Kubernetes puts into a pod before any webhook sees it. Its creator could write the same, and would gain nothing.

use serde_json::{Value, json};

use super::fields;

/// Annotation: a copy of the object as kubectl applied it, variables included.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Annotation: the amounts that a LimitRange filled in.
pub const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";
/// Annotation: which of an indexed Job's pods it is.
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Whether a built-in controller or kubectl sets this label or annotation.
pub fn is_key(key: &str) -> bool {
    #[rustfmt::skip]
    const KEYS: [&str; 12] = [
        "job-name", "controller-uid", "pod-template-hash", "controller-revision-hash", "pod-template-generation",
        "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "run", LIMIT_RANGER, LAST_APPLIED,
        "kubectl.kubernetes.io/default-container", "kubectl.kubernetes.io/restartedAt",
    ];
    KEYS.contains(&key) || key.starts_with("batch.kubernetes.io/")
}

/// Whether it is one of the two that let a pod outlast a node's short absence.
pub fn is_toleration(toleration: &Value) -> bool {
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"]
        .iter()
        .any(|key| toleration["key"] == *key)
        && toleration["effect"] == "NoExecute"
        && toleration["tolerationSeconds"].is_number()
}

/// Whether it holds the service account's token for the API server, and nothing that isn't public.
pub fn is_token_volume(volume: &Value) -> bool {
    // OpenShift adds the authority of its services.
    let public = [json!("kube-root-ca.crt"), json!("openshift-service-ca.crt")];
    let is_usual = |source: &Value| {
        fields(source).all(|(kind, it)| match kind.as_str() {
            "serviceAccountToken" => it["audience"].is_null(),
            "configMap" => public.contains(&it["name"]),
            kind => kind == "downwardAPI",
        })
    };
    volume["name"].as_str().is_some_and(|name| name.starts_with("kube-api-access-"))
        && fields(volume).count() == 2
        && volume["projected"]["sources"].as_array().is_some_and(|sources| sources.iter().all(is_usual))
}

/// Annotations that network plugins add to a pod once it runs.
pub const NETWORK_STATUS: [&str; 5] = [
    "cni.projectcalico.org/containerID",
    "cni.projectcalico.org/podIP",
    "cni.projectcalico.org/podIPs",
    "k8s.v1.cni.cncf.io/network-status",
    "k8s.v1.cni.cncf.io/networks-status",
];
