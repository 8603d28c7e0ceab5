//! Tells the API server's refusals apart. For most of them only the message does.

use std::{collections::HashMap, time::Duration};

use hodei_k8s_core::{
    text,
    value::{PluginId, Quantity},
};

const CHANGE_RESOURCES: &str = "change the worker's resources";

/// Why a Kubernetes call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ClusterErrorKind {
    /// The kubeconfig is missing or can't be used.
    Kubeconfig,
    /// The API server couldn't be reached, or didn't answer in time.
    Unreachable,
    /// The API server asked for fewer requests.
    Throttled,
    /// The API server, or something that it calls, failed.
    Server,
    /// The credentials weren't accepted.
    Unauthorized,
    /// The provider's role lacks a verb.
    Rbac,
    /// A ResourceQuota is used up.
    Quota,
    /// A LimitRange refused the pod, or a ResourceQuota needs it to state its resources or could never hold it.
    LimitRange,
    /// The namespace's Pod Security level refused the pod.
    PodSecurity,
    /// The namespace doesn't exist, or is being deleted.
    Namespace,
    /// The workers' service account doesn't exist.
    ServiceAccount,
    /// An admission webhook or policy refused the request.
    Webhook,
    /// The request isn't valid.
    Invalid,
    /// The object doesn't exist.
    NotFound,
    /// An object of that name exists.
    AlreadyExists,
    /// The object changed meanwhile.
    Conflict,
    /// A list or watch fell too far behind.
    Expired,
    /// A command in a worker couldn't start, or its connection was cut. It may have run, so it isn't simply retryable.
    Interrupted,
}

impl ClusterErrorKind {
    /// Whether the failure may pass with time.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Unreachable
                | Self::Throttled
                | Self::Server
                | Self::Quota
                | Self::ServiceAccount
                | Self::Conflict
                | Self::Expired
        )
    }

    fn of(code: u16, reason: &str, message: &str) -> Self {
        let says = |words: &str| message.contains(words);
        match code {
            429 => Self::Throttled,
            _ if says("admission webhook") && says("denied the request") => Self::Webhook,
            _ if says("ValidatingAdmissionPolicy") && says("denied request") => Self::Webhook,
            401 => Self::Unauthorized,
            403 if says("\" cannot ") && says(" resource \"") => Self::Rbac,
            403 if says("violates PodSecurity") => Self::PodSecurity,
            403 if says("exceeded quota") && can_never_fit(message) => Self::LimitRange,
            403 if says("exceeded quota") || says("status unknown for quota") => Self::Quota,
            403 if says("failed quota") || says(" usage per ") || says("limit to request ratio") => {
                Self::LimitRange
            }
            403 if says("because it is being terminated") => Self::Namespace,
            403 | 500 if says("error looking up service account") => Self::ServiceAccount,
            404 if message.starts_with("namespaces \"") => Self::Namespace,
            404 => Self::NotFound,
            409 if reason == "AlreadyExists" => Self::AlreadyExists,
            409 => Self::Conflict,
            410 => Self::Expired,
            500 if says("more than one PodDisruptionBudget") => Self::Invalid,
            408 | 500.. => Self::Server,
            _ => Self::Invalid,
        }
    }

    fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::Unauthorized => "renew the credentials",
            Self::Quota => "wait for pods to end, or raise the ResourceQuota",
            Self::LimitRange => CHANGE_RESOURCES,
            Self::PodSecurity => "set the tenant's `limits.podSecurity` to the namespace's level",
            Self::Namespace => "create the namespace, or name another",
            Self::ServiceAccount => "create the service account, or name another in `serviceAccount`",
            _ => return None,
        })
    }
}

/// Whether an exceeded ResourceQuota is asked for more than the whole of it.
fn can_never_fit(message: &str) -> bool {
    let amounts = |lead: &str| {
        let list = message.split_once(lead).and_then(|(_, rest)| rest.split(' ').next()).unwrap_or_default();
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        pairs
            .filter_map(|(name, amount)| Some((name, amount.parse::<Quantity>().ok()?.milli())))
            .collect::<HashMap<_, _>>()
    };
    let limited = amounts(" limited: ");
    // A count of objects says nothing of the pod's size. Set to 0, it is how a namespace is paused.
    let is_size = |name: &str| name != "pods" && !name.starts_with("count/");
    amounts(" requested: ")
        .iter()
        .filter(|(name, _)| is_size(name))
        .any(|(name, amount)| limited.get(name).is_some_and(|whole| amount > whole))
}

/// A failed Kubernetes call.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ClusterError {
    kind: ClusterErrorKind,
    message: String,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) in_doubt: bool,
}

/// If it is about a pod's resources, names the plugins behind those of the `added` containers that it may mean.
#[must_use]
pub fn blame_plugins<'a>(
    mut error: ClusterError,
    added: impl Iterator<Item = (&'a str, &'a PluginId)>,
) -> ClusterError {
    let Some(said) = error.message.strip_suffix(CHANGE_RESOURCES) else { return error };
    // As in "must specify limits.cpu for: a,b; limits.memory for: a".
    let named: Vec<_> = said
        .split(" for: ")
        .skip(1)
        .flat_map(|rest| rest.split(';').next().unwrap_or_default().split(','))
        .collect();
    let meant = added.filter(|(container, _)| named.is_empty() || named.contains(container)).take(10);
    let mut fixes: Vec<_> = meant
        .map(|(name, plugin)| format!("container {} in plugin {plugin}, which added it", text::quoted(name)))
        .collect();
    if !fixes.is_empty() {
        fixes.extend((named.is_empty() || named.contains(&"worker")).then(|| "the worker".to_owned()));
        error.message = format!(
            "{said}set the resources of {}",
            fixes.join(if named.is_empty() { ", or of " } else { ", and of " })
        );
    }
    error
}

