//! Runs untainted nodes, `simulated-0` and up, until it is killed.

use std::process::ExitCode;

use hodei_test_rig::{NodeOptions, Result, SimulatedNodes, client_from};

#[tokio::main]
async fn main() -> ExitCode {
    let Some((kubeconfig, count)) = arguments() else {
        eprintln!("usage: simulated-nodes --kubeconfig FILE [--count N]");
        return ExitCode::from(2);
    };
    match start(&kubeconfig, count).await {
        Ok(nodes) => {
            eprintln!("simulated-nodes: ready: {}", nodes.names().join(", "));
            std::future::pending().await
        }
        Err(error) => {
            eprintln!("simulated-nodes: {error}");
            ExitCode::FAILURE
        }
    }
}

fn arguments() -> Option<(String, usize)> {
    let (mut kubeconfig, mut count) = (None, 1);
    let mut arguments = std::env::args().skip(1);
    while let Some(flag) = arguments.next() {
        match flag.as_str() {
            "--kubeconfig" => kubeconfig = Some(arguments.next()?),
            "--count" => count = arguments.next()?.parse().ok()?,
            _ => return None,
        }
    }
    Some((kubeconfig?, count))
}

async fn start(kubeconfig: &str, count: usize) -> Result<SimulatedNodes> {
    SimulatedNodes::start(client_from(kubeconfig).await?, NodeOptions::new("simulated").count(count)).await
}
