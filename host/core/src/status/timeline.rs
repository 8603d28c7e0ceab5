//! When things happened to a worker.

use jiff::Timestamp;
use serde::Serialize;

use super::{PodEvent, PodFacts};

/// One step in a worker's life.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// When it happened.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// What happened.
    pub message: String,
}

impl PodFacts {
    /// When the worker's process stopped for good, if the pod or its record says.
    pub fn stopped_at(&self) -> Option<Timestamp> {
        let others = self.others.iter().filter(|_| self.is_foreign()).filter_map(|other| other.exited_at());
        let last = others.chain(self.finished_at()).max().filter(|_| self.has_ended_itself());
        last.filter(|at| *at > Timestamp::UNIX_EPOCH).or(self.recorded_stop)
    }

    /// What has happened to it, oldest first. `ending` is when and why it ended.
    pub fn timeline(&self, events: &[PodEvent], ending: Option<(Timestamp, &str)>) -> Vec<TimelineEntry> {
        let (marks, node) = (&self.marks, self.node.as_deref().unwrap_or_default());
        let scheduled = self.scheduled.as_ref().filter(|condition| condition.holds);
        let steps = [
            Some((self.created, "Its pod was created".to_owned())),
            marks.queue.as_ref().map(|mark| (mark.since, "It joined the queue".to_owned())),
            marks.queue.as_ref().and_then(|mark| Some((mark.released?, "It left the queue".to_owned()))),
            scheduled.map(|condition| (condition.since, format!("It was scheduled on {node}"))),
            self.process_started.map(|at| (at, "Its process started".to_owned())),
            marks.claim.as_ref().map(|claim| (claim.at, format!("It was claimed as {}", claim.id))),
            marks.drain.as_ref().map(|drain| (drain.since, format!("It began to drain: {}", drain.message))),
            ending.map(|(at, why)| (at, format!("It ended: {why}"))),
        ];
        let is_routine = |event: &PodEvent| matches!(&*event.reason, "Scheduled" | "Created" | "Started");
        let events = events.iter().filter(|event| event.is_about(self) && !is_routine(event));
        let events = events.map(|event| (event.time, format!("{}: {}", event.reason, event.message)));
        let mut all: Vec<_> = steps
            .into_iter()
            .flatten()
            .chain(events)
            .map(|(at, message)| TimelineEntry { at, message })
            .collect();
        // Most of Kubernetes' times are in whole seconds, within which the order above holds.
        all.sort_by_key(|entry| entry.at.as_second());
        all
    }
}
