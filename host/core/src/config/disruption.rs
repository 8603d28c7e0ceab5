//! When a pool's workers are replaced or removed, and how many at a time.

use std::{fmt, str::FromStr, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    state::Reason,
    text::quoted,
    value::{InvalidValue, Schedule, TimeZone, duration, text_or_number},
};

/// When a pool's workers are replaced or removed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Disruption {
    /// The age at which a worker is replaced.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub expire_after: Duration,
    /// What is done to use fewer nodes.
    pub consolidation_policy: ConsolidationPolicy,
    /// How long a worker must have been idle for that.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub consolidate_after: Duration,
    /// How long an expired or drifted worker's job is waited for. If unset, until it ends.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub grace: Option<Duration>,
    /// How many workers may be going at once. The smallest that applies counts.
    pub budgets: Vec<Budget>,
}

impl Default for Disruption {
    fn default() -> Self {
        Self {
            expire_after: Duration::from_hours(720),
            consolidation_policy: ConsolidationPolicy::WhenUnderutilized,
            consolidate_after: Duration::from_mins(1),
            grace: None,
            budgets: vec![Budget::new(Share(10, Unit::Percent))],
        }
    }
}

impl Disruption {
    /// How many of `total` workers may be going at `now` for this cause, with the index of the budget that says so.
    pub(crate) fn limit(&self, cause: Cause, total: usize, now: Timestamp) -> Option<(usize, usize)> {
        let applying = self.budgets.iter().enumerate().filter(|(_, budget)| budget.applies(cause, now));
        applying.map(|(index, budget)| (budget.workers.of(total), index)).min()
    }
}

/// What is done to use fewer nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ConsolidationPolicy {
    /// Idle workers above the warm count are removed.
    WhenEmpty,
    /// Idle workers are also moved, to empty a node or to reach a preferred one.
    WhenUnderutilized,
}

/// Why a worker is taken out of service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Cause {
    /// It is older than `expireAfter`.
    Expired,
    /// Today's template, plugins and settings would give another pod.
    Drifted,
    /// It is idle, and the pool has enough without it.
    Empty,
    /// It is idle, and would be better on another node.
    Underutilized,
    /// Its node is going away. No budget covers this.
    Interrupted,
}

impl From<Cause> for Reason {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Expired => Self::Expired,
            Cause::Drifted => Self::Drifted,
            Cause::Empty => Self::Empty,
            Cause::Underutilized => Self::Underutilized,
            Cause::Interrupted => Self::Interrupted,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Reason::from(*self).fmt(f)
    }
}

/// A bound on how many of a pool's workers may be going at once.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// A count, or a percentage of the pool, which is rounded up.
    pub workers: Share,
    /// What it bounds. If empty, every reason.
    #[serde(default)]
    pub reasons: Vec<Cause>,
    /// When it begins to apply. If unset, it always does.
    #[serde(default)]
    pub schedule: Option<Schedule>,
    /// How long it applies from then.
    #[serde(default, with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub duration: Option<Duration>,
    /// The schedule's time zone, if not UTC.
    #[serde(default)]
    pub time_zone: Option<TimeZone>,
}

impl Budget {
    /// A budget for every reason, at all times.
    pub fn new(workers: Share) -> Self {
        Self { workers, reasons: Vec::new(), schedule: None, duration: None, time_zone: None }
    }

    fn applies(&self, cause: Cause, now: Timestamp) -> bool {
        let is_active = |(schedule, duration): (&Schedule, Duration)| {
            schedule.is_active(&self.time_zone.clone().unwrap_or_default(), duration, now)
        };
        (self.reasons.is_empty() || self.reasons.contains(&cause))
            && self.schedule.as_ref().zip(self.duration).is_none_or(is_active)
    }

    pub(super) fn problem(&self) -> Option<&'static str> {
        Some(match (&self.schedule, self.duration) {
            (Some(_), None) => "`schedule` needs a `duration`, such as 8h: add one",
            (None, Some(_)) => "`duration` needs a `schedule`: add one",
            (None, None) if self.time_zone.is_some() => "`timeZone` needs a `schedule`: add one",
            (_, Some(duration)) if duration < Duration::from_mins(1) => {
                "duration: use 1m or more, with its unit"
            }
            _ if self.reasons.contains(&Cause::Interrupted) => {
                "reasons: no budget covers Interrupted: remove it"
            }
            _ => return None,
        })
    }
}

/// A number of workers, such as `3`, or a part of them, such as `10%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share(u32, Unit);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Unit {
    Workers,
    Percent,
}

impl Share {
    fn of(self, total: usize) -> usize {
        match self {
            Self(count, Unit::Workers) => count as usize,
            Self(percent, Unit::Percent) => (total * percent as usize).div_ceil(100),
        }
    }
}

impl FromStr for Share {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (number, unit) =
            text.strip_suffix('%').map_or((text, Unit::Workers), |n| (n.trim_end(), Unit::Percent));
        let number = number.parse().ok().filter(|number| unit == Unit::Workers || *number <= 100);
        number.map(|number| Self(number, unit)).ok_or_else(|| {
            InvalidValue(format!(
                "{} isn't a number of workers: write a count such as 3, or 0% to 100%",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0, if self.1 == Unit::Percent { "%" } else { "" })
    }
}

impl Serialize for Share {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text_or_number(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

crate::value::schemas! { Share => {"type": ["string", "number"]}; }
