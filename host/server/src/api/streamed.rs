//! A request's body that begins with a JSON object, and goes on with any bytes for as long as the caller likes.

use std::{io, time::Duration};

use axum::{body::Bytes, extract::Request};
use futures::{
    StreamExt, TryStreamExt, future,
    stream::{self, BoxStream},
};
use hodei_k8s::TenantProvider;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Bodies, Input, Json, Receive, Reply};
use crate::problem::Problem;

const MAX_HEAD: usize = 512 << 10;
const HEAD_TIME: Duration = Duration::from_secs(30);

/// The object, and what follows it after one line break. That is `None` if the body is known to end there.
pub(crate) struct Streamed<T>(pub T, pub Option<BoxStream<'static, io::Result<Bytes>>>);

/// Where the JSON value that `bytes` begin with ends, or stops being one. `None` if more has to be read to tell.
fn end_of_head(bytes: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    match values.next()? {
        Ok(_) => Some(values.byte_offset()),
        Err(error) => (!error.is_eof()).then_some(bytes.len()),
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Receive for Streamed<T> {
    async fn receive(request: Request, _: &Bodies, tenant: &TenantProvider) -> Reply<Self> {
        let size = axum::body::HttpBody::size_hint(request.body()).exact();
        let mut body = request.into_body().into_data_stream().map_err(io::Error::other).fuse();
        let (mut bytes, mut held) = (Vec::new(), Vec::new());
        let read = async {
            // Each look reads all of it, so only a piece that may end the object is worth one.
            while let Some(piece) =
                body.try_next().await.map_err(|_| Problem::malformed("the body was cut short"))?
            {
                held.push(tenant.hold(piece.len())?);
                bytes.extend_from_slice(&piece);
                match piece.contains(&b'}').then(|| end_of_head(&bytes)).flatten() {
                    Some(end) => return Ok(end),
                    None if bytes.len() > MAX_HEAD || held.len() > 1000 => {
                        return Err(Problem::malformed(
                            "begin the body with a JSON object of at most 512 KiB",
                        ));
                    }
                    None => {}
                }
            }
            Ok(bytes.len())
        };
        let end = tokio::time::timeout(HEAD_TIME, read)
            .await
            .map_err(|_| Problem::malformed("the body's object took over 30s"))??;
        let Json(head) = Json::read(&bytes[..end])?;
        let rest = Bytes::from(bytes).slice(end..);
        let is_over =
            size == Some((end + rest.len()) as u64) && [&b""[..], b"\n", b"\r\n"].contains(&&rest[..]);
        let mut is_first = true;
        let input = stream::iter([Ok(rest)])
            .chain(body)
            .try_filter(|piece| future::ready(!piece.is_empty()))
            .map_ok(move |piece| {
                let line_break =
                    [&b"\n"[..], b"\r\n"].into_iter().find(|it| is_first && piece.starts_with(it));
                is_first = false;
                piece.slice(line_break.map_or(0, <[u8]>::len)..)
            });
        Ok(Self(head, (!is_over).then(|| input.boxed())))
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<serde_json::Value> {
        let mut body = <Json<T> as Input>::describe(schemas)?;
        body["description"] =
            "After this object and one line break, the rest of the body is the standard input.".into();
        Some(body)
    }
}
