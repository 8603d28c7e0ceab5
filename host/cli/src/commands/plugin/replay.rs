use std::{
    io::{BufRead, BufReader, Cursor},
    path::PathBuf,
};

use hodei_k8s::PluginId;

use crate::{
    failure::{Failure, Result},
    input,
    options::Global,
    output::{self, Output},
};

/// Print a plugin's recorded calls, from the provider's store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s plugin recording -c hodei.yaml acme/cache > calls.jsonl")]
pub struct Recording {
    /// The plugin: TENANT/NAME, or NAME if it is provider-wide
    plugin: PluginId,
}

impl Recording {
    pub async fn run(self, global: &Global) -> Result {
        let calls = global.plugins().await?.recording(&self.plugin).await?;
        output::line(String::from_utf8_lossy(&calls))
    }
}

/// Run a plugin as a configuration has it over recorded calls, and sum up what differs
///
/// It needs no cluster, and exits with 1 on any difference.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s plugin replay -c next.yaml acme/cache --recording calls.jsonl")]
pub struct Replay {
    /// The plugin: TENANT/NAME, or NAME if it is provider-wide
    plugin: PluginId,
    /// What `plugin recording` printed, if not the recording in the store; `-` reads standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    recording: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Replay {
    pub async fn run(self, global: &Global) -> Result {
        let plugins = global.renderer().await?.plugins();
        let calls: Box<dyn BufRead + Send> = match &self.recording {
            Some(path) => Box::new(BufReader::new(input::open(path)?)),
            None => Box::new(Cursor::new(plugins.recording(&self.plugin).await?)),
        };
        let comparison = plugins.replay(&self.plugin, calls).await?;
        self.output.print(&comparison, || comparison.to_string())?;
        if comparison.is_same() { Ok(()) } else { Err(Failure::Exit(1)) }
    }
}
