//! The annotations that tell autoscalers whether they may remove a pod's node.

use serde_json::Value;

use super::names;
use crate::status::PodFacts;

pub(crate) const KARPENTER: (&str, &str) = ("karpenter.sh/do-not-disrupt", "true");

/// Each key, with its value on a busy pod and on an idle one.
///
/// The cluster autoscaler spares a pod that has no controller unless it is told otherwise. So a busy one needs no
/// `"false"`, which on GKE Autopilot would ask for a node of its own.
const SHIELDS: [(&str, Option<&str>, Option<&str>); 2] = [
    (KARPENTER.0, Some(KARPENTER.1), None),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", None, Some("true")),
];

/// Shields a new pod, which counts as busy. Those that it has already are noted as its own.
pub(super) fn raise(annotations: &mut Value) {
    let (own, lacking): (Vec<_>, Vec<_>) =
        SHIELDS.into_iter().partition(|(key, ..)| !annotations[key].is_null());
    for (key, busy, _) in lacking {
        busy.into_iter().for_each(|value| annotations[key] = value.into());
    }
    if !own.is_empty() {
        annotations[names::OWN_SHIELDS] =
            own.iter().map(|(key, ..)| *key).collect::<Vec<_>>().join(",").into();
    }
}

/// Adds to the `annotations` of a merge patch what shields a busy pod, or gives up an idle one.
pub fn set(annotations: &mut Value, pod: &PodFacts, is_busy: bool) {
    for (key, busy, idle) in SHIELDS.into_iter().filter(|(key, ..)| !pod.marks.own_shields.contains(key)) {
        annotations[key] = if is_busy { busy } else { idle }.into();
    }
}
