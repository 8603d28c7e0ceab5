//! One request: its turn under the rate limit, its time-out, and its retries.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hodei_k8s_core::{config::ApiSettings, value::duration};
use http::{Method, header};
use http_body_util::{BodyExt, Limited};
use kube::{
    Client,
    client::{Body, Connection},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    time::Instant,
};

use crate::{
    ClusterError, ClusterErrorKind, Collection,
    concurrency::Concurrency,
    error::{describe, is_of_credentials},
    reply::Object,
};

/// The largest reply that is read whole: a page of large objects.
pub(crate) const MAX_REPLY: usize = 256 << 20;

/// How long after an outage the API server may still be starting.
const STARTING: Duration = Duration::from_mins(1);

/// Is told of each request: its verb, its resource, and how it failed if it did.
pub type Observer = Arc<dyn Fn(&'static str, &str, Option<ClusterErrorKind>) + Send + Sync>;

/// Each running watch, and the way to ask it for a list. It drops the request once that has ended.
pub(crate) type Watches = Arc<Mutex<Vec<(Collection, mpsc::UnboundedSender<oneshot::Sender<()>>)>>>;

/// A connection to one cluster. No call through it can hang, and clones share its rate limit.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    /// The lock makes waiting requests go in order of arrival.
    limiter: Arc<Mutex<DefaultDirectRateLimiter>>,
    concurrency: Arc<Concurrency>,
    observer: Observer,
    pub(crate) timeout: Duration,
    retry_for: Duration,
    /// Asked just before each try.
    is_cancelled: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    /// When the API server last failed to answer.
    outage: tokio::sync::watch::Sender<Option<Instant>>,
    pub(crate) watches: Watches,
}

pub(crate) struct Request<'a> {
    pub verb: &'static str,
    pub collection: &'a Collection,
    pub subresource: Option<&'static str>,
    pub uri: String,
    pub body: Bytes,
    /// Values in the body that no error may repeat.
    pub secrets: &'a [String],
}

impl Collection {
    /// A request for the object at `path`, or for the collection if that is empty. Empty parameters are left out.
    pub(crate) fn request(&self, verb: &'static str, path: &str, parameters: &[(&str, &str)]) -> Request<'_> {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let namespace = self.namespace.as_ref().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let selectors = [("labelSelector", self.labels.as_str()), ("fieldSelector", &self.fields)];
        let selectors = selectors.iter().filter(|_| matches!(verb, "list" | "watch"));
        let pairs = parameters.iter().chain(selectors).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        // A role's name may hold any character but a slash.
        let encode = |part: &str| {
            form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>().replace('+', "%20")
        };
        let path = path.split('/').map(encode).collect::<Vec<_>>().join("/");
        let slash = if path.is_empty() { "" } else { "/" };
        let uri = format!("/{root}/{}{namespace}/{}{slash}{path}?{query}", self.api_version, self.plural);
        Request { verb, collection: self, subresource: None, uri, body: Bytes::new(), secrets: &[] }
    }
}

impl Request<'_> {
    fn resource(&self) -> String {
        let plural = &self.collection.plural;
        self.subresource.map_or_else(|| plural.clone(), |part| format!("{plural}/{part}"))
    }

    pub fn action(&self) -> String {
        let place = self.collection.namespace.as_ref().map(|name| format!(" in namespace {name}"));
        format!("{} {}{}", self.verb, self.resource(), place.unwrap_or_default())
    }

    pub fn broken(&self, why: impl std::fmt::Display) -> ClusterError {
        let message = format!("can't reach the cluster to {}: {why}", self.action());
        ClusterError::new(ClusterErrorKind::Unreachable, message)
    }

    fn http(&self) -> http::Result<http::Request<Body>> {
        let (method, content_type) = match self.verb {
            "create" => (Method::POST, "application/json"),
            "update" => (Method::PUT, "application/json"),
            "patch" => (Method::PATCH, "application/merge-patch+json"),
            "delete" => (Method::DELETE, "application/json"),
            _ => (Method::GET, "application/json"),
        };
        let request = http::Request::builder().method(method).uri(&self.uri);
        request.header(header::CONTENT_TYPE, content_type).body(self.body.clone().into())
    }

