use hodei_k8s::Worker;

use crate::{
    failure::Result,
    input::WorkerName,
    options::Global,
    output::{self, Output, or_dash},
};

/// Show one worker
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s status 7c9e6679-7425-40de-944b-e07fc1f90ae7 -o json")]
pub struct Status {
    /// The worker's id, or its pod's name
    id: WorkerName,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn run(self, global: &Global) -> Result {
        let provider = global.provider().await?;
        let worker = provider.worker(&self.id.resolve(&provider)?).await?;
        self.output.print(&worker, || describe(&worker))
    }
}

fn describe(worker: &Worker) -> String {
    let yes_or_no = |flag| if flag { "yes" } else { "no" }.to_owned();
    let gone = if worker.has_pod { "" } else { " (gone)" };
    let mut fields = vec![
        ("Worker", worker.id.to_string()),
        ("Tenant", worker.tenant.to_string()),
        ("State", output::headline(&worker.status)),
        ("Why", worker.status.explanation()),
    ];
    if let Some(outcome) = worker.status.state.outcome() {
        fields.push(("Exit code", or_dash(outcome.exit_code)));
        fields.push(("Retryable", yes_or_no(outcome.retryable)));
        fields.push(("Stopped", yes_or_no(outcome.confirmed_stopped)));
        fields.extend(
            outcome
                .result
                .as_ref()
                .map(|result| ("Result", result.trim_end().replace('\n', "\n           "))),
        );
    }
    fields.extend(worker.owner.clone().map(|owner| ("Owner", owner)));
    fields.extend([
        ("Pod", format!("{}/{}{gone}", worker.namespace, worker.pod)),
        ("Node", or_dash(worker.node.as_ref())),
        ("Requests", output::requests(worker.resources)),
        ("Age", output::age(worker.created)),
        ("Started", or_dash(worker.started)),
        ("Finished", or_dash(worker.finished.map(|at| format!("{at:.0}")))),
        ("Attempt", worker.attempt.to_string()),
        ("Plugins", or_dash(Some(worker.plugins.join(", ")).filter(|plugins| !plugins.is_empty()))),
    ]);
    fields
        .iter()
        .map(|(name, value)| format!("{:11}{value}", format!("{name}:")))
        .collect::<Vec<_>>()
        .join("\n")
}
