//! Edits a configuration under a running provider, and runs a worker after each edit.
//!
//! Usage: `example-swap CONFIG TENANT SCRIPT [OLD NEW]…`. It works on a copy of `CONFIG`.

use std::{error::Error, fs, process::ExitCode};

use hodei_k8s::{KubernetesProvider, WorkerProvider, WorkerSpec};

#[tokio::main]
async fn main() -> ExitCode {
    let result = swap().await.inspect_err(|error| eprintln!("error: {error}"));
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn swap() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [original, tenant, script, edits @ ..] = &arguments[..] else {
        return Err("usage: example-swap CONFIG TENANT SCRIPT [OLD NEW]…".into());
    };
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("hodei.yaml");
    fs::copy(original, &path)?;

    let provider = KubernetesProvider::start(hodei_k8s::load(&path)?).await?;
    let plugins = provider.plugins();
    plugins.watch(&path);
    run_worker(&provider, tenant, script).await?;

    for [old, new] in edits.as_chunks().0 {
        println!("Editing the file: `{old}` becomes `{new}`");
        let before = plugins.statuses();
        fs::write(&path, fs::read_to_string(&path)?.replace(old, new))?;
        plugins.wait_until(|now| now != before).await;
        plugins
            .statuses()
            .iter()
            .flat_map(|status| &status.problem)
            .for_each(|problem| println!("  {problem}"));
        run_worker(&provider, tenant, script).await?;
    }
    provider.shutdown().await;
    Ok(())
}

async fn run_worker(provider: &KubernetesProvider, tenant: &str, script: &str) -> Result<(), Box<dyn Error>> {
    let mut spec = WorkerSpec::new("busybox:1.35");
    (spec.tenant, spec.command) = (tenant.parse()?, ["sh", "-c", script].map(Into::into).into());
    // Only a simulated node reads this.
    spec.annotations.insert("sim.test/exit-code".into(), "0".into());
    let worker = provider.create_worker(&spec).await?;
    provider.wait(&worker).await?;
    let log = provider.get_worker_logs(&worker, None).await.unwrap_or_default();
    let said: Vec<_> = log.into_iter().map(|entry| entry.message).collect();
    println!("  A worker made by {} says {said:?}", provider.worker(&worker).await?.plugins.join(", "));
    Ok(provider.destroy_worker(&worker).await?)
}
