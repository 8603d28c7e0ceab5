//! Bounds each top-level tenant's calls in flight, so that neither a Secret nor another tenant queues behind a burst.

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_core::{config::ApiSettings, tenant::EffectiveTenant};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Name, ProviderError};

/// How many times `api.retryFor` a create may wait for its turn.
const QUEUE_TIME: u32 = 10;

/// Each kind has turns of its own, so that a cancellation doesn't wait behind the create that it is to stop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Calls {
    Creates,
    Lookups,
    Releases,
}

#[derive(Default)]
pub(crate) struct ApiTurns(Mutex<HashMap<(Name, Calls), Arc<Semaphore>>>);

impl ApiTurns {
    pub async fn wait(
        &self,
        api: &ApiSettings,
        tenant: &EffectiveTenant,
        calls: Calls,
    ) -> Result<OwnedSemaphorePermit, ProviderError> {
        let new = || Arc::new(Semaphore::new(api.concurrent_creates.get() as usize));
        let turns = self.0.lock().entry((tenant.top().clone(), calls)).or_insert_with(new).clone();
        let turn =
            tokio::time::timeout(api.retry_for.max(api.timeout) * QUEUE_TIME, turns.acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            let tenant = tenant.top();
            ProviderError::Overloaded(format!(
                "tenant {tenant} has too many calls waiting: slow down, or raise `api.qps`"
            ))
        })
    }
}
