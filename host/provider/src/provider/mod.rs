//! The provider that a control plane embeds.

mod health;
mod tenant;
mod worker_provider;

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use hodei_k8s_cluster::Cluster;
use hodei_k8s_core::status::Activity;
use jiff::Timestamp;
use tokio_util::sync::DropGuard;
use tracing::{Instrument, info_span};

pub use self::tenant::TenantProvider;
use crate::{
    Assessment, Configuration, LogEntry, LogOptions, Name, OpenFiles, Outcome, Plugins, Pools,
    ProviderCapabilities, ProviderError, Rendered, Secret, Worker, WorkerFilter, WorkerHandle, WorkerId,
    WorkerSpec, WorkerStatus,
    leader::Sharing,
    metrics::Metrics,
    plugins::{Host, Recall, Surroundings},
    pools::Keeper,
    render::Purpose,
    resources::{self, Resources},
    workers::{Duty, Fleet, TenantScope},
};

/// Disowned workers that are destroyed at once.
const REMOVALS: usize = 16;

fn has_stopped(status: &WorkerStatus) -> bool {
    status.state.outcome().is_some_and(|outcome| outcome.confirmed_stopped)
}

/// Runs workers as pods. It is cheap to clone, and stops when the last clone is dropped.
///
/// Its main calls are those of [`WorkerProvider`](crate::WorkerProvider).
#[derive(Clone)]
pub struct KubernetesProvider {
    fleet: Arc<Fleet>,
    capabilities: Arc<ProviderCapabilities>,
    keeper: Arc<Keeper>,
    resources: Weak<Resources>,
    _stop: Arc<DropGuard>,
}

impl KubernetesProvider {
    /// Connects, loads the plugins, and finds the workers that exist.
    ///
    /// A plugin that doesn't load is no error here: it refuses its tenant's workers, and health says why.
    pub async fn start(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        Self::begin(config.into(), None, Duty::All).await
    }

    /// As [`start`](Self::start), with a client of your own. Turn its `default_retry` off, so that `api.retryFor` holds.
    pub async fn with_client(
        config: impl Into<Configuration>,
        client: kube::Client,
    ) -> Result<Self, ProviderError> {
        Self::begin(config.into(), Some(client), Duty::All).await
    }

    /// As [`start`](Self::start), for a tool that may run beside the real provider.
    ///
    /// It applies time-outs and cleans up only for the workers that it creates, destroys or waits for.
    pub async fn attach(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        Self::begin(config.into(), None, Duty::Own).await
    }

    async fn begin(
        mut config: Configuration,
        client: Option<kube::Client>,
        duty: Duty,
    ) -> Result<Self, ProviderError> {
        let client = match client {
            Some(client) => client,
            None => hodei_k8s_cluster::connect(&config.provider).await?,
        };
        let metrics = Metrics::new();
        let connect =
            |config: &Configuration| Cluster::new(client.clone(), &config.provider.api, metrics.observer());
        let (mut cluster, mut started) = (connect(&config), None);
        if config.provider.custom_resources {
            let settings = resources::read_settings(&mut config, &cluster).await?;
            cluster = connect(&config);
            started = Some(Resources::start(&config, cluster.clone(), settings).await?);
        }
        let (resources, heard) = started.unzip();
        let electing = connect(&config);
        let capabilities = Arc::new(ProviderCapabilities::from(&config.provider));
        let recall = if duty == Duty::All { Recall::Keep } else { Recall::Read };
        let sharing = Sharing::discover(&config, &cluster, duty == Duty::All).await?;
        let plugins = Host::start(
            config,
            recall,
            Surroundings { metrics, cluster: Some(cluster.clone()), heard, sharing },
        )
        .await?;
        let files = OpenFiles::for_namespaces(plugins.namespaces().into_iter().collect::<HashSet<_>>().len());
        match files.problem() {
            Some(problem) if files.is_hopeless() => return Err(ProviderError::InvalidConfig(vec![problem])),
            problem => problem.iter().filter(|_| duty == Duty::All).for_each(|why| tracing::warn!("{why}")),
        }
        let fleet = Fleet::new(plugins, cluster, duty);
        let stop = Arc::new(fleet.stop.clone().drop_guard());
        // The Lease comes first, so that what is listed needn't be listed again.
        if duty == Duty::All {
            fleet.stand(electing).await?;
        }
        if let Err(error) = fleet.start().await {
            fleet.shut_down().await;
            return Err(error.into());
        }
        if duty == Duty::All {
            if let Sharing::Alone(why) = &fleet.plugins.sharing {
                tracing::warn!(
                    "this process runs alone, so no other may run with provider id {}: {why}",
                    fleet.plugins.id
                );
            }
            fleet.plugins.history_problem.iter().for_each(|why| tracing::warn!("{why}"));
            fleet.plugins.flush().await;
        }
        let keeper = Keeper::start(&fleet);
        resources.iter().for_each(|resources| resources.follow(&fleet, &keeper, duty));
        // The tasks own it, so that its watches end with them.
        let resources = resources.as_ref().map(Arc::downgrade).unwrap_or_default();
        Ok(Self { fleet, capabilities, keeper, resources, _stop: stop })
    }