impl ClusterError {
    pub(crate) fn new(kind: ClusterErrorKind, message: String) -> Self {
        let in_doubt = matches!(kind, ClusterErrorKind::Unreachable | ClusterErrorKind::Server);
        Self { kind, message, retry_after: None, in_doubt }
    }

    /// Reads a `Status`. `action` is what was tried, such as "create pods in namespace a".
    pub(crate) fn refusal(code: u16, status: &serde_json::Value, action: &str, secrets: &[String]) -> Self {
        let said = status["message"].as_str().map_or_else(|| format!("HTTP {code}"), str::to_owned);
        let kind = ClusterErrorKind::of(code, status["reason"].as_str().unwrap_or_default(), &said);
        let said = text::message(&hodei_k8s_core::admission::without_secret(&scrub(said, secrets)));
        let message = match (kind, kind.advice()) {
            (ClusterErrorKind::Rbac, _) => format!("the provider's role lacks the right to {action}: {said}"),
            (ClusterErrorKind::LimitRange, _) if said.contains("exceeded quota") => {
                format!(
                    "can't {action}: {said}; that is more than the whole ResourceQuota, so raise it or {CHANGE_RESOURCES}"
                )
            }
            (_, Some(advice)) => format!("can't {action}: {said}; {advice}"),
            (_, None) => format!("can't {action}: {said}"),
        };
        Self::new(kind, message)
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ClusterErrorKind {
        self.kind
    }

    /// Whether a write only lost a race with another.
    pub fn is_race(&self) -> bool {
        matches!(
            self.kind,
            ClusterErrorKind::AlreadyExists | ClusterErrorKind::Conflict | ClusterErrorKind::NotFound
        )
    }

    /// Whether the call may have taken effect all the same.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }
}

/// Webhooks may quote the object that they refuse: as it is, as JSON, or with `$` doubled.
fn scrub(message: String, secrets: &[String]) -> String {
    let mut spellings = Vec::new();
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        for form in [secret.clone(), secret.replace('$', "$$")] {
            spellings.push(serde_json::Value::from(form.as_str()).to_string().trim_matches('"').to_owned());
            spellings.push(form);
        }
    }
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    // A NUL can't be part of a secret, so no replacement is itself replaced.
    spellings
        .iter()
        .fold(message, |message, secret| message.replace(secret, "\0"))
        .replace('\0', "[redacted]")
}

/// A failure to renew them comes wrapped as a service's.
pub(crate) fn is_of_credentials(error: &kube::Error) -> bool {
    match error {
        kube::Error::Service(inner) => {
            inner.is::<kube::client::AuthError>() || inner.is::<crate::credential_helper::HelperError>()
        }
        other => matches!(other, kube::Error::Auth(_)),
    }
}

/// A transport error's root cause.
pub(crate) fn describe(error: &kube::Error) -> String {
    // kube's own errors about credentials may quote them.
    let is_ours =
        matches!(error, kube::Error::Service(inner) if inner.is::<crate::credential_helper::HelperError>());
    if is_of_credentials(error) && !is_ours {
        return "the kubeconfig's credentials couldn't be had: `kubectl get pods` shows why".to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    text::message(&causes.last().map(ToString::to_string).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_credential_helpers_words_are_not_repeated_when_it_fails_later() {
        let failure = kube::client::AuthError::AuthExec("s3cret".into());
        assert!(!describe(&kube::Error::Service(Box::new(failure))).contains("s3cret"));
    }

    #[test]
    fn two_disruption_budgets_are_a_refusal() {
        let said = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
        assert!(
            !ClusterError::refusal(500, &serde_json::json!({"message": said}), "evict", &[]).is_in_doubt()
        );
    }

    #[test]
    fn a_webhook_is_told_by_its_words_whatever_code_it_chose() {
        let denial = r#"admission webhook "policy.example" denied the request: exceeded quota"#;
        for code in [400, 403, 500] {
            assert_eq!(ClusterErrorKind::of(code, "", denial), ClusterErrorKind::Webhook);
        }
        let outage = r#"Internal error occurred: failed calling webhook "policy.example": timeout"#;
        assert!(ClusterErrorKind::of(500, "InternalError", outage).is_transient());
    }

    #[test]
    fn a_refusal_never_repeats_a_secret() {
        let status = json!({"message": r#"bad env: t$k"n, "t$$k\"n", red"#});
        let secrets = [r#"t$k"n"#.to_owned(), "red".to_owned(), String::new()];
        let error = ClusterError::refusal(400, &status, "create pods", &secrets);
        assert_eq!(error.to_string(), r#"can't create pods: bad env: [redacted], "[redacted]", [redacted]"#);
    }
}
