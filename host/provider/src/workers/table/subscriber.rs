//! The stream of status changes. A slow reader skips states in between, but never a final one.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use futures::{Stream, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Record, Table, TenantScope};
use crate::{ProviderError, Worker};

/// How many workers' changes may wait for one reader.
const MAX_UNREAD: usize = 200_000;

#[derive(Default)]
struct Unread {
    /// Pods' UIDs, in order of their first unread change.
    order: VecDeque<String>,
    latest: HashMap<String, Worker>,
    has_overflowed: bool,
}

#[derive(Default)]
pub(super) struct Subscriber {
    unread: Mutex<Unread>,
    notify: Notify,
    scope: Option<TenantScope>,
}

impl Subscriber {
    /// Whether the reader still takes changes.
    pub fn put(&self, record: &Record) -> bool {
        self.scope.as_ref().is_some_and(|scope| !scope.shows(&record.facts))
            || self.add(&record.facts.uid, record.worker())
    }

    /// The same for a worker that never had a pod.
    pub fn put_cancelled(&self, worker: &Worker) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.name != worker.tenant)
            || self.add(&format!("{} {}", worker.id, worker.tenant), worker.clone())
    }

    fn add(&self, uid: &str, worker: Worker) -> bool {
        let mut unread = self.unread.lock();
        if unread.latest.insert(uid.to_owned(), worker).is_none() {
            unread.order.push_back(uid.to_owned());
        }
        unread.has_overflowed = unread.order.len() >= MAX_UNREAD;
        self.notify.notify_one();
        !unread.has_overflowed
    }

    fn take(&self) -> Result<Option<Worker>, ProviderError> {
        let mut unread = self.unread.lock();
        match unread.order.pop_front() {
            None if unread.has_overflowed => Err(ProviderError::Overloaded(format!(
                "the reader fell {MAX_UNREAD} workers behind: ask for the changes again"
            ))),
            uid => Ok(uid.and_then(|uid| unread.latest.remove(&uid))),
        }
    }
}

impl Table {
    /// Every known worker, then each change of status, until `stop` is cancelled.
    pub fn subscribe(
        &mut self,
        scope: Option<TenantScope>,
        stop: CancellationToken,
    ) -> impl Stream<Item = Result<Worker, ProviderError>> + Send + use<> {
        let subscriber = Arc::new(Subscriber { scope, ..Subscriber::default() });

        let has_room =
            self.records().filter(|record| record.is_published()).all(|record| subscriber.put(record))
                && self
                    .all_podless(subscriber.scope.as_ref())
                    .all(|one| !one.is_cancelled() || subscriber.put_cancelled(&one.worker));
        if has_room {
            self.readers.push(Arc::downgrade(&subscriber));
        }
        stream::try_unfold((subscriber, stop), |(subscriber, stop)| async {
            loop {
                if let Some(worker) = subscriber.take()? {
                    return Ok(Some((worker, (subscriber, stop))));
                }
                if stop.run_until_cancelled(subscriber.notify.notified()).await.is_none() {
                    return Ok(None);
                }
            }
        })
    }
}
