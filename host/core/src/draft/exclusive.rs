//! Where Kubernetes takes only one of several fields, or one of several items. The later write replaces the earlier.

use serde_json::Value;

use super::{Draft, Path, Step};

const ACTIONS: &[&str] = &["exec", "httpGet", "tcpSocket", "grpc", "sleep"];

/// The fields of one object of which only one may be set.
enum Exclusive {
    These(&'static [&'static str]),
    AllBut(&'static [&'static str]),
}

impl Exclusive {
    fn at(object: &[&str]) -> Option<Self> {
        Some(match object {
            ["spec"] => Self::These(&["serviceAccount", "serviceAccountName"]),
            ["spec", "volumes", _] => Self::AllBut(&["name"]),
            ["spec", "volumes", _, "ephemeral", "volumeClaimTemplate", "spec"] => {
                Self::These(&["dataSource", "dataSourceRef"])
            }
            ["spec", "resourceClaims", _] => Self::These(&["resourceClaimName", "resourceClaimTemplateName"]),
            ["spec", _, _, "env", _] => Self::These(&["value", "valueFrom"]),
            ["spec", _, _, "env", _, "valueFrom"] => Self::AllBut(&[]),
            ["spec", _, _, "volumeMounts", _] => Self::These(&["subPath", "subPathExpr"]),
            ["spec", _, _, "livenessProbe" | "readinessProbe" | "startupProbe"]
            | ["spec", _, _, "lifecycle", _] => Self::These(ACTIONS),
            _ => return None,
        })
    }

    fn has(&self, field: &str) -> bool {
        match self {
            Self::These(fields) => fields.contains(&field),
            Self::AllBut(fields) => !fields.contains(&field),
        }
    }
}

/// The fields of `draft` that can't stay beside the leaf that was just written at `leaf`.
pub(super) fn rivals(draft: &Draft, leaf: &Path, value: &Value) -> Vec<Path> {
    if leaf.0.first().is_none_or(|part| part != "spec") {
        return Vec::new();
    }
    let steps: Vec<&str> = leaf.0.iter().map(Step::as_str).collect();
    let mut found = Vec::new();
    for depth in 1..steps.len() {
        let (parent, written) = (&steps[..depth], steps[depth]);
        if let Some(group) = Exclusive::at(parent).filter(|group| group.has(written)) {
            let at = Path(leaf.0[..depth].to_vec());
            let others = draft.keys(&at).into_iter().filter(|other| other != written && group.has(other));
            found.extend(others.map(|other| at.join([&other])));
        }
    }
    if let [.., "seccompProfile" | "appArmorProfile", "type"] = steps[..]
        && value != "Localhost"
    {
        found.push(Path(leaf.0[..steps.len() - 1].to_vec()).join(["localhostProfile"]));
    }
    found
}

/// Whether two items of the unkeyed list at `path` stand for the same thing.
pub(super) fn is_same_item(path: &Path, one: &Value, other: &Value) -> bool {
    let agree = |field: &str, usual: &str| {
        let of = |item: &Value| item.get(field).cloned().unwrap_or_else(|| usual.into());
        of(one) == of(other)
    };
    match path.0.last().map(Step::as_str) {
        Some("ports") => agree("containerPort", "") && agree("protocol", "TCP"),
        Some("topologySpreadConstraints") => agree("topologyKey", "") && agree("whenUnsatisfiable", ""),
        _ => one == other,
    }
}

/// Adds `item` to the `items` of the unkeyed list at `path`, or merges it into the one that it stands for.
pub(super) fn add_item(path: &Path, items: &mut Vec<Value>, item: Value) {
    if path.0.last().is_some_and(|list| list == "ports") && !item["name"].is_null() {
        items.retain(|other| other["name"] != item["name"] || is_same_item(path, other, &item));
    }
    match (items.iter_mut().find(|other| is_same_item(path, other, &item)), item) {
        (Some(Value::Object(old)), Value::Object(new)) => old.extend(new),
        (Some(_), _) => {}
        (None, item) => items.push(item),
    }
}
