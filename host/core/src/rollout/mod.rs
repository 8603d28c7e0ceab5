//! Which revision of a plugin serves, and when a candidate takes over or is given up.

mod canary;
mod history;
mod job;
mod published;

pub use canary::{Baseline, Tally, Verdict, branch, takes};
pub use history::{Candidate, History, PinnedRevision, Rejection, RevisionState};
pub use job::{JobEvent, JobProgress};
pub use published::{Entry, Failing, Failures, VERDICT, read_verdict};
