//! The replies that the proxy makes up, relays or spoils.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, Stream, StreamExt};
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::SeenRequest;
use super::state::Shared;

/// Makes hyper close the connection where it stands.
#[derive(Debug, thiserror::Error)]
#[error("the proxy broke the connection")]
pub(super) struct Broken;

pub(super) type ReplyBody = UnsyncBoxBody<Bytes, Broken>;
pub(super) type Reply = Response<ReplyBody>;

fn body_of(chunks: impl Stream<Item = Result<Bytes, Broken>> + Send + 'static) -> ReplyBody {
    let frames = chunks.then(|chunk| async {
        if chunk.is_err() {
            // Hyper discards what it hasn't flushed, and flushes when the body has to wait.
            tokio::task::yield_now().await;
        }
        chunk.map(Frame::data)
    });
    StreamBody::new(frames).boxed_unsync()
}

fn json_reply(code: u16, content: &Value) -> Reply {
    let mut reply = Response::new(body_of(stream::iter([Ok(format!("{content}\n").into())])));
    *reply.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

fn failure(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "code": code, "reason": reason, "message": message,
    })
}

pub(super) fn refusal(code: u16, reason: &str, message: &str) -> Reply {
    json_reply(code, &failure(code, reason, message))
}

pub(super) fn too_many_requests() -> Reply {
    let mut status = failure(429, "TooManyRequests", "too many requests (injected)");
    status["details"] = json!({"retryAfterSeconds": 1});
    let mut reply = json_reply(429, &status);
    reply.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
    reply
}

fn expired() -> Value {
    failure(410, "Expired", "too old resource version (injected)")
}

pub(super) fn gone() -> Reply {
    json_reply(410, &expired())
}

pub(super) fn gone_event() -> Reply {
    json_reply(200, &json!({"type": "ERROR", "object": expired()}))
}

pub(super) async fn first_half(body: Body) -> Result<ReplyBody, Broken> {
    let whole = body.collect_bytes().await.map_err(|_| Broken)?;
    Ok(body_of(stream::iter([Ok(whole.slice(..whole.len() / 2)), Err(Broken)])))
}

/// Where a stream is to break: at whichever limit it reaches first.
pub(super) struct Fuse {
    bytes_left: usize,
    deadline: Instant,
}

impl Fuse {
    pub(super) fn light(random: &mut fastrand::Rng) -> Self {
        let lifetime = Duration::from_millis(random.u64(100..=1000));
        Self { bytes_left: random.usize(1..=8192), deadline: Instant::now() + lifetime }
    }
}

/// Passes the server's reply on as it comes.
pub(super) struct Relay {
    pub(super) body: Body,
    pub(super) request: SeenRequest,
    pub(super) shared: Arc<Shared>,
    pub(super) cuts: watch::Receiver<()>,
    pub(super) fuse: Option<Fuse>,
}

impl Relay {
    pub(super) fn into_body(self) -> ReplyBody {
        body_of(stream::try_unfold(self, |mut relay| async {
            Ok(relay.next_chunk().await?.map(|chunk| (chunk, relay)))
        }))
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Broken> {
        let is_stream = self.request.is_stream();
        let frame = tokio::select! {
            biased;
            _ = self.cuts.changed(), if is_stream => return Err(Broken),
            () = burnt(self.fuse.as_ref()) => return Err(Broken),
            frame = self.body.frame() => frame,
        };
        if is_stream && let Some(rule) = self.shared.rule_muting(&self.request) {
            tokio::select! {
                _ = self.cuts.changed() => return Err(Broken),
                () = self.shared.removal_of(rule) => return Err(Broken),
            }
        }
        let Some(frame) = frame else { return Ok(None) };
        let mut chunk = frame.map_err(|_| Broken)?.into_data().unwrap_or_default();
        if let Some(fuse) = &mut self.fuse {
            chunk.truncate(fuse.bytes_left);
            fuse.bytes_left -= chunk.len();
        }
        Ok(Some(chunk))
    }
}

async fn burnt(fuse: Option<&Fuse>) {
    match fuse {
        Some(Fuse { bytes_left: 0, .. }) => {}
        Some(fuse) => sleep_until(fuse.deadline).await,
        None => std::future::pending().await,
    }
}
