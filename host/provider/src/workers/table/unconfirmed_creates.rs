//! Creates that got no answer, and so may still arrive.

use std::collections::HashMap;

use hodei_k8s_core::tenant::EffectiveTenant;
use tokio::time::Instant;

use crate::{Name, WorkerId, quota::LATEST_ARRIVAL};

struct UnconfirmedCreate {
    creation: String,
    namespace: Name,
    tenant: Name,
    since: Instant,
}

#[derive(Default)]
pub(crate) struct UnconfirmedCreates(HashMap<WorkerId, Vec<UnconfirmedCreate>>);

impl UnconfirmedCreates {
    pub fn add(&mut self, id: WorkerId, creation: String, tenant: &EffectiveTenant) {
        let (namespace, tenant) = (tenant.namespace.clone(), tenant.name.clone());
        self.0.entry(id).or_default().push(UnconfirmedCreate {
            creation,
            namespace,
            tenant,
            since: Instant::now(),
        });
    }

    /// Drops those of `tenant`, or all, since their pods are no longer wanted. Says whether there were any.
    pub(super) fn cancel(&mut self, id: WorkerId, tenant: Option<&Name>) -> bool {
        let is_meant = |create: &mut UnconfirmedCreate| tenant.is_none_or(|name| *name == create.tenant);
        self.0.get_mut(&id).is_some_and(|creates| creates.extract_if(.., is_meant).count() > 0)
    }

    fn of(&self, id: WorkerId) -> impl Iterator<Item = &UnconfirmedCreate> {
        self.0.get(&id).into_iter().flatten()
    }

    /// Whether a pod that is still wanted may yet arrive.
    pub fn is_open(&self, id: WorkerId) -> bool {
        self.of(id).next().is_some()
    }

    pub(super) fn has(&self, id: WorkerId, creation: &str) -> bool {
        self.of(id).any(|create| create.creation == creation)
    }

    /// Drops the old creates in namespaces that `is_watched`, and returns the ids that have none left.
    pub(super) fn expire(&mut self, is_watched: impl Fn(&Name) -> bool) -> Vec<WorkerId> {
        let is_over = |_: &WorkerId, creates: &mut Vec<UnconfirmedCreate>| {
            creates
                .retain(|create| create.since.elapsed() < LATEST_ARRIVAL || !is_watched(&create.namespace));
            creates.is_empty()
        };
        self.0.extract_if(is_over).map(|(id, _)| id).collect()
    }
}
