//! Finds workers, reads them, and waits for them.

use std::sync::Arc;

use futures::future::try_join_all;
use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::{object::names, status::PodFacts};
use tokio::time::{Instant, sleep};

use super::{Tracker, pods};

use crate::{
    Name, ProviderError, Worker, WorkerFilter, WorkerId, WorkerState, WorkerStatus,
    workers::{
        TenantScope,
        table::{HEARTBEAT, PROPAGATION, Record},
    },
};

/// The most namespaces that are asked about an unknown id. Among more, the watches have to tell.
const MAX_ASKED: usize = 4;
/// The fewest characters that stand for an id. With fewer, a slip would often hit another worker.
const MIN_PREFIX: usize = 4;

impl Tracker {
    pub(in crate::workers) fn facts_in(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Option<Arc<PodFacts>> {
        Some(self.table().get_in(id, scope)?.facts.clone())
    }

    /// Takes in the worker's pod, if the namespace has one.
    pub async fn fetch(&self, id: WorkerId, namespace: &Name) -> Result<Option<PodFacts>, ClusterError> {
        let name = self.facts(id).map_or_else(|| names::pod(id), |facts| facts.name());
        let pod = self.cluster.get(&pods(namespace), &name).await?;
        Ok(pod.and_then(|pod| Some(PodFacts::read(&pod)).filter(|_| self.observe_pod(pod, false).is_some())))
    }

    /// Takes in the id's pods, which another process may have made a moment ago.
    pub(in crate::workers) async fn search_pods(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Result<Vec<PodFacts>, ClusterError> {
        let mut namespaces = self.namespaces(scope);
        if namespaces.len() > MAX_ASKED {
            let deadline = Instant::now() + PROPAGATION;
            while self.facts(id).is_none() && Instant::now() < deadline {
                sleep(HEARTBEAT / 4).await;
            }
            let table = self.table.lock();
            namespaces.retain(|namespace| table.get(id).is_none() && !table.is_fresh(namespace));
        }
        let searches: Vec<_> = namespaces.iter().map(|namespace| self.fetch(id, namespace)).collect();
        Ok(try_join_all(searches).await?.into_iter().flatten().collect())
    }

    /// Confirms a miss in the table by asking the cluster: for a pod, and then for a record, which comes before a pod goes.
    pub(in crate::workers) async fn search(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Result<(), ClusterError> {
        if self.facts_in(id, scope).is_none() {
            self.search_pods(id, scope).await?;
        }
        if self.facts_in(id, scope).is_none() {
            let mut namespaces = self.record_namespaces(scope);
            if namespaces.len() > MAX_ASKED {
                let index = &self.table.lock().recorded;
                namespaces.retain(|namespace| index.has(namespace, id) || index.is_broken(namespace));
            }
            self.read_records(id, namespaces).await?;
        }
        Ok(())
    }

    async fn look_up(&self, id: WorkerId, scope: Option<&TenantScope>) -> Result<(), ProviderError> {
        self.runtime.tasks.check_running()?;
        if !self.table().knows(id, scope) {
            let _turn = self.turn_of(scope).await?;
            self.search(id, scope).await?;
        }
        Ok(())
    }

    /// The worker with this id, the latest whose pod has this `NAME` or `NAMESPACE/NAME`, or the one whose id begins so.
    pub fn resolve(&self, name: &str, scope: Option<&TenantScope>) -> Result<WorkerId, ProviderError> {
        let why = match name.parse() {
            Ok(id) => return Ok(id),
            Err(why) => why,
        };
        let (namespace, pod) =
            name.split_once('/').map_or((None, name), |(namespace, pod)| (Some(namespace), pod));
        let is_named = |facts: &&PodFacts| {
            facts.marks.foreign.as_ref().is_some_and(|mark| mark.pod == pod)
                && namespace.is_none_or(|namespace| facts.namespace.as_str() == namespace)
                && scope.is_none_or(|scope| scope.shows(facts))
        };
        let table = self.table();
        let named: Vec<_> = table.records().map(|record| &*record.facts).filter(is_named).collect();
        let latest = named
            .iter()
            .max_by_key(|facts| (!facts.gone, facts.created))
            .and_then(|it| Some((it.id?, &it.namespace)));
        let why = match latest {
            Some((id, namespace)) if named.iter().all(|facts| facts.namespace == *namespace) => {
                return Ok(id);
            }
            Some((_, namespace)) => {
                format!("several namespaces have a pod {pod}: name one, as in {namespace}/{pod}")
            }
            None if name.len() >= MIN_PREFIX
                && name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') =>
            {
                let shown =
                    table.records().filter(|record| scope.is_none_or(|scope| scope.shows(&record.facts)));
                let ids =
                    shown.map(|record| record.id).chain(table.all_podless(scope).map(|one| one.worker.id));
                let prefix = name.to_ascii_lowercase();
                let mut ids = ids.filter(|id| id.to_string().starts_with(&prefix));
                match (ids.next(), ids.next()) {
                    (Some(id), None) => return Ok(id),
                    (Some(one), Some(other)) => format!(
                        "several workers' ids begin with {name}, such as {one} and {other}: give more of it"
                    ),
                    _ => format!("no known worker's id begins with {name}: give the whole id"),
                }
            }
            None => format!(
                "{why}, its first {MIN_PREFIX} or more characters, or the name of a pod that the webhook has let in"
            ),
        };
        Err(ProviderError::InvalidRequest(why))
    }

    /// The facts of a worker that has or had a pod.
    pub async fn find(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
    ) -> Result<Arc<PodFacts>, ProviderError> {
        self.look_up(id, scope).await?;
        self.facts_in(id, scope).ok_or_else(|| match self.table().podless(id, scope) {
            Some(podless) => {
                ProviderError::Conflict(format!("worker {id} has no pod: {}", podless.worker.status.message))
            }
            None => ProviderError::NotFound(id),
        })
    }

    /// Waits while the worker's create does. Returns its status if that `is_wanted` or final, and `None` once it has a pod.
    pub(in crate::workers) async fn while_podless(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
        is_wanted: &mut (impl FnMut(&WorkerStatus) -> bool + Send),
    ) -> Result<Option<WorkerStatus>, ProviderError> {
        loop {
            self.look_up(id, scope).await?;
            let podless =
                self.table().podless(id, scope).map(|one| (one.worker.status.clone(), one.news.subscribe()));
            match podless {
                None => return self.facts_in(id, scope).map(|_| None).ok_or(ProviderError::NotFound(id)),
                Some((status, _)) if is_wanted(&status) || status.state.outcome().is_some() => {
                    return Ok(Some(status));
                }
                Some((_, mut news)) => _ = self.runtime.tasks.stop.run_until_cancelled(news.changed()).await,
            }
        }
    }

    /// The first published status that `is_wanted`, from now on.
    pub(in crate::workers) async fn next_status(
        &self,
        id: WorkerId,
        mut is_wanted: impl FnMut(&WorkerStatus) -> bool + Send,
    ) -> Result<WorkerStatus, ProviderError> {
        let statuses = self.update(id, Record::follow);
        let mut statuses = statuses.ok_or(ProviderError::NotFound(id))?;
        let wanted = async {
            let status =
                statuses.wait_for(|status| status.as_ref().is_some_and(&mut is_wanted)).await.ok()?.clone();
            drop(statuses);
            self.update(id, Record::drop_unused_channel);
            status
        };
        self.runtime
            .tasks
            .stop
            .run_until_cancelled(wanted)
            .await
            .ok_or(ProviderError::ShutDown)?
            .ok_or(ProviderError::NotFound(id))
    }

    /// Waits a while for the first status of each of `ids`. After that, their stand-ins have to do.
    async fn await_first_statuses(&self, ids: impl IntoIterator<Item = WorkerId>) {
        let each = async {
            for id in ids {
                let _ = self.next_status(id, |_| true).await;
            }
        };
        let _ = tokio::time::timeout(self.runtime.settings.api.timeout, each).await;
    }

    pub async fn worker(&self, id: WorkerId, scope: Option<&TenantScope>) -> Result<Worker, ProviderError> {
        self.look_up(id, scope).await?;
        if self.table().get_in(id, scope).is_some_and(|record| !record.is_published()) {
            self.await_first_statuses([id]).await;
        }
        let table = self.table.lock();
        let podless = || Some(table.podless(id, scope)?.worker_in(scope));
        table
            .get_in(id, scope)
            .map(|record| self.explainer(false).worker(record))
            .or_else(podless)
            .ok_or(ProviderError::NotFound(id))
    }

    /// As [`Self::worker`], and far cheaper for one that is known.
    pub async fn state(&self, id: WorkerId) -> Result<WorkerState, ProviderError> {
        self.runtime.tasks.check_running()?;
        if let Some(record) = self.table().get(id).filter(|record| record.is_published()) {
            return Ok(record.status.state.clone());
        }
        Ok(Box::pin(self.worker(id, None)).await?.status.state)
    }

    pub async fn await_all_first_statuses(&self) {
        let new: Vec<_> = self.table().records().filter(|r| !r.is_published()).map(|r| r.id).collect();
        self.await_first_statuses(new).await;
    }

    /// The workers that match, oldest first.
    pub async fn list(&self, filter: &WorkerFilter, scope: Option<&TenantScope>) -> Vec<Worker> {
        self.await_all_first_statuses().await;
        let table = self.table.lock();
        let shown = table.records().filter(|record| scope.is_none_or(|scope| scope.shows(&record.facts)));
        let mut explainer = self.explainer(true);
        let podless = table.all_podless(scope).map(|one| &one.worker).filter(|worker| filter.matches(worker));
        let chosen = shown.filter(|record| filter.chooses(&record.filtered()));
        let mut workers: Vec<_> =
            chosen.map(|record| explainer.worker(record)).chain(podless.cloned()).collect();
        drop(table);
        workers.sort_by_key(|worker| (worker.created, worker.id));
        workers
    }

    /// The first status that `is_wanted`. It ends for a worker that has ended only if that is wanted too.
    pub async fn wait(
        &self,
        id: WorkerId,
        scope: Option<&TenantScope>,
        mut is_wanted: impl FnMut(&WorkerStatus) -> bool + Send,
    ) -> Result<WorkerStatus, ProviderError> {
        if let Some(status) = self.while_podless(id, scope, &mut is_wanted).await? {
            return Ok(status);
        }
        self.adopt(id);
        self.next_status(id, is_wanted).await
    }
}
