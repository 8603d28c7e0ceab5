//! One module for each command.

mod admission;
mod check;
mod completions;
mod create;
mod destroy;
mod doctor;
mod exec;
mod explain;
mod init;
mod list;
mod logs;
mod plan;
mod plugin;
mod pool;
mod queue;
mod render;
mod run;
mod schema;
mod serve;
mod status;
mod tenant;
mod wait;

use crate::{failure::Result, options::Global};

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Render(render::Render),
    Check(check::Check),
    Init(init::Init),
    Schema(schema::Schema),
    Create(create::Create),
    List(list::List),
    Queue(queue::Queue),
    Status(status::Status),
    Explain(explain::Explain),
    Logs(logs::Logs),
    Exec(exec::Exec),
    Wait(wait::Wait),
    Destroy(destroy::Destroy),
    Plan(plan::Plan),
    Serve(serve::Serve),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
    #[command(subcommand)]
    Admission(admission::Admission),
    #[command(subcommand)]
    Pool(pool::Pool),
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    #[command(subcommand)]
    Tenant(tenant::Tenant),
    #[command(name = hodei_k8s_sandbox::CHILD_COMMAND, hide = true)]
    CompilePlugin {
        memory: u64,
        seconds: u64,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> Result {
        match self {
            Self::Run(command) => command.run(global).await,
            Self::Render(command) => command.run(global).await,
            Self::Check(command) => command.run(global).await,
            Self::Create(command) => command.run(global).await,
            Self::List(command) => command.run(global).await,
            Self::Queue(command) => command.run(global).await,
            Self::Status(command) => command.run(global).await,
            Self::Explain(command) => command.run(global).await,
            Self::Logs(command) => command.run(global).await,
            Self::Exec(command) => command.run(global).await,
            Self::Wait(command) => command.run(global).await,
            Self::Destroy(command) => command.run(global).await,
            Self::Plan(command) => command.run(global).await,
            Self::Serve(command) => command.run(global).await,
            Self::Doctor(command) => command.run(global).await,
            Self::Completions(command) => command.run(),
            Self::Init(command) => command.run(),
            Self::Schema(command) => command.run(),
            Self::Admission(command) => command.run(global).await,
            Self::Pool(command) => command.run(global).await,
            Self::Plugin(command) => command.run(global).await,
            Self::Tenant(command) => command.run(global).await,
            // It is served before any thread starts.
            Self::CompilePlugin { .. } => Ok(()),
        }
    }
}

/// Runs Hodei job workers on Kubernetes, shaped by each tenant's WebAssembly plugins.
#[derive(clap::Parser)]
#[command(name = "hodei-k8s", version, after_help = "Example:\n  hodei-k8s run -c hodei.yaml -f worker.yaml")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}
