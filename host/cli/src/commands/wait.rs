use std::time::Duration;

use clap::builder::PossibleValuesParser;
use hodei_k8s::{WorkerState, WorkerStatus};
use hodei_k8s_core::value::duration;

use crate::{
    failure::{Failure, Result},
    input::WorkerName,
    options::{Global, parse_duration},
    output::{self, Output},
};

/// Wait until a worker is in a state, applying its time-outs meanwhile
///
/// Exits with 1 if the worker ends first, or the time is up.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hodei-k8s wait 7c9e6679-7425-40de-944b-e07fc1f90ae7 --for ready --timeout 5m"
)]
pub struct Wait {
    /// The worker's id, or its pod's name
    id: WorkerName,
    /// The state; a later one counts too, unless the worker is ending
    #[arg(long = "for", default_value = "Terminated", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(WorkerState::NAMES))]
    state: String,
    /// Give up after this long, such as 90s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

impl Wait {
    pub async fn run(self, global: &Global) -> Result {
        let is_wanted = |status: &WorkerStatus| match status.state {
            WorkerState::Terminating | WorkerState::Terminated(_) => {
                status.state.name().eq_ignore_ascii_case(&self.state)
            }
            ref live => live.has_reached(&self.state),
        };
        let provider = global.provider().await?;
        let (handle, wait_option) = (self.id.resolve(&provider)?, self.timeout.unwrap_or(duration::MAX));
        let step = crate::spinner::step(format_args!("Waiting for the worker to be {}", self.state));
        let waited = tokio::time::timeout(wait_option, provider.wait_until(&handle, is_wanted)).await;
        drop(step);
        let mut worker = provider.worker(&handle).await?;
        if let Ok(status) = waited {
            worker.status = status?;
        }

        let status = &worker.status;
        self.output.print(&worker, || format!("{}: {}", output::headline(status), status.explanation()))?;
        match status.state {
            _ if is_wanted(status) => Ok(()),
            WorkerState::Terminated(_) => {
                Err(Failure::said(format!("the worker ended before it was {}", self.state)))
            }
            _ => Err(Failure::said(format!(
                "the worker isn't {} after {}",
                self.state,
                duration::print(wait_option)
            ))),
        }
    }
}
