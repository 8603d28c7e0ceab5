mod files;
mod pool;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anstyle::AnsiColor;
use futures::TryStreamExt;
use hodei_k8s::{
    Configuration, KubernetesConfig, KubernetesProvider, LogOptions, Name, Outcome, PoolId, ProviderError,
    Reason, WorkerFilter, WorkerHandle, WorkerProvider, WorkerSpec, WorkerState, WorkerStatus,
};
use hodei_k8s_cluster::{Cluster, ClusterErrorKind, Collection};
use hodei_k8s_core::object::names;
use tokio::time::timeout;

use self::files::Upload;
use super::exec::{ExecOptions, Variables};
use crate::{
    failure::{Failure, Result},
    input::WorkerFile,
    interrupt::Interrupts,
    options::{Global, WaitOption},
    output::{self, Output},
    spinner,
};

/// How long logs and the end of a removal are waited for, where they may never come.
const PATIENCE: Duration = Duration::from_secs(5);

/// Create a worker, follow it to its end, and remove it
///
/// Its log goes to standard output and its states to standard error. The exit code is the worker's,
/// and 0 only if it completed. Ctrl-C removes the worker. With -o, the worker and its result are
/// printed at the end, and the log goes to standard error.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hodei-k8s run --image busybox -- echo hello
  hodei-k8s run -c hodei.yaml -f worker.yaml --file scripts:/job -o json
  hodei-k8s run -c hodei.yaml --pool acme/sandboxes -- python3 - < job.py")]
#[command(group = clap::ArgGroup::new("what").required(true).args(["filename", "image", "pool"]))]
pub struct Run {
    /// The worker's request, as YAML or JSON; `-` reads standard input
    #[arg(short = 'f', long, value_name = "WORKER", conflicts_with_all = ["timeout", "no_stdin"])]
    filename: Option<PathBuf>,
    /// Run this image, with no file
    #[arg(long, conflicts_with_all = ["timeout", "no_stdin"])]
    image: Option<String>,
    /// The tenant that runs that image
    #[arg(long, value_name = "NAME", conflicts_with_all = ["filename", "pool"])]
    tenant: Option<Name>,
    /// Claim a worker of this pool, run the command in it, and release it
    #[arg(long, value_name = "TENANT/NAME", requires = "command", conflicts_with_all = ["files", "format", "wait", "queue"])]
    pool: Option<PoolId>,
    /// Hand the job a file or a small folder
    #[arg(long = "file", value_name = "LOCAL:PATH")]
    files: Vec<Upload>,
    #[command(flatten)]
    variables: Variables,
    #[command(flatten)]
    exec: ExecOptions,
    #[command(flatten)]
    wait_option: WaitOption,
    #[command(flatten)]
    output: Output,
    /// The program and its arguments, after `--`
    #[arg(last = true)]
    command: Vec<String>,
}

/// Lets a first try, with no configuration, work on a cluster that nobody has prepared.
async fn fall_back_to_own_namespace(global: &Global, config: &mut Configuration) -> Result {
    let usual = KubernetesConfig::default();
    let provider = &mut config.provider;
    if global.config.is_some()
        || provider.custom_resources
        || provider.service_account != usual.service_account
    {
        return Ok(());
    }
    let client = hodei_k8s_cluster::connect(provider).await.map_err(ProviderError::from)?;
    let own = client.default_namespace().parse();
    let cluster = Cluster::new(client, &provider.api, Arc::new(|_, _, _| ())).retrying_for(Duration::ZERO);
    let accounts = Collection::core("serviceaccounts", &provider.namespace);
    let is_chosen = provider.namespace != usual.namespace || config.overrides.namespace.is_some();
    let is_unusable = match cluster.get(&accounts, &provider.service_account).await {
        // The provider's own role has no right to read accounts either.
        Err(error) if error.kind() == ClusterErrorKind::Rbac => {
            !is_chosen && cluster.may(Some(&provider.namespace), "", "pods", "create").await == Ok(false)
        }
        account => account == Ok(None),
    };
    if is_unusable {
        if !is_chosen {
            provider.namespace = own.unwrap_or_default();
        }
        provider.service_account = "default".into();
        let note = format_args!(
            "there is no account {} for you to use, so this runs as `default` in namespace {}",
            usual.service_account, provider.namespace
        );
        output::progress(AnsiColor::Cyan, "note:", note);
    }
    Ok(())
}

