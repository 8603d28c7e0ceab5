//! How long what has ended stays in memory.

use std::time::Duration;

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

impl Table {
    /// Starts the time for which a final status outlives its pod.
    pub(in crate::workers) fn retire(&mut self, id: WorkerId) {
        let retired =
            self.records.get_mut(&id).and_then(|record| Some((record.retire()?, record.facts.uid.clone())));
        retired.into_iter().for_each(|(bytes, uid)| self.keep_for_a_while(id, Retired::Pod(uid), bytes));
    }

    pub(super) fn keep_for_a_while(&mut self, id: WorkerId, what: Retired, bytes: usize) {
        self.retired.push_back((Instant::now(), id, what, bytes));
        self.retired_bytes += bytes;
    }

    /// Drops the final statuses and the doubts that have been kept long enough.
    pub(in crate::workers) fn expire(&mut self) {
        while let Some(age) = self.retired.front().map(|(since, ..)| since.elapsed())
            && age >= SHORTEST
            && (age >= self.retention.time || self.retired_bytes > self.retention.memory)
            && let Some((_, id, what, bytes)) = self.retired.pop_front()
        {
            self.retired_bytes -= bytes;
            match what {
                Retired::Cancellation(ticket) => self.remove_podless(id, ticket),
                Retired::Pod(uid) if self.get(id).is_some_and(|it| it.facts.uid == uid && it.facts.gone) => {
                    self.forget(id)
                }
                Retired::Pod(_) => {}
            }
        }
        // Only a fresh watch shows that a create left no pod.
        for id in self.doubts.expire(|namespace| matches!(self.watches.get(namespace), Some(None))) {
            self.release_unless_known(id);
        }
    }
}
