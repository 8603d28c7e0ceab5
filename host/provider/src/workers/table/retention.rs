//! How long what has ended stays in memory.

use std::{collections::VecDeque, time::Duration};

use hodei_k8s_core::config::Retention;
use tokio::time::Instant;

use super::Table;
use crate::WorkerId;

/// Whatever `retention` says, whoever has just asked for a record finds it.
const SHORTEST: Duration = Duration::from_secs(2);

pub(super) enum Retired {
    /// A worker whose pod had this UID.
    Pod(String),
    /// A cancellation with this ticket.
    Cancellation(u64),
}

/// What has ended and has no pod.
#[derive(Default)]
pub(super) struct RetiredWorkers {
    /// Oldest first: when, which, and how large.
    all: VecDeque<(Instant, WorkerId, Retired, usize)>,
    bytes: usize,
}

impl Table {
    /// Starts the time for which a final status outlives its pod.
    pub fn retire(&mut self, id: WorkerId) {
        let retired =
            self.records.get_mut(&id).and_then(|record| Some((record.retire()?, record.facts.uid.clone())));
        retired.into_iter().for_each(|(bytes, uid)| self.keep_for_a_while(id, Retired::Pod(uid), bytes));
    }

    pub(super) fn keep_for_a_while(&mut self, id: WorkerId, what: Retired, bytes: usize) {
        self.retired.all.push_back((Instant::now(), id, what, bytes));
        self.retired.bytes += bytes;
    }

    /// Drops the final statuses and the unconfirmed creates that have been kept long enough.
    pub fn expire(&mut self, retention: &Retention) {
        while let Some(age) = self.retired.all.front().map(|(since, ..)| since.elapsed())
            && age >= SHORTEST
            && (age >= retention.time || self.retired.bytes > retention.memory)
            && let Some((_, id, what, bytes)) = self.retired.all.pop_front()
        {
            self.retired.bytes -= bytes;
            match what {
                Retired::Cancellation(ticket) => self.remove_podless(id, ticket),
                Retired::Pod(uid) if self.get(id).is_some_and(|it| it.facts.uid == uid && it.facts.gone) => {
                    self.forget(id)
                }
                Retired::Pod(_) => {}
            }
        }
        // Only a fresh watch shows that a create left no pod.
        for id in self.unconfirmed.expire(|namespace| matches!(self.watches.get(namespace), Some(None))) {
            self.release_unless_known(id);
        }
    }
}
