//! List, then watch, for ever. Unlike kube's watcher it parses nothing, and says when it is behind.

use std::time::Duration;

use backon::BackoffBuilder;
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep},
};

use crate::{
    Cluster, ClusterError, ClusterErrorKind, Collection,
    reply::Event,
    transport::{MAX_REPLY, Request, backoff, next_chunk},
};

/// How long a failing request is repeated before the watch counts as stale.
const GRACE: Duration = Duration::from_secs(1);
/// How often a watch that the role has long forbidden is tried again. A new binding takes a moment to apply.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(30);

/// What a watch reports.
#[derive(Debug)]
pub enum Change {
    /// A list begins. Each object follows as `Applied`.
    Listing,
    /// The list is whole, as of this resource version. What it didn't have is gone.
    Listed(String),
    /// An object was listed, added or changed.
    Applied(Value),
    /// An object was deleted.
    Deleted(Value),
    /// A watch request is being made. Changes are held up until it is `Fresh`.
    Connecting,
    /// Changes aren't arriving.
    Stale(ClusterError),
    /// Changes are arriving.
    Fresh,
}

impl Cluster {
    /// Reports every change in `collection` until the future is dropped.
    pub async fn watch(&self, collection: &Collection, mut report: impl FnMut(Change) + Send) {
        let ((door, mut requests), mut waiting) = (mpsc::unbounded_channel(), Vec::new());
        {
            let mut watches = self.watches.lock().await;
            watches.retain(|(_, door)| !door.is_closed());
            watches.push((collection.clone(), door));
        }
        loop {
            let mut report = |change| {
                let has_ended = matches!(change, Change::Listed(_) | Change::Stale(_));
                report(change);
                waiting.retain(|_| !has_ended);
            };
            let request = tokio::select! {
                () = self.list_and_follow(collection, &mut report) => None,
                request = requests.recv() => request,
            };
            waiting.extend(request);
        }
    }

    /// Has the watches of the chosen plurals and namespaces list again, and waits until each has or is stale.
    pub async fn list_again(&self, is_chosen: impl Fn(&str, Option<&hodei_k8s_core::value::Name>) -> bool) {
        let mut answers = Vec::new();
        for (collection, door) in self.watches.lock().await.iter() {
            let (request, answer) = oneshot::channel();
            if is_chosen(&collection.plural, collection.namespace.as_ref()) && door.send(request).is_ok() {
                answers.push(answer);
            }
        }
        for answer in answers {
            let _ = answer.await;
        }
    }

    async fn list_and_follow(&self, collection: &Collection, mut report: impl FnMut(Change) + Send) {
        let (cluster, started) = (self.retrying_for(GRACE), Instant::now());
        let (mut version, mut pauses) = (String::new(), backoff().build());
        loop {
            let began = Instant::now();
            let round = async {
                if version.is_empty() {
                    version = self.list(collection, &mut report).await?;
                }
                cluster.follow(collection, &mut version, &mut report).await
            };
            let result = round.await;
            let asked = result.as_ref().err().and_then(|error| error.retry_after).unwrap_or_default();
            let kind = result.err().map(|error| {
                let kind = error.kind();
                report(Change::Stale(error));
                kind
            });
            if began.elapsed() > GRACE * 2 {
                pauses = backoff().build();
            }
            if kind == Some(ClusterErrorKind::Expired) {
                version.clear();
            }
            // Even a proper end is followed by a pause if it came at once, or a proxy could make us spin.
            match kind {
                Some(ClusterErrorKind::Rbac) if started.elapsed() > FORBIDDEN_PAUSE => {
                    sleep(FORBIDDEN_PAUSE).await
                }
                None if began.elapsed() > GRACE => {}
                _ => sleep(pauses.next().unwrap_or(GRACE).max(asked.min(FORBIDDEN_PAUSE))).await,
            }
        }
    }

    async fn list(
        &self,
        collection: &Collection,
        report: &mut impl FnMut(Change),
    ) -> Result<String, ClusterError> {
        report(Change::Listing);
        let mut from = String::new();
        loop {
            let page = match self.retrying_for(GRACE).page(collection, &from).await {
                // A busy API server asks for a second at least, which is more than the grace.
                Err(error) if error.kind() == ClusterErrorKind::Throttled => {
                    sleep(error.retry_after.unwrap_or(GRACE).min(FORBIDDEN_PAUSE)).await;
                    self.page(collection, &from).await?
                }
                page => page?,
            };
            page.items.into_iter().map(Change::Applied).for_each(&mut *report);
            if page.next.is_empty() {
                report(Change::Listed(page.version.clone()));
                return Ok(page.version);
            }
            from = page.next;
        }
    }

    /// One watch request. The server is asked to end it soon, so that a dead connection is noticed soon.
    async fn follow(
        &self,
        collection: &Collection,
        version: &mut String,
        report: &mut impl FnMut(Change),
    ) -> Result<(), ClusterError> {
        let seconds = self.timeout.as_secs().max(1) * 2;
        let request = collection.request(
            "watch",
            "",
            &[
                ("watch", "true"),
                ("allowWatchBookmarks", "true"),
                ("resourceVersion", version),
                ("timeoutSeconds", &seconds.to_string()),
            ],
        );
        report(Change::Connecting);
        let mut body = self.open(&request).await?;
        report(Change::Fresh);
        let deadline = Instant::now() + Duration::from_secs(seconds) + self.timeout;
        let mut line = Vec::new();
        while let Some(chunk) = next_chunk(&mut body, deadline).await.map_err(|why| request.broken(why))? {
            for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if part.ends_with(b"\n") {
                    read_event(&request, &std::mem::take(&mut line), version)?.map(&mut *report);
                } else if line.len() > MAX_REPLY {
                    return Err(request.broken("an event never ends"));
                }
            }
        }
        Ok(())
    }
}

fn read_event(
    request: &Request<'_>,
    line: &[u8],
    version: &mut String,
) -> Result<Option<Change>, ClusterError> {
    let Event { kind, object } =
        serde_json::from_slice(line).map_err(|_| request.broken("an event isn't JSON"))?;
    let object = Value::from(object);
    if kind == "ERROR" {
        // A server whose history is shorter than ours, as after a restore, answers 504.
        let is_lost =
            object["message"].as_str().is_some_and(|text| text.contains("Too large resource version"));
        let code = object["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
        return Err(ClusterError::refusal(if is_lost { 410 } else { code }, &object, &request.action(), &[]));
    }
    if let Some(latest) = object["metadata"]["resourceVersion"].as_str() {
        latest.clone_into(version);
    }
    Ok(match kind.as_str() {
        "ADDED" | "MODIFIED" => Some(Change::Applied(object)),
        "DELETED" => Some(Change::Deleted(object)),
        _ => None,
    })
}
