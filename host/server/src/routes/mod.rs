//! Routes each request to its operation, once its caller has been let in.

mod page;
mod probes;
pub(crate) mod webhook;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{RawPathParams, Request, rejection::RawPathParamsRejection},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::map_response,
    response::Response,
    routing::{MethodFilter, on},
};
use hodei_k8s::{InvalidValue, KubernetesProvider, Name};
use http_body_util::BodyExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use crate::{
    access::{Authorizer, Caller},
    api::{Bodies, Call, Handler, Operation, Reply, Viewer},
    operations,
    problem::Problem,
};

/// What every request can reach.
pub(crate) struct Service {
    pub provider: KubernetesProvider,
    pub authorizer: Arc<Authorizer>,
    pub bodies: Arc<Bodies>,
    /// Cancelled when callers should turn to another replica.
    pub leaving: CancellationToken,
    /// Cancelled when no more requests are taken.
    pub closing: CancellationToken,
}

async fn answer(
    operation: &Operation,
    service: &Service,
    parameters: RawPathParams,
    request: Request,
) -> Reply<Response> {
    let (handler, right) = match &operation.handler {
        Handler::OneTenant(handler) => (handler, operation.right),
        Handler::Overview(handler) => {
            let (caller, _open) = service.authorizer.admit(request.headers(), None).await?;
            let (provider, authorizer) = (service.provider.clone(), service.authorizer.clone());
            return handler(Viewer { provider, authorizer, caller }, request).await;
        }
    };
    let parameters: HashMap<_, _> =
        parameters.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let tenant: Result<Name, InvalidValue> = parameters.get("tenant").map_or("", String::as_str).parse();
    let tenant = tenant.map_err(Problem::malformed)?;
    let (provider, caller, permit) = match let_in(service, request.headers(), &tenant, right).await {
        Err(problem) if problem.is_retryable() => return Err(service.bodies.refuse(request, problem).await),
        admitted => admitted?,
    };
    let (tenant, closing, authorizer) =
        (provider.tenant(&tenant), service.closing.clone(), service.authorizer.clone());
    let call = Call { tenant: tenant.clone(), provider, authorizer, caller, closing, parameters };
    let response = handler(call, request, service.bodies.clone()).await.inspect_err(|problem| {
        // The library logs those that reach it. This one's message may quote the body.
        if problem.is_malformed() && operation.is_audited() {
            tenant.log_refusal(problem.kind, &format!("{}: the request is malformed", operation.id));
        }
    })?;
    // A stream stays open for as long as its body.
    Ok(response.map(|body| axum::body::Body::new(body.map_err(move |error| (error, &permit).0))))
}

/// The provider, acting for a caller who has the `right`.
async fn let_in(
    service: &Service,
    headers: &HeaderMap,
    tenant: &Name,
    right: (&'static str, &'static str),
) -> Reply<(KubernetesProvider, Caller, OwnedSemaphorePermit)> {
    let (caller, permit) = service.authorizer.admit(headers, Some(tenant)).await?;
    let provider =
        caller.name().map_or_else(|| service.provider.clone(), |name| service.provider.on_behalf_of(name));
    let allowed = service.authorizer.require_for_tenant(&caller, &provider, tenant, right).await;
    if let Err(problem) = &allowed
        && !problem.is_retryable()
        && !matches!(right.0, "get" | "list" | "watch")
    {
        provider.tenant(tenant).log_refusal(problem.kind, &problem.detail);
    }
    allowed.map(|()| (provider, caller, permit))
}

/// What a connection gets once there is no room for more: the probes, and a refusal of all else.
pub(crate) fn spare_router(service: &Arc<Service>) -> Router {
    let why = "the service has no room for more connections: close some, or raise its limit on open files";
    probes::liveness(service).fallback(async move || Problem::overloaded(why))
}

pub(crate) fn router(service: &Arc<Service>) -> Router {
    let mut router = probes::router(service).merge(page::router());
    for operation in operations::all().into_iter().map(Arc::new) {
        let Ok(method) = MethodFilter::try_from(operation.method.clone()) else { continue };
        let (path, service) = (operation.path.clone(), service.clone());
        let answer = move |parameters: Result<RawPathParams, RawPathParamsRejection>, request| async move {
            answer(&operation, &service, parameters.map_err(Problem::malformed)?, request).await
        };
        router = router.route(&path, on(method, answer));
    }
    let no_route =
        |status| move || async move { Problem::new(status, "NoRoute", "/openapi.json lists the routes") };
    let router = router.fallback(no_route(StatusCode::NOT_FOUND));
    leave_when_asked(service, router.method_not_allowed_fallback(no_route(StatusCode::METHOD_NOT_ALLOWED)))
}

fn leave_when_asked(service: &Service, router: Router) -> Router {
    let leaving = service.leaving.clone();
    let part = move |mut response: Response| {
        // The caller's next request then finds another replica.
        if leaving.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        async { response }
    };
    router.layer(map_response(part))
}