    fn is_worth_repeating(&self, error: &ClusterError) -> bool {
        match error.kind() {
            // On a create it comes from quota accounting. Elsewhere a precondition failed.
            ClusterErrorKind::Conflict => self.verb == "create",
            ClusterErrorKind::Expired => false,
            kind => kind.is_transient(),
        }
    }
}

pub(crate) fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times()
}

impl Cluster {
    /// Calls through `client`, as `settings` say.
    pub fn new(client: Client, settings: &ApiSettings, observer: Observer) -> Self {
        let limiter = RateLimiter::direct(Quota::per_second(settings.qps).allow_burst(settings.burst));
        let limiter = Arc::new(Mutex::new(limiter));
        let ApiSettings { timeout, retry_for, .. } = *settings;
        Self {
            client,
            limiter,
            concurrency: Concurrency::new(settings).into(),
            observer,
            timeout,
            retry_for,
            is_cancelled: None,
            outage: Default::default(),
            watches: Arc::default(),
        }
    }

    /// The same connection, trying again for at most `time`.
    #[must_use]
    pub fn retrying_for(&self, time: Duration) -> Self {
        Self { retry_for: time.min(self.retry_for), ..self.clone() }
    }

    /// The same connection, which makes no further try once `is_called_off`.
    #[must_use]
    pub fn unless(&self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_cancelled: Some(Arc::new(is_cancelled)), ..self.clone() }
    }

    /// The JSON reply to `request`, and whether an earlier try may have taken effect too.
    pub(crate) async fn json(&self, request: &Request<'_>) -> Result<(Value, bool), ClusterError> {
        self.parsed::<Object>(request).await.map(|(object, in_doubt)| (object.into(), in_doubt))
    }

    /// The same for a reply that is no single object.
    pub(crate) async fn parsed<T: DeserializeOwned>(
        &self,
        request: &Request<'_>,
    ) -> Result<(T, bool), ClusterError> {
        self.repeat(request, || async {
            let body = Limited::new(self.send(request).await?, MAX_REPLY).collect().await;
            let bytes = body.map_err(|_| request.broken("the reply broke off"))?.to_bytes();
            serde_json::from_slice(&bytes).map_err(|_| request.broken("the reply isn't JSON"))
        })
        .await
    }

    /// The body of the reply to `request`, to be read as it comes.
    pub(crate) async fn open(&self, request: &Request<'_>) -> Result<Body, ClusterError> {
        Ok(self.repeat(request, || self.send(request)).await?.0)
    }

    /// The WebSocket that `request` asks for. It is tried once, since a lost reply may have started something.
    pub(crate) async fn upgrade(&self, request: &Request<'_>) -> Result<Connection, ClusterError> {
        let connect = || async {
            let asked =
                http::Request::get(&request.uri).body(Vec::new()).map_err(|why| request.broken(why))?;
            self.client.connect(asked).await.map_err(|error| match error {
                kube::Error::Api(status) => {
                    ClusterError::refusal(status.code, &serde_json::json!(status), &request.action(), &[])
                }
                _ => request.broken(describe(&error)),
            })
        };
        Ok(self.retrying_for(Duration::ZERO).repeat(request, connect).await?.0)
    }

    async fn repeat<T, F: Future<Output = Result<T, ClusterError>>>(
        &self,
        request: &Request<'_>,
        attempt: impl Fn() -> F,
    ) -> Result<(T, bool), ClusterError> {
        let deadline = Instant::now() + self.retry_for;
        let doubt = AtomicBool::new(false);
        let once = || async {
            if request.verb != "watch" {
                self.limiter.lock().await.until_ready().await;
            }
            // Waiting for a place is part of the call's time, since reservations of quota rely on how long a write can take.
            let end = Instant::now() + self.timeout;
            let kind = (request.collection.namespace.clone(), request.resource(), request.verb);
            let Ok(_under_way) = tokio::time::timeout(self.timeout / 2, self.concurrency.enter(kind)).await
            else {
                let why =
                    format!("can't {}: too many such calls are waiting for the API server", request.action());
                return Err(ClusterError::new(ClusterErrorKind::Throttled, why));
            };
            if self.is_cancelled.as_ref().is_some_and(|is_cancelled| is_cancelled()) {
                let why = format!("the request to {} was cancelled", request.action());
                return Err(ClusterError::new(ClusterErrorKind::Expired, why));
            }
            let result = tokio::time::timeout_at(end, attempt()).await.unwrap_or_else(|_| {
                Err(request.broken(format_args!("no answer within {}", duration::print(self.timeout))))
            });
            (self.observer)(request.verb, &request.resource(), result.as_ref().err().map(ClusterError::kind));
            if result.as_ref().is_err_and(|error| error.in_doubt) {
                doubt.store(true, Relaxed);
                self.outage.send_replace(Some(Instant::now()));
            }
            result
        };
        let result = once
            .retry(backoff())
            .when(|error| request.is_worth_repeating(error))
            .adjust(|error, wait| {
                wait.max(error.retry_after).filter(|wait| Instant::now() + *wait < deadline)
            })
            .notify(|error, wait| tracing::debug!(%error, ?wait, "trying again"))
            .await;
        let in_doubt = doubt.load(Relaxed);
        result.map(|reply| (reply, in_doubt)).map_err(|mut error| {
            error.in_doubt = in_doubt;
            error
        })
    }

    /// One that has restarted refuses everybody until it has read the roles.
    async fn is_starting(&self) -> bool {
        let is_recent = self.outage.borrow().is_some_and(|at| at.elapsed() < STARTING);
        let Some(probe) = http::Request::get("/readyz").body(Body::empty()).ok().filter(|_| is_recent) else {
            return false;
        };
        !self.client.send(probe).await.is_ok_and(|reply| reply.status().is_success())
    }

    async fn send(&self, request: &Request<'_>) -> Result<Body, ClusterError> {
        let invalid =
            |error| ClusterError::new(ClusterErrorKind::Invalid, format!("{}: {error}", request.action()));
        let reply =
            self.client.send(request.http().map_err(invalid)?).await.map_err(|error| match error {
                _ if is_of_credentials(&error) => {
                    ClusterError::new(ClusterErrorKind::Unauthorized, describe(&error))
                }
                _ => request.broken(describe(&error)),
            })?;
        let (head, body) = reply.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = Limited::new(body, 4 << 20).collect().await;
        let bytes = body.map_err(|_| request.broken("the reply broke off"))?.to_bytes();
        let status = serde_json::from_slice(&bytes).unwrap_or_default();
        let mut error =
            ClusterError::refusal(head.status.as_u16(), &status, &request.action(), request.secrets);
        if matches!(error.kind(), ClusterErrorKind::Rbac | ClusterErrorKind::Unauthorized)
            && self.is_starting().await
        {
            error = ClusterError::new(
                ClusterErrorKind::Server,
                format!("can't {}: the API server is starting", request.action()),
            );
            error.in_doubt = false;
        }
        let seconds =
            head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        error.retry_after = seconds.map(|seconds: u16| Duration::from_secs(seconds.into()));
        Err(error)
    }
}

/// The next bytes of a streamed reply, or `None` at its proper end.
pub(crate) async fn next_chunk(body: &mut Body, deadline: Instant) -> Result<Option<Bytes>, &'static str> {
    loop {
        match tokio::time::timeout_at(deadline, body.frame()).await.map_err(|_| "the stream went silent")? {
            Some(Ok(frame)) => {
                if let Ok(bytes) = frame.into_data() {
                    return Ok(Some(bytes));
                }
            }
            Some(Err(_)) => return Err("the stream broke off"),
            None => return Ok(None),
        }
    }
}
