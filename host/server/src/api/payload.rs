//! The bodies of requests and replies.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream::BoxStream};
use hodei_k8s::{MemoryHold, ProviderError, TenantProvider};
use hodei_k8s_core::yaml;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Reply;
use crate::problem::Problem;

const JSON: &str = "application/json";
const LINES: &str = "application/x-ndjson";
/// A body of up to this many bytes is too quick to parse, and too small, to be worth a turn or a count.
const SMALL: usize = 8 << 10;
/// The memory of one key or value while a body is parsed, in bytes.
const PARSED_VALUE: usize = 256;
/// Keeps a caller that sends a large body again at once from filling the processor with reading it.
const REFUSAL_PAUSE: Duration = Duration::from_millis(500);
const BODY_TIME: Duration = Duration::from_secs(30);
/// After this a stream's caller has to show its rights again.
const STREAM_TIME: Duration = Duration::from_hours(1);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoQuery {}

pub(crate) struct Json<T>(pub T);

/// One JSON value a line.
pub(crate) struct Lines<T>(pub BoxStream<'static, Result<T, ProviderError>>);

fn declared_size(request: &Request, limit: usize) -> usize {
    let declared = request.body().size_hint().upper().and_then(|size| usize::try_from(size).ok());
    declared.unwrap_or(limit).min(limit)
}

/// Reads and drops the body before it gives the `problem`, since most clients hear no reply until they have sent all.
pub(super) async fn refuse(request: Request, limit: usize, problem: Problem) -> Problem {
    if declared_size(&request, limit) > SMALL {
        sleep(REFUSAL_PAUSE).await;
    }
    let mut body = Limited::new(request.into_body(), limit);
    let _ = timeout(BODY_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    problem
}

/// Reads and parses a request's body, within the tenant's share of memory and of the processor.
pub(super) async fn input<In: Input + Send + 'static>(
    request: Request,
    limit: usize,
    tenant: &TenantProvider,
) -> Reply<In> {
    let size = declared_size(&request, limit);
    let held = match size {
        0 => Ok(None),
        1..=SMALL => tenant.hold(size).map(Some),
        _ => tenant.admit(size).map(Some),
    };
    let _held = match held {
        Ok(held) => held,
        Err(error) => return Err(refuse(request, limit, error.into()).await),
    };
    let (mut body, mut bytes) = (Limited::new(request.into_body(), limit), Vec::with_capacity(size));
    let read = async {
        while let Some(frame) = body.frame().await {
            frame?.data_ref().inspect(|data| bytes.extend_from_slice(data));
        }
        Ok::<_, axum::BoxError>(())
    };
    match timeout(BODY_TIME, read).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let why = format!("the body is over {limit} bytes: send less, or raise --max-body");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "InvalidRequest", why));
        }
        _ => return Err(Problem::malformed("the body broke off, or took over 30s")),
    }

    if bytes.len() <= SMALL {
        return In::read(&bytes);
    }
    let own = tenant.clone();
    let parse = move || {
        let _held = own.hold(3 * bytes.len() + PARSED_VALUE * count_values(&bytes))?;
        In::read(&bytes)
    };
    tenant.in_turn(parse).await?
}

/// About how many keys and values the JSON has, told without building them.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_text, mut is_escaped) = (1, false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_text = !in_text,
            b',' | b':' | b'[' | b'{' if !in_text => count += 1,
            _ => {}
        }
    }
    count
}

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
    /// serde_json's own messages quote values, which may be secrets.
    fn read(body: &[u8]) -> Reply<Self> {
        let place = |error: serde_json::Error, why| {
            Problem::malformed(format!("line {}, column {}: {why}", error.line(), error.column()))
        };
        // This comes first, so that YAML's aliases can't make a small body large.
        serde_json::from_slice::<IgnoredAny>(body).map_err(|error| place(error, "the body isn't JSON"))?;
        yaml::read::<T>(body).map_err(Problem::malformed)?;
        serde_json::from_slice(body).map(Self).map_err(|error| place(error, "a value has the wrong type"))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Some(json!({"required": true, "content": {JSON: {"schema": schemas.subschema_for::<T>()}}}))
    }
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
