use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt, future};
use hodei_k8s::{Exec, ExecOutput, IndexMap, Secret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parse_duration;
use crate::{
    api::{Call, Lines, NoQuery, Reply, Streamed},
    problem::Problem,
};

/// A command to run in a worker.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Command {
    /// The program and its arguments. The API server may log them.
    command: Vec<String>,
    /// Variables for this command alone, which nothing logs.
    #[serde(default)]
    #[schemars(!default, with = "Option<std::collections::BTreeMap<String, String>>")]
    env: Option<IndexMap<String, Secret>>,
    /// How long it may take. The default and the most is `1h`.
    timeout: Option<String>,
}

/// What a command gives.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) enum CommandOutput {
    /// Some of its standard output, in base64.
    Stdout(String),
    /// Some of its standard error, in base64.
    Stderr(String),
    /// This comes last. Without it the output is incomplete.
    ExitCode(i32),
}

pub(super) async fn exec(
    call: Call,
    _: NoQuery,
    Streamed(asked, input): Streamed<Command>,
) -> Reply<Lines<CommandOutput>> {
    let mut exec = input.into_iter().fold(Exec::new(asked.command), Exec::stdin);
    exec.env = asked.env.unwrap_or_default();
    exec.timeout = parse_duration("timeout", Some(asked.timeout.as_deref().unwrap_or("1h")))?;
    if exec.timeout > Duration::from_hours(1) {
        return Err(Problem::malformed(
            "timeout: a stream lasts at most 1h: run a longer job as a worker's own command",
        ));
    }
    let handle = call.handle().await.inspect_err(|problem| {
        if !problem.is_malformed() {
            call.tenant.log_refusal(problem.kind, &format!("exec: {}", problem.detail))
        }
    })?;
    let output = call.provider.exec(&handle, exec).await?.try_filter_map(|output| {
        future::ok(match output {
            ExecOutput::Stdout(bytes) => Some(CommandOutput::Stdout(BASE64_STANDARD.encode(bytes))),
            ExecOutput::Stderr(bytes) => Some(CommandOutput::Stderr(BASE64_STANDARD.encode(bytes))),
            ExecOutput::Exit(code) => Some(CommandOutput::ExitCode(code)),
            _ => None,
        })
    });
    Ok(Lines(output.boxed()))
}
