//! Errors, as `application/problem+json`.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use hodei_k8s::{ClusterErrorKind as Cluster, ProviderError};
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request failed.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Problem {
    /// The HTTP status.
    status: u16,
    /// That status in words.
    title: &'static str,
    /// What went wrong, and what to do.
    pub detail: String,
    /// The library's kind of error, such as `OverQuota`; or `Unauthenticated`, `Forbidden` or `NoRoute`.
    pub kind: &'static str,
    /// Why a Kubernetes call failed, if the kind is `Cluster`.
    cluster_kind: Option<String>,
    /// Whether the same request may well succeed later, or on another replica.
    retryable: bool,
    #[serde(skip)]
    retry_after: u64,
}

impl Problem {
    pub fn new(status: StatusCode, kind: &'static str, detail: impl Into<String>) -> Self {
        Self {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default(),
            detail: detail.into(),
            kind,
            cluster_kind: None,
            retryable: matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE),
            retry_after: 1,
        }
    }

    pub fn is_retryable(&self) -> bool {
        self.retryable
    }

    pub fn is_malformed(&self) -> bool {
        self.status == StatusCode::BAD_REQUEST
    }

    pub fn malformed(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "InvalidRequest", detail.to_string())
    }

    pub fn overloaded(detail: impl Into<String>) -> Self {
        ProviderError::Overloaded(detail.into()).into()
    }
}

impl From<ProviderError> for Problem {
    fn from(error: ProviderError) -> Self {
        use ProviderError as E;
        let status = match &error {
            E::InvalidRequest(_) | E::Rejected { .. } | E::Violations(_) => StatusCode::UNPROCESSABLE_ENTITY,
            E::UnknownTenant(_) | E::UnknownPool(_) | E::NotFound(_) => StatusCode::NOT_FOUND,
            E::Conflict(_) => StatusCode::CONFLICT,
            E::TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
            E::InvalidConfig(_) | E::PluginFailed { .. } => StatusCode::FAILED_DEPENDENCY,
            E::Deferred { .. } | E::OverQuota(_) | E::Overloaded(_) => StatusCode::TOO_MANY_REQUESTS,
            E::Cluster(error) => match error.kind() {
                Cluster::Invalid | Cluster::LimitRange | Cluster::PodSecurity | Cluster::Webhook => {
                    StatusCode::UNPROCESSABLE_ENTITY
                }
                Cluster::Quota => StatusCode::TOO_MANY_REQUESTS,
                kind if kind.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::BAD_GATEWAY,
            },
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut problem = Self::new(status, error.kind(), error.to_string());
        match error {
            E::Cluster(error) => problem.cluster_kind = Some(format!("{:?}", error.kind())),
            E::Deferred { retry_after, .. } | E::PluginUnavailable { retry_after, .. } => {
                problem.retry_after = retry_after.as_secs().max(1)
            }
            // The library's words name other tenants.
            E::UnknownTenant(_) => {
                problem.detail = "the tenant doesn't exist, or is in doubt: ask the operator".into()
            }
            _ => {}
        }
        problem
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        let retry = self.retryable.then(|| [(header::RETRY_AFTER, self.retry_after.to_string())]);
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let body = serde_json::json!(self).to_string();
        (status, retry, challenge, [(header::CONTENT_TYPE, MEDIA_TYPE)], body).into_response()
    }
}
