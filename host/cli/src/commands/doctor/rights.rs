//! Asks the API server about each right, and writes the role that would add those that are lacking.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use hodei_k8s::{ClusterError, ClusterErrorKind, Name};
use hodei_k8s_cluster::{Cluster, Collection};
use hodei_k8s_core::{config::Right, text};
use serde_json::{Value, json};

use super::{Finding, Level};

const RBAC: &str = "rbac.authorization.k8s.io";
const REVIEWS: usize = 8;

pub(super) async fn user(cluster: &Cluster) -> Result<String, ClusterError> {
    let reviews = Collection::new("authentication.k8s.io/v1", "selfsubjectreviews", None);
    match cluster.create(&reviews, &json!({}), &[]).await {
        Err(error) if error.kind() == ClusterErrorKind::NotFound => Ok("an unknown user".into()),
        reply => Ok(text::message(reply?.0["status"]["userInfo"]["username"].as_str().unwrap_or_default())),
    }
}

/// The right, with only the verbs that are lacking.
async fn lacking(cluster: &Cluster, mut right: Right) -> Result<Right, ClusterError> {
    for verb in std::mem::take(&mut right.verbs) {
        let is_allowed = cluster.may(right.namespace.as_ref(), &right.group, &right.resource, verb).await?;
        right.verbs.extend((!is_allowed).then_some(verb));
    }
    Ok(right)
}

pub(super) async fn examine(
    cluster: &Cluster,
    user: &str,
    rights: Vec<Right>,
) -> Result<Vec<Finding>, ClusterError> {
    let checked: Vec<_> =
        stream::iter(rights).map(|right| lacking(cluster, right)).buffered(REVIEWS).try_collect().await?;
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for right in checked {
        places.entry(right.namespace.clone()).or_default().extend((!right.verbs.is_empty()).then_some(right));
    }
    let finding = |(namespace, lacks): (Option<Name>, Vec<Right>)| {
        let check = namespace
            .as_ref()
            .map_or("rights in the cluster".into(), |name| format!("rights in namespace {name}"));
        if lacks.is_empty() {
            return Finding::new(check, Ok("none is lacking".into()));
        }
        let each =
            lacks.iter().map(|it| format!("{} {} (for {})", it.verbs.join("/"), it.resource, it.purpose));
        let result = if lacks.iter().all(|right| right.is_optional) { Level::Warning } else { Level::Failed };
        let message = format!("it can't {}", each.collect::<Vec<_>>().join(", "));
        Finding { check, result, message, fix: role(namespace.as_ref(), &lacks, user) }
    };
    Ok(places.into_iter().map(finding).collect())
}

/// Its name follows from its rules, so that a later fix doesn't replace it.
fn role(namespace: Option<&Name>, lacks: &[Right], user: &str) -> Vec<Value> {
    let rule = |right: &Right| json!({"apiGroups": [right.group], "resources": [right.resource], "verbs": right.verbs});
    let rules: Value = lacks.iter().map(rule).collect();
    let name =
        format!("hodei-provider-{}", hodei_k8s_core::value::Digest::of(format!("{user} {rules}")).short());
    let (kind, mut metadata) =
        (if namespace.is_some() { "Role" } else { "ClusterRole" }, json!({"name": name}));
    namespace.iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
    let subject = match user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')) {
        Some((namespace, name)) => json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
        None => json!({"apiGroup": RBAC, "kind": "User", "name": user}),
    };
    let version = format!("{RBAC}/v1");
    vec![
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject],
        }),
    ]
}