impl Run {
    fn request(&self, file: &WorkerFile) -> Result<WorkerSpec> {
        let mut spec = self.image.as_ref().map_or_else(|| file.read(), |image| Ok(WorkerSpec::new(image)))?;
        spec.tenant = self.tenant.clone().unwrap_or(spec.tenant);
        if !self.command.is_empty() {
            (spec.command, spec.args) = (self.command.clone(), Vec::new());
        }
        spec.queue |= self.wait_option.queue;
        spec.secret_env.extend(self.variables.read()?);
        self.files.iter().try_for_each(|upload| upload.add_to(&mut spec.files))?;
        Ok(spec)
    }

    pub async fn run(self, global: &Global) -> Result {
        if let Some(pool) = &self.pool {
            return pool::run(global, pool, self.exec.command(&self.command, &self.variables)?).await;
        }
        let file = WorkerFile::at(self.filename.clone().unwrap_or_default());
        let (mut config, spec) = (global.configuration()?, self.request(&file)?);
        fall_back_to_own_namespace(global, &mut config).await?;
        // The pod has to stay until its log has been read.
        config.overrides.keeps_pods = true;
        let provider = global.creator(config).await?;
        let worker = provider.handle(spec.id);

        let is_known =
            async || provider.list(&WorkerFilter::default()).await.iter().any(|it| it.id == spec.id);
        // A repeated create would adopt that worker, whose outcome would pass for this run's.
        if is_known().await {
            let id = spec.id;
            let why = format!("id: worker {id} exists, or has run already: leave `id` out");
            return Err(file.blame(ProviderError::InvalidRequest(why)));
        }

        let mut interrupts = Interrupts::catch()?;
        let mut is_ours = true;
        let job = async {
            if let Err(error) = provider.create_worker_within(&spec, self.wait_option.wait).await {
                // Only a call that went unanswered, or that failed after the pod's, may have left one of ours.
                is_ours = match &error {
                    ProviderError::Cluster(cause) if cause.is_in_doubt() => true,
                    ProviderError::Cluster(_) | ProviderError::Overloaded(_) => {
                        error.is_retryable() && is_known().await
                    }
                    _ => false,
                };
                return Err(file.blame(error));
            }
            output::progress(
                AnsiColor::Cyan,
                "Created:",
                format_args!("worker {} of tenant {}", spec.id, spec.tenant),
            );
            let outcome = follow(&provider, &worker, self.output.format.is_some()).await?;
            if let Some(format) = self.output.format {
                format.print(&provider.worker(&worker).await?)?;
            } else if let Some(result) = &outcome.result {
                output::progress(AnsiColor::Green, "Result:", result.trim_end());
            }
            Ok(outcome)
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

async fn follow(provider: &KubernetesProvider, worker: &WorkerHandle, is_log_aside: bool) -> Result<Outcome> {
    let (mut logs, mut states) =
        (Box::pin(print_logs(provider, worker, is_log_aside)), Box::pin(print_states(provider, worker)));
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
async fn print_logs(provider: &KubernetesProvider, worker: &WorkerHandle, is_aside: bool) -> Result {
    let mut options = LogOptions::default();
    options.follow = true;
    let print = async {
        let mut entries = provider.logs(worker, options).await?;
        while let Some(entry) = entries.try_next().await? {
            if is_aside { output::log_entry_aside(&entry) } else { output::log_entry(&entry, "")? }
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
