//! Quota, room in pools and places in the queue that are promised to creates whose pods some replica may not have heard of.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Resize;
use crate::{
    tenant::{EffectiveTenant, Ledger, Usage},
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
    /// Whether it is for a place in the queue, and not for quota.
    #[serde(default, rename = "gated", skip_serializing_if = "std::ops::Not::not")]
    pub is_gated: bool,
}

/// A pod that a replica has heard of.
#[derive(Debug, Clone, Copy)]
pub struct KnownPod {
    /// Its resource version.
    pub version: u64,
    /// Whether it is in the queue.
    pub is_gated: bool,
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
            is_gated: false,
        }
    }

    /// For what a resize adds to a worker of `tenant`.
    pub fn for_growth(resize: Resize, tenant: &EffectiveTenant, until: Timestamp) -> Self {
        let resized = Some((resize.worker, resize.version));
        Self { resized, ..Self::new(resize.id(), tenant, resize.growth, until) }
    }

    /// For a gated pod of `tenant`. It uses nothing, even to a replica that doesn't know of the queue.
    pub fn for_place(worker: WorkerId, tenant: &EffectiveTenant, until: Timestamp) -> Self {
        Self { is_gated: true, ..Self::new(worker, tenant, Usage::default(), until) }
    }

    /// The resource version of its pod, if that is `known` and is counted in its stead.
    ///
    /// A gated pod uses no quota. A resize is over once its pod has changed, since it has then been written or never will be.
    pub fn replaced_at(&self, known: impl Fn(WorkerId) -> Option<KnownPod>) -> Option<u64> {
        let (worker, before) = self.resized.map_or((self.worker, None), |(id, before)| (id, Some(before)));
        let pod = known(worker).filter(|pod| self.is_gated || !pod.is_gated)?;
        before.is_none_or(|before| pod.version > before).then_some(pod.version)
    }
}

impl Reservations {
    /// Strikes off each reservation that a `known` pod has replaced.
    pub fn remove_known(&mut self, known: impl Fn(WorkerId) -> Option<KnownPod>) {
        self.open.retain(|_, reservation| {
            let Some(version) = reservation.replaced_at(&known) else { return true };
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

    /// Adds each of `asks` that fits beside these and what is counted here, and leaves just those counted.
    ///
    /// The ledger `running` counts quota, and `gated` counts places in the queue.
    pub fn admit<'a>(
        &mut self,
        (running, gated): (&mut Ledger, &mut Ledger),
        asks: impl Iterator<Item = (&'a str, &'a Reservation, &'a EffectiveTenant)> + Clone,
    ) -> Vec<Result<(), String>> {
        let ledgers = [running, gated];
        let at = |one: &Reservation| usize::from(one.is_gated);
        for (name, ask, _) in asks.clone() {
            // An earlier try may have landed.
            self.open.remove(name);
            ledgers[at(ask)].release(ask.worker);
        }
        let mut others: Vec<_> =
            self.open.values().filter(|one| !ledgers[at(one)].has(one.worker)).cloned().collect();
        for one in &others {
            let usage = if one.is_gated { Usage::WORKER } else { one.usage };
            ledgers[at(one)].charge(one.worker, one.path.clone(), usage);
        }
        let admit = |(name, ask, tenant): (&str, &Reservation, _)| {
            let ledger = &mut *ledgers[at(ask)];
            match ask.is_gated {
                true => ledger.take_place(ask.worker, tenant).map_err(|why| why.to_string()),
                false => ledger.reserve(ask.worker, tenant, ask.usage).map_err(|why| why.to_string()),
            }?;
            others.retain(|other| (other.worker, other.is_gated) != (ask.worker, ask.is_gated));
            self.open.insert(name.to_owned(), ask.clone());
            Ok(())
        };
        let verdicts = asks.map(admit).collect();
        others.iter().for_each(|one| _ = ledgers[at(one)].release(one.worker));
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
            let verdicts = shared.admit(
                (ledger, &mut Ledger::default()),
                asks.iter().map(|(name, ask)| (*name, *ask, &*tenant)),
            );
            verdicts.iter().map(Result::is_ok).collect::<Vec<_>>()
        };
        assert_eq!(admit(&mut shared, &mut there, &[("a", &a), ("b", &b)]), [true, true]);
        here.reserve(a.worker, &tenant, a.usage).unwrap();
        assert_eq!(admit(&mut shared, &mut here, &[("c", &c), ("d", &d)]), [true, false]);
        assert_eq!([&a, &b, &c, &d].map(|one| here.has(one.worker)), [true, false, true, false]);
        assert_eq!(admit(&mut shared, &mut here, &[("b again", &b)]), [true]);

        shared
            .remove_known(|worker| (worker == a.worker).then_some(KnownPod { version: 7, is_gated: false }));
        assert_eq!((shared.open.len(), shared.heard[&tenant.namespace]), (3, 7));
    }

    #[test]
    fn places_in_the_queue_and_quota_are_counted_apart() {
        let tenant = World::new("", &[("acme", "quota: {workers: 1, queued: 2}")]).tenant;
        let place = || Reservation::for_place(WorkerId::random(), &tenant, Timestamp::MAX);
        let run = || Reservation::new(WorkerId::random(), &tenant, Usage::WORKER, Timestamp::MAX);
        let mut shared = Reservations::default();
        // Each comes from a replica that knows of no other.
        let verdicts = [run(), place(), place(), place(), run()].map(|ask| {
            let (name, (mut running, mut gated)) = (ask.worker.to_string(), Default::default());
            shared.admit((&mut running, &mut gated), [(&*name, &ask, &*tenant)].into_iter())[0].is_ok()
        });
        assert_eq!(verdicts, [true, true, true, false, false]);
        shared.remove_known(|_| Some(KnownPod { version: 7, is_gated: true }));
        assert_eq!(shared.open.values().map(|one| one.is_gated).collect::<Vec<_>>(), [false]);
    }
}
