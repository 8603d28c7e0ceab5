//! Cuts off a plugin that keeps failing, for the tenant whose workers trip it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use hodei_k8s_core::config::SandboxLimits;
use hodei_k8s_sandbox::{Failure, Hook};

use crate::Name;

struct Streak {
    failures: u32,
    last: Failure,
    /// When the last call failed, or was let through on trial.
    at: Instant,
}

pub(super) struct Breaker {
    after: u32,
    time: Duration,
    streaks: HashMap<(Name, Hook), Streak>,
}

impl Breaker {
    pub fn new(limits: &SandboxLimits) -> Self {
        Self { after: limits.cut_off_after.get(), time: limits.cut_off_for, streaks: HashMap::new() }
    }

    /// Whether a call may be made. Once the time is up, one is let through on trial.
    pub fn admit(&mut self, key: &(Name, Hook), now: Instant) -> Result<(), Failure> {
        match self.streaks.get_mut(key).filter(|streak| streak.failures >= self.after) {
            Some(streak) if now < streak.at + self.time => {
                return Err(Failure::CutOff(streak.last.clone().into()));
            }
            Some(streak) => streak.at = now,
            None => {}
        }
        Ok(())
    }

    pub fn record(&mut self, key: (Name, Hook), failure: Option<&Failure>, now: Instant) {
        let failures = self.streaks.remove(&key).map_or(0, |streak| streak.failures);
        if let Some(failure) = failure {
            self.streaks
                .insert(key, Streak { failures: failures.saturating_add(1), last: failure.clone(), at: now });
        }
    }

    /// The tenants for which some hook is cut off, each with the last failure.
    pub fn cut_off(&self, now: Instant) -> impl Iterator<Item = (Name, String)> {
        let open =
            self.streaks.iter().filter(move |(_, s)| s.failures >= self.after && now < s.at + self.time);
        open.map(|((tenant, _), streak)| (tenant.clone(), streak.last.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_for_one_tenant_then_lets_one_trial_through() {
        let mut breaker = Breaker::new(&SandboxLimits::default());
        let [one, other] = ["one", "other"].map(|name| (name.parse().unwrap(), Hook::Customize));
        let (now, trap) = (Instant::now(), Failure::Trap("unreachable".into()));
        for _ in 0..5 {
            assert_eq!(breaker.admit(&one, now), Ok(()));
            breaker.record(one.clone(), Some(&trap), now);
        }
        assert_eq!(breaker.admit(&one, now), Err(Failure::CutOff(trap.into())));
        assert_eq!(breaker.admit(&other, now), Ok(()));

        let later = now + Duration::from_secs(30);
        assert_eq!([(); 2].map(|()| breaker.admit(&one, later).is_ok()), [true, false]);
        breaker.record(one.clone(), None, later);
        assert_eq!(breaker.admit(&one, later), Ok(()));
    }
}
