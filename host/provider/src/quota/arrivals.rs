//! Gated pods that the webhook has let in, and that no watch has shown yet.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use crate::WorkerId;

/// How long a pod keeps its place. Nobody says so if the API server refuses it after all.
pub(super) const ARRIVAL_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Arrivals {
    expected: HashSet<WorkerId>,
    /// Oldest first.
    since: VecDeque<(Instant, WorkerId)>,
}

impl Arrivals {
    pub fn add(&mut self, id: WorkerId) {
        self.expected.insert(id);
        self.since.push_back((Instant::now(), id));
    }

    pub fn remove(&mut self, id: WorkerId) {
        self.expected.remove(&id);
    }

    /// Takes out those that haven't come in time.
    pub fn take_overdue(&mut self) -> impl Iterator<Item = WorkerId> {
        let old =
            std::iter::from_fn(|| self.since.pop_front_if(|(since, _)| since.elapsed() >= ARRIVAL_TIME));
        old.map(|(_, id)| id).filter(|id| self.expected.remove(id))
    }
}
