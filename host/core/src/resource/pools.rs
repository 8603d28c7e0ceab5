//! Joins WorkerPool resources to the pools of the files.

use std::collections::HashSet;

use super::{
    Claim, Key, Resource,
    authority::{Resolver, origin},
};
use crate::{
    config::{Kind, WorkerPool},
    spec::WorkerTemplate,
    value::{Name, PoolId},
};

impl Resolver<'_> {
    pub(super) fn pools(&mut self) {
        let mut taken: HashSet<PoolId> = self.resolution.config.pools.iter().map(WorkerPool::id).collect();
        taken.iter().for_each(|id| _ = self.count(&id.tenant, Kind::WorkerPool));
        let provider = &self.resolution.config.provider;
        let control = provider.control_namespace.clone();
        for (key, resource) in self.by_authority(Kind::WorkerPool) {
            let pool = if key.namespace == control || self.owners.contains_key(&key.namespace) {
                self.pool(key, resource, &mut taken)
            } else {
                Err(format!(
                    "several tenants name namespace {}, so its resources apply to none of them",
                    key.namespace
                ))
            };
            let claim = pool.as_ref().map(|pool| Claim::Pool(pool.id())).map_err(Clone::clone);
            self.resolution.config.pools.extend(pool);
            self.resolution.claims.insert(key.clone(), claim);
        }
    }

    /// One that is wrong is kept with its flaw, or a slip of the pen would remove its workers.
    fn pool(
        &mut self,
        key: &Key,
        resource: &Resource,
        taken: &mut HashSet<PoolId>,
    ) -> Result<WorkerPool, String> {
        let name: Name = key.name.parse().map_err(|why| format!("{why}"))?;
        let id = PoolId::new(self.tenant_of(key, resource)?.unwrap_or_default(), name);
        if !taken.insert(id.clone()) {
            return Err(format!("the operator defines pool {id} too, and wins: rename this one"));
        }
        let is_delegated = self.owners.contains_key(&key.namespace);
        let over = self.count(&id.tenant, Kind::WorkerPool).err().filter(|_| is_delegated);
        let read = resource.spec::<WorkerPool>();
        let unreadable = read.as_ref().err().cloned().or(over);
        let spec = read.unwrap_or_else(|_| WorkerPool::new(Name::default(), WorkerTemplate::default()));
        Ok(WorkerPool { name: id.name, tenant: id.tenant, origin: origin(key), unreadable, ..spec })
    }
}
