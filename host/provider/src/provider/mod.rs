//! The provider that a control plane embeds.

mod admission;
mod check;
mod health;
mod plugins;
mod pools;
mod renderer;
mod start;
mod tenant;
mod trial_renders;
mod view;
mod worker_provider;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use hodei_k8s_core::status::Activity;
use jiff::Timestamp;
use tokio_util::sync::DropGuard;
use tracing::{Instrument, info_span};

pub use self::{
    check::{Findings, find_mistakes},
    plugins::Plugins,
    pools::Pools,
    renderer::Renderer,
    tenant::TenantProvider,
    view::View,
};
use crate::{
    Assessment, Exec, ExecOutput, LogEntry, LogOptions, Name, OpenFiles, Outcome, ProviderCapabilities,
    ProviderError, QueuedWorker, Rendered, Secret, Worker, WorkerFilter, WorkerHandle, WorkerId, WorkerSpec,
    WorkerStatus,
    admission::Admitter,
    controllers::ResourceController,
    metering::Meter,
    pipeline::Purpose,
    policy::Policies,
    pools::PoolManager,
    runtime::{AuditEntry, Runtime},
    workers::{TenantScope, Workers},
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
    runtime: Arc<Runtime>,
    policies: Arc<Policies>,
    workers: Workers,
    admitter: Arc<Admitter>,
    capabilities: Arc<ProviderCapabilities>,
    pools: Arc<PoolManager>,
    resources: Weak<ResourceController>,
    meter: Arc<Meter>,
    /// Whose calls these are.
    caller: Option<Arc<str>>,
    _stop: Arc<DropGuard>,
}

impl KubernetesProvider {
    /// As `create_worker`, but waits up to `max_wait` for quota, for a ResourceQuota, or while a plugin defers.
    ///
    /// It waits in the same order as queued jobs do. When the time is up, the error is that of the last try. A try that is
    /// under way isn't cut short. Dropping the future gives up the wait.
    pub async fn create_worker_within(
        &self,
        spec: &WorkerSpec,
        max_wait: Duration,
    ) -> Result<WorkerHandle, ProviderError> {
        let span = info_span!("create", worker = %spec.id, tenant = %spec.tenant);
        let create = Box::pin(self.workers.creator.create_within(spec, max_wait).instrument(span));
        let created = self.audit_entry(spec.id, Some(&spec.tenant)).around("create", create).await;
        created.inspect_err(|error| self.policies.count_refusal(&spec.tenant, error))?;
        Ok(self.handle(spec.id))
    }

    /// The same provider, whose calls the audit log puts down to `caller`. A worker that it destroys names them too.
    #[must_use]
    pub fn on_behalf_of(&self, caller: &str) -> Self {
        Self { caller: Some(caller.into()), ..self.clone() }
    }

    /// The user that the API server takes this process for, if it says.
    pub async fn user_name(&self) -> Option<String> {
        let reviews =
            hodei_k8s_cluster::Collection::new("authentication.k8s.io/v1", "selfsubjectreviews", None);
        let cluster = self.workers.tracker.cluster.retrying_for(Duration::ZERO);
        let (review, _) = cluster.create(&reviews, &serde_json::json!({}), &[]).await.ok()?;
        review["status"]["userInfo"]["username"].as_str().map(str::to_owned)
    }

    fn audit_entry<'a>(&'a self, worker: WorkerId, tenant: Option<&'a Name>) -> AuditEntry<'a> {
        AuditEntry { who: self.caller.as_deref(), worker: Some(worker), tenant, ..AuditEntry::default() }
    }

    async fn destroy_in(&self, id: WorkerId, scope: Option<&TenantScope>) -> Result<(), ProviderError> {
        let facts = self.workers.tracker.facts(id);
        let tenant = scope.map(|scope| &scope.name).or(facts.as_ref().map(|facts| &facts.tenant));
        let destroy = self.workers.lifecycle.destroy(id, scope, self.caller.as_deref());
        self.audit_entry(id, tenant)
            .around("destroy", destroy.instrument(info_span!("destroy", worker = %id)))
            .await
    }

    /// Whether this process runs the loops that act. One that runs alone always does.
    pub fn is_leader(&self) -> bool {
        self.workers.tracker.leadership.leads() && !self.runtime.tasks.stop.is_cancelled()
    }

