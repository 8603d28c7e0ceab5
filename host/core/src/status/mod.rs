//! From a pod to its worker's state.

mod classify;
mod ending;
mod event;
mod facts;
mod faults;
pub mod record;
mod refine;
mod restarts;
mod results;
mod stop;
mod termination_log;
#[cfg(test)]
mod tests;
mod timeline;
mod waiting;

pub use waiting::IN_QUEUE;

pub use classify::{NodeHealth, Observation, Verdict, classify};
pub use ending::foreseen_outcome;
pub use event::PodEvent;
pub use facts::{Activity, PodFacts};
pub use refine::Refinement;
pub use stop::{NodeEvidence, stopped_by};
pub use timeline::TimelineEntry;
