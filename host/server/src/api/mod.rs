//! What an operation is: its call, its input and output, and its entry in the OpenAPI document.

mod bodies;
mod document;
mod payload;
mod streamed;

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::Request,
    http::{Method, header},
    response::{IntoResponse, Response},
};
use futures::{FutureExt, future::BoxFuture};
use hodei_k8s::{KubernetesProvider, TenantProvider, View, Worker, WorkerHandle, WorkerId};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::sync::CancellationToken;

pub(crate) use self::bodies::{Bodies, Receive};
pub(crate) use self::document::{Status, openapi};
use self::payload::Recipient;
pub(crate) use self::payload::{Input, Json, Lines, NoQuery, Output};
pub(crate) use self::streamed::Streamed;
use crate::{
    access::{Authorizer, Caller},
    problem::Problem,
};

const PREFIX: &str = "/v1/tenants/{tenant}";

pub(crate) type Reply<T> = Result<T, Problem>;

/// A request that has been let in, for one tenant.
pub(crate) struct Call {
    pub provider: KubernetesProvider,
    pub tenant: TenantProvider,
    pub authorizer: Arc<Authorizer>,
    pub caller: Caller,
    pub closing: CancellationToken,
    pub parameters: HashMap<String, String>,
}

impl Call {
    pub fn parameter<T: std::str::FromStr<Err: ToString>>(&self, name: &str) -> Reply<T> {
        self.parameters.get(name).map_or("", String::as_str).parse().map_err(Problem::malformed)
    }

    pub async fn may_read_logs(&self) -> Reply<bool> {
        self.authorizer.may_read_logs(&self.caller, self.tenant.name()).await
    }

    /// Takes the last lines of their logs from these workers, unless its caller may read logs.
    pub async fn redact(&self, workers: &mut [Worker]) -> Reply<()> {
        if workers.iter().any(|worker| !worker.last_lines.is_empty()) && !self.may_read_logs().await? {
            workers.iter_mut().for_each(|worker| worker.last_lines.clear());
        }
        Ok(())
    }

    /// The worker, as its caller may see it.
    pub async fn worker(&self, id: WorkerId) -> Reply<Worker> {
        let mut worker = self.tenant.worker(id).await?;
        self.redact(std::slice::from_mut(&mut worker)).await?;
        Ok(worker)
    }

    /// The id in the path, or that of the pod which it names.
    pub fn id(&self) -> Reply<WorkerId> {
        self.tenant.resolve(self.parameters.get("id").map_or("", String::as_str)).map_err(Problem::malformed)
    }

    /// The worker in the path. Another tenant's is answered as an unknown one is.
    pub async fn handle(&self) -> Reply<WorkerHandle> {
        Ok(self.tenant.handle(self.id()?).await?)
    }
}

/// A request that is about every tenant that its caller may see.
pub(crate) struct Viewer {
    pub provider: KubernetesProvider,
    pub authorizer: Arc<Authorizer>,
    pub caller: Caller,
}

impl Viewer {
    /// The tenants whose `workers` or `pools` it may list.
    pub async fn view(&self, part: &'static str) -> Reply<View> {
        let tenants = self.authorizer.tenants_with(&self.caller, &self.provider, ("list", part)).await?;
        Ok(self.provider.view(tenants.as_ref()))
    }
}

type Answer = BoxFuture<'static, Reply<Response>>;

pub(crate) enum Handler {
    OneTenant(Box<dyn Fn(Call, Request, Arc<Bodies>) -> Answer + Send + Sync>),
    Overview(Box<dyn Fn(Viewer, Request) -> Answer + Send + Sync>),
}

fn query<Query: DeserializeOwned>(request: &Request) -> Reply<Query> {
    let query = serde_urlencoded::from_str(request.uri().query().unwrap_or_default());
    query.map_err(|why| {
        Problem::malformed(format!("the query: {}", hodei_k8s_core::text::message(&why.to_string())))
    })
}

pub(crate) struct Operation {
    pub id: &'static str,
    pub method: Method,
    pub path: String,
    /// The verb, and the tenant's subresource.
    pub right: (&'static str, &'static str),
    summary: &'static str,
    describe: fn(&mut document::Schemas) -> serde_json::Value,
    pub handler: Handler,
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
        In: Receive,
        Out: Output,
        F: Future<Output = Reply<Out>> + Send + 'static,
    {
        let may_refuse = method == Method::GET || path == "/render";
        let handler = move |call: Call, request: Request, bodies: Arc<Bodies>| {
            async move {
                let query = query(&request)?;
                let input = In::receive(request, &bodies, &call.tenant).await?;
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
            handler: Handler::OneTenant(Box::new(handler)),
        }
    }

    /// Whether the audit log has its calls.
    pub fn is_audited(&self) -> bool {
        matches!(self.id, "createWorker" | "destroyWorker" | "exec" | "claimWorker" | "releaseClaim")
    }

    /// A `GET` across the tenants whose workers the caller may list.
    pub fn overview<Query, Out, F>(
        id: &'static str,
        path: &str,
        summary: &'static str,
        handler: fn(Viewer, Query) -> F,
    ) -> Self
    where
        Query: DeserializeOwned + JsonSchema + Send + 'static,
        Out: Serialize + JsonSchema,
        F: Future<Output = Reply<Out>> + Send + 'static,
    {
        let handler = move |viewer, request: Request| {
            async move {
                let query = query(&request)?;
                let json = serde_json::to_vec(&handler(viewer, query).await?).unwrap_or_default();
                Ok(([(header::CONTENT_TYPE, payload::JSON)], json).into_response())
            }
            .boxed()
        };
        let (describe, handler) =
            (document::describe::<Query, (), Json<Out>>, Handler::Overview(Box::new(handler)));
        Self {
            id,
            method: Method::GET,
            path: path.to_owned(),
            right: ("list", "workers"),
            summary,
            describe,
            handler,
        }
    }
}
