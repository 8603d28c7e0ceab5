//! Where plugins are compiled, stored and run.

use std::sync::Arc;

use futures::FutureExt;
use hodei_k8s_cluster::Cluster;
use hodei_k8s_sandbox::{Compiler, Sandbox, Store};

use crate::{
    Name, ProviderError,
    runtime::{Runtime, Tasks, blocking},
};

/// Reading and guarding this much takes well under a millisecond.
const SMALL_INPUT: usize = 64 << 10;

pub(crate) struct PluginHost {
    pub runtime: Arc<Runtime>,
    pub sandbox: Sandbox,
    pub store: Arc<Store>,
    /// Plugins' background work. It goes on for as long as anyone holds a handle to them.
    pub tasks: Tasks,
    /// For code in ConfigMaps.
    pub(super) cluster: Option<Cluster>,
}

impl PluginHost {
    pub async fn start(runtime: Arc<Runtime>, cluster: Option<Cluster>) -> Result<Arc<Self>, ProviderError> {
        let own = runtime.clone();
        let store = Arc::new(blocking(move || Store::open(&own.settings)).await);
        let sandbox =
            Sandbox::new(runtime.settings.sandbox.clone(), Compiler::new(&runtime.settings, store.clone()))
                .map_err(|error| ProviderError::InvalidConfig(vec![error.to_string()]))?;
        Ok(Arc::new(Self { runtime, sandbox, store, tasks: Tasks::new(), cluster }))
    }

    /// Runs `work` on the sandbox's threads, in the turn of the top-level tenant `owner`.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        owner: &Name,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, ProviderError> {
        self.in_turn_for(owner, usize::MAX, work).await
    }

    /// The same for work on an input that takes these `bytes` of memory. With a small one it begins on this thread.
    pub async fn in_turn_for<T: Send + 'static>(
        &self,
        owner: &Name,
        bytes: usize,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, ProviderError> {
        let done = match bytes <= SMALL_INPUT {
            true => self.sandbox.run_small(owner, work.boxed()).await,
            false => self.sandbox.run(owner, work.boxed()).await,
        };
        done.map_err(|error| ProviderError::Overloaded(error.to_string()))
    }
}
