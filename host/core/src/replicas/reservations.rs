//! Quota that is promised to creates whose pods some replica may not have heard of.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    tenant::{EffectiveTenant, Ledger, OverQuota, Usage},
    value::{Name, WorkerId},
};

/// One tree's. With the pods that a replica knows, it is all that counts against the tree's quotas.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reservations {
    /// By the random name of each create.
    pub open: BTreeMap<String, Reservation>,
    /// A replica whose watch of a namespace has reached this resource version knows every pod that was struck off.
    pub heard: BTreeMap<Name, u64>,
}

/// What one create was promised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// Its worker.
    pub worker: WorkerId,
    /// Where its pod would be.
    pub namespace: Name,
    /// When its pod can no longer arrive.
    pub until: Timestamp,
    path: Vec<Name>,
    usage: Usage,
}

impl Reservation {
    /// For a worker of `tenant`.
    pub fn new(worker: WorkerId, tenant: &EffectiveTenant, usage: Usage, until: Timestamp) -> Self {
        Self {
            worker,
            namespace: tenant.namespace.clone(),
            until,
            path: tenant.path().cloned().collect(),
            usage,
        }
    }
}

impl Reservations {
    /// Strikes off each reservation whose pod is known, by the resource version that `known` gives for it.
    pub fn remove_known(&mut self, known: impl Fn(&Reservation) -> Option<u64>) {
        self.open.retain(|_, reservation| {
            let Some(version) = known(reservation) else { return true };
            let heard = self.heard.entry(reservation.namespace.clone()).or_default();
            *heard = version.max(*heard);
            false
        });
    }

    /// Adds each of `asks` that fits beside these and what `ledger` counts, and leaves just those charged there.
    pub fn admit<'a>(
        &mut self,
        ledger: &mut Ledger,
        asks: impl Iterator<Item = (&'a str, &'a Reservation, &'a EffectiveTenant)> + Clone,
    ) -> Vec<Result<(), OverQuota>> {
        for (name, ask, _) in asks.clone() {
            // An earlier try may have landed.
            self.open.remove(name);
            ledger.release(ask.worker);
        }
        let mut others: Vec<_> = self.open.values().filter(|one| !ledger.has(one.worker)).cloned().collect();
        others.iter().for_each(|one| ledger.charge(one.worker, one.path.clone(), one.usage));
        let admit = |(name, ask, tenant): (&str, &Reservation, _)| {
            ledger.reserve(ask.worker, tenant, ask.usage)?;
            others.retain(|other| other.worker != ask.worker);
            self.open.insert(name.to_owned(), ask.clone());
            Ok(())
        };
        let verdicts = asks.map(admit).collect();
        others.iter().for_each(|one| _ = ledger.release(one.worker));
        verdicts
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::World;

    #[test]
    fn each_worker_counts_once_whether_it_is_reserved_or_known() {
        let tenant = World::new("", &[("acme", "quota: {workers: 3}")]).tenant;
        let [a, b, c, d] = [(); 4].map(|()| {
            Reservation::new(
                WorkerId::random(),
                &tenant,
                Usage::of(&json!({}), &Default::default()),
                Timestamp::MAX,
            )
        });
        let (mut shared, mut here, mut there) = <(Reservations, Ledger, Ledger)>::default();
        let admit = |shared: &mut Reservations, ledger: &mut Ledger, asks: &[(&str, &Reservation)]| {
            let verdicts = shared.admit(ledger, asks.iter().map(|(name, ask)| (*name, *ask, &*tenant)));
            verdicts.iter().map(Result::is_ok).collect::<Vec<_>>()
        };
        assert_eq!(admit(&mut shared, &mut there, &[("a", &a), ("b", &b)]), [true, true]);
        here.reserve(a.worker, &tenant, a.usage).unwrap();
        assert_eq!(admit(&mut shared, &mut here, &[("c", &c), ("d", &d)]), [true, false]);
        assert_eq!([&a, &b, &c, &d].map(|one| here.has(one.worker)), [true, false, true, false]);
        assert_eq!(admit(&mut shared, &mut here, &[("b again", &b)]), [true]);

        shared.remove_known(|one| (one.worker == a.worker).then_some(7));
        assert_eq!((shared.open.len(), shared.heard[&tenant.namespace]), (3, 7));
    }
}
