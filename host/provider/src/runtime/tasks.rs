//! Background tasks that stop together.

use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use crate::ProviderError;

#[derive(Clone)]
pub(crate) struct Tasks {
    pub stop: CancellationToken,
    tracker: TaskTracker,
    handle: tokio::runtime::Handle,
}

impl Tasks {
    pub fn new() -> Self {
        Self {
            stop: CancellationToken::new(),
            tracker: TaskTracker::new(),
            handle: tokio::runtime::Handle::current(),
        }
    }

    /// Runs `work` until it ends or is stopped.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.spawn_to_end(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// Runs `work` to its end. A shutdown waits for it.
    pub fn spawn_to_end(&self, work: impl Future<Output: Send> + Send + 'static) {
        self.tracker.spawn_on(work, &self.handle);
    }

    /// Runs `writes` to their end, even if the caller gives up or the provider is shutting down.
    pub async fn finish<T: Send + 'static>(
        &self,
        writes: impl Future<Output = Result<T, ProviderError>> + Send + 'static,
    ) -> Result<T, ProviderError> {
        self.check_running()?;
        joined(self.tracker.spawn_on(writes.in_current_span(), &self.handle).await)
            .unwrap_or(Err(ProviderError::ShutDown))
    }

    /// Stops, and waits for the writes that are under way.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    pub fn check_running(&self) -> Result<(), ProviderError> {
        if self.stop.is_cancelled() { Err(ProviderError::ShutDown) } else { Ok(()) }
    }

    pub fn count(&self) -> usize {
        self.tracker.len()
    }
}

/// A task's value, unless it was cancelled. Its panic goes on here.
fn joined<T>(result: Result<T, tokio::task::JoinError>) -> Option<T> {
    result.map_err(|error| error.try_into_panic().map(std::panic::resume_unwind)).ok()
}

/// Runs `work` where it may block. If the runtime is going away, so is the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match joined(tokio::task::spawn_blocking(work).await) {
        Some(value) => value,
        None => std::future::pending().await,
    }
}
