use anstyle::AnsiColor;
use hodei_k8s::{Name, ProviderError, QueuedWorker, WorkerProvider};

use crate::{
    failure::Result,
    options::Global,
    output::{self, Output, or_dash},
};

/// List the jobs that wait in the queue, in order, and why each waits
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s queue --tenant acme")]
pub struct Queue {
    /// Only this tenant's own jobs, not its descendants'
    #[arg(long)]
    tenant: Option<Name>,
    #[command(flatten)]
    output: Output,
}

impl Queue {
    pub async fn run(self, global: &Global) -> Result {
        let provider = global.provider().await?;
        let jobs = match self.tenant.as_ref().map(|name| provider.tenant(name)) {
            None => provider.queue().await,
            Some(tenant) => {
                let jobs = tenant.queue().await;
                // An empty list must not hide a misspelt tenant.
                if jobs.is_empty() && tenant.usage().is_none() {
                    let why =
                        format!("there is no tenant {}: `hodei-k8s tenant tree` lists them", tenant.name());
                    return Err(ProviderError::UnknownTenant(why).into());
                }
                jobs
            }
        };
        output::warn_of_health(&provider).await?;
        if !jobs.is_empty() {
            output::warn_without_leader(&provider).await;
        } else if self.output.format.is_none() {
            output::progress(
                AnsiColor::Cyan,
                "No jobs",
                format_args!("wait in the queue of provider {}", provider.provider_id()),
            );
            return Ok(());
        }
        let row = |QueuedWorker { id, tenant, ahead, priority, since, message, .. }: &QueuedWorker| {
            [
                or_dash(*ahead),
                id.to_string(),
                tenant.to_string(),
                priority.to_string(),
                output::age(*since),
                message.clone(),
            ]
        };
        self.output.print(&jobs, || {
            output::table(["AHEAD", "ID", "TENANT", "PRIORITY", "WAITED", "WHY"], jobs.iter().map(row))
        })
    }
}
