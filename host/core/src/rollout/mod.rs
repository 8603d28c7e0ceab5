//! Which revision of a plugin serves, and when a candidate takes over or is given up.

mod canary;
mod history;

pub use canary::{Tally, Verdict, start_of, takes};
pub use history::{Candidate, History, Pin, Provenance, Rejection, Standing};
