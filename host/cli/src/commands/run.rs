use std::time::Duration;

use anstyle::AnsiColor;
use futures::TryStreamExt;
use hodei_k8s::{
    KubernetesProvider, LogOptions, Outcome, ProviderError, Reason, WorkerFilter, WorkerHandle,
    WorkerProvider, WorkerState, WorkerStatus,
};
use hodei_k8s_core::object::names;
use tokio::time::timeout;

use crate::{
    failure::{Failure, Result},
    input::WorkerFile,
    interrupt::Interrupts,
    options::{Global, WaitOption},
    output, spinner,
};

/// How long logs and the end of a removal are waited for, where they may never come.
const PATIENCE: Duration = Duration::from_secs(5);

/// Create a worker, follow it to its end, and remove it
///
/// Its log goes to standard output and its states to standard error. The exit code is the worker's,
/// and 0 only if it completed. Ctrl-C removes the worker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s run -c hodei.yaml -f worker.yaml")]
pub struct Run {
    #[command(flatten)]
    file: WorkerFile,
    #[command(flatten)]
    wait_option: WaitOption,
}

impl Run {
    pub async fn run(self, global: &Global) -> Result {
        let (mut config, mut spec) = (global.configuration()?, self.file.read()?);
        spec.queue |= self.wait_option.queue;
        // The pod has to stay until its log has been read.
        config.overrides.keeps_pods = true;
        let provider = global.creator(config).await?;
        let worker = provider.handle(spec.id);

        // A repeated create would adopt that worker, whose outcome would pass for this run's.
        if provider.list(&WorkerFilter::default()).await.iter().any(|known| known.id == spec.id) {
            let id = spec.id;
            let why = format!("id: worker {id} exists, or has run already: leave `id` out");
            return Err(self.file.blame(ProviderError::InvalidRequest(why)));
        }

        let mut interrupts = Interrupts::catch()?;
        let mut is_ours = true;
        let job = async {
            provider.create_worker_within(&spec, self.wait_option.wait).await.map_err(|error| {
                // Only an unanswered call may have left a pod. Any other of this id is somebody else's.
                is_ours = matches!(&error, ProviderError::Cluster(error) if error.is_in_doubt());
                self.file.blame(error)
            })?;
            output::progress(
                AnsiColor::Cyan,
                "Created:",
                format_args!("worker {} of tenant {}", spec.id, spec.tenant),
            );
            follow(&provider, &worker).await
        };
        let result = interrupts.or(job).await;
        let removed =
            if is_ours { interrupts.or(remove(&provider, &worker, result.is_ok())).await } else { Ok(()) };
        if let Err(error @ Failure::Provider(_)) = &removed {
            let id = spec.id;
            output::progress(
                AnsiColor::Yellow,
                "warning:",
                format_args!("worker {id} may be left behind: {error}"),
            );
        }

        match exit_code(&result?) {
            0 => Ok(()),
            code => Err(Failure::Exit(code)),
        }
    }
}

async fn follow(provider: &KubernetesProvider, worker: &WorkerHandle) -> Result<Outcome> {
    let (mut logs, mut states) =
        (Box::pin(print_logs(provider, worker)), Box::pin(print_states(provider, worker)));
    let outcome = tokio::select! {
        printed = &mut logs => {
            printed?;
            states.await?
        }
        outcome = &mut states => {
            let outcome = outcome?;
            if outcome.exit_code.is_some() {
                logs.await?;
            } else {
                timeout(PATIENCE, logs).await.unwrap_or(Ok(()))?;
            }
            outcome
        }
    };
    for line in provider.worker(worker).await?.last_lines.iter().filter(|line| line.source != names::WORKER) {
        output::progress(AnsiColor::BrightBlack, &format!("{}:", line.source), &line.message);
    }
    output::status_progress(&outcome.clone().into());
    Ok(outcome)
}

/// A log that can't be read doesn't end the job.
async fn print_logs(provider: &KubernetesProvider, worker: &WorkerHandle) -> Result {
    let mut options = LogOptions::default();
    options.follow = true;
    let print = async {
        let mut entries = provider.logs(worker, options).await?;
        while let Some(entry) = entries.try_next().await? {
            output::log_entry(&entry, "")?;
        }
        Ok(())
    };
    match print.await {
        Err(Failure::Provider(error)) => {
            output::progress(AnsiColor::Yellow, "warning:", format_args!("the log stops here: {error}"));
            Ok(())
        }
        result => result,
    }
}

/// Prints each state but the last, which belongs after the log.
async fn print_states(provider: &KubernetesProvider, worker: &WorkerHandle) -> Result<Outcome> {
    let mut shown = None;
    loop {
        let is_pending =
            shown.as_ref().is_some_and(|status: &WorkerStatus| status.state == WorkerState::Creating);
        let _step = is_pending.then(|| spinner::step("Waiting for the pod"));
        let status = provider.wait_until(worker, |status| shown.as_ref() != Some(status)).await?;
        if let Some(outcome) = status.state.outcome() {
            return Ok(outcome.clone());
        }
        if status.reason == Some(Reason::Queued) {
            // Only a read says where it stands.
            let now = provider.worker(worker).await?.status;
            output::status_progress(if now.reason == status.reason { &now } else { &status });
            output::warn_without_leader(provider).await;
        } else {
            output::status_progress(&status);
        }
        shown = Some(status);
    }
}

async fn remove(provider: &KubernetesProvider, worker: &WorkerHandle, has_ended: bool) -> Result {
    provider.destroy_worker(worker).await?;
    if !has_ended {
        match timeout(PATIENCE, provider.wait(worker)).await {
            Ok(Ok(outcome)) => output::status_progress(&outcome.into()),
            Ok(Err(_)) => {}
            Err(_) => {
                output::progress(AnsiColor::Yellow, "Terminating:", "its pod goes when its grace period ends")
            }
        }
    }
    Ok(())
}

fn exit_code(outcome: &Outcome) -> u8 {
    let own = outcome.exit_code.and_then(|code| u8::try_from(code).ok()).filter(|code| *code != 0);
    if outcome.reason == Reason::Completed { 0 } else { own.unwrap_or(1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_completed_worker_gives_0() {
        for (reason, code, expected) in [
            (Reason::Completed, Some(0), 0),
            (Reason::Failed, Some(3), 3),
            (Reason::Failed, Some(256), 1),
            (Reason::Disrupted, Some(0), 1),
            (Reason::ImageInvalid, None, 1),
        ] {
            let mut outcome = Outcome::new(reason, "");
            outcome.exit_code = code;
            assert_eq!(exit_code(&outcome), expected, "{outcome:?}");
        }
    }
}
