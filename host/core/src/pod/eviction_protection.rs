//! The annotations that tell autoscalers whether they may remove a pod's node.

use serde_json::Value;

use crate::object::names;

pub(crate) const KARPENTER: (&str, &str) = ("karpenter.sh/do-not-disrupt", "true");

/// Each key, with its value on a busy pod and on an idle one.
///
/// The cluster autoscaler spares a pod that has no controller unless it is told otherwise. So a busy one needs no
/// `"false"`, which on GKE Autopilot would ask for a node of its own.
pub(crate) const ANNOTATIONS: [(&str, Option<&str>, Option<&str>); 2] = [
    (KARPENTER.0, Some(KARPENTER.1), None),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", None, Some("true")),
];

/// Protects a new pod, which counts as busy. Those that it has already are noted as its own.
pub(super) fn protect(annotations: &mut Value) {
    let (own, lacking): (Vec<_>, Vec<_>) =
        ANNOTATIONS.into_iter().partition(|(key, ..)| !annotations[key].is_null());
    for (key, busy, _) in lacking {
        busy.into_iter().for_each(|value| annotations[key] = value.into());
    }
    if !own.is_empty() {
        annotations[names::OWN_PROTECTION] =
            own.iter().map(|(key, ..)| *key).collect::<Vec<_>>().join(",").into();
    }
}
