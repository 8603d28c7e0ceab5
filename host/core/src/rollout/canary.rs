//! Which workers a canary gets, and what they say about it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::JobEvent;
use crate::{
    config::{Rollout, RolloutMode},
    text::message,
    value::{Digest, Name, PluginId, WorkerId},
};

/// How many standard errors apart two shares of failures must be, for chance not to explain it.
const SIGNIFICANT: f64 = 2.5;
/// Past this many jobs, the serving revision's counts are halved, so that they follow the present.
const RECENT: u64 = 2000;

/// Whether the worker gets the candidate. Each plugin picks its own share, and a larger share holds a smaller.
pub fn takes(rollout: &Rollout, plugin: &PluginId, worker: WorkerId) -> bool {
    let [a, b, c, d, ..] = *Digest::of(format!("{plugin} {worker}")).as_bytes();
    rollout.mode == RolloutMode::Canary && u32::from_be_bytes([a, b, c, d]) % 100 < rollout.percent
}

/// How many jobs began, and how many of those failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Jobs {
    total: u64,
    failed: u64,
}

impl Jobs {
    fn count(&mut self, event: &JobEvent) {
        match event {
            JobEvent::Began => self.total += 1,
            JobEvent::Failed(_) => self.failed += 1,
            JobEvent::Proved => {}
        }
        // It may have begun before this process did.
        self.total = self.total.max(self.failed);
    }

    fn share(self) -> f64 {
        self.failed as f64 / self.total.max(1) as f64
    }

    fn is_worse_than(self, serving: Self, rollout: &Rollout) -> bool {
        self.share() > serving.share() + f64::from(rollout.failure_percent) / 100.0
    }

    /// Where jobs fail anyway, this is a test of two proportions.
    fn is_clearly_worse_than(self, serving: Self, rollout: &Rollout) -> bool {
        let both = Self { total: self.total + serving.total, failed: self.failed + serving.failed }.share();
        let variance = both * (1.0 - both) * (1.0 / self.total as f64 + 1.0 / serving.total as f64);
        self.failed >= rollout.roll_back_after.get().into()
            && self.is_worse_than(serving, rollout)
            && (serving.failed == 0 || self.share() - serving.share() > SIGNIFICANT * variance.sqrt())
    }
}

/// How the serving revision's recent jobs have fared, for each [`branch`].
#[derive(Debug, Default)]
pub struct Baseline(BTreeMap<Name, Jobs>);

impl Baseline {
    /// Counts a step of one of its jobs.
    pub fn count(&mut self, branch: &Name, event: &JobEvent) {
        let jobs = self.0.entry(branch.clone()).or_default();
        jobs.count(event);
        if jobs.total > RECENT {
            *jobs = Jobs { total: jobs.total / 2, failed: jobs.failed / 2 };
        }
    }
}

/// Whose job it is, for a plugin of `owner`: the owner's, or that of its child on the job's `path` of tenants.
///
/// A child speaks with one voice, however many sub-tenants it makes.
pub fn branch<'a>(owner: Option<&'a Name>, mut path: impl Iterator<Item = &'a Name>) -> Option<&'a Name> {
    owner.map(|owner| path.find(|name| *name == owner));
    path.next().or(owner)
}

