//! Runs one job in a worker, and tries again if the cluster was at fault.
//!
//! Usage: `example-control-plane CONFIG LISTEN_ADDRESS IMAGE SCRIPT`. The image holds `example-agent`.

use std::{
    collections::HashMap,
    error::Error,
    process::ExitCode,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hodei_example::{
    Job, Registration,
    control_plane_server::{ControlPlane, ControlPlaneServer},
};
use hodei_k8s::{
    KubernetesProvider, Outcome, ProviderError, Reason, WorkerHandle, WorkerProvider, WorkerSpec,
};
use tonic::{Request, Response, Status, transport::Server, transport::server::TcpIncoming};

const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone)]
struct Dispatcher {
    provider: KubernetesProvider,
    /// The job behind each unused token.
    offers: Arc<Mutex<HashMap<String, (WorkerHandle, Job)>>>,
}

#[tonic::async_trait]
impl ControlPlane for Dispatcher {
    async fn register(&self, request: Request<Registration>) -> Result<Response<Job>, Status> {
        let Registration { worker_id, token } = request.into_inner();
        let offer =
            self.offers().remove(&token).filter(|(worker, _)| worker.worker_id.to_string() == worker_id);
        let (worker, job) =
            offer.ok_or_else(|| Status::unauthenticated("the token is unknown, or has been used"))?;
        self.provider.mark_busy(&worker).await.map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(Response::new(job))
    }
}

impl Dispatcher {
    fn offers(&self) -> MutexGuard<'_, HashMap<String, (WorkerHandle, Job)>> {
        self.offers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(&self, mut spec: WorkerSpec, script: &str) -> Result<Outcome, ProviderError> {
        loop {
            let outcome = self.attempt(spec.clone(), script).await?;
            println!("attempt {}: {}: {}", spec.attempt, outcome.reason, outcome.message);
            if !outcome.retryable || spec.attempt == MAX_ATTEMPTS {
                return Ok(outcome);
            }
            spec = spec.retry(&outcome);
        }
    }

    async fn attempt(&self, mut spec: WorkerSpec, script: &str) -> Result<Outcome, ProviderError> {
        let (token, job) =
            (uuid::Uuid::new_v4().to_string(), Job { script: script.into(), attempt: spec.attempt });
        self.offers().insert(token.clone(), (self.provider.handle(spec.id), job));
        spec.token = Some(token.as_str().into());

        let worker = self.provider.create_worker(&spec).await?;
        let outcome = self.provider.wait(&worker).await?;
        self.offers().remove(&token);
        for entry in self.provider.get_worker_logs(&worker, Some(100)).await? {
            println!("  {}", entry.message.escape_debug());
        }
        self.provider.destroy_worker(&worker).await?;
        Ok(outcome)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    serve().await.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

async fn serve() -> Result<ExitCode, Box<dyn Error>> {
    let [config, listen, image, script] =
        <[String; 4]>::try_from(Vec::from_iter(std::env::args().skip(1)))
            .map_err(|_| "usage: example-control-plane CONFIG LISTEN_ADDRESS IMAGE SCRIPT")?;
    let provider = KubernetesProvider::start(hodei_k8s::load(config)?).await?;
    let dispatcher = Dispatcher { provider: provider.clone(), offers: Arc::default() };

    let incoming = TcpIncoming::bind(listen.parse()?)?;
    let mut spec = WorkerSpec::new(image);
    spec.command = vec!["example-agent".into()];
    spec.server_address = Some(format!("http://{}", incoming.local_addr()?));
    tokio::spawn(
        Server::builder().serve_with_incoming(ControlPlaneServer::new(dispatcher.clone()), incoming),
    );

    let outcome = dispatcher.run(spec, &script).await;
    provider.shutdown().await;
    Ok(if outcome?.reason == Reason::Completed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
