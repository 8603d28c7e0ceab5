//! Runs in a worker's pod: registers with its one-time token, runs the job, and exits with its code.

use std::{env, error::Error, process::ExitCode};

use hodei_example::{Registration, control_plane_client::ControlPlaneClient};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    work().await.unwrap_or_else(|error| {
        eprintln!("agent: {error}");
        ExitCode::FAILURE
    })
}

async fn work() -> Result<ExitCode, Box<dyn Error>> {
    // A container's first process ignores this unless it listens, and a drain would have to wait.
    let mut stop = signal(SignalKind::terminate())?;
    let variable = |name: &str| env::var(name).map_err(|error| format!("{name}: {error}"));
    let mut server = ControlPlaneClient::connect(variable("HODEI_SERVER_ADDRESS")?).await?;
    let registration =
        Registration { worker_id: variable("HODEI_WORKER_ID")?, token: variable("HODEI_OTP_TOKEN")? };
    let job =
        server.register(registration).await.map_err(|refusal| refusal.message().to_owned())?.into_inner();

    let mut shell = Command::new("sh");
    shell.args(["-c", &job.script]).env("ATTEMPT", job.attempt.to_string());
    tokio::select! {
        status = shell.status() => Ok(status?.code().map_or(ExitCode::FAILURE, |code| (code as u8).into())),
        _ = stop.recv() => Ok(143.into()),
    }
}
