//! The admission webhook's one route, `POST /SECRET/MODE`. It has a port of its own, which only the API server calls.

use std::{path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use hodei_k8s::AdmissionMode;
use hodei_k8s_core::{admission::Secrets, value::duration};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Service, leave_when_asked};
use crate::{api::Reply, followed::Followed, problem::Problem};

/// A review holds up to two objects, and the API server takes none of over 3 MiB.
const MAX_REVIEW: usize = 7 << 20;
/// The usual and the longest time-out that Kubernetes gives a webhook.
const TIMEOUTS: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(30)];

pub(crate) fn load_secrets(file: PathBuf) -> Result<Arc<Followed<Secrets>>, String> {
    let name = file.display().to_string();
    Followed::load("admission secret", vec![file], move |contents| {
        Secrets::read(&contents[0]).map_err(|error| error.in_file(&name).to_string())
    })
}

/// The API server says how long it waits, rounded up to a second. The answer has to be there well before that.
fn time_to_answer(request: &Request) -> Duration {
    let asked =
        request.uri().query().and_then(|query| query.split('&').find_map(|it| it.strip_prefix("timeout=")));
    let asked = asked.and_then(|time| duration::parse(time).ok()).unwrap_or(TIMEOUTS[0]).min(TIMEOUTS[1]);
    asked.saturating_sub(Duration::from_millis(1500)).max(asked / 3)
}

async fn answer(service: &Service, secrets: &Followed<Secrets>, request: Request) -> Reply<Response> {
    let steps = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
    let mode = steps
        .filter(|(secret, _)| secrets.get().accept(secret))
        .and_then(|(_, mode)| AdmissionMode::named(mode));
    let Some(mode) = mode.filter(|_| request.method() == Method::POST) else {
        let why = "the path or its secret is wrong: apply what `hodei-k8s admission manifests` prints";
        return Err(service
            .bodies
            .refuse(request, Problem::new(StatusCode::NOT_FOUND, "NoRoute", why))
            .await);
    };
    let (within, began) = (time_to_answer(&request), Instant::now());
    let body = match timeout(within, Limited::new(request.into_body(), MAX_REVIEW).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "InvalidRequest",
                "the review is over 7 MiB: make the pod smaller",
            ));
        }
        _ => return Err(Problem::malformed("the review was cut short, or came too slowly")),
    };
    let review: Value = serde_json::from_slice(&body).map_err(|error| {
        Problem::malformed(format!(
            "line {}, column {}: the review isn't JSON, or nests too deeply",
            error.line(),
            error.column()
        ))
    })?;
    drop(body);
    // In whole milliseconds, since a refusal may state it.
    let left = Duration::from_millis(within.saturating_sub(began.elapsed()).as_millis() as u64);
    let answer = service.provider.admit(review, mode, left).await.map_err(Problem::malformed)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer.to_string()).into_response())
}

pub(crate) fn router(service: &Arc<Service>, secrets: Arc<Followed<Secrets>>) -> Router {
    let own = service.clone();
    leave_when_asked(
        service,
        Router::new().fallback(async move |request| answer(&own, &secrets, request).await),
    )
}
