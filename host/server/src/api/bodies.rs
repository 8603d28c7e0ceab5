//! Reads the bodies of requests, each within its tenant's share of memory and of the processor.

use std::{sync::Arc, time::Duration};

use axum::{body::HttpBody, extract::Request, http::StatusCode};
use hodei_k8s::TenantProvider;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use schemars::SchemaGenerator;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Input, Reply, payload::SMALL};
use crate::problem::Problem;

/// The memory of one key or value while a body is parsed, in bytes.
const PARSED_VALUE: usize = 256;
/// The bytes a second at which refused bodies are read, so that reading them can't fill the processor.
const DRAIN_RATE: f64 = 100e6;
/// A refusal that would have to wait longer than this for its turn is sent with its body unread.
const LONGEST_REFUSAL: Duration = Duration::from_secs(10);
const BODY_TIME: Duration = Duration::from_secs(30);

fn declared_size(request: &Request, limit: usize) -> usize {
    let declared = request.body().size_hint().upper().and_then(|size| usize::try_from(size).ok());
    declared.unwrap_or(limit).min(limit)
}

/// Reads the bodies of requests.
pub(crate) struct Bodies {
    /// The largest, in bytes.
    limit: usize,
    /// When the next refused one may be read.
    next_drain: Mutex<Instant>,
}

impl Bodies {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, next_drain: Instant::now().into() })
    }

    /// Reads and drops the body before it gives the `problem`, since most clients hear no reply until they have sent all.
    pub async fn refuse(&self, request: Request, problem: Problem) -> Problem {
        let (size, now) = (declared_size(&request, self.limit), Instant::now());
        if size > SMALL {
            let turn = {
                let mut next = self.next_drain.lock();
                let turn = now.max(*next);
                if turn > now + LONGEST_REFUSAL {
                    return problem;
                }
                *next = turn + Duration::from_secs_f64(size as f64 / DRAIN_RATE);
                turn
            };
            sleep_until(turn).await;
        }
        let mut body = Limited::new(request.into_body(), self.limit);
        let _ = timeout(BODY_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        problem
    }
}

/// What an operation takes from a request's body.
pub(crate) trait Receive: Sized + Send + 'static {
    fn receive(
        request: Request,
        bodies: &Bodies,
        tenant: &TenantProvider,
    ) -> impl Future<Output = Reply<Self>> + Send;
    /// As OpenAPI's request body.
    fn describe(schemas: &mut SchemaGenerator) -> Option<serde_json::Value>;
}

impl<In: Input + Send + 'static> Receive for In {
    async fn receive(request: Request, bodies: &Bodies, tenant: &TenantProvider) -> Reply<Self> {
        input(request, bodies, tenant).await
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<serde_json::Value> {
        <In as Input>::describe(schemas)
    }
}

/// Reads and parses a request's body, within the tenant's share of memory and of the processor.
async fn input<In: Input + Send + 'static>(
    request: Request,
    bodies: &Bodies,
    tenant: &TenantProvider,
) -> Reply<In> {
    let limit = bodies.limit;
    let size = declared_size(&request, limit);
    let held = match size {
        0 => Ok(None),
        1..=SMALL => tenant.hold(size).map(Some),
        _ => tenant.admit(size).map(Some),
    };
    let _held = match held {
        Ok(held) => held,
        Err(error) => return Err(bodies.refuse(request, error.into()).await),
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
        _ => return Err(Problem::malformed("the body was cut short, or took over 30s")),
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
