//! Finds other tools' pods, whose names don't tell their workers' ids.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use hodei_k8s_core::{
    admission::{latest_failure, unreplaced},
    status::PodFacts,
    tenant::EffectiveTenant,
};

use super::{Record, Table};
use crate::{Outcome, WorkerId};

/// Which failed attempts a new pod may follow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Failures {
    /// Those that no other new pod has been told to follow.
    Unoffered,
    Any,
}

#[derive(Default)]
pub(super) struct ForeignIndex {
    by_uid: HashMap<String, WorkerId>,
    by_job: HashMap<String, HashSet<WorkerId>>,
    /// Attempts whose successors have been forgotten before them.
    replaced: HashSet<WorkerId>,
}

impl ForeignIndex {
    pub fn add(&mut self, Record { id, facts, .. }: &Record) {
        let Some(mark) = &facts.marks.foreign else { return };
        self.by_uid.insert(facts.uid.clone(), *id);
        mark.jobs.iter().for_each(|job| _ = self.by_job.entry(job.clone()).or_default().insert(*id));
    }

    pub fn remove(&mut self, Record { id, facts, .. }: &Record) {
        let Some(mark) = &facts.marks.foreign else { return };
        self.by_uid.remove(&facts.uid);
        self.replaced.remove(id);
        let is_known = |earlier: &WorkerId| {
            mark.jobs.iter().filter_map(|job| self.by_job.get(job)).any(|all| all.contains(earlier))
        };
        self.replaced.extend(mark.follows.filter(is_known));
        for job in &mark.jobs {
            if self.by_job.get_mut(job).is_some_and(|all| all.remove(id) && all.is_empty()) {
                self.by_job.remove(job);
            }
        }
    }
}

impl Table {
    /// The worker of the admitted pod with this UID.
    pub fn admitted_as(&self, uid: &str) -> Option<WorkerId> {
        self.foreign.by_uid.get(uid).copied()
    }

    /// The tenant's attempts at any of these jobs that no later one follows.
    pub fn open_attempts(&self, tenant: &EffectiveTenant, jobs: &[String]) -> Vec<Arc<PodFacts>> {
        let ids: HashSet<_> = jobs.iter().filter_map(|job| self.foreign.by_job.get(job)).flatten().collect();
        let all = ids.into_iter().filter_map(|id| Some(&self.get(*id)?.facts));
        let own = all.filter(|facts| facts.tenant == tenant.name && facts.namespace == tenant.namespace);
        let mut open = unreplaced(own.cloned().collect());
        open.retain(|facts| facts.id.is_some_and(|id| !self.foreign.replaced.contains(&id)));
        open
    }

    /// The failure among those, of the ones that are `wanted`, that a new pod follows. This counts as an offer if that pod `is_real`.
    pub fn offer_failure(
        &mut self,
        tenant: &EffectiveTenant,
        jobs: &[String],
        wanted: Failures,
        is_real: bool,
    ) -> Option<(Arc<PodFacts>, Outcome)> {
        let attempts = self.open_attempts(tenant, jobs);
        let offers =
            |pod: &PodFacts| pod.id.and_then(|id| self.get(id)).map_or(0, |record| record.flags.offers);
        let (pod, outcome) = latest_failure(&attempts, offers)
            .filter(|(pod, _)| wanted == Failures::Any || offers(pod) == 0)?;
        let offers = &mut self.get_mut(pod.id?)?.flags.offers;
        *offers = offers.saturating_add(is_real.into());
        Some((pod.clone(), outcome))
    }
}
