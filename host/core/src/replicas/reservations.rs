//! Quota, and room in pools, that is promised to creates whose pods some replica may not have heard of.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Resize;
use crate::{
    tenant::{EffectiveTenant, Ledger, OverQuota, Usage},
    value::{Name, PoolId, WorkerId},
};

/// One tree's. With the pods that a replica knows, it is all that counts against the tree's quotas.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reservations {
    /// By the random name of each create.
    pub open: BTreeMap<String, Reservation>,
    /// A replica whose watch of a namespace has reached this resource version knows every pod that was struck off.
    pub heard: BTreeMap<Name, u64>,
}

/// What one create, or one resize, was promised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// Its worker. What a resize adds is counted as a worker of its own.
    pub worker: WorkerId,
    /// Where its pod would be.
    pub namespace: Name,
    /// When its pod can no longer arrive.
    pub until: Timestamp,
    path: Vec<Name>,
    usage: Usage,
    /// The worker that is being resized, and its pod's resource version before that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resized: Option<(WorkerId, u64)>,
    /// The pool of its tenant's in which it takes room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Name>,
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
            resized: None,
            pool: None,
        }
    }

    /// For what a resize adds to a worker of `tenant`.
    pub fn for_growth(resize: Resize, tenant: &EffectiveTenant, until: Timestamp) -> Self {
        let resized = Some((resize.worker, resize.version));
        Self { resized, ..Self::new(resize.id(), tenant, resize.growth, until) }
    }
}

impl Reservations {
    /// Strikes off each reservation whose pod is known, by the resource version that `known` gives for a worker.
    ///
    /// That of a resize goes once its pod has changed, since the resize has then been written or never will be.
    pub fn remove_known(&mut self, known: impl Fn(WorkerId) -> Option<u64>) {
        self.open.retain(|_, reservation| {
            let version = match reservation.resized {
                Some((worker, before)) => known(worker).filter(|version| *version > before),
                None => known(reservation.worker),
            };
            let Some(version) = version else { return true };
            let heard = self.heard.entry(reservation.namespace.clone()).or_default();
            *heard = version.max(*heard);
            false
        });
    }

    /// The workers that have been promised room in the pool.
    pub fn in_pool(&self, pool: &PoolId) -> impl Iterator<Item = WorkerId> {
        let is_in = |one: &&Reservation| {
            one.pool.as_ref() == Some(&pool.name) && one.path.last() == Some(&pool.tenant)
        };
        self.open.values().filter(is_in).map(|one| one.worker)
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

        shared.remove_known(|worker| (worker == a.worker).then_some(7));
        assert_eq!((shared.open.len(), shared.heard[&tenant.namespace]), (3, 7));
    }
}
