//! What each tenant's workers have requested over time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Usage;
use crate::value::Name;

/// More than this wouldn't fit in a ConfigMap.
const MAX_TENANTS: usize = 6000;

/// The time for which one worker's process ran.
#[derive(Debug, Clone)]
pub struct Run {
    /// Its tenant.
    pub tenant: Name,
    /// What it requested.
    pub usage: Usage,
    /// When it began.
    pub started: Timestamp,
    /// When it stopped, if it has.
    pub finished: Option<Timestamp>,
}

/// Totals that only grow, with the moment up to which they count. Whoever has them can go on. This is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// Unset until something has been counted.
    pub until: Option<Timestamp>,
    /// Each tenant's own core-seconds, byte-seconds and GPU-seconds.
    pub tenants: BTreeMap<Name, [f64; 3]>,
}

impl Totals {
    /// These totals, with what `runs` add up to `until`. `None` if nothing ran meanwhile.
    ///
    /// If there are too many tenants, those that no longer `exist` are dropped.
    pub fn advanced<'a>(
        &self,
        runs: impl IntoIterator<Item = &'a Run>,
        until: Timestamp,
        exists: impl Fn(&Name) -> bool,
    ) -> Option<Self> {
        let mut next = None;
        for Run { tenant, usage, started, finished } in runs {
            let from = self.until.unwrap_or(*started).max(*started);
            let seconds = finished.unwrap_or(until).min(until).duration_since(from).as_secs_f64();
            if seconds > 0.0 {
                let totals =
                    next.get_or_insert_with(|| self.tenants.clone()).entry(tenant.clone()).or_default();
                for (total, thousandths) in totals.iter_mut().zip(&usage.thousandths()[1..]) {
                    *total += *thousandths as f64 / 1000.0 * seconds;
                }
            }
        }
        let mut tenants = next?;
        if tenants.len() > MAX_TENANTS {
            tenants.retain(|name, _| exists(name));
        }
        Some(Self { until: Some(until), tenants })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_second_counts_once_however_often_and_late_it_is_asked() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let usage = serde_json::from_str("[1000, 500, 2048000, 2000]").unwrap();
        let runs = [(10, Some(30)), (20, None), (90, Some(90))].map(|(started, finished)| Run {
            tenant: Name::default(),
            usage,
            started: at(started),
            finished: finished.map(at),
        });
        // The last has a clock that went back.
        for moments in [&[100][..], &[5, 15, 25, 100], &[29, 31, 31, 100], &[60, 40, 100]] {
            let step =
                |totals: Totals, until: &i64| totals.advanced(&runs, at(*until), |_| true).unwrap_or(totals);
            let totals = moments.iter().fold(Totals::default(), step);
            assert_eq!(totals.tenants[&Name::default()], [50.0, 204_800.0, 200.0], "{moments:?}");
        }
    }
}