    /// Whether this process or another is known to lead, and so to release queued jobs.
    ///
    /// Another process that [runs alone](Self::why_alone) holds no Lease, and can't be known.
    pub async fn has_leader(&self) -> Result<bool, ProviderError> {
        match &self.workers.tracker.leadership.shared {
            Ok(shared) if !self.is_leader() => Ok(shared.has_leader().await?),
            _ => Ok(self.is_leader()),
        }
    }

    /// The process's limit on open files, and how much of it this provider needs now.
    pub fn open_files(&self) -> OpenFiles {
        OpenFiles::for_namespaces(self.workers.tracker.table().watches.len())
    }

    /// Why it shares no Lease, quota or histories with other processes, if it doesn't.
    pub fn why_alone(&self) -> Option<&str> {
        self.workers.tracker.leadership.shared.as_ref().err().map(String::as_str)
    }

    /// Unless it runs alone: hands the lead to a standby at once and for good, and goes on answering calls.
    pub fn resign(&self) {
        self.workers.tracker.leadership.shared.iter().for_each(|shared| shared.resigned.cancel());
    }

    /// Resigns, stops watching, and waits for the writes that are under way. Workers go on running.
    pub async fn shutdown(&self) {
        self.policies.flush().await;
        self.runtime.tasks.shut_down().await;
        self.policies.shutdown().await;
    }

    /// The handle of the worker with this id.
    pub fn handle(&self, id: WorkerId) -> WorkerHandle {
        WorkerHandle::new(id, self.runtime.id.clone())
    }

    fn id(&self, handle: &WorkerHandle) -> Result<WorkerId, ProviderError> {
        let is_ours = handle.provider_id == self.runtime.id;
        is_ours.then_some(handle.worker_id).ok_or(ProviderError::NotFound(handle.worker_id))
    }

    /// The pod that a create would write now, with plugins seeing the real cluster. Nothing is written.
    pub async fn render(&self, spec: &WorkerSpec) -> Result<Rendered, ProviderError> {
        self.workers.creator.prepare(spec, Purpose::Preview).await?.rendered(self.policies.host(), spec).await
    }

    /// Has the API server judge the pod that a create would write, admission included. Nothing is written.
    pub async fn dry_run(&self, spec: &WorkerSpec) -> Result<(), ProviderError> {
        self.workers.creator.dry_run(spec).await
    }

    /// Whether the request can be met, and how long its start would take.
    ///
    /// It goes by the plugins, the guard, the quota, the nodes, and the starts that this process has seen.
    pub async fn assess(&self, spec: &WorkerSpec) -> Result<Assessment, ProviderError> {
        self.workers.creator.assess(spec).await
    }

    /// The worker with its status, whose [`explanation`](WorkerStatus::explanation) says why and what next.
    ///
    /// After its pod is gone this works for as long as the cluster keeps the Event that records its ending.
    pub async fn worker(&self, handle: &WorkerHandle) -> Result<Worker, ProviderError> {
        self.workers.tracker.worker(self.id(handle)?, None).await
    }

    /// The known workers that match, oldest first. Those that have ended are among them.
    pub async fn list(&self, filter: &WorkerFilter) -> Vec<Worker> {
        self.workers.tracker.list(filter, None).await
    }

    /// The jobs that wait to start, by top-level tenant and in the order in which they would.
    ///
    /// Creates that wait in this process are among them.
    pub async fn queue(&self) -> Vec<QueuedWorker> {
        self.workers.tracker.queue(None).await
    }

