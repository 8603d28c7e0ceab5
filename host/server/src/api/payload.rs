//! The types of requests' and replies' bodies.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream::BoxStream};
use hodei_k8s::{MemoryHold, ProviderError, TenantProvider};
use hodei_k8s_core::{text, yaml};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Reply;
use crate::problem::Problem;

pub(super) const JSON: &str = "application/json";
const LINES: &str = "application/x-ndjson";
/// A body of up to this many bytes is too quick to parse, and too small, to be worth a turn or a count.
pub(super) const SMALL: usize = 8 << 10;
/// After this a stream's caller has to show its rights again.
const STREAM_TIME: Duration = Duration::from_hours(1);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoQuery {}

pub(crate) struct Json<T>(pub T);

/// One JSON value a line.
pub(crate) struct Lines<T>(pub BoxStream<'static, Result<T, ProviderError>>);

/// Counts a reply against the tenant's memory until its caller has read it.
fn held_reply(json: Vec<u8>, tenant: &TenantProvider, may_refuse: bool) -> Reply<Bytes> {
    struct Held(Vec<u8>, #[expect(dead_code, reason = "it is held")] Option<MemoryHold>);
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let hold = match (json.len() > SMALL).then(|| tenant.hold(json.capacity())).transpose() {
        Err(error) if may_refuse && error.is_retryable() => return Err(error.into()),
        hold => hold.unwrap_or_default(),
    };
    Ok(Bytes::from_owner(Held(json, hold)))
}

pub(crate) trait Input: Sized {
    fn read(body: &[u8]) -> Reply<Self>;

    /// As OpenAPI's request body.
    fn describe(schemas: &mut SchemaGenerator) -> Option<Value>;
}

impl Input for () {
    fn read(_: &[u8]) -> Reply<Self> {
        Ok(())
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        None
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Json<T> {
    fn read(body: &[u8]) -> Reply<Self> {
        serde_json::from_slice(body).map(Self).map_err(|_| Problem::malformed(why_invalid::<T>(body)))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Some(json!({"required": true, "content": {JSON: {"schema": schemas.subschema_for::<T>()}}}))
    }
}

/// serde_json's own messages quote values, which may be secrets.
fn why_invalid<T: DeserializeOwned>(body: &[u8]) -> String {
    let place = |error: &serde_json::Error| format!("line {}, column {}", error.line(), error.column());
    // This comes first, so that YAML's aliases can't make a small body large.
    if let Err(error) = serde_json::from_slice::<IgnoredAny>(body) {
        return format!("{}: the body isn't JSON", place(&error));
    }
    // The reader of files has the best hints, but takes a number where text is meant.
    yaml::read::<T>(body).err().map(|error| error.to_string()).unwrap_or_else(|| {
        let error =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body)).err();
        let place =
            error.map(|it| format!("{}: {}: ", place(it.inner()), text::message(&it.path().to_string())));
        format!("{}a value has the wrong type", place.unwrap_or_default())
    })
}

/// Whom a reply is for.
pub(crate) struct Recipient {
    pub tenant: TenantProvider,
    pub closing: CancellationToken,
    /// The call has changed nothing, so its reply can be refused for its size.
    pub may_refuse: bool,
}

pub(crate) trait Output {
    fn respond(self, to: Recipient) -> Reply<Response>;

    /// As OpenAPI's responses.
    fn describe(schemas: &mut SchemaGenerator) -> Value;
}

impl Output for () {
    fn respond(self, _: Recipient) -> Reply<Response> {
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"204": {"description": "It is done."}})
    }
}

impl<T: Serialize + JsonSchema> Output for Json<T> {
    fn respond(self, to: Recipient) -> Reply<Response> {
        let body = held_reply(serde_json::to_vec(&self.0).unwrap_or_default(), &to.tenant, to.may_refuse)?;
        Ok(([(header::CONTENT_TYPE, JSON)], body).into_response())
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({"200": {"description": "The result.", "content": {JSON: {"schema": schemas.subschema_for::<T>()}}}})
    }
}

impl<T: Serialize + JsonSchema + 'static> Output for Lines<T> {
    fn respond(self, Recipient { closing, .. }: Recipient) -> Reply<Response> {
        let line = |item: Result<T, ProviderError>| {
            let value =
                item.map_or_else(|error| json!({"problem": Problem::from(error)}), |item| json!(item));
            Ok::<_, Infallible>(format!("{value}\n"))
        };
        // A reader must be able to tell a stream that was cut from a log that has ended.
        let lines =
            futures::stream::unfold(Some((self.0, tokio::time::Instant::now() + STREAM_TIME)), move |open| {
                let closing = closing.clone();
                async move {
                    let (mut items, end) = open?;
                    let next = closing.run_until_cancelled(tokio::time::timeout_at(end, items.next())).await;
                    let item = match next {
                        Some(Ok(item)) if tokio::time::Instant::now() < end => item?,
                        Some(_) => Err(ProviderError::Overloaded("a stream lasts an hour: ask again".into())),
                        None => Err(ProviderError::ShutDown),
                    };
                    let rest = item.is_ok().then_some((items, end));
                    Some((line(item), rest))
                }
            });
        Ok(([(header::CONTENT_TYPE, LINES)], Body::from_stream(lines)).into_response())
    }

    fn describe(schemas: &mut SchemaGenerator) -> Value {
        let content = json!({LINES: {"x-itemSchema": schemas.subschema_for::<T>()}});
        json!({"200": {"description": "One JSON value a line. If the stream is cut, the last is {\"problem\": …}.", "content": content}})
    }
}
