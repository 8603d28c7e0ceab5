use std::{num::NonZeroU32, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::count;
use crate::value::duration;

/// How a plugin's new revision takes over from the one that serves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Rollout {
    /// How it is tried. The other fields are for a canary.
    pub mode: RolloutMode,
    /// The share of workers that get it.
    #[serde(default = "ten")]
    pub percent: u32,
    /// It is promoted after this many of them have completed or run for `goodAfter`; by hand if unset.
    #[serde(default)]
    pub promote_after: Option<NonZeroU32>,
    /// How long a worker must run to count towards that: 1 minute if unset.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub good_after: Option<Duration>,
    /// It is rolled back once it has failed this often…
    #[serde(default = "three")]
    pub roll_back_after: NonZeroU32,
    /// …and for more than this share of its workers, beyond the share that fails anyway.
    #[serde(default = "ten")]
    pub failure_percent: u32,
}

fn ten() -> u32 {
    10
}

fn three() -> NonZeroU32 {
    count(3)
}

/// How a new revision is tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RolloutMode {
    /// It repeats the serving revision's calls, and changes nothing.
    Shadow,
    /// It serves a share of the workers.
    Canary,
}

impl Rollout {
    /// A rollout with the default shares and thresholds.
    pub fn new(mode: RolloutMode) -> Self {
        Self {
            mode,
            percent: ten(),
            promote_after: None,
            good_after: None,
            roll_back_after: three(),
            failure_percent: ten(),
        }
    }

    /// `goodAfter`, or its default.
    pub fn time_to_prove(&self) -> Duration {
        self.good_after.unwrap_or(Duration::from_mins(1))
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self { percent: 101.., .. } => Err("rollout.percent: use 0 to 100"),
            Self { failure_percent: 100.., .. } => Err("rollout.failurePercent: use 0 to 99"),
            Self { mode: RolloutMode::Shadow, promote_after: Some(_), .. } => {
                Err("rollout.promoteAfter: a shadow is promoted by hand: remove it, or use `mode: canary`")
            }
            _ => Ok(()),
        }
    }
}