/// How a canary's workers have fared.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    /// Those that completed, or ran for long enough.
    pub good: u64,
    /// Its own failures: the worker was then made without it.
    failed: u64,
    /// Its last failure, or that of one of its jobs.
    pub last_failure: Option<String>,
    /// For each [`branch`].
    #[serde(default)]
    jobs: BTreeMap<Name, Jobs>,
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
    /// Counts a failure of the candidate itself.
    pub fn count_failure(&mut self, why: &str) {
        (self.failed, self.last_failure) = (self.failed + 1, Some(message(why)));
    }

    /// Counts a step of one of its jobs.
    pub fn count_job(&mut self, branch: &Name, event: &JobEvent) {
        self.jobs.entry(branch.clone()).or_default().count(event);
        match event {
            JobEvent::Began => {}
            JobEvent::Proved => self.good += 1,
            JobEvent::Failed(why) => self.last_failure = Some(message(why)),
        }
    }

    /// Its own failures and those of its jobs.
    pub fn failures(&self) -> u64 {
        self.failed + self.jobs.values().map(|jobs| jobs.failed).sum::<u64>()
    }

    /// How many workers it has been tried on.
    pub fn workers(&self) -> u64 {
        self.failed + self.jobs.values().map(|jobs| jobs.total).sum::<u64>().max(self.good)
    }

    fn fails_too_often(&self, rollout: &Rollout) -> bool {
        self.failed * 100 > self.workers() * u64::from(rollout.failure_percent)
    }

    /// A rollback, if the candidate's own failures call for one.
    pub fn own_verdict(&self, rollout: &Rollout) -> Option<Verdict> {
        let (failed, all, last) =
            (self.failed, self.workers(), self.last_failure.as_deref().unwrap_or_default());
        (self.fails_too_often(rollout) && failed >= rollout.roll_back_after.get().into())
            .then(|| Verdict::RollBack(format!("it failed for {failed} of {all} workers; the last: {last}")))
    }

    /// Whether the trial is over. Failing jobs end it only if they are the `owner`'s, or those of two branches.
    pub fn verdict(&self, rollout: &Rollout, serving: &Baseline, owner: Option<&Name>) -> Option<Verdict> {
        if let Some(verdict) = self.own_verdict(rollout) {
            return Some(verdict);
        }
        let last = self.last_failure.as_deref().unwrap_or_default();
        let branches = self
            .jobs
            .iter()
            .map(|(name, jobs)| (name, *jobs, serving.0.get(name).copied().unwrap_or_default()));
        let worse: Vec<_> = branches
            .clone()
            .filter(|(_, jobs, before)| jobs.is_clearly_worse_than(*before, rollout))
            .collect();
        if let Some((name, jobs, before)) =
            worse.iter().find(|(name, ..)| Some(*name) == owner).or(worse.get(1))
        {
            return Some(Verdict::RollBack(format!(
                "{} of {} jobs of tenant {name} failed with it, and {} of {} without; the last: {last}",
                jobs.failed, jobs.total, before.failed, before.total
            )));
        }
        let is_held_up = self.fails_too_often(rollout)
            || branches.clone().any(|(_, jobs, before)| jobs.is_worse_than(before, rollout));
        let is_enough = rollout.promote_after.is_some_and(|enough| self.good >= enough.get().into());
        (is_enough && !is_held_up).then_some(Verdict::Promote)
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

    /// The position of the first verdict on a plugin of tenant `o`, and whether it is a promotion.
    ///
    /// A capital is a job of that tenant that fails, and a small letter one that completes. `-` is the plugin's own failure.
    fn first_verdict(promote_after: u32, before: &str, results: &str) -> Option<(usize, bool)> {
        let rollout =
            Rollout { promote_after: promote_after.try_into().ok(), ..Rollout::new(RolloutMode::Canary) };
        let (mut tally, mut serving, owner) = (Tally::default(), Baseline::default(), "o".parse().unwrap());
        let job = |mark: char| {
            let end = if mark.is_uppercase() { JobEvent::Failed("why".into()) } else { JobEvent::Proved };
            [JobEvent::Began, end]
                .map(|event| (mark.to_lowercase().to_string().parse::<Name>().unwrap(), event))
        };
        before.chars().flat_map(job).for_each(|(name, event)| serving.count(&name, &event));
        results.chars().enumerate().find_map(|(at, mark)| {
            match mark {
                '-' => tally.count_failure("why"),
                _ => job(mark).iter().for_each(|(name, event)| tally.count_job(name, event)),
            }
            Some((at + 1, tally.verdict(&rollout, &serving, Some(&owner))? == Verdict::Promote))
        })
    }

    #[test]
    fn both_thresholds_must_be_passed_and_a_failing_canary_is_never_promoted() {
        assert_eq!(first_verdict(0, "", "-o-o-"), Some((5, false)));
        assert_eq!(first_verdict(0, "", &("o".repeat(27) + "----")), Some((31, false)));
        assert_eq!(first_verdict(2, "", "oo"), Some((2, true)));
        assert_eq!(first_verdict(2, "", "-ooooooooo"), Some((10, true)));
    }

    #[test]
    fn jobs_are_compared_with_those_of_the_serving_revision() {
        let half = "oO".repeat(50);
        assert_eq!(first_verdict(2, "ooo", "OOOOO"), Some((3, false)));
        assert_eq!(first_verdict(10, &half, &"Oo".repeat(20)), Some((20, true)));
        assert_eq!(first_verdict(10, &half, &"O".repeat(20)), Some((7, false)));
    }

    #[test]
    fn one_childs_failing_jobs_hold_a_canary_up_and_two_childrens_roll_it_back() {
        assert_eq!(first_verdict(2, "aaabbb", &("A".repeat(50) + "bbbb")), None);
        assert_eq!(first_verdict(2, "AAAbbb", "AAAAbb"), Some((6, true)));
        assert_eq!(first_verdict(2, "aaabbb", "AAABBB"), Some((6, false)));
        let path: [Name; 3] = ["o", "a", "puppet"].map(|name| name.parse().unwrap());
        let of = |owner, depth| branch(owner, path[..depth].iter()).unwrap().as_str();
        assert_eq!([of(None, 3), of(Some(&path[0]), 3), of(Some(&path[0]), 1)], ["o", "a", "o"]);
    }
}
