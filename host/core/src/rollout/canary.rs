//! Which workers a canary gets, and what they say about it.

use serde::{Deserialize, Serialize};

use crate::{
    config::{PluginId, Rollout, RolloutMode},
    status::{Reason, WorkerState, WorkerStatus},
    value::{Digest, WorkerId},
};

/// Whether the worker gets the candidate. Each plugin picks its own share, and a larger share holds a smaller.
pub fn takes(rollout: &Rollout, plugin: &PluginId, worker: WorkerId) -> bool {
    let [a, b, c, d, ..] = *Digest::of(format!("{plugin} {worker}")).as_bytes();
    rollout.mode == RolloutMode::Canary && u32::from_be_bytes([a, b, c, d]) % 100 < rollout.percent
}

/// Whether the worker started, or why it didn't. `None` while that is open, or if something else came first.
pub fn start_of(status: &WorkerStatus) -> Option<Result<(), String>> {
    use Reason::*;
    match &status.state {
        WorkerState::Ready | WorkerState::Busy => Some(Ok(())),
        WorkerState::Terminated(outcome) => match outcome.reason {
            ImageInvalid | ImageUnavailable | ConfigError | MountFailed | StartError | InitFailed
            | StartTimeout | Unschedulable | Gated | NodeRejected => {
                Some(Err(format!("{}: {}", outcome.reason, outcome.message)))
            }
            OutOfMemory if outcome.exit_code.is_none() => Some(Err(outcome.message.clone())),
            _ => outcome.exit_code.map(|_| Ok(())),
        },
        _ => None,
    }
}

/// How a canary's workers have fared.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    /// Those that started.
    pub good: u64,
    /// Its own failures, and its workers' failures to start.
    pub failed: u64,
    /// The last of those.
    pub last_failure: Option<String>,
}

/// The end of a trial.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The candidate takes over.
    Promote,
    /// It is given up, for this reason.
    RollBack(String),
}

impl Tally {
    /// Counts one result, and says whether that ends the trial.
    pub fn count(&mut self, result: Result<(), String>, rollout: &Rollout) -> Option<Verdict> {
        match result {
            Ok(()) => self.good += 1,
            Err(why) => {
                (self.failed, self.last_failure) = (self.failed + 1, Some(crate::text::message(&why)))
            }
        }
        let (failed, all) = (self.failed, self.good + self.failed);
        let is_too_many = failed * 100 > all * u64::from(rollout.failure_percent);
        if is_too_many && failed >= rollout.roll_back_after.get().into() {
            let last = self.last_failure.as_deref().unwrap_or_default();
            return Some(Verdict::RollBack(format!(
                "it failed for {failed} of {all} workers; the last: {last}"
            )));
        }
        let is_enough = rollout.promote_after.is_some_and(|enough| self.good >= enough.get().into());
        (is_enough && !is_too_many).then_some(Verdict::Promote)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_canary_gets_about_its_share() {
        let plugin = "acme/cache".parse().unwrap();
        let taken = |mode, percent| {
            let rollout = Rollout { percent, ..Rollout::new(mode) };
            (0..2000).filter(|id| takes(&rollout, &plugin, uuid::Uuid::from_u128(*id).into())).count()
        };
        assert!((160..240).contains(&taken(RolloutMode::Canary, 10)));
        assert_eq!([0, 100].map(|percent| taken(RolloutMode::Canary, percent)), [0, 2000]);
        assert_eq!(taken(RolloutMode::Shadow, 100), 0);
    }

    #[test]
    fn both_thresholds_must_be_passed_and_a_failing_canary_is_never_promoted() {
        let first_verdict = |promote_after: u32, results: &str| {
            let rollout =
                Rollout { promote_after: promote_after.try_into().ok(), ..Rollout::new(RolloutMode::Canary) };
            let mut tally = Tally::default();
            let mut count =
                |mark| tally.count(if mark == '+' { Ok(()) } else { Err("why".into()) }, &rollout);
            results
                .chars()
                .enumerate()
                .find_map(|(at, mark)| Some((at + 1, count(mark)? == Verdict::Promote)))
        };
        assert_eq!(first_verdict(0, "-+-+-"), Some((5, false)));
        assert_eq!(first_verdict(0, &("+".repeat(27) + "----")), Some((31, false)));
        assert_eq!(first_verdict(2, "++"), Some((2, true)));
        assert_eq!(first_verdict(2, "-+++++++++"), Some((10, true)));
    }
}
