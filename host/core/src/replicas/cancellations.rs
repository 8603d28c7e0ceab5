//! How far a watch of Events must have come to have brought every cancellation.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::value::Name;

/// The latest cancellation in each namespace that has had one lately.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LatestCancellations(BTreeMap<Name, Latest>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Latest {
    /// The resource version of its Event.
    version: u64,
    /// By then a watch has brought it or has been given up. Versions start again if a cluster's Events are wiped.
    until: Timestamp,
}

impl LatestCancellations {
    /// The version that a watch of the namespace must have reached by `now`.
    pub fn version(&self, namespace: &Name, now: Timestamp) -> u64 {
        self.0.get(namespace).filter(|latest| now < latest.until).map_or(0, |latest| latest.version)
    }

    /// Adds one, unless a later one is there, and drops those that have run out by `now`.
    pub fn add(&mut self, namespace: &Name, version: u64, (now, until): (Timestamp, Timestamp)) {
        self.0.retain(|_, latest| now < latest.until);
        let version = version.max(self.version(namespace, now));
        self.0.insert(namespace.clone(), Latest { version, until });
    }
}

#[test]
fn the_highest_version_holds_until_it_runs_out() {
    let (mut latest, [a, b]) = (LatestCancellations::default(), ["a", "b"].map(|name| name.parse().unwrap()));
    let at = |second| Timestamp::from_second(second).unwrap();
    latest.add(&a, 9, (at(0), at(10)));
    latest.add(&b, 8, (at(0), at(10)));
    latest.add(&a, 7, (at(5), at(15)));
    assert_eq!(
        [latest.version(&a, at(12)), latest.version(&b, at(9)), latest.version(&b, at(12))],
        [9, 8, 0]
    );
    latest.add(&a, 1, (at(15), at(25)));
    assert_eq!((latest.version(&a, at(15)), latest.0.len()), (1, 1));
}
