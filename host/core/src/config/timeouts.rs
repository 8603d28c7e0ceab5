use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::value::duration;

/// When a worker is given up on. What is unset is inherited.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Timeouts {
    /// While image pulls keep failing: 5 minutes by default.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub image_pull: Option<Duration>,
    /// While a Secret, ConfigMap or mount is missing: 2 minutes by default.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub setup: Option<Duration>,
    /// While no node takes the pod: 10 minutes by default.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub schedule: Option<Duration>,
    /// From scheduling until the worker is ready: 15 minutes by default.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub start: Option<Duration>,
    /// While its node is silent: 5 minutes by default.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub node_lost: Option<Duration>,
    /// While it waits in the queue: no limit by default.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub queue: Option<Duration>,
    /// How long smaller jobs may overtake it while it waits for quota: 10 minutes by default.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub overtake: Option<Duration>,
}

impl Timeouts {
    /// Elsewhere 0 often means no limit. Here it would give every worker up.
    pub(crate) fn problems(&self) -> impl Iterator<Item = String> + use<> {
        let Self { image_pull, setup, schedule, start, node_lost, queue, overtake: _ } = *self;
        [
            ("imagePull", image_pull),
            ("setup", setup),
            ("schedule", schedule),
            ("start", start),
            ("nodeLost", node_lost),
            ("queue", queue),
        ]
        .into_iter()
        .filter(|(_, time)| *time == Some(Duration::ZERO))
        .map(|(name, _)| format!("timeouts.{name}: use more than 0, or leave it out for the default"))
    }
}

/// [`Timeouts`] with nothing left unset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResolvedTimeouts {
    pub(crate) image_pull: Duration,
    pub(crate) setup: Duration,
    pub(crate) schedule: Duration,
    pub(crate) start: Duration,
    pub(crate) node_lost: Duration,
    pub(crate) queue: Duration,
    pub(crate) overtake: Duration,
}

impl Default for ResolvedTimeouts {
    fn default() -> Self {
        let [image_pull, setup, schedule, start, node_lost, overtake] =
            [5, 2, 10, 15, 5, 10].map(Duration::from_mins);
        Self { image_pull, setup, schedule, start, node_lost, queue: Duration::MAX, overtake }
    }
}

impl ResolvedTimeouts {
    /// These time-outs, overridden by those that `set` gives.
    #[must_use]
    pub fn with(self, set: &Timeouts) -> Self {
        Self {
            image_pull: set.image_pull.unwrap_or(self.image_pull),
            setup: set.setup.unwrap_or(self.setup),
            schedule: set.schedule.unwrap_or(self.schedule),
            start: set.start.unwrap_or(self.start),
            node_lost: set.node_lost.unwrap_or(self.node_lost),
            queue: set.queue.unwrap_or(self.queue),
            overtake: set.overtake.unwrap_or(self.overtake),
        }
    }
}
