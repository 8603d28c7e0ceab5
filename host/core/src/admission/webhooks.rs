//! The configurations that have the API server call the webhook. The chart has a copy, which a test compares.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{AdmissionMode, Secrets};
use crate::{
    config::{Configuration, PROVIDER_RIGHT},
    object::names,
    yaml::{self, ReadError},
};

const TIMEOUT_SECONDS: u32 = 10;

/// An image, a size or the list of ephemeral containers changes. That is checked whoever does it.
const CONTAINERS_CHANGE: &str = "['containers', 'initContainers', 'ephemeralContainers', 'resources'].exists(f, \
    f in object.spec && !(f in oldObject.spec && object.spec[f] == oldObject.spec[f]))";
const TOLERATIONS_CHANGE: &str = "has(object.spec.tolerations) && \
    !(has(oldObject.spec.tolerations) && object.spec.tolerations == oldObject.spec.tolerations)";
const MARKS_CHANGE: &str = "[[object.metadata, oldObject.metadata], [oldObject.metadata, object.metadata]].exists(p, \
    ['labels', 'annotations'].exists(m, m in p[0] && p[0][m].exists(k, k.contains('hodei.io/') && \
    !(m in p[1] && k in p[1][m] && p[1][m][k] == p[0][m][k]))))";

/// Where the webhook is, and which namespaces it serves.
pub struct Webhooks<'a> {
    /// Its `https://` URL, with no secret.
    pub url: &'a str,
    /// The PEM certificates that its own is signed by.
    pub authority: &'a str,
    /// What its path begins with.
    pub secrets: &'a Secrets,
    /// Labels that a namespace must also have, where several providers share a cluster.
    pub namespace_labels: &'a BTreeMap<String, String>,
}

impl Webhooks<'_> {
    /// The certificates in a PEM file. A key beside them is left out.
    pub fn read_authority(bytes: &[u8]) -> Result<String, ReadError> {
        let mut blocks = pem::parse_many(yaml::text(bytes)?.as_bytes()).unwrap_or_default();
        blocks.retain(|block| block.tag() == "CERTIFICATE");
        if blocks.is_empty() {
            return Err(ReadError::new(None, "the file has no PEM certificate: give that of the authority"));
        }
        Ok(pem::encode_many(&blocks))
    }

    /// The MutatingWebhookConfiguration for new pods, and the ValidatingWebhookConfiguration for later changes.
    pub fn configurations(&self, config: &Configuration) -> [Value; 2] {
        let configuration = |(kind, matches): (&str, Vec<(&str, Value)>)| {
            let in_each_mode = |(prefix, fields): &(&str, Value)| {
                AdmissionMode::ALL.map(|mode| self.webhook(config, (prefix, mode), fields.clone()))
            };
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": format!("{kind}WebhookConfiguration"),
                // Webhooks are called in the order of these names.
                "metadata": {"name": format!("00-hodei-k8s.{}.{}", config.provider.namespace, config.id)},
                "webhooks": matches.iter().flat_map(in_each_mode).collect::<Value>(),
            })
        };
        Self::matches().map(configuration)
    }

    /// For each kind of configuration, how its webhooks' names begin and which requests they get. No installation changes these.
    pub fn matches() -> [(&'static str, Vec<(&'static str, Value)>); 2] {
        let [group, resource, verb] = PROVIDER_RIGHT;
        let is_provider = format!(
            "authorizer.group('{group}').resource('{resource}').namespace(request.namespace).check('{verb}').allowed()"
        );
        let is_gated = |pod| {
            format!(
                "(has({pod}.spec.schedulingGates) && {pod}.spec.schedulingGates.exists(g, g.name == '{}'))",
                names::QUEUE_GATE
            )
        };
        // No other change needs the webhook, so a pod can be finished and removed while it is down.
        let is_checked = format!(
            "{CONTAINERS_CHANGE} || (({} && !{} || {TOLERATIONS_CHANGE} || {MARKS_CHANGE}) && !{is_provider})",
            is_gated("oldObject"),
            is_gated("object"),
        );
        let rules = |operation: &str, resources: &[&str]| json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": resources}]);
        let only_if = |expression: String| json!([{"name": "concerns-hodei", "expression": expression}]);
        let new_pods = |managed: &str| {
            json!({
                "rules": rules("CREATE", &["pods"]),
                // A pod reserves its place in a queue that has few left.
                "sideEffects": "NoneOnDryRun",
                "objectSelector": {"matchExpressions": [{"key": names::MANAGED, "operator": managed}]},
            })
        };
        // For a condition the API server converts the whole pod, and again after a patch. So ordinary pods meet none.
        let (ordinary, mut forged) = (new_pods("DoesNotExist"), new_pods("Exists"));
        forged["matchConditions"] = only_if(format!("!{is_provider}"));
        let changes = json!({
            "rules": rules("UPDATE", &["pods", "pods/ephemeralcontainers", "pods/resize"]),
            // A resize reserves quota.
            "sideEffects": "NoneOnDryRun",
            "matchConditions": only_if(is_checked),
        });
        [("Mutating", vec![("", ordinary), ("managed.", forged)]), ("Validating", vec![("", changes)])]
    }

    fn webhook(
        &self,
        config: &Configuration,
        (prefix, mode): (&str, AdmissionMode),
        mut webhook: Value,
    ) -> Value {
        let mut labels = json!(self.namespace_labels);
        labels[names::ADMISSION] = mode.to_string().into();
        let spared = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", config.provider.control_namespace]});
        let own = json!({
            "name": format!("{prefix}{mode}.k8s.hodei.io"),
            "admissionReviewVersions": ["v1"],
            "failurePolicy": if mode == AdmissionMode::Enforce { "Fail" } else { "Ignore" },
            "timeoutSeconds": TIMEOUT_SECONDS,
            "clientConfig": {
                "url": format!("{}/{}/{mode}", self.url.trim_end_matches('/'), self.secrets.step()),
                "caBundle": BASE64_STANDARD.encode(self.authority),
            },
            "namespaceSelector": {"matchLabels": labels, "matchExpressions": [spared]},
        });
        json_patch::merge(&mut webhook, &own);
        webhook
    }
}
