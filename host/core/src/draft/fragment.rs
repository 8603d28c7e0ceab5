//! A request's own fragment of a pod: checked for slips, and merged into the base pod.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Author, Draft, EditError, EditLimits, Grants, Path, WriteGrant, Writer, flatten, scalars::FREE,
    shape::Shape,
};
use crate::{
    object::{fields, items, names::WORKER},
    text::{nearest, quoted, suggest},
    value::{Name, PluginId},
};

/// Lists without keys whose items stand alone. They are added to, where other such lists are replaced.
const SETS: [&str; 5] = ["tolerations", "topologySpreadConstraints", "readinessGates", "envFrom", "ports"];

/// The names of fields that lie deeper than [`Shape`] goes. One that is far from all of them is the API server's to judge.
const DEEP_FIELDS: &str = "accessModes add annotations apiGroup apiVersion audience claimName clusterTrustBundle command \
    conditionType configMap configMapRef containerName containerPort dataSource dataSourceRef defaultMode devicePath \
    directory divisor downwardAPI driver drop effect exec exitCodes expirationSeconds failureThreshold fieldPath fieldRef \
    fsType grpc host hostIP hostPort hostnames httpGet httpHeaders initialDelaySeconds items key kind labelSelector labels \
    level limits localhostProfile matchExpressions matchFields matchLabelKeys matchLabels maxSkew medium metadata \
    minDomains mismatchLabelKeys mode name nameservers namespace namespaceSelector namespaces nodeAffinity \
    nodeAffinityPolicy nodePublishSecretRef nodeSelectorTerms nodeTaintsPolicy operator optional options path \
    periodSeconds podAffinity podAffinityTerm podAntiAffinity port postStart preStop preference \
    preferredDuringSchedulingIgnoredDuringExecution prefix protocol pullPolicy readOnly reference request requests \
    requiredDuringSchedulingIgnoredDuringExecution resource resourceClaimName resourceClaimTemplateName resourceFieldRef \
    resourceName resources restartPolicy role scheme searches seconds secret secretFile secretName secretRef selector server \
    service serviceAccountToken sizeLimit sleep sources spec storageClassName successThreshold tcpSocket \
    terminationGracePeriodSeconds timeoutSeconds tolerationSeconds topologyKey type user value values volumeAttributes \
    volumeClaimTemplate volumeMode volumeName weight whenUnsatisfiable \
    action fsGroup ip iqn lun monitors partition pool portals revision system volume volumeID volumePath wwids";

/// The place in a fragment that is wrong, and what to do about it.
pub(crate) type Mistake = (String, String);

/// The first field at or below `at` that a pod doesn't have.
fn misspelt(value: &Value, shape: &Shape, at: &str) -> Option<Mistake> {
    if let Value::Array(list) = value {
        let item = if let Shape::Keyed { item, .. } | Shape::List(item) = shape { item } else { shape };
        return list
            .iter()
            .enumerate()
            .find_map(|(index, value)| misspelt(value, item, &format!("{at}[{index}]")));
    }
    let mut named = fields(value).filter(|(name, _)| !name.starts_with('$') && !matches!(shape, Shape::Map));
    named.find_map(|(name, value)| {
        let unknown = |hint: String| Some((at.to_owned(), format!("unknown field {}; {hint}", quoted(name))));
        match (shape, shape.child(name), nearest(name, DEEP_FIELDS.split(' '))) {
            (_, Shape::Unknown, _) => unknown(suggest(name, shape.fields().iter().copied())),
            (Shape::Any, _, Some(meant)) if meant != name => unknown(format!("did you mean `{meant}`?")),
            _ if FREE.contains(&name.as_str()) || name == "requests" || name == "limits" => None,
            (_, child, _) => misspelt(value, child, &format!("{at}.{name}")),
        }
    })
}

/// The leaves of `fragment`, without those that only say what it is about.
pub(crate) fn leaves(fragment: &Value, limits: EditLimits) -> Result<Vec<(Path, Value)>, Mistake> {
    if !fragment.is_object() {
        return Err(("pod".into(), "give a pod's `metadata` and `spec`".into()));
    }
    let mut leaves = flatten(fragment, limits).map_err(|why| ("pod".to_owned(), why))?;
    if let Some(stray) = fields(fragment)
        .map(|(name, _)| name)
        .find(|name| Shape::at(&["spec".into()]).fields().contains(&name.as_str()))
    {
        return Err(("pod".into(), format!("put {} under `spec`", quoted(stray))));
    }
    misspelt(fragment, Shape::at(&[]), "pod").map_or(Ok(()), Err)?;
    let name = Path::of(["spec", "containers", WORKER, "name"]);
    leaves.retain(|(path, value)| {
        *path != name && !(path.0.len() == 1 && value.as_object().is_some_and(|it| it.is_empty()))
    });
    Ok(leaves)
}

impl Draft {
    /// Merges the `leaves` of a request's fragment into a draft that no plugin has written to yet.
    pub(crate) fn merge_request(
        mut self,
        leaves: Vec<(Path, Value)>,
        limits: EditLimits,
    ) -> Result<Self, Mistake> {
        let is_set = |path: &Path, value: &Value| {
            value.is_array() && path.0.last().is_some_and(|it| SETS.contains(&it.as_str()))
        };
        let is_empty = |value: &Value| {
            value.as_object().is_some_and(|it| it.is_empty()) || (value.is_array() && value[0].is_null())
        };
        // A pasted `securityContext: {}` must not keep plugins from everything below it.
        let says_something = |(path, value): &&(Path, Value)| {
            !is_empty(value) && (!value.is_null() || self.get(path).is_some())
        };
        for (path, value) in leaves.iter().filter(says_something).collect::<Vec<_>>() {
            let own = if is_set(path, value) {
                items(value).map(|item| path.item(item)).collect()
            } else {
                vec![path.clone()]
            };
            self.origins.extend(own.into_iter().map(|path| (path, Author::Request)));
        }
        let grants = Grants {
            write: ["metadata", "spec"].map(|part| WriteGrant(Path::of([part]))).into(),
            cluster: Vec::new(),
        };
        let id = PluginId::new(None, Name::default());
        let mut editor =
            self.edit(Arc::new(Writer { id, grants, enforcing: false, trusted: false, limits }), 0);
        for (path, value) in leaves {
            let written = match value {
                _ if is_empty(&value) && !editor.draft().keys(&path).is_empty() => Ok(()),
                _ if is_set(&path, &value) => {
                    items(&value).try_for_each(|item| editor.append(&path, item.clone()))
                }
                value => editor.set(&path, value),
            };
            written.map_err(|error| match error {
                EditError::Identity { path }
                    if path.0.last().is_some_and(|it| it == "activeDeadlineSeconds") =>
                {
                    (format!("pod.{path}"), "a deadline can only be lowered: set `maxLifetime`".to_owned())
                }
                EditError::Identity { path } => {
                    (format!("pod.{path}"), "this is part of the worker's identity: remove it".into())
                }
                EditError::Malformed { path, why } => (format!("pod.{path}"), why),
                other => ("pod".into(), other.to_string()),
            })?;
        }
        Ok(Self { changes: Vec::new(), changed: Default::default(), ..editor.commit() })
    }
}
