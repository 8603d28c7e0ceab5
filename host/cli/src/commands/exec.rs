use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use futures::TryStreamExt;
use hodei_k8s::{ExecOutput, IndexMap, KubernetesProvider, Secret, WorkerHandle};
use tokio_util::io::ReaderStream;

use crate::{
    failure::{Failure, Result},
    input::WorkerName,
    options::{Global, parse_duration},
    output::Relay,
};

/// Run a command in a worker
///
/// Standard input, output and error are passed on byte for byte, and then the exit code.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tar -c src | hodei-k8s exec 7c9e6679 -- tar -x -C /tmp")]
pub struct Exec {
    /// The worker's id, or its pod's name
    id: WorkerName,
    #[command(flatten)]
    options: ExecOptions,
    #[command(flatten)]
    variables: Variables,
    /// The program and its arguments, after `--`
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct ExecOptions {
    /// How long the command may take in a running worker [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Give the command in a running worker no standard input
    #[arg(long)]
    no_stdin: bool,
}

#[derive(clap::Args)]
pub struct Variables {
    /// Pass on this variable of your own environment, as a secret
    #[arg(short, long, value_name = "NAME")]
    env: Vec<String>,
}

impl Variables {
    /// Values aren't taken as arguments, which every user of a machine can read.
    pub fn read(&self) -> Result<IndexMap<String, Secret>> {
        let read = |name: &String| match name.split_once('=') {
            Some((name, _)) => {
                Err(format!("--env: give only the name, as in `{name}=… hodei-k8s … --env {name}`"))
            }
            None => std::env::var(name)
                .map(|value| (name.clone(), value.into()))
                .map_err(|_| format!("--env: {name} isn't set to text: export it")),
        };
        self.env.iter().map(|name| read(name).map_err(Failure::said)).collect()
    }
}

impl ExecOptions {
    pub fn command(&self, words: &[String], variables: &Variables) -> Result<hodei_k8s::Exec> {
        let mut exec = hodei_k8s::Exec::new(words);
        (exec.env, exec.timeout) = (variables.read()?, self.timeout.unwrap_or(exec.timeout));
        Ok(if self.no_stdin {
            exec
        } else {
            exec.stdin(ReaderStream::with_capacity(tokio::io::stdin(), 64 << 10))
        })
    }
}

/// Passes the command's output on, and returns its exit code.
pub async fn relay(
    provider: &KubernetesProvider,
    worker: &WorkerHandle,
    exec: hodei_k8s::Exec,
) -> Result<i32> {
    let mut output = provider.exec(worker, exec).await?;
    let mut stdout = Relay::new(tokio::io::stdout(), io::stdout().is_terminal());
    let mut stderr = Relay::new(tokio::io::stderr(), io::stderr().is_terminal());
    loop {
        match output.try_next().await? {
            Some(ExecOutput::Stdout(bytes)) => stdout.write(&bytes).await?,
            Some(ExecOutput::Stderr(bytes)) => stderr.write(&bytes).await?,
            Some(ExecOutput::Exit(code)) => return Ok(code),
            Some(_) => {}
            None => return Err(Failure::said("the command gave no exit code")),
        }
    }
}

/// Ends this command as one in a worker has.
pub fn exit_with(code: i32) -> Result {
    if code == 0 { Ok(()) } else { Err(Failure::Exit(u8::try_from(code).unwrap_or(1))) }
}

impl Exec {
    pub async fn run(self, global: &Global) -> Result {
        let (exec, provider) =
            (self.options.command(&self.command, &self.variables)?, global.provider().await?);
        exit_with(relay(&provider, &self.id.resolve(&provider)?, exec).await?)
    }
}
