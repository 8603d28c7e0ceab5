//! Notices a plugin that keeps failing for one tenant's workers, and cuts it off unless the requests are at fault.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hodei_k8s_core::{
    config::SandboxLimits,
    rollout::{Failing, Failures},
};
use hodei_k8s_sandbox::{Failure, Hook};
use jiff::Timestamp;

use crate::{Name, WorkerStatus};

/// How long a plugin counts as failing if it isn't called again.
const REMEMBERED: Duration = Duration::from_mins(15);
/// How often the input that is known to work is replaced, and a failing plugin is logged.
const INTERVAL: Duration = Duration::from_mins(1);

/// The input of a call, as JSON.
pub(crate) struct Sample {
    pub pod: String,
    pub request: String,
    pub proposed: Option<WorkerStatus>,
}

struct Streak<T> {
    count: u32,
    /// The failure that began it or, once it is long enough, that made it so.
    why: T,
    /// When it last grew, or a call was let through on trial.
    at: Timestamp,
}

#[derive(Default)]
struct Calls {
    streak: Option<Streak<Failure>>,
    is_cut_off: bool,
    /// An input on which it worked, and since when.
    good: Option<(Timestamp, Arc<Sample>)>,
}

pub(super) struct Breaker {
    after: u32,
    time: Duration,
    calls: HashMap<(Name, Hook), Calls>,
    /// Pods in a row for which the guard refused what it wrote.
    refusals: HashMap<Name, Streak<String>>,
    logged: Timestamp,
}

fn after(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

impl Breaker {
    pub fn new(limits: &SandboxLimits) -> Self {
        let (calls, refusals) = Default::default();
        Self {
            after: limits.cut_off_after.get(),
            time: limits.cut_off_for,
            calls,
            refusals,
            logged: Timestamp::MIN,
        }
    }

    /// Whether a call may be made and, if so, whether its input is wanted as a sample.
    ///
    /// Once a cut-off is over, one call that `counts` is let through on trial.
    pub fn admit(&mut self, key: &(Name, Hook), counts: bool, now: Timestamp) -> Result<bool, Failure> {
        let Some(calls) = self.calls.get_mut(key) else { return Ok(counts) };
        if let Some(streak) = calls.streak.as_mut().filter(|_| calls.is_cut_off) {
            let left = after(streak.at, self.time).duration_since(now);
            if left.is_positive() {
                let retry_after = Duration::from_secs(left.as_secs_f64().ceil() as u64);
                return Err(Failure::CutOff { last: streak.why.clone().into(), retry_after });
            }
            streak.at = if counts { now } else { streak.at };
        }
        Ok(counts && calls.good.as_ref().is_none_or(|(since, _)| now >= after(*since, INTERVAL)))
    }

    pub fn count_success(&mut self, key: (Name, Hook), sample: Option<Sample>, now: Timestamp) {
        let calls = self.calls.entry(key).or_default();
        (calls.streak, calls.is_cut_off) = (None, false);
        sample.into_iter().for_each(|sample| calls.good = Some((now, sample.into())));
    }

    /// If it has failed often enough, returns the input that is known to work, if any is, to be tried again.
    pub fn count_failure(
        &mut self,
        key: (Name, Hook),
        failure: &Failure,
        now: Timestamp,
    ) -> Option<Option<Arc<Sample>>> {
        let calls = self.calls.entry(key).or_default();
        let streak = calls.streak.get_or_insert_with(|| Streak { count: 0, why: failure.clone(), at: now });
        (streak.count, streak.at) = (streak.count.saturating_add(1), now);
        (streak.count >= self.after).then(|| calls.good.as_ref().map(|(_, sample)| sample.clone()))
    }

    /// Cuts it off, since it has failed in this way on an ordinary input too.
    pub fn cut_off(&mut self, key: (Name, Hook), failure: Failure, now: Timestamp) {
        let calls = self.calls.entry(key).or_default();
        // A call may have succeeded meanwhile.
        if let Some(streak) = &mut calls.streak {
            streak.at = now;
            if !std::mem::replace(&mut calls.is_cut_off, true) {
                streak.why = failure;
            }
        }
    }

    /// Counts what the guard made of its part of a pod, and says whether that keeps being refused.
    pub fn count_guard(&mut self, tenant: &Name, refusal: Option<String>, now: Timestamp) -> bool {
        let Some(why) = refusal else {
            self.refusals.remove(tenant);
            return false;
        };
        let streak = self.refusals.entry(tenant.clone()).or_insert(Streak { count: 0, why, at: now });
        (streak.count, streak.at) = (streak.count.saturating_add(1), now);
        streak.count >= self.after
    }

    /// Whether it is time for another line in the log.
    pub fn may_log(&mut self, now: Timestamp) -> bool {
        let is_due = now >= after(self.logged, INTERVAL);
        self.logged = if is_due { now } else { self.logged };
        is_due
    }

    /// The tenants for which this `revision` keeps failing.
    pub fn failures(&self, revision: &str, now: Timestamp) -> Failures {
        let failing = |why: String, is_cut_off, at, time| Failing {
            revision: revision.into(),
            why,
            is_cut_off,
            until: after(at, time),
        };
        let refused = self.refusals.iter().filter(|(_, streak)| streak.count >= self.after);
        let refused =
            refused.map(|(tenant, it)| (tenant.clone(), failing(it.why.clone(), false, it.at, REMEMBERED)));
        let cut_off =
            self.calls.iter().filter(|(_, calls)| calls.is_cut_off).filter_map(|((tenant, _), calls)| {
                let streak = calls.streak.as_ref()?;
                Some((
                    tenant.clone(),
                    failing(streak.why.to_string(), true, streak.at, REMEMBERED.max(self.time)),
                ))
            });
        refused.chain(cut_off).filter(|(_, it)| it.until > now).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_for_one_tenant_then_lets_one_trial_through() {
        let mut breaker = Breaker::new(&SandboxLimits::default());
        let [one, other] = ["one", "other"].map(|name| (name.parse().unwrap(), Hook::Customize));
        let (now, trap) = (Timestamp::UNIX_EPOCH, Failure::Trap("unreachable".into()));
        for count in 1..=5 {
            assert_eq!(breaker.admit(&one, true, now), Ok(true));
            assert_eq!(breaker.count_failure(one.clone(), &trap, now).is_some(), count == 5);
        }
        assert_eq!(breaker.admit(&one, true, now), Ok(true));
        breaker.cut_off(one.clone(), trap.clone(), now);
        let (retry_after, later) = (Duration::from_secs(30), now + Duration::from_secs(30));
        assert_eq!(breaker.admit(&one, true, now), Err(Failure::CutOff { last: trap.into(), retry_after }));
        assert!(breaker.admit(&other, true, now).is_ok());
        assert_eq!(
            [false, true, true].map(|counts| breaker.admit(&one, counts, later).is_ok()),
            [true, true, false]
        );
        assert_eq!([later, later + REMEMBERED].map(|at| breaker.failures("r", at).len()), [1, 0]);
        breaker.count_success(one.clone(), None, later);
        assert!(breaker.admit(&one, true, later).is_ok() && breaker.failures("r", later).is_empty());
    }
}
