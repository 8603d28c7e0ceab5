//! Whose turn it is, from the top of a tree of tenants down.

use std::{cmp::Reverse, collections::BinaryHeap};

use jiff::Timestamp;

use super::{Job, QuotaQueue, TenantJobs};
use crate::{
    tenant::{Ledger, Usage},
    value::Name,
};

/// One child of a tenant with its descendants, or else that tenant's own jobs, which count as a child of weight 1.
struct Branch<'a, 'q> {
    members: &'a [&'q TenantJobs],
    is_own: bool,
    used: Usage,
    /// The parent's quota.
    room: Usage,
    weight: u32,
    last_turn: u64,
    oldest: Option<Timestamp>,
}

impl Branch<'_, '_> {
    /// The smallest goes first: its weighted share of the resource that it uses most of, then its last turn, then its age.
    fn rank(&self) -> (u64, u64, Option<Timestamp>) {
        // Floats that aren't negative compare as their bits do.
        ((self.used.share_of(self.room) / f64::from(self.weight)).to_bits(), self.last_turn, self.oldest)
    }
}

impl TenantJobs {
    /// The child of the tenant at `depth` that it lies under. `None` for that tenant itself.
    fn branch_at(&self, depth: usize) -> Option<&Name> {
        self.tenant.lineage.get(depth + 1).map(|(name, _)| name)
    }
}

impl QuotaQueue {
    /// Groups the `members` that lie under one tenant at `depth`. They are in the order of their paths.
    fn branches<'a, 'q>(
        &self,
        members: &'a [&'q TenantJobs],
        depth: usize,
        ledger: &Ledger,
    ) -> Vec<Branch<'a, 'q>> {
        let room = members.first().map(|own| own.tenant.room_at(depth)).unwrap_or_default();
        let branch = |members: &'a [&'q TenantJobs]| {
            let (tenant, child) = (&members[0].tenant, members[0].branch_at(depth));
            let turns = self.turns.get(child.unwrap_or(&tenant.name)).copied().unwrap_or_default();
            Branch {
                members,
                is_own: child.is_none(),
                used: child.map_or_else(|| ledger.used_by_own(&tenant.name), |child| ledger.used(child)),
                room,
                weight: tenant.weights.get(depth + 1).copied().unwrap_or(1),
                last_turn: child.map_or(turns.own, |_| turns.branch),
                oldest: members.iter().filter_map(|own| own.oldest).min(),
            }
        };
        members.chunk_by(|one, next| one.branch_at(depth) == next.branch_at(depth)).map(branch).collect()
    }

    pub(super) fn tenants_in_order(&self, ledger: &Ledger) -> Vec<&TenantJobs> {
        let mut order = Vec::with_capacity(self.tenants.len());
        self.sort_into(&mut order, &Vec::from_iter(self.tenants.values()), 0, ledger);
        if let Some((holder, ..)) = self.holder.and_then(|key| self.jobs.get(&key)) {
            order.sort_by_key(|own| Some(&own.tenant.name) != holder.last());
        }
        order
    }

    fn sort_into<'q>(
        &self,
        order: &mut Vec<&'q TenantJobs>,
        members: &[&'q TenantJobs],
        depth: usize,
        ledger: &Ledger,
    ) {
        if members.len() < 2 {
            return order.extend(members);
        }
        let mut branches = self.branches(members, depth, ledger);
        branches.sort_by_cached_key(Branch::rank);
        branches.iter().for_each(|branch| self.sort_into(order, branch.members, depth + 1, ledger));
    }

    /// The order in which the jobs would start, if there were room for all of them and no running job ended.
    ///
    /// At each tenant, the child that uses the smallest share of that tenant's quota, divided by its weight, goes first.
    pub fn order(&self, ledger: &Ledger) -> Vec<Job> {
        let mut order = self.merge(&Vec::from_iter(self.tenants.values()), 0, ledger);
        if let Some((path, _, holder)) = self.holder.and_then(|key| self.jobs.get(&key)) {
            order.sort_by_cached_key(|(job, _)| job > holder || self.jobs[&job.key].0 != *path);
        }
        order.into_iter().map(|(job, _)| job).collect()
    }

    fn merge(&self, members: &[&TenantJobs], depth: usize, ledger: &Ledger) -> Vec<(Job, Usage)> {
        let mut branches = self.branches(members, depth, ledger);
        let jobs_of = |branch: &Branch<'_, '_>| {
            if !branch.is_own {
                return self.merge(branch.members, depth + 1, ledger).into_iter();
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
