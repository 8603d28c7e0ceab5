//! Several tenants at once, as one viewer may see them.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
};

use crate::{
    AuditFinding, FailureGroup, KubernetesProvider, Name, PluginActivity, PoolStatus, ProviderError,
    QueuedWorker, TenantStatus, WorkerFilter, WorkerPage, workers::TenantScope,
};

/// Reads about some tenants, or all. Nothing in its answers is about another.
pub struct View {
    provider: KubernetesProvider,
    /// In the order of their names. `None` is all of them.
    scopes: Option<Vec<TenantScope>>,
}

impl KubernetesProvider {
    /// A view of these tenants without their descendants, or of every tenant.
    pub fn view(&self, tenants: Option<&BTreeSet<Name>>) -> View {
        let scopes = tenants.map(|names| names.iter().map(|name| self.workers.tracker.scope(name)).collect());
        View { provider: self.clone(), scopes }
    }

    /// With `customResources`, the namespaces whose delegates are in charge of `tenant`: its own and its ancestors'.
    pub fn delegated_namespaces(&self, tenant: &Name) -> Vec<Name> {
        let desired = self.policies.desired();
        desired
            .forest
            .delegated_namespaces(tenant)
            .filter(|_| self.runtime.settings.custom_resources)
            .cloned()
            .collect()
    }

    /// Every tenant's name, whether or not it is in doubt.
    pub fn tenant_names(&self) -> BTreeSet<Name> {
        self.policies.desired().forest.names().into_iter().cloned().collect()
    }
}

impl View {
    fn shows(&self, tenant: &Name) -> bool {
        self.scopes
            .as_ref()
            .is_none_or(|scopes| scopes.binary_search_by_key(&tenant, |scope| &scope.name).is_ok())
    }

    /// Its tenants, by name.
    pub fn tenants(&self) -> Vec<TenantStatus> {
        self.provider.workers.tracker.tenant_statuses(|name| self.shows(name))
    }

    /// The `part` of the workers that match, newest first, without their last lines of log.
    pub fn workers(&self, filter: &WorkerFilter, part: Range<usize>) -> WorkerPage {
        let mut page = self.provider.workers.tracker.page(self.scopes.as_deref(), filter, part);
        page.items.iter_mut().for_each(|worker| worker.last_lines.clear());
        page
    }

    /// The workers that are stuck, or have failed in the last hour, by reason.
    pub fn failures(&self) -> Vec<FailureGroup> {
        self.provider.workers.tracker.failures(self.scopes.as_deref())
    }

    /// The jobs that wait to start, in order.
    pub async fn queue(&self) -> Vec<QueuedWorker> {
        self.provider.workers.tracker.queue(self.scopes.as_deref()).await
    }

    /// How each pool is doing.
    pub fn pools(&self) -> Vec<PoolStatus> {
        self.provider.pools.statuses().into_iter().filter(|status| self.shows(&status.pool.tenant)).collect()
    }

    /// What enforcing would have done to the pods that have been reviewed under `audit`.
    pub async fn audit_findings(&self) -> Result<Vec<AuditFinding>, ProviderError> {
        let is_shown =
            |it: &AuditFinding| it.tenant.as_ref().map_or(self.scopes.is_none(), |name| self.shows(name));
        Ok(self.provider.audit_findings().await?.into_iter().filter(is_shown).collect())
    }

    /// The plugins that apply to its tenants. Of one that also applies to others, it has only the revision and its own failures.
    pub fn plugins(&self) -> Vec<PluginActivity> {
        let (policies, mut reach) = (&self.provider.policies, HashMap::<_, [bool; 2]>::new());
        let desired = policies.desired();
        for tenant in desired.forest.iter() {
            let side = usize::from(self.shows(&tenant.name));
            tenant
                .path()
                .map(Some)
                .chain([None])
                .for_each(|owner| reach.entry(owner).or_default()[side] = true);
        }
        let mut all = Vec::new();
        for slot in policies.slots() {
            let [has_others, has_ours] =
                reach.get(&slot.document.tenant.as_ref()).copied().unwrap_or_default();
            let mut status = policies.rollouts.status(&slot);
            if self.scopes.is_none() || (has_ours && !has_others) {
                let calls = slot.current.as_ref().map(|revision| revision.calls());
                let candidate_calls = slot.trial.as_ref().map(|trial| trial.candidate.calls());
                all.push(PluginActivity { status, calls, candidate_calls });
            } else if has_ours {
                (status.previous, status.problem, status.warning, status.rollout) = Default::default();
                status.cut_off.retain(|tenant, _| self.shows(tenant));
                status.refused.retain(|tenant, _| self.shows(tenant));
                all.push(PluginActivity { status, calls: None, candidate_calls: None });
            }
        }
        all
    }
}
