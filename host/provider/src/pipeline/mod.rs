//! Runs a tenant's plugins and the guard over a request, or its `map-state` plugins over a status.
//!
//! What plugins may ask of the cluster is handed in.

mod call;
mod deferral;
mod fixture;
mod foreign;
mod hooks;
mod prepare;
mod recheck;
mod states;

use std::sync::Arc;

use futures::FutureExt;

pub use self::fixture::ClusterFixture;
pub(crate) use self::{
    call::Purpose,
    deferral::Deferral,
    foreign::{Admitted, Arrival},
    hooks::Wanted,
    prepare::{Prepared, signature, stages_for},
    states::{Refined, Subject, refine},
};
use crate::{ClusterErrorKind, Name, ProviderError, cache::PlatformFacts, policy::Policies};

pub(crate) struct Pipeline {
    pub policies: Arc<Policies>,
    pub platform: PlatformFacts,
}

impl Pipeline {
    /// Runs `attempt`, and again while its refusal has told more of the LimitRanges of the tenant's namespace.
    pub async fn within_limit_ranges<T, F: Future<Output = Result<T, ProviderError>> + Send>(
        &self,
        tenant: &Name,
        attempt: impl Fn() -> F,
    ) -> Result<T, ProviderError> {
        let known = || self.policies.tenant(tenant).map(|it| self.platform.limit_range(&it.namespace));
        loop {
            let before = known();
            // Boxed, so that an embedder's own futures stay small and shallow.
            match attempt().boxed().await {
                Err(ProviderError::Cluster(error))
                    if error.kind() == ClusterErrorKind::LimitRange && known() != before => {}
                result => return result,
            }
        }
    }
}
