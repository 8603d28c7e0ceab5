//! From a request to its operation, and back. One table gives both the routes and their OpenAPI document.

mod bodies;
mod document;
mod payload;
mod probes;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{RawPathParams, Request, rejection::RawPathParamsRejection},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::map_response,
    response::Response,
    routing::{MethodFilter, on},
};
use futures::{FutureExt, future::BoxFuture};
use hodei_k8s::{InvalidValue, KubernetesProvider, Name, TenantProvider, WorkerHandle, WorkerId};
use http_body_util::BodyExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

pub(crate) use self::bodies::Bodies;
pub use self::document::openapi;
use self::payload::Recipient;
pub(crate) use self::payload::{Input, Json, Lines, NoQuery, Output};
use crate::{Service, access::Right, operations, problem::Problem};

const PREFIX: &str = "/v1/tenants/{tenant}";

pub(crate) type Reply<T> = Result<T, Problem>;

/// A request that has been let in, for one tenant.
pub(crate) struct Call {
    pub provider: KubernetesProvider,
    pub tenant: TenantProvider,
    pub closing: CancellationToken,
    parameters: HashMap<String, String>,
}

impl Call {
    pub fn parameter<T: std::str::FromStr<Err: ToString>>(&self, name: &str) -> Reply<T> {
        self.parameters.get(name).map_or("", String::as_str).parse().map_err(Problem::malformed)
    }

    /// The id in the path.
    pub fn id(&self) -> Reply<WorkerId> {
        self.parameter("id")
    }

    /// The worker in the path. Another tenant's is answered as an unknown one is.
    pub async fn handle(&self) -> Reply<WorkerHandle> {
        Ok(self.tenant.handle(self.id()?).await?)
    }
}

type Handler = Box<dyn Fn(Call, Request, Arc<Bodies>) -> BoxFuture<'static, Reply<Response>> + Send + Sync>;

pub(crate) struct Operation {
    id: &'static str,
    method: Method,
    path: String,
    /// The verb, and the tenant's subresource.
    right: (&'static str, &'static str),
    summary: &'static str,
    describe: fn(&mut document::Schemas) -> serde_json::Value,
    handler: Handler,
}

impl Operation {
    pub fn new<Query, In, Out, F>(
        id: &'static str,
        (method, path): (Method, &str),
        right: (&'static str, &'static str),
        summary: &'static str,
        handler: fn(Call, Query, In) -> F,
    ) -> Self
    where
        Query: DeserializeOwned + JsonSchema + Send + 'static,
        In: Input + Send + 'static,
        Out: Output,
        F: Future<Output = Reply<Out>> + Send + 'static,
    {
        let may_refuse = method == Method::GET || path == "/render";
        let handler = move |call: Call, request: Request, bodies: Arc<Bodies>| {
            async move {
                let query = serde_urlencoded::from_str(request.uri().query().unwrap_or_default());
                let query = query.map_err(|why| {
                    Problem::malformed(format!(
                        "the query: {}",
                        hodei_k8s_core::text::message(&why.to_string())
                    ))
                })?;
                let input = bodies::input(request, &bodies, &call.tenant).await?;
                let to = Recipient { tenant: call.tenant.clone(), closing: call.closing.clone(), may_refuse };
                handler(call, query, input).await?.respond(to)
            }
            .boxed()
        };
        let describe = document::describe::<Query, In, Out>;
        Self {
            id,
            method,
            path: format!("{PREFIX}{path}"),
            right,
            summary,
            describe,
            handler: Box::new(handler),
        }
    }

    async fn answer(
        &self,
        service: &Service,
        parameters: RawPathParams,
        request: Request,
    ) -> Reply<Response> {
        let parameters: HashMap<_, _> =
            parameters.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let tenant: Result<Name, InvalidValue> = parameters.get("tenant").map_or("", String::as_str).parse();
        let tenant = tenant.map_err(Problem::malformed)?;
        let right = Right::Tenant(&tenant, self.right.0, self.right.1);
        let permit = match service.gate.admit(request.headers(), right).await {
            Err(problem) if problem.is_retryable() => {
                return Err(service.bodies.refuse(request, problem).await);
            }
            permit => permit?,
        };
        let tenant = service.provider.tenant(&tenant);
        let call =
            Call { provider: service.provider.clone(), tenant, closing: service.closing.clone(), parameters };
        let response = (self.handler)(call, request, service.bodies.clone()).await?;
        // A stream stays open for as long as its body.
        Ok(response.map(|body| axum::body::Body::new(body.map_err(move |error| (error, &permit).0))))
    }
}

/// What a connection gets once there is no room for more: the probes, and a refusal of all else.
pub(crate) fn spare_router(service: &Arc<Service>) -> Router {
    let why = "the service has no room for more connections: close some, or raise its limit on open files";
    probes::liveness(service).fallback(async move || Problem::overloaded(why))
}

pub(crate) fn router(service: &Arc<Service>) -> Router {
    let mut router = probes::router(service);
    for operation in operations::all().into_iter().map(Arc::new) {
        let Ok(method) = MethodFilter::try_from(operation.method.clone()) else { continue };
        let (path, service) = (operation.path.clone(), service.clone());
        let answer = move |parameters: Result<RawPathParams, RawPathParamsRejection>, request| async move {
            operation.answer(&service, parameters.map_err(Problem::malformed)?, request).await
        };
        router = router.route(&path, on(method, answer));
    }
    let no_route =
        |status| move || async move { Problem::new(status, "NoRoute", "/openapi.json lists the routes") };
    let leaving = service.leaving.clone();
    let part = move |mut response: Response| {
        // The caller's next request then finds another replica.
        if leaving.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        async { response }
    };
    router
        .fallback(no_route(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(no_route(StatusCode::METHOD_NOT_ALLOWED))
        .layer(map_response(part))
}