    /// As `create_worker`, but waits up to `patience` for quota, for a ResourceQuota, or while a plugin defers.
    ///
    /// Tenants take turns at quota. When the time is up, the error is that of the last try. A try that is
    /// under way isn't cut short. Dropping the future gives up the wait.
    pub async fn create_worker_within(
        &self,
        spec: &WorkerSpec,
        patience: Duration,
    ) -> Result<WorkerHandle, ProviderError> {
        let span = info_span!("create", worker = %spec.id, tenant = %spec.tenant);
        let created = self.fleet.create_within(spec, patience).instrument(span).await;
        created.inspect_err(|error| self.fleet.plugins.count_refusal(&spec.tenant, error))?;
        Ok(self.handle(spec.id))
    }

    /// What counts against the tenant's quota, as `tenant tree` prints it.
    #[doc(hidden)]
    pub fn usage(&self, tenant: &Name) -> Option<serde_json::Value> {
        let chain = self.fleet.plugins.chain(tenant)?;
        Some(self.fleet.table.lock().ledger.report(&chain.tenant))
    }

    /// Whether this process runs the loops that act. One that runs alone always does.
    pub fn is_leader(&self) -> bool {
        self.fleet.leads() && !self.fleet.stop.is_cancelled()
    }

    /// The process's limit on open files, and how much of it this provider needs now.
    pub fn open_files(&self) -> OpenFiles {
        OpenFiles::for_namespaces(self.fleet.table.lock().watches.len())
    }

    /// Why it shares no Lease, quota or histories with other processes, if it doesn't.
    pub fn why_alone(&self) -> Option<&str> {
        match &self.fleet.plugins.sharing {
            Sharing::Alone(why) => Some(why),
            Sharing::Shared(_) => None,
        }
    }

    /// Unless it runs alone: hands the lead to a standby at once and for good, and goes on answering calls.
    pub fn resign(&self) {
        self.fleet.shared().iter().for_each(|shared| shared.resigned.cancel());
    }

    /// Resigns, stops watching, and waits for the writes that are under way. Workers go on running.
    pub async fn shutdown(&self) {
        self.fleet.plugins.flush().await;
        self.fleet.shut_down().await;
        self.fleet.plugins.shutdown().await;
    }

    /// The handle of the worker with this id.
    pub fn handle(&self, id: WorkerId) -> WorkerHandle {
        WorkerHandle::new(id, self.fleet.plugins.id.clone())
    }

    fn id(&self, handle: &WorkerHandle) -> Result<WorkerId, ProviderError> {
        let is_ours = handle.provider_id == self.fleet.plugins.id;
        is_ours.then_some(handle.worker_id).ok_or(ProviderError::NotFound(handle.worker_id))
    }

    /// The pod that a create would write now, with plugins seeing the real cluster. Nothing is written.
    pub async fn render(&self, spec: &WorkerSpec) -> Result<Rendered, ProviderError> {
        self.fleet.prepare(spec, Purpose::Preview).await?.rendered(&self.fleet.plugins, spec).await
    }

    /// Has the API server judge the pod that a create would write, admission included. Nothing is written.
    pub async fn dry_run(&self, spec: &WorkerSpec) -> Result<(), ProviderError> {
        self.fleet.dry_run(spec).await
    }

    /// Whether the request can be met, and how long its start would take.
    ///
    /// It goes by the plugins, the guard, the quota, the nodes, and the starts that this process has seen.
    pub async fn assess(&self, spec: &WorkerSpec) -> Result<Assessment, ProviderError> {
        self.fleet.assess(spec).await
    }

    /// The worker with its status, whose [`explanation`](WorkerStatus::explanation) says why and what next.
    ///
    /// After its pod is gone this works for as long as the cluster keeps the Event that records its ending.
    pub async fn worker(&self, handle: &WorkerHandle) -> Result<Worker, ProviderError> {
        self.fleet.worker(self.id(handle)?, None).await
    }

    /// The known workers that match, oldest first. Those that have ended are among them.
    pub async fn list(&self, filter: &WorkerFilter) -> Vec<Worker> {
        self.fleet.list(filter, None).await
    }

