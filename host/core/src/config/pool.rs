use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Disruption, Origin};
use crate::{
    object::USUAL_GRACE,
    object::names::TOKEN_VAR,
    spec::WorkerTemplate,
    value::{Name, PoolId, Schedule, TimeZone, WorkerId, duration},
};

const MAX_WORKERS: u32 = 100_000;
/// The most budgets, and the most schedules.
const MAX_RULES: usize = 50;

/// Workers that are kept ready for a tenant's jobs. It serializes as a WorkerPool document's `spec`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct WorkerPool {
    /// Its name.
    #[serde(skip)]
    pub name: Name,
    /// Whose workers they are.
    #[serde(default)]
    pub tenant: Name,
    /// What each of them asks for.
    pub template: WorkerTemplate,
    /// How many are kept idle.
    #[serde(default)]
    pub warm: u32,
    /// What makes a worker warm.
    #[serde(default)]
    pub warm_when: WarmWhen,
    /// Other warm counts, for certain times. The largest that is active counts.
    #[serde(default)]
    pub schedules: Vec<WarmSchedule>,
    /// The most workers that it has, busy ones included.
    #[serde(default = "default_max")]
    pub max: u32,
    /// Whether a released worker takes another job. Each job can then affect the next.
    #[serde(default)]
    pub reuse: bool,
    /// When its workers are replaced or removed.
    #[serde(default)]
    pub disruption: Disruption,
    #[serde(skip)]
    pub(crate) origin: Origin,
    /// What is wrong with its resource, of which only the name and the tenant count.
    #[serde(skip)]
    pub(crate) unreadable: Option<String>,
}

/// What makes a pool's worker warm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum WarmWhen {
    /// It is ready, and the control plane has marked it idle because its agent has registered.
    #[default]
    MarkedIdle,
    /// It is ready. It needs no agent, and no token.
    Ready,
}

fn default_max() -> u32 {
    100
}

/// A warm count for certain times.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct WarmSchedule {
    /// How many are kept idle.
    pub warm: u32,
    /// When that begins.
    pub schedule: Schedule,
    /// How long it lasts.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub duration: Duration,
    /// The schedule's time zone.
    #[serde(default)]
    pub time_zone: TimeZone,
}

impl WarmSchedule {
    /// `warm` workers for `duration` from each hit of `schedule`, in UTC.
    pub fn new(warm: u32, schedule: Schedule, duration: Duration) -> Self {
        Self { warm, schedule, duration, time_zone: TimeZone::default() }
    }
}

impl WorkerPool {
    /// A pool of the `default` tenant, which keeps no worker warm.
    pub fn new(name: Name, template: WorkerTemplate) -> Self {
        let (tenant, warm, schedules, reuse, disruption, origin, unreadable) = Default::default();
        Self {
            name,
            tenant,
            template,
            warm,
            warm_when: WarmWhen::default(),
            schedules,
            max: default_max(),
            reuse,
            disruption,
            origin,
            unreadable,
        }
    }

    /// What tells it from every other pool.
    pub fn id(&self) -> PoolId {
        PoolId::new(self.tenant.clone(), self.name.clone())
    }

    /// Whether its workers are of no use without a token.
    pub fn needs_tokens(&self) -> bool {
        self.warm_when == WarmWhen::MarkedIdle
    }

    /// How many workers it keeps idle at `now`.
    pub fn warm_at(&self, now: Timestamp) -> u32 {
        let active = self.schedules.iter().filter(|s| s.schedule.is_active(&s.time_zone, s.duration, now));
        active.map(|schedule| schedule.warm).max().unwrap_or(self.warm)
    }

    /// The longest deadline, in seconds, with which a pod ends within its tenant's `cap`, however long its template's grace is.
    pub(crate) fn pod_time(&self, cap: Duration) -> u64 {
        let grace =
            self.template.pod.as_ref().and_then(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64());
        cap.as_secs().saturating_sub(grace.unwrap_or(0).saturating_sub(USUAL_GRACE)).max(1)
    }

    pub(crate) fn lack_of_time(&self, cap: Option<Duration>) -> Option<String> {
        let longest = Duration::from_secs(longest_job(self.pod_time(cap?)));
        let longest = Some(longest).filter(|longest| self.template.max_lifetime > Some(*longest))?;
        let fix = format!("use at most {}, or raise that", duration::print(longest));
        Some(format!(
            "template.maxLifetime: the tenant's `maxLifetime` leaves a worker no time to wait: {fix}"
        ))
    }

    pub(crate) fn flaws(&self) -> Vec<String> {
        let Self { template, schedules, disruption, max, .. } = self;
        let invalid = template.request(WorkerId::NIL, &self.tenant).flaws();
        let mut flaws: Vec<_> = invalid.map(|error| format!("template.{error}")).collect();
        let mut require = |holds: bool, flaw: &str| flaws.extend((!holds).then(|| flaw.to_owned()));
        require(
            !template.env.contains_key(TOKEN_VAR),
            "template.env: each worker gets its own token: remove HODEI_OTP_TOKEN",
        );
        require(*max <= MAX_WORKERS, "max: a pool has at most 100,000 workers");
        require(self.warm <= *max, &format!("warm: it is above `max`, which is {max}: raise that"));
        require(
            (Duration::from_secs(1)..=duration::MAX).contains(&disruption.expire_after),
            "disruption.expireAfter: use 1s to 3650d",
        );
        require(schedules.len() <= MAX_RULES, "schedules: a pool has at most 50");
        require(disruption.budgets.len() <= MAX_RULES, "disruption.budgets: a pool has at most 50");
        for (index, WarmSchedule { warm, duration, .. }) in schedules.iter().enumerate() {
            require(
                warm <= max,
                &format!("schedules[{index}].warm: it is above `max`, which is {max}: raise that"),
            );
            require(
                duration.as_secs() >= 60,
                &format!("schedules[{index}].duration: use 1m or more, with its unit"),
            );
        }
        let budgets = disruption.budgets.iter().enumerate();
        flaws.extend(
            budgets
                .filter_map(|(at, budget)| Some(format!("disruption.budgets[{at}]: {}", budget.problem()?))),
        );
        flaws
    }
}

/// The most seconds that a job can be promised under a tenant's `cap`, since its worker also starts and waits.
pub(crate) fn longest_job(cap: u64) -> u64 {
    cap - (cap / 2).min(900)
}
