//! Sends a dry-run pod the whole way to the webhook, which answers it with a refusal of a known wording.

use std::collections::BTreeSet;

use hodei_k8s::{AdmissionMode, ClusterErrorKind, Name, ProviderId};
use hodei_k8s_cluster::{Cluster, Collection};
use hodei_k8s_core::{admission::Review, object::names::ADMISSION, text::quoted};
use serde_json::json;

use super::{Finding, Level};

const APPLY: &str = "apply what `hodei-k8s admission manifests` prints, or upgrade the chart";

/// The API server's words for a call that failed, and what they mean.
fn diagnosis(said: &str) -> &'static str {
    let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    match () {
        () if says(&["certificate required", "bad certificate", "unknown certificate authority"]) => {
            "the webhook doesn't accept the API server's client certificate: check --admission-client-ca"
        }
        () if says(&["x509", "root certificates"]) => {
            "the API server doesn't trust the webhook's certificate: check its authority, its names and its dates"
        }
        () if says(&["could not find the requested resource"]) => {
            "the URL's path or its secret is wrong: use the port of --admission-listen, and the same --admission-secret"
        }
        () => "the API server can't reach the webhook's URL: check that it is right, and that `serve` runs",
    }
}

/// `label` is the namespace's, unless that can't be read.
async fn probe(
    cluster: &Cluster,
    provider: &ProviderId,
    namespace: &Name,
    label: Option<&str>,
) -> Result<String, String> {
    let pod = json!({
        "metadata": {"generateName": "hodei-doctor-", "annotations": {(Review::PROBE): "true"}},
        "spec": {"containers": [{"name": "probe", "image": "probe"}]},
    });
    let refusal = cluster.dry_run(&Collection::core("pods", namespace), &pod).await.err();
    let (kind, said) =
        (refusal.as_ref().map(|it| it.kind()), refusal.map(|it| it.to_string()).unwrap_or_default());
    match (
        said.split_once(Review::PROBE_ANSWER).and_then(|(_, rest)| rest.trim().split_once(" under ")),
        label,
    ) {
        (Some((id, mode)), _) if id == provider.as_str() => Ok(format!("the webhook answers, under {mode}")),
        (Some((id, _)), _) => Err(format!(
            "the webhook of provider {id} answers for it: give each provider a --namespace-label"
        )),
        _ if said.contains("failed calling webhook") => Err(format!("{}; {said}", diagnosis(&said))),
        _ if matches!(
            kind,
            Some(ClusterErrorKind::Rbac | ClusterErrorKind::Namespace | ClusterErrorKind::ServiceAccount)
        ) =>
        {
            Err(said)
        }
        (_, Some("audit")) => Err(format!(
            "no webhook answered, and under audit the API server doesn't say why: check the URL and the certificate, and {APPLY}"
        )),
        (_, Some(_)) => Err(format!("it has the label, and no webhook configuration selects it: {APPLY}")),
        (_, None) => Err(format!("no webhook answered: give it the label {ADMISSION}, and {APPLY}")),
    }
}

pub(super) async fn examine(
    cluster: &Cluster,
    provider: &ProviderId,
    namespaces: &BTreeSet<Name>,
) -> Vec<Finding> {
    let (mut findings, mut unlabelled) = (Vec::new(), Vec::new());
    for namespace in namespaces {
        let found =
            cluster.get(&Collection::new("v1", "namespaces", None), namespace.as_str()).await.ok().flatten();
        let result = match found.as_ref().map(|found| found["metadata"]["labels"][ADMISSION].as_str()) {
            Some(None) => {
                unlabelled.push(findings.len());
                Err(format!(
                    "it lacks the label, so other tools' pods aren't checked: run `kubectl label namespace {namespace} {ADMISSION}=audit`"
                ))
            }
            Some(Some(value)) if AdmissionMode::named(value).is_none() => {
                Err(format!("its label {ADMISSION} is {}: use enforce or audit", quoted(value)))
            }
            label => probe(cluster, provider, namespace, label.flatten()).await,
        };
        findings.push(Finding::new(format!("admission in namespace {namespace}"), result));
    }
    // Some namespaces may well be left out, but not all of them.
    if unlabelled.len() < findings.len() {
        unlabelled.into_iter().for_each(|at| findings[at].result = Level::Warning);
    }
    findings
}
