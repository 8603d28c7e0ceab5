//! What Kubernetes' schema of a pod, and the host's paths, say about its lists and maps. Each goes by a field's name.

use hodei_plugin_sdk::key;

/// The fields by which Kubernetes merges the items of the list `field`. Any other list is atomic.
pub fn merge_keys(field: &str) -> Option<&'static [&'static str]> {
    Some(match field {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "volumes"
        | "env"
        | "imagePullSecrets"
        | "resourceClaims"
        | "schedulingGates"
        | "claims" => &["name"],
        "volumeMounts" => &["mountPath"],
        "volumeDevices" => &["devicePath"],
        "hostAliases" => &["ip"],
        "ports" => &["containerPort", "protocol"],
        "topologySpreadConstraints" => &["topologyKey", "whenUnsatisfiable"],
        _ => return None,
    })
}

/// The field by which the host's paths address the items of the list `field`. Any other list is written whole.
pub fn path_key(field: &str) -> Option<&'static str> {
    merge_keys(field).filter(|keys| keys.len() == 1 && field != "claims").map(|keys| keys[0])
}

/// Whether the keys of the map `field` are its author's to choose.
pub fn is_map(field: &str) -> bool {
    matches!(field, "labels" | "annotations" | "nodeSelector" | "overhead" | "requests" | "limits")
}

/// Whether Kubernetes lets the object at `field`, or each in the list there, only be replaced whole.
pub fn is_atomic_object(field: &str) -> bool {
    #[rustfmt::skip]
    const ATOMIC: [&str; 11] = [
        "nodeSelector", "fieldRef", "resourceFieldRef", "secretKeyRef", "configMapKeyRef", "fileKeyRef", "secretRef",
        "nodePublishSecretRef", "labelSelector", "requiredDuringSchedulingIgnoredDuringExecution", "imagePullSecrets",
    ];
    ATOMIC.contains(&field)
}

/// What is said of an apply configuration that has something atomic at `field`.
pub fn atomic_refusal(field: &str) -> String {
    format!(
        "Kubernetes lets no ApplyConfiguration set `{field}`, which can only be replaced whole: use a JSONPatch"
    )
}

/// The host's path with these steps. A `*` in one is a wildcard, as grants have it.
pub fn grant_path(steps: &[impl AsRef<str>]) -> String {
    steps.iter().map(|step| key(step.as_ref())).collect()
}

/// The host's path with exactly these steps.
pub fn path(steps: &[impl AsRef<str>]) -> String {
    grant_path(steps).replace('*', r"\*")
}

/// The steps of a JSON pointer.
pub fn pointer_steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// `key` as one step of a JSON pointer.
pub fn pointer_step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
