//! What a worker's life says about the plugins that made it.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    state::{Reason, WorkerStatus},
    status::PodFacts,
};

/// A step in a worker's life. Each happens at most once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobEvent {
    /// It started, or failed to.
    Began,
    /// It completed, or has run for long enough.
    Proved,
    /// It failed, for a cause that a plugin could have.
    Failed(String),
}

/// The steps of one worker that have been counted.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobProgress {
    has_begun: bool,
    has_proved: bool,
    has_failed: bool,
}

impl JobProgress {
    /// The steps that are new at `now`, and when it will have run for the time `to_prove` itself.
    pub fn advance(
        &mut self,
        pod: &PodFacts,
        status: &WorkerStatus,
        to_prove: Option<Duration>,
        now: Timestamp,
    ) -> (Vec<JobEvent>, Option<Timestamp>) {
        use Reason::{Completed, Disrupted, Gone, NodeLost, QueueTimeout, Refused};
        let outcome = status.state.outcome();
        let failure = outcome.filter(|it| {
            it.is_failure() && !matches!(it.reason, Disrupted | Gone | NodeLost | QueueTimeout | Refused)
        });
        let since =
            pod.running_since().filter(|_| outcome.is_none() && pod.has_been_ready() && !pod.is_deleted());
        let due = since.zip(to_prove).and_then(|(since, time)| since.checked_add(time).ok());
        let has_proved =
            outcome.is_some_and(|it| it.reason == Completed) || due.is_some_and(|due| now >= due);

        let is_new = |was: &mut bool, is: bool| is && !std::mem::replace(was, true);
        let began =
            is_new(&mut self.has_begun, pod.has_started() || failure.is_some()).then_some(JobEvent::Began);
        let proved = is_new(&mut self.has_proved, has_proved).then_some(JobEvent::Proved);
        let failed = failure
            .filter(|_| is_new(&mut self.has_failed, true))
            .map(|it| JobEvent::Failed(format!("{}: {}", it.reason, it.message)));
        ([began, proved, failed].into_iter().flatten().collect(), due.filter(|_| !self.has_proved))
    }
}

#[test]
fn a_start_proves_nothing_and_a_disruption_is_no_failure() {
    use JobEvent::*;

    use crate::state::Outcome;
    let (at, minute) = (|second| Timestamp::from_second(second).unwrap(), Some(Duration::from_mins(1)));
    let worker =
        serde_json::json!({"name": "worker", "ready": true, "state": {"running": {"startedAt": at(0)}}});
    let pod = PodFacts::read(&serde_json::json!({"status": {"containerStatuses": [worker]}}));
    let (live, ended) = (WorkerStatus::queued(""), |reason| WorkerStatus::from(Outcome::new(reason, "why")));

    let mut job = JobProgress::default();
    assert_eq!(job.advance(&pod, &live, minute, at(59)), (vec![Began], Some(at(60))));
    for (reason, events) in [
        (Reason::Completed, vec![Proved]),
        (Reason::Failed, vec![Failed("Failed: why".into())]),
        (Reason::Disrupted, vec![]),
    ] {
        assert_eq!({ job }.advance(&pod, &ended(reason), minute, at(61)), (events, None));
    }
    assert_eq!(job.advance(&pod, &live, minute, at(60)), (vec![Proved], None));
    assert_eq!(job.advance(&pod, &live, minute, at(61)), (vec![], None));
}
