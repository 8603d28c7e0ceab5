//! Backs a pool off while its workers fail to start.

use std::time::Duration;

use jiff::Timestamp;

use crate::text::message;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// How long after its pause a failure is held against a pool.
const MEMORY: Duration = Duration::from_mins(10);

/// A pool's latest failure to start a worker.
#[derive(Debug, Clone, PartialEq)]
pub struct StartBackoff {
    /// What went wrong.
    pub message: String,
    /// When.
    pub at: Timestamp,
    /// When the next worker may be made.
    pub until: Timestamp,
    /// Whether a worker has started since. The next pause is longer all the same.
    pub is_over: bool,
    pause: Duration,
}

impl StartBackoff {
    /// The trouble after one more failure. Those that come within one pause count once.
    pub fn after(earlier: Option<&Self>, why: &str, now: Timestamp) -> Self {
        let pause = match earlier.filter(|earlier| !earlier.is_forgotten(now)) {
            Some(earlier) if now < earlier.until => earlier.pause,
            Some(earlier) => LONGEST_PAUSE.min(earlier.pause * 2),
            None => FIRST_PAUSE,
        };
        let until = now.checked_add(pause).unwrap_or(Timestamp::MAX);
        Self { message: message(why), at: now, until, is_over: false, pause }
    }

    /// Whether it lies too far back to matter.
    pub fn is_forgotten(&self, now: Timestamp) -> bool {
        self.until.checked_add(MEMORY).is_ok_and(|end| now > end)
    }
}
