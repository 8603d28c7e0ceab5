//! The OpenAPI document, from the table of operations and their types.

use hodei_k8s::{HealthStatus, Name, ProviderId, WorkerId};
use hodei_k8s_core::object::{fields, items};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{Handler, Json, NoQuery, Operation, Output, Receive};
use crate::problem::{self, Problem};

/// How a provider is doing.
#[derive(serde::Serialize, JsonSchema)]
pub(crate) struct Status {
    /// Its id.
    #[schemars(with = "String")]
    pub provider: ProviderId,
    /// Whether this replica leads.
    pub leader: bool,
    pub health: HealthStatus,
}

/// What is optional to a caller is always there in a reply, so each direction has its own.
pub(super) struct Schemas {
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

pub(super) fn describe<Query: JsonSchema, In: Receive, Out: Output>(schemas: &mut Schemas) -> Value {
    let query = Query::json_schema(&mut schemas.requests).to_value();
    let parameter = |(name, schema): (&String, &Value)| {
        let is_required = items(&query["required"]).any(|required| required == name);
        json!({"name": name, "in": "query", "required": is_required, "schema": schema})
    };
    let mut operation = json!({
        "parameters": fields(&query["properties"]).map(parameter).collect::<Vec<_>>(),
        "responses": Out::describe(&mut schemas.replies),
    });
    let problem = json!({"schema": schemas.replies.subschema_for::<Problem>()});
    operation["responses"]["default"] =
        json!({"description": "Why it failed.", "content": {problem::MEDIA_TYPE: problem}});
    In::describe(&mut schemas.requests).into_iter().for_each(|body| operation["requestBody"] = body);
    operation
}

/// The service's OpenAPI 3.1 document.
pub(crate) fn openapi(operations: Vec<Operation>) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = Schemas { requests: settings.clone().into(), replies: settings.for_serialize().into() };
    let mut paths = json!({});
    for operation in operations {
        let (mut described, (verb, part)) = ((operation.describe)(&mut schemas), operation.right);
        (described["operationId"], described["summary"]) = (operation.id.into(), operation.summary.into());
        let how = if let Handler::Overview(_) = operation.handler {
            "shows the tenants for which the caller has"
        } else {
            "needs"
        };
        described["description"] = format!("It {how} `{verb}` on `tenants/{part}`.").into();
        let names = operation.path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name| {
            let schema = match name {
                "id" => schemas.requests.subschema_for::<WorkerId>(),
                _ => schemas.requests.subschema_for::<Name>(),
            };
            json!({"name": name, "in": "path", "required": true, "schema": schema})
        };
        paths[&operation.path]["parameters"] = names.map(parameter).collect();
        paths[&operation.path][operation.method.as_str().to_lowercase()] = described;
    }
    let mut status = describe::<NoQuery, (), Json<Status>>(&mut schemas);
    (status["operationId"], status["summary"]) = ("getStatus".into(), "The provider's health.".into());
    status["description"] = "It needs `get` on the non-resource URL `/v1/status`.".into();
    paths["/v1/status"] = json!({"parameters": [], "get": status});
    let mut definitions = schemas.requests.take_definitions(true);
    definitions.extend(schemas.replies.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "hodei-k8s", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "security": [{"kubernetesToken": []}],
        "components": {"schemas": definitions, "securitySchemes": {"kubernetesToken": {"type": "http", "scheme": "bearer"}}},
    })
}
