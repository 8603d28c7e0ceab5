use hodei_k8s::{Assessment, Name, Rendered, Secret, Worker, WorkerId, WorkerSpec};
use hodei_k8s_core::{
    admission::read_pod,
    spec::read_request,
    yaml::{self, Node, ReadError},
};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;

use super::{Kept, List, listing, other_tenant, parse_duration};
use crate::{
    api::{Call, Input, Json, NoQuery, Reply},
    problem::Problem,
};

/// A request for a worker, and the tenant that it names, if it does.
pub(super) struct Wanted(WorkerSpec, Option<Name>);

impl Input for Wanted {
    fn read(body: &[u8]) -> Reply<Self> {
        #[derive(Deserialize)]
        struct Named {
            tenant: Option<Name>,
        }
        let Json(spec) = Json::read(body)?;
        Ok(Self(spec, serde_json::from_slice::<Named>(body).ok().and_then(|named| named.tenant)))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<serde_json::Value> {
        Json::<WorkerSpec>::describe(schemas)
    }
}

impl Wanted {
    fn of(mut self, tenant: &Name) -> Reply<WorkerSpec> {
        self.0.tenant = tenant.clone();
        self.1.filter(|named| named != tenant).map_or(Ok(self.0), |named| Err(other_tenant(&named).into()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitQuery {
    /// How long to wait for quota or while a plugin defers, such as `5m`.
    wait: Option<String>,
}

pub(super) async fn create(call: Call, query: WaitQuery, wanted: Wanted) -> Reply<Json<Worker>> {
    let time_limit = parse_duration("wait", query.wait.as_deref())?;
    let spec = wanted.of(call.tenant.name()).inspect_err(|problem| {
        call.tenant.log_refusal(problem.kind, &format!("create: {}", problem.detail))
    })?;
    let worker = call.provider.create_worker_within(&spec, time_limit).await?;
    // The tenant may have been loaded, or have moved, meanwhile.
    let mut worker = call.provider.tenant(call.tenant.name()).worker(worker.worker_id).await?;
    call.redact(std::slice::from_mut(&mut worker)).await?;
    Ok(Json(worker))
}

pub(super) async fn render(call: Call, _: NoQuery, wanted: Wanted) -> Reply<Json<Rendered>> {
    Ok(Json(call.provider.render(&wanted.of(call.tenant.name())?).await?))
}

/// Something to try.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Preview {
    /// A request, a Pod, or an object with a pod template, as YAML or JSON.
    text: String,
}

enum Previewed {
    Request(Box<Wanted>),
    Pod(Value),
}

fn read_previewed(document: &Node) -> Result<Previewed, ReadError> {
    let object: Value = document.read()?;
    if object.get("kind").or(object.get("spec")).is_some() {
        return Ok(Previewed::Pod(read_pod(document)?.1));
    }
    let spec = read_request(document)?;
    let named = object.get("tenant").map(|_| spec.tenant.clone());
    Ok(Previewed::Request(Wanted(spec, named).into()))
}

pub(super) async fn preview(
    call: Call,
    query: NoQuery,
    Json(Preview { text }): Json<Preview>,
) -> Reply<Json<Rendered>> {
    let read = call.tenant.in_turn(move || yaml::read_with(text.as_bytes(), read_previewed)).await?;
    match read.map_err(Problem::malformed)? {
        Previewed::Request(wanted) => render(call, query, *wanted).await,
        Previewed::Pod(pod) => Ok(Json(call.provider.render_pod(pod, Some(call.tenant.name())).await?)),
    }
}

pub(super) async fn assess(call: Call, _: NoQuery, wanted: Wanted) -> Reply<Json<Assessment>> {
    Ok(Json(call.provider.assess(&wanted.of(call.tenant.name())?).await?))
}

pub(super) async fn destroy(call: Call, _: NoQuery, (): ()) -> Reply<()> {
    Ok(call.tenant.destroy(call.id()?).await?)
}

pub(super) async fn remove_disowned(
    call: Call,
    _: NoQuery,
    Json(kept): Json<Kept<WorkerId>>,
) -> Reply<Json<List<WorkerId>>> {
    let stays = kept.into_test();
    listing(&call, call.tenant.remove_disowned(|it| it.pool.is_some() || stays(&it.id, it.created)).await?)
}

pub(super) async fn mark_busy(call: Call, _: NoQuery, (): ()) -> Reply<()> {
    Ok(call.provider.mark_busy(&call.handle().await?).await?)
}

pub(super) async fn mark_idle(call: Call, _: NoQuery, (): ()) -> Reply<()> {
    Ok(call.provider.mark_idle(&call.handle().await?).await?)
}

/// A notice that a node will be gone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Interruption {
    /// How soon, such as `2m`.
    within: String,
    /// Why.
    message: String,
}

pub(super) async fn interrupt(call: Call, _: NoQuery, Json(notice): Json<Interruption>) -> Reply<()> {
    let within = parse_duration("within", Some(&notice.within))?;
    Ok(call.provider.interrupt(&call.handle().await?, within, &notice.message).await?)
}

/// Whether a worker is spared expiration, drift and consolidation.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Protection {
    protected: bool,
}

pub(super) async fn protect(call: Call, _: NoQuery, Json(body): Json<Protection>) -> Reply<()> {
    Ok(call.provider.protect(&call.handle().await?, body.protected).await?)
}

/// A worker's new token.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Token {
    token: Secret,
}

pub(super) async fn replace_token(call: Call, _: NoQuery, Json(body): Json<Token>) -> Reply<()> {
    Ok(call.provider.replace_token(&call.handle().await?, &body.token).await?)
}
