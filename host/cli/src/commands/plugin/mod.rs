//! The commands under `plugin`.

mod inspect;
mod project;
mod registry;
mod replay;
mod rollout;
mod test;

use crate::{failure::Result, options::Global};

/// Write, distribute and roll out plugins
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  hodei-k8s plugin status -c hodei.yaml")]
pub enum Plugin {
    New(project::New),
    Build(project::Build),
    Test(test::Test),
    Inspect(inspect::Inspect),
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
            Self::New(command) => command.run(),
            Self::Build(command) => command.run(),
            Self::Test(command) => command.run(global).await,
            Self::Inspect(command) => command.run(global).await,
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
