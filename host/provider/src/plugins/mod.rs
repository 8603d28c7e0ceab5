//! Loads plugins, and keeps the snapshot of them that a create sees.

mod breaker;
mod revision;
mod snapshot;

use std::sync::Arc;

use futures::future::join_all;
use hodei_k8s_core::tenant::Forest;
use hodei_k8s_sandbox::{Compiler, Sandbox};
use parking_lot::RwLock;

pub use self::snapshot::PluginStatus;
pub(crate) use self::{
    revision::Revision,
    snapshot::{Slot, Snapshot},
};
use crate::{Configuration, KubernetesConfig, ProviderError, ProviderId, metrics::Metrics};

/// The sandbox, with the tenants and plugins that are in force.
pub(crate) struct Plugins {
    pub id: ProviderId,
    pub provider: KubernetesConfig,
    pub sandbox: Sandbox,
    pub metrics: Metrics,
    snapshot: RwLock<Arc<Snapshot>>,
}

impl Plugins {
    /// Loads every plugin. One that doesn't load is kept with its problem, so that it isn't just left out.
    pub async fn start(config: Configuration) -> Result<Arc<Self>, ProviderError> {
        let forest = Arc::new(Forest::resolve(&config)?);
        let sandbox = Sandbox::new(config.provider.sandbox.clone(), Compiler::of(&config.provider))
            .map_err(|error| ProviderError::InvalidConfig(vec![error.to_string()]))?;
        let plugins = Arc::new(Self {
            snapshot: RwLock::new(Arc::new(Snapshot::new(forest.clone(), Vec::new()))),
            id: config.id,
            provider: config.provider,
            sandbox,
            metrics: Metrics::new(),
        });
        let slots = join_all(config.plugins.into_iter().map(|document| async {
            let loaded = Revision::load(&plugins, &forest, &document).await;
            Arc::new(Slot { document, loaded })
        }));
        let snapshot = Snapshot::new(forest.clone(), slots.await);
        *plugins.snapshot.write() = Arc::new(snapshot);
        Ok(plugins)
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }
}