    /// Every known worker, then each change of status, until the provider stops.
    ///
    /// A slow reader skips states in between, but never a final one. One that falls 200,000 workers behind gets an error.
    pub fn changes(&self) -> BoxStream<'static, Result<Worker, ProviderError>> {
        self.workers.tracker.changes(None)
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
        let status = self.workers.tracker.wait(self.id(handle)?, None, has_stopped).await?;
        status.state.outcome().cloned().ok_or(ProviderError::NotFound(handle.worker_id))
    }

    /// Waits until the worker's status `is_wanted`, or it has ended.
    pub async fn wait_until(
        &self,
        handle: &WorkerHandle,
        mut is_wanted: impl FnMut(&WorkerStatus) -> bool + Send,
    ) -> Result<WorkerStatus, ProviderError> {
        self.workers
            .tracker
            .wait(self.id(handle)?, None, |status| is_wanted(status) || status.state.outcome().is_some())
            .await
    }

    /// Records on the pod that the worker has a job. If this fails, don't give it one.
    pub async fn mark_busy(&self, handle: &WorkerHandle) -> Result<(), ProviderError> {
        self.workers.lifecycle.mark(self.id(handle)?, Activity::Busy).await
    }

    /// Records on the pod that the worker has no job, which starts its idle timeout.
    ///
    /// For a pool's worker this says that its agent has registered. One that is claimed stays busy.
    pub async fn mark_idle(&self, handle: &WorkerHandle) -> Result<(), ProviderError> {
        self.workers.lifecycle.mark(self.id(handle)?, Activity::Idle(Timestamp::now())).await
    }

    /// Reports that the worker's node will be gone `within` this time. It drains at once, and a pool replaces it.
    pub async fn interrupt(
        &self,
        handle: &WorkerHandle,
        within: Duration,
        why: &str,
    ) -> Result<(), ProviderError> {
        self.workers.lifecycle.interrupt(self.id(handle)?, within, why).await
    }

    /// Sets whether a pool's worker is spared expiration, drift and consolidation.
    pub async fn protect(&self, handle: &WorkerHandle, is_protected: bool) -> Result<(), ProviderError> {
        self.workers.lifecycle.protect(self.id(handle)?, is_protected).await
    }

    /// Replaces the token of a worker that hasn't started. It needs `tokenDelivery: secret`.
    pub async fn replace_token(&self, handle: &WorkerHandle, token: &Secret) -> Result<(), ProviderError> {
        self.workers.lifecycle.replace_token(self.id(handle)?, token).await
    }

    /// The worker's log as it is read, in bounded memory.
    pub async fn logs(
        &self,
        handle: &WorkerHandle,
        options: LogOptions,
    ) -> Result<BoxStream<'static, Result<LogEntry, ProviderError>>, ProviderError> {
        self.workers.tracker.logs(self.id(handle)?, None, options).await
    }

    /// Runs a command in the worker's container, once that has started. A pool's worker has to be claimed.
    ///
    /// The stream ends with the exit code, or else with an error. Dropping it leaves the command running.
    pub async fn exec(
        &self,
        handle: &WorkerHandle,
        exec: Exec,
    ) -> Result<BoxStream<'static, Result<ExecOutput, ProviderError>>, ProviderError> {
        let id = self.id(handle)?;
        let facts = self.workers.tracker.facts(id);
        let entry = self.audit_entry(id, facts.as_ref().map(|facts| &facts.tenant));
        entry.around("exec", Box::pin(crate::exec::run(&self.workers, id, exec))).await
    }

    /// Destroys each worker that has a pod, or waits for one, and that `is_wanted` disowns. Returns their ids.
    ///
    /// Pools' workers are among them, and other tools' pods aren't.
    pub async fn remove_disowned(
        &self,
        is_wanted: impl FnMut(&Worker) -> bool,
    ) -> Result<Vec<WorkerId>, ProviderError> {
        self.remove_disowned_in(None, is_wanted).await
    }

    /// For a tool, when no provider leads: removes the pods that have outlived their time to live, and returns their ids.
    pub async fn remove_expired(&self) -> Result<Vec<WorkerId>, ProviderError> {
        self.workers.lifecycle.remove_expired().await
    }

    async fn remove_disowned_in(
        &self,
        scope: Option<&TenantScope>,
        mut is_wanted: impl FnMut(&Worker) -> bool,
    ) -> Result<Vec<WorkerId>, ProviderError> {
        let workers = self.workers.tracker.list(&WorkerFilter::default(), scope).await;
        let open = workers.iter().filter(|worker| worker.has_pod || worker.status.state.outcome().is_none());
        let ids: Vec<_> =
            open.filter(|worker| !worker.admitted && !is_wanted(worker)).map(|worker| worker.id).collect();
        stream::iter(ids.clone())
            .map(Ok)
            .try_for_each_concurrent(REMOVALS, |id| self.destroy_in(id, scope))
            .await?;
        Ok(ids)
    }

    /// Its warm pools.
    pub fn pools(&self) -> Pools {
        Pools(self.pools.clone(), self.caller.clone())
    }

    /// Its tenants and plugins, which can be changed while it runs.
    pub fn plugins(&self) -> Plugins {
        Plugins(self.policies.clone())
    }
}
