//! The stream of status changes. A slow reader skips states in between, but never a final one.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use futures::{Stream, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Fleet, TenantScope, table::Record};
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
pub(super) struct Mailbox {
    unread: Mutex<Unread>,
    bell: Notify,
    scope: Option<TenantScope>,
}

impl Mailbox {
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
        self.bell.notify_one();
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

impl Fleet {
    pub fn changes(
        &self,
        scope: Option<TenantScope>,
    ) -> impl Stream<Item = Result<Worker, ProviderError>> + Send + use<> {
        let mailbox = Arc::new(Mailbox { scope, ..Mailbox::default() });
        let mut table = self.table.lock();
        let has_room =
            table.records().filter(|record| record.is_published()).all(|record| mailbox.put(record))
                && table
                    .all_podless(mailbox.scope.as_ref())
                    .all(|one| !one.is_cancelled() || mailbox.put_cancelled(&one.worker));
        if has_room {
            table.readers.push(Arc::downgrade(&mailbox));
        }
        stream::try_unfold((mailbox, self.stop.clone()), |(mailbox, stop)| async {
            loop {
                if let Some(worker) = mailbox.take()? {
                    return Ok(Some((worker, (mailbox, stop))));
                }
                if stop.run_until_cancelled(mailbox.bell.notified()).await.is_none() {
                    return Ok(None);
                }
            }
        })
    }
}