    /// Every known worker, then each change of status, until the provider stops.
    ///
    /// A slow reader skips states in between, but never a final one. One that falls 200,000 workers behind gets an error.
    pub fn changes(&self) -> BoxStream<'static, Result<Worker, ProviderError>> {
        self.fleet.changes(None).boxed()
    }

    /// Waits until the worker has ended.
    pub async fn wait(&self, handle: &WorkerHandle) -> Result<Outcome, ProviderError> {
        let status = self.wait_until(handle, |_| false).await?;
        status.state.outcome().cloned().ok_or(ProviderError::NotFound(handle.worker_id))
    }

    /// Waits until the worker has ended, and its process is confirmed to have stopped.
    ///
    /// On a lost node that takes until the node is back, is deleted, or is tainted `out-of-service`.
    pub async fn wait_until_stopped(&self, handle: &WorkerHandle) -> Result<Outcome, ProviderError> {
        let status = self.fleet.wait(self.id(handle)?, None, has_stopped).await?;
        status.state.outcome().cloned().ok_or(ProviderError::NotFound(handle.worker_id))
    }

    /// Waits until the worker's status `is_wanted`, or it has ended.
    pub async fn wait_until(
        &self,
        handle: &WorkerHandle,
        mut is_wanted: impl FnMut(&WorkerStatus) -> bool + Send,
    ) -> Result<WorkerStatus, ProviderError> {
        self.fleet
            .wait(self.id(handle)?, None, |status| is_wanted(status) || status.state.outcome().is_some())
            .await
    }

    /// Records on the pod that the worker has a job. If this fails, don't give it one.
    pub async fn mark_busy(&self, handle: &WorkerHandle) -> Result<(), ProviderError> {
        self.fleet.mark(self.id(handle)?, Activity::Busy).await
    }

    /// Records on the pod that the worker has no job, which starts its idle timeout.
    ///
    /// For a pool's worker this says that its agent has registered. One that is claimed stays busy.
    pub async fn mark_idle(&self, handle: &WorkerHandle) -> Result<(), ProviderError> {
        self.fleet.mark(self.id(handle)?, Activity::Idle(Timestamp::now())).await
    }

    /// Reports that the worker's node will be gone `within` this time. It drains at once, and a pool replaces it.
    pub async fn interrupt(
        &self,
        handle: &WorkerHandle,
        within: Duration,
        why: &str,
    ) -> Result<(), ProviderError> {
        self.fleet.interrupt(self.id(handle)?, within, why).await
    }

    /// Sets whether a pool's worker is spared expiration, drift and consolidation.
    pub async fn protect(&self, handle: &WorkerHandle, is_protected: bool) -> Result<(), ProviderError> {
        self.fleet.protect(self.id(handle)?, is_protected).await
    }

    /// Replaces the token of a worker that hasn't started. It needs `tokenDelivery: secret`.
    pub async fn replace_token(&self, handle: &WorkerHandle, token: &Secret) -> Result<(), ProviderError> {
        self.fleet.replace_token(self.id(handle)?, token).await
    }

    /// The worker's log as it is read, in bounded memory.
    pub async fn logs(
        &self,
        handle: &WorkerHandle,
        options: LogOptions,
    ) -> Result<BoxStream<'static, Result<LogEntry, ProviderError>>, ProviderError> {
        self.fleet.logs(self.id(handle)?, None, options).await
    }

    /// Destroys each worker that has a pod, or waits for one, and that `is_wanted` disowns. Returns their ids.
    ///
    /// Pools' workers are among them.
    pub async fn remove_disowned(
        &self,
        is_wanted: impl FnMut(&Worker) -> bool,
    ) -> Result<Vec<WorkerId>, ProviderError> {
        self.remove_disowned_in(None, is_wanted).await
    }

    /// For a tool, when no provider leads: removes the pods that have outlived their time to live, and returns their ids.
    pub async fn remove_expired(&self) -> Result<Vec<WorkerId>, ProviderError> {
        self.fleet.remove_expired().await
    }

    async fn remove_disowned_in(
        &self,
        scope: Option<&TenantScope>,
        mut is_wanted: impl FnMut(&Worker) -> bool,
    ) -> Result<Vec<WorkerId>, ProviderError> {
        let workers = self.fleet.list(&WorkerFilter::default(), scope).await;
        let open = workers.iter().filter(|worker| worker.has_pod || worker.status.state.outcome().is_none());
        let ids: Vec<_> = open.filter(|worker| !is_wanted(worker)).map(|worker| worker.id).collect();
        stream::iter(ids.clone())
            .map(Ok)
            .try_for_each_concurrent(REMOVALS, |id| self.fleet.destroy(id, scope))
            .await?;
        Ok(ids)
    }

    /// Its warm pools.
    pub fn pools(&self) -> Pools {
        Pools(self.keeper.clone())
    }

    /// Its tenants and plugins, which can be changed while it runs.
    pub fn plugins(&self) -> Plugins {
        Plugins(self.fleet.plugins.clone())
    }
}
