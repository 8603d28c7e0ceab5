//! `run --pool`.

use anstyle::AnsiColor;
use hodei_k8s::{Exec, PoolId, WorkerProvider};

use crate::{
    commands::exec::{exit_with, relay},
    failure::Result,
    interrupt::Interrupts,
    options::Global,
    output,
};

/// Claims a worker, runs the command in it, and releases it.
pub async fn run(global: &Global, pool: &PoolId, exec: Exec) -> Result {
    let provider = global.creator(global.configuration()?).await?;
    // A signal during the claim is acted on after it, when there is something to release.
    let mut interrupts = Interrupts::catch()?;
    let claim = provider.pools().claim(pool).await?;
    if !claim.was_warm {
        output::progress(
            AnsiColor::Cyan,
            "Waiting:",
            format_args!("pool {pool} has no warm worker, so a new one is starting"),
        );
    }
    let result = interrupts.or(relay(&provider, &claim.worker, exec)).await;
    let release = async {
        // A command that may still run must not meet the next job.
        Ok(if result.is_ok() {
            provider.pools().release(&claim).await
        } else {
            provider.destroy_worker(&claim.worker).await
        }?)
    };
    if let Err(error) = interrupts.or(release).await {
        let id = claim.worker.worker_id;
        output::progress(
            AnsiColor::Yellow,
            "warning:",
            format_args!("worker {id} may still be claimed: {error}"),
        );
    }
    exit_with(result?)
}
