//! The commands under `plugin`.

mod registry;
mod replay;
mod rollout;

use crate::{failure::Result, options::Global};

/// Write, distribute and roll out plugins
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  hodei-k8s plugin status -c hodei.yaml")]
pub enum Plugin {
    Push(registry::Push),
    Pull(registry::Pull),
    Status(rollout::Status),
    Promote(rollout::Promote),
    Rollback(rollout::Rollback),
    Recording(replay::Recording),
    Replay(replay::Replay),
}

impl Plugin {
    pub async fn run(self, global: &Global) -> Result {
        match self {
            Self::Push(command) => command.run(global).await,
            Self::Pull(command) => command.run(global).await,
            Self::Status(command) => command.run(global).await,
            Self::Promote(command) => command.run(global).await,
            Self::Rollback(command) => command.run(global).await,
            Self::Recording(command) => command.run(global).await,
            Self::Replay(command) => command.run(global).await,
        }
    }
}
