//! Creates that got no answer, and so may still arrive.

use std::{collections::HashMap, time::Duration};

use hodei_k8s_core::tenant::EffectiveTenant;
use tokio::time::Instant;

use crate::{Name, WorkerId};

/// Twice the time after which the API server gives a request up.
pub(crate) const LATEST_ARRIVAL: Duration = Duration::from_mins(2);

struct Doubt {
    creation: String,
    namespace: Name,
    tenant: Name,
    since: Instant,
}

#[derive(Default)]
pub(in crate::workers) struct Doubts(HashMap<WorkerId, Vec<Doubt>>);

impl Doubts {
    pub fn add(&mut self, id: WorkerId, creation: String, tenant: &EffectiveTenant) {
        let (namespace, tenant) = (tenant.namespace.clone(), tenant.name.clone());
        self.0.entry(id).or_default().push(Doubt { creation, namespace, tenant, since: Instant::now() });
    }

    /// Drops those of `tenant`, or all, since their pods are no longer wanted. Says whether there were any.
    pub(super) fn call_off(&mut self, id: WorkerId, tenant: Option<&Name>) -> bool {
        let is_meant = |doubt: &mut Doubt| tenant.is_none_or(|name| *name == doubt.tenant);
        self.0.get_mut(&id).is_some_and(|doubts| doubts.extract_if(.., is_meant).count() > 0)
    }

    fn of(&self, id: WorkerId) -> impl Iterator<Item = &Doubt> {
        self.0.get(&id).into_iter().flatten()
    }

    /// Whether a pod that is still wanted may yet arrive.
    pub fn is_open(&self, id: WorkerId) -> bool {
        self.of(id).next().is_some()
    }

    pub(super) fn has(&self, id: WorkerId, creation: &str) -> bool {
        self.of(id).any(|doubt| doubt.creation == creation)
    }

    /// Drops the old doubts in namespaces that `is_watched`, and returns the ids that have none left.
    pub(super) fn expire(&mut self, is_watched: impl Fn(&Name) -> bool) -> Vec<WorkerId> {
        let is_over = |_: &WorkerId, doubts: &mut Vec<Doubt>| {
            doubts.retain(|doubt| doubt.since.elapsed() < LATEST_ARRIVAL || !is_watched(&doubt.namespace));
            doubts.is_empty()
        };
        self.0.extract_if(is_over).map(|(id, _)| id).collect()
    }
}
