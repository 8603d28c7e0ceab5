use std::time::Duration;

use futures::TryStreamExt;
use hodei_k8s::LogOptions;
use jiff::Timestamp;

use crate::{
    failure::{Failure, Result},
    input::WorkerName,
    options::{Global, parse_duration},
    output,
};

/// Print a worker's log
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s logs -f --tail 20 7c9e6679-7425-40de-944b-e07fc1f90ae7")]
pub struct Logs {
    /// The worker's id, or its pod's name
    id: WorkerName,
    /// Wait for the container to start, and go on until it ends
    #[arg(short, long)]
    follow: bool,
    /// Only this many of the lines written so far; -1 for all
    #[arg(long, value_name = "LINES", allow_negative_numbers = true)]
    tail: Option<i32>,
    /// Only lines newer than this, such as 5m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Only lines from this time on, such as 2026-01-01T12:00:00Z
    #[arg(long, value_name = "TIME", conflicts_with = "since")]
    since_time: Option<Timestamp>,
    /// The container, if not the main one
    #[arg(long)]
    container: Option<String>,
    /// Begin each line with its time
    #[arg(long)]
    timestamps: bool,
}

impl Logs {
    pub async fn run(self, global: &Global) -> Result {
        let mut options = LogOptions::default();
        (options.follow, options.container) = (self.follow, self.container);
        options.tail = self.tail.and_then(|lines| lines.try_into().ok());
        options.since = self.since_time.or_else(|| Timestamp::now().checked_sub(self.since?).ok());
        let provider = global.provider().await?;
        let worker = self.id.resolve(&provider)?;
        let known = provider.worker(&worker).await?;
        if !known.has_pod && known.status.state.outcome().is_some() {
            let id = worker.worker_id;
            return Err(Failure::said(format!(
                "worker {id} has no pod any more, and its log went with it; `hodei-k8s explain {id}` says how it ended"
            )));
        }
        let mut entries = provider.logs(&worker, options).await?;
        let mut goes_on = false;
        while let Some(entry) = entries.try_next().await? {
            let time = (self.timestamps && !goes_on).then(|| format!("{} ", entry.timestamp));
            output::log_entry(&entry, &time.unwrap_or_default())?;
            goes_on = entry.partial;
        }
        Ok(())
    }
}
