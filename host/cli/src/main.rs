//! The `hodei-k8s` command.

mod authoring;
mod commands;
mod failure;
mod input;
mod interrupt;
mod logging;

mod options;
mod output;
mod spinner;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use hodei_k8s::ProviderError::InvalidConfig;

use crate::{
    commands::{Cli, Command},
    failure::Failure,
};

/// It is faster than the system's, and gives memory back after a burst.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const EXIT_CODES: &str =
    "Exit codes: 0 success, 1 failure or refusal, 2 wrong usage, 130 interrupted, 141 output closed.";

fn with_exit_codes(command: clap::Command) -> clap::Command {
    let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.after_help(format!("{example}\n\n{EXIT_CODES}")).mut_subcommands(with_exit_codes)
}

fn main() -> ExitCode {
    let matches = with_exit_codes(Cli::command()).get_matches();
    let Cli { command, global } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Command::CompilePlugin { memory, seconds } = command {
        return hodei_k8s_sandbox::serve_child(memory, seconds);
    }
    let serve = if let Command::Serve(serve) = &command { Some(serve) } else { None };
    match serve.and_then(|serve| serve.audit_log.as_deref()).map(logging::open_audit_log).transpose() {
        Ok(audit_log) => logging::start(global.verbose, serve.map(|serve| serve.log_format), audit_log),
        Err(failure) => return output::report(failure),
    }
    // Each watch and each caller takes one, and container runtimes start a process with 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(1 << 20) {
        tracing::debug!(%error, "the limit on open files wasn't raised");
    }
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return output::report(Failure::said(format!("can't start: {error}"))),
    };
    let result = runtime.block_on(async {
        let result = command.run(&global).await;
        // Whoever has pressed Ctrl-C wants it to end.
        global.detach(!matches!(result, Err(Failure::Exit(129 | 130 | 143)))).await;
        match result {
            Err(Failure::Provider(InvalidConfig(known))) => {
                Err(InvalidConfig(global.with_other_mistakes(known).await).into())
            }
            result => result,
        }
    });
    // A blocked read of standard input or of a name server must not hold up the exit.
    runtime.shutdown_background();
    result.map_or_else(output::report, |()| ExitCode::SUCCESS)
}
