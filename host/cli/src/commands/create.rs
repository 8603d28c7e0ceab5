use hodei_k8s::Reason;

use crate::{
    failure::Result,
    input::WorkerFile,
    options::{Global, WaitOption},
    output::{self, Output},
};

/// Create a worker, and print its id
///
/// Its time-outs apply only while a provider runs, or `wait` does.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  id=$(hodei-k8s create -c hodei.yaml -f worker.yaml)")]
pub struct Create {
    #[command(flatten)]
    file: WorkerFile,
    #[command(flatten)]
    wait_option: WaitOption,
    #[command(flatten)]
    output: Output,
}

impl Create {
    pub async fn run(self, global: &Global) -> Result {
        let mut spec = self.file.read()?;
        spec.queue |= self.wait_option.queue;
        let provider = global.creator(global.configuration()?).await?;
        let created = async {
            provider.create_worker_within(&spec, self.wait_option.wait).await?;
            provider.tenant(&spec.tenant).worker(spec.id).await
        };
        let worker = created.await.map_err(|error| self.file.blame(error))?;
        if worker.status.reason == Some(Reason::Queued) {
            output::status_progress(&worker.status);
            output::warn_without_leader(&provider).await;
        }
        self.output.print(&worker, || worker.id.to_string())
    }
}
