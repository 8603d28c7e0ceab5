//! The fields that make a pod a worker, which no plugin may change.

use serde_json::Value;

use super::Step;
use crate::object::names::{self, WORKER};

/// Whether changing the leaf at `path` from `old` to `new` would touch the pod's identity.
pub(super) fn is_touched(path: &[Step], old: Option<&Value>, new: Option<&Value>) -> bool {
    let step = |index: usize| path.get(index).map(Step::as_str);
    match [0, 1, 2, 3, 4].map(step) {
        [Some("metadata"), Some("labels" | "annotations"), key, ..] => {
            key.is_some_and(names::is_reserved_key)
        }
        [Some("spec"), Some("restartPolicy" | "nodeName"), ..] => true,
        [Some("spec"), Some("activeDeadlineSeconds"), ..] => match old.and_then(Value::as_u64) {
            Some(old) => new.and_then(Value::as_u64).is_none_or(|new| new > old),
            None => false,
        },
        [Some("spec"), Some("containers"), Some(WORKER), field, key] => match field {
            Some("name" | "restartPolicy" | "restartPolicyRules") => true,
            Some("env") => key.is_some_and(|name| names::VARIABLES.contains(&name)),
            _ => false,
        },
        // A second container of that name would be taken for the worker.
        [Some("spec"), Some("initContainers" | "ephemeralContainers"), Some(WORKER), ..] => true,
        [Some("spec"), ..] => false,
        _ => true,
    }
}
