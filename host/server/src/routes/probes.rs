//! The routes that are about the process. Those that name tenants need a right.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use hodei_k8s::WorkerProvider;
use serde_json::json;

use super::Service;
use crate::{
    api::{Reply, Status},
    openapi,
    problem::Problem,
};

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

pub(super) fn liveness(service: &Arc<Service>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(service.clone())
}

pub(super) fn router(service: &Arc<Service>) -> Router {
    let document = axum::body::Bytes::from(openapi().to_string());
    Router::new()
        .route("/metrics", get(metrics))
        .route("/v1/status", get(status))
        .route("/openapi.json", get(move || async move { (JSON, document) }))
        .with_state(service.clone())
        .merge(liveness(service))
}

async fn readiness(State(service): State<Arc<Service>>) -> Reply<&'static str> {
    let why = if service.leaving.is_cancelled() {
        "it is shutting down"
    } else if service.provider.is_ready() {
        return Ok("ok\n");
    } else {
        "it gets no updates from the cluster"
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "NotReady", why))
}

async fn metrics(State(service): State<Arc<Service>>, headers: HeaderMap) -> Reply<impl IntoResponse> {
    let (caller, _open) = service.authorizer.admit(&headers, None).await?;
    service.authorizer.require_for_path(&caller, "/metrics").await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], service.provider.metrics()))
}

async fn status(State(service): State<Arc<Service>>, headers: HeaderMap) -> Reply<impl IntoResponse> {
    let ((caller, _open), provider) = (service.authorizer.admit(&headers, None).await?, &service.provider);
    service.authorizer.require_for_path(&caller, "/v1/status").await?;
    let health = provider.health_check().await?;
    Ok((
        JSON,
        json!(Status { provider: provider.provider_id().clone(), leader: provider.is_leader(), health })
            .to_string(),
    ))
}
