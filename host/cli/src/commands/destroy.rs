use anstyle::AnsiColor;
use futures::{StreamExt, TryStreamExt, stream};
use hodei_k8s::{KubernetesProvider, WorkerProvider};

use crate::{failure::Result, input::WorkerName, options::Global, output};

/// Remove workers
///
/// One that is gone already is no error.
#[derive(clap::Args)]
#[command(
    visible_alias = "delete",
    after_help = "Example:\n  hodei-k8s destroy 7c9e6679-7425-40de-944b-e07fc1f90ae7"
)]
pub struct Destroy {
    /// The workers' ids, or their pods' names
    #[arg(required = true)]
    ids: Vec<WorkerName>,
    /// Wait until they have stopped
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: bool,
}

impl Destroy {
    pub async fn run(self, global: &Global) -> Result {
        let provider = global.provider().await?;
        let provider =
            provider.user_name().await.map_or_else(|| provider.clone(), |name| provider.on_behalf_of(&name));
        let _step = crate::spinner::step("Waiting for the pods to stop");
        stream::iter(&self.ids).map(Ok).try_for_each_concurrent(None, |id| self.destroy(&provider, id)).await
    }

    async fn destroy(&self, provider: &KubernetesProvider, name: &WorkerName) -> Result {
        let handle = name.resolve(provider)?;
        provider.destroy_worker(&handle).await?;
        let status = provider.wait_until(&handle, |_| !self.wait).await?;
        output::progress(AnsiColor::Green, &format!("{}:", output::headline(&status)), handle.worker_id);
        Ok(())
    }
}
