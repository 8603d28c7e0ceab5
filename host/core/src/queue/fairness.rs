//! Whose turn it is, from the top of a tree of tenants down.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use jiff::Timestamp;

use super::{Job, QuotaQueue, TenantJobs};
use crate::tenant::{Ledger, Usage};

/// One child of a tenant with its descendants, or else that tenant's own jobs, which count as a child of weight 1.
struct Branch<'a> {
    members: Vec<&'a TenantJobs>,
    is_own: bool,
    used: Usage,
    /// The parent's quota.
    room: Usage,
    weight: u32,
    last_turn: u64,
    oldest: Option<Timestamp>,
}

impl Branch<'_> {
    /// The smallest goes first: its weighted share of the resource that it uses most of, then its last turn, then its age.
    fn rank(&self) -> (u64, u64, Option<Timestamp>) {
        // Floats that aren't negative compare as their bits do.
        ((self.used.share_of(self.room) / f64::from(self.weight)).to_bits(), self.last_turn, self.oldest)
    }
}

impl QuotaQueue {
    /// Groups the `members` that lie under one tenant at `depth`.
    fn branches<'a>(&self, members: Vec<&'a TenantJobs>, depth: usize, ledger: &Ledger) -> Vec<Branch<'a>> {
        let (mut groups, room) =
            (BTreeMap::<_, Vec<_>>::new(), members.first().map(|own| own.tenant.room_at(depth)));
        for own in members {
            let child = own.tenant.lineage.get(depth + 1).map(|(name, _)| name);
            groups.entry((child.unwrap_or(&own.tenant.name), child.is_none())).or_default().push(own);
        }
        let branch = |((name, is_own), members): ((&crate::value::Name, bool), Vec<&'a TenantJobs>)| Branch {
            is_own,
            used: if is_own { ledger.used_by_own(name) } else { ledger.used(name) },
            room: room.unwrap_or_default(),
            weight: members[0].tenant.weights.get(depth + 1).copied().unwrap_or(1),
            last_turn: self.turns.get(&(name.clone(), is_own)).copied().unwrap_or_default(),
            oldest: members
                .iter()
                .flat_map(|own| own.by_size.values())
                .filter_map(|jobs| Some(jobs.first()?.since))
                .min(),
            members,
        };
        groups.into_iter().map(branch).collect()
    }

    pub(super) fn tenants_in_order(&self, ledger: &Ledger) -> Vec<&TenantJobs> {
        let mut order = self.sort(self.tenants.values().collect(), 0, ledger);
        let holder = self.holder.and_then(|key| Some(&self.jobs.get(&key)?.0));
        order.sort_by_key(|own| Some(&own.tenant.name) != holder);
        order
    }

    fn sort<'a>(&self, members: Vec<&'a TenantJobs>, depth: usize, ledger: &Ledger) -> Vec<&'a TenantJobs> {
        if members.len() < 2 {
            return members;
        }
        let mut branches = self.branches(members, depth, ledger);
        branches.sort_by_cached_key(Branch::rank);
        branches.into_iter().flat_map(|branch| self.sort(branch.members, depth + 1, ledger)).collect()
    }

    /// The order in which the jobs would start, if there were room for all of them and no running job ended.
    ///
    /// At each tenant, the child that uses the smallest share of that tenant's quota, divided by its weight, goes first.
    pub fn order(&self, ledger: &Ledger) -> Vec<Job> {
        let mut order = self.merge(self.tenants.values().collect(), 0, ledger);
        order.sort_by_key(|(job, _)| Some(job.key) != self.holder);
        order.into_iter().map(|(job, _)| job).collect()
    }

    fn merge(&self, members: Vec<&TenantJobs>, depth: usize, ledger: &Ledger) -> Vec<(Job, Usage)> {
        let mut branches = self.branches(members, depth, ledger);
        let jobs_of = |branch: &Branch<'_>| {
            if !branch.is_own {
                return self.merge(branch.members.clone(), depth + 1, ledger).into_iter();
            }
            let sizes = branch.members.iter().flat_map(|own| &own.by_size);
            let mut jobs: Vec<_> =
                sizes.flat_map(|(usage, jobs)| jobs.iter().map(|job| (*job, *usage))).collect();
            jobs.sort_by_key(|(job, _)| *job);
            jobs.into_iter()
        };
        let (mut jobs, mut merged): (Vec<_>, Vec<_>) = (branches.iter().map(jobs_of).collect(), Vec::new());
        let mut next: BinaryHeap<_> =
            branches.iter().enumerate().map(|(at, branch)| Reverse((branch.rank(), at))).collect();
        while let Some(Reverse((_, at))) = next.pop() {
            let (branch, Some((job, usage))) = (&mut branches[at], jobs[at].next()) else { continue };
            merged.push((job, usage));
            (branch.used, branch.last_turn) = (branch.used + usage, self.last_turn + merged.len() as u64);
            next.push(Reverse((branch.rank(), at)));
        }
        merged
    }
}
