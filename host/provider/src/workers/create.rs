//! Creates a worker: its pod, then its ConfigMaps, then the Secret without which it can't start.

use std::sync::Arc;

use hodei_k8s_cluster::{ClusterErrorKind as Kind, Collection};
use hodei_k8s_core::{
    pod::{self, items, names},
    rollout::JobEvent,
    status::PodFacts,
    tenant::EffectiveTenant,
};
use hodei_k8s_sandbox::{ClusterView, Effect};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Fleet, destroy::destroyed, locks::Held, pod_name, pods};
use crate::{
    Outcome, ProviderError, Reason, WorkerSpec,
    render::{self, Prepared, Purpose, Reach},
    replicas::Promise,
    view::LiveView,
};

/// How many times `api.retryFor` a create may wait for its turn.
const QUEUE_TIME: u32 = 10;

/// Each kind has turns of its own, so that a cancellation doesn't wait behind the create that it is to stop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Calls {
    Creates,
    Lookups,
}

impl Fleet {
    pub async fn prepare(
        self: &Arc<Self>,
        spec: &WorkerSpec,
        purpose: Purpose,
    ) -> Result<Prepared, ProviderError> {
        render::prepare(&self.plugins, spec, |tenant| self.view(tenant), (purpose, Reach::Pod)).await
    }

    /// Has the API server judge the pod that a create would write.
    pub async fn dry_run(self: &Arc<Self>, spec: &WorkerSpec) -> Result<(), ProviderError> {
        let attempt = || async {
            let mut prepared = self.prepare(spec, Purpose::Preview).await?;
            let pod = prepared.seal(&self.plugins, spec, "0000000000").redacted();
            let reply = self.cluster.dry_run(&pods(&prepared.tenant.namespace), &pod).await;
            Ok(reply.map_err(|refusal| prepared.explain_refusal(&self.plugins, refusal))?)
        };
        self.plugins.within_limit_ranges(&spec.tenant, attempt).await
    }

    /// The cluster, as the plugins see it that make one of the tenant's workers.
    pub fn view(self: &Arc<Self>, tenant: &Arc<EffectiveTenant>) -> Arc<dyn ClusterView> {
        Arc::new(LiveView { fleet: self.clone(), tenant: tenant.clone(), worker: None })
    }

    /// `preparing` is run only if the worker is new. A create that `has_waited` asks for a cancellation that it may have missed.
    pub async fn create_from(
        self: &Arc<Self>,
        spec: &WorkerSpec,
        preparing: impl Future<Output = Result<Prepared, ProviderError>>,
        has_waited: bool,
    ) -> Result<(), ProviderError> {
        self.check_running()?;
        let held = self.locks.lock(spec.id).await;
        self.catch_up_records(spec.id, &spec.tenant, has_waited).await?;
        let fleet = self.clone();
        if self.is_decided(spec) {
            let request = spec.clone();
            return self.finish(async move { fleet.complete(&held, &request, None).await }).await;
        }
        let prepared = preparing.await?;
        let turn = self.turn(&prepared.tenant, Calls::Creates).await?;
        self.store_residence(&prepared.tenant).await?;
        let request = spec.clone();
        self.finish(async move {
            let _turn = turn;
            fleet.write(&held, &request, prepared).await
        })
        .await
    }

    /// Whether the id has a worker, or is cancelled. Either way no pod is to be written.
    pub(super) fn is_decided(&self, spec: &WorkerSpec) -> bool {
        let table = self.table.lock();
        table.get(spec.id).is_some() || table.is_cancelled(spec.id, &spec.tenant)
    }

    /// Calls in flight are bounded for each top-level tenant, so that neither a Secret nor another tenant queues behind a burst.
    pub(super) async fn turn(
        &self,
        tenant: &EffectiveTenant,
        calls: Calls,
    ) -> Result<OwnedSemaphorePermit, ProviderError> {
        let api = &self.plugins.provider.api;
        let new = || Arc::new(Semaphore::new(api.concurrent_creates.get() as usize));
        let turns = self.turns.lock().entry((tenant.top().clone(), calls)).or_insert_with(new).clone();
        let turn =
            tokio::time::timeout(api.retry_for.max(api.timeout) * QUEUE_TIME, turns.acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            let tenant = tenant.top();
            ProviderError::Overloaded(format!(
                "tenant {tenant} has too many calls waiting: slow down, or raise `api.qps`"
            ))
        })
    }

    async fn write(
        self: &Arc<Self>,
        held: &Held,
        spec: &WorkerSpec,
        mut prepared: Prepared,
    ) -> Result<(), ProviderError> {
        let (id, tenant) = (spec.id, prepared.tenant.clone());
        // Another replica may have made the worker, and even removed it, during either wait.
        let is_new = {
            let mut table = self.table.lock();
            table.follow_tenants(&self.plugins);
            let is_new = table.get(id).is_none() && !table.is_cancelled(id, &spec.tenant);
            if is_new {
                let reserved = table.ledger.reserve(id, &tenant, prepared.usage);
                reserved.map_err(|error| ProviderError::OverQuota(error.to_string()))?;
            }
            is_new
        };
        if !is_new {
            return self.complete(held, spec, None).await;
        }
        let creation = uuid::Uuid::new_v4().simple().to_string()[..10].to_owned();
        let promised = self.promise((id, &creation), &tenant, prepared.usage).await;
        let _promise: Option<Promise> =
            promised.inspect_err(|_| self.table.lock().release_unless_known(id))?;

        let sealed = prepared.seal(&self.plugins, spec, &creation);
        let (pods, fleet, name) = (pods(&tenant.namespace), self.clone(), spec.tenant.clone());
        let cluster = self.cluster.unless(move || {
            let table = fleet.table.lock();
            table.get(id).is_some() || table.is_cancelled(id, &name)
        });
        let reply = cluster.create(&pods, sealed.expose(), &pod::texts(&pod::secret_data(spec))).await;
        let reply = reply.map_err(|refusal| prepared.explain_refusal(&self.plugins, refusal));
        let was_held_up = reply.as_ref().map_or_else(|error| error.is_in_doubt(), |(_, in_doubt)| *in_doubt);
        if was_held_up {
            self.table.lock().doubts.add(id, creation.clone(), &tenant);
        }
        if let Err(error) = &reply
            && matches!(error.kind(), Kind::Invalid | Kind::PodSecurity | Kind::LimitRange | Kind::Webhook)
            && self.plugins.platform.limit_range(&tenant.namespace) == prepared.limit_range
        {
            for event in [JobEvent::Began, JobEvent::Failed(error.to_string())] {
                self.plugins
                    .chain(&tenant.name)
                    .iter()
                    .for_each(|chain| chain.count_job(&prepared.revisions, &event));
            }
        }
        let pod = match reply {
            Ok((pod, _)) => Ok(Some(pod)),
            Err(error) if error.kind() == Kind::AlreadyExists => {
                self.cluster.get(&pods, &names::pod(id)).await
            }
            Err(_) if self.is_decided(spec) => Ok(None),
            Err(error) => Err(error),
        };
        let is_ours = pod.map(|pod| pod.is_none_or(|pod| self.see(pod, false).is_some()));
        let facts = {
            let mut table = self.table.lock();
            table.release_unless_known(id);
            table.get(id).map(|record| record.facts.clone())
        };
        match (is_ours?, facts) {
            (true, Some(facts)) if facts.creation == creation => {
                self.plugins.metrics.pods_created.get_or_create(&[("tenant", tenant.name.to_string())]).inc();
                if was_held_up {
                    self.catch_up_records(id, &spec.tenant, true).await?;
                }
                self.complete(held, spec, Some(&prepared.effects)).await?;
                self.announce(&facts, &prepared).await;
                Ok(())
            }
            (true, _) if self.is_decided(spec) => self.complete(held, spec, None).await,
            (true, _) => Err(ProviderError::Overloaded(format!(
                "an earlier pod of worker {id} is being deleted: try again"
            ))),
            (false, _) => Err(ProviderError::Conflict(format!(
                "pod {} exists in namespace {}, and isn't this provider's: use another id",
                names::pod(id),
                tenant.namespace
            ))),
        }
    }

    async fn announce(&self, facts: &PodFacts, prepared: &Prepared) {
        for skipped in &prepared.skipped {
            self.tell(
                facts,
                "Warning",
                "PluginSkipped",
                &format!("plugin {}: {}", skipped.plugin, skipped.message),
            )
            .await;
        }
        for effect in &prepared.effects {
            if let Effect::Event { reason, message } = effect {
                self.tell(facts, "Normal", reason, message).await;
            }
        }
    }

    /// Writes whatever a known worker's pod still lacks. `effects` are those of the pod's own render, if at hand.
    async fn complete(
        self: &Arc<Self>,
        held: &Held,
        spec: &WorkerSpec,
        effects: Option<&[Effect]>,
    ) -> Result<(), ProviderError> {
        // This comes between the pod and the Secret without which it can't start. See `Fleet::cancel`.
        self.catch_up_records(spec.id, &spec.tenant, false).await?;
        if self.table.lock().is_cancelled(spec.id, &spec.tenant) {
            let has_pod = self.facts(spec.id).is_some_and(|facts| facts.tenant == spec.tenant);
            return if has_pod { self.end(held, destroyed()).await } else { Ok(()) };
        }
        let (facts, is_complete) = {
            let mut table = self.table.lock();
            let record = table.get_mut(spec.id).ok_or(ProviderError::NotFound(spec.id))?;
            if effects.is_none() && record.facts.request_hash != pod::request_hash(spec) {
                let id = spec.id;
                return Err(ProviderError::Conflict(format!(
                    "worker {id} exists with a different request: use a new id"
                )));
            }
            record.is_adopted = true;
            record.wake.notify_one();
            let (facts, is_complete, first) =
                (record.facts.clone(), record.is_complete, record.status.clone());
            if effects.is_some() && !record.is_published() {
                table.publish(spec.id, first);
            }
            (facts, is_complete)
        };
        if is_complete || facts.has_started() || facts.is_going() || facts.outcome.is_some() {
            return Ok(());
        }
        let again = match effects {
            None if !facts.config_maps.is_empty() => self.prepare(spec, Purpose::Preview).await?.effects,
            _ => Vec::new(),
        };
        match self.write_companions(&facts, spec, effects.unwrap_or(&again)).await {
            Ok(()) => {
                self.table.lock().get_mut(spec.id).into_iter().for_each(|record| record.is_complete = true)
            }
            Err(error) if error.is_retryable() => return Err(error),
            Err(error) => {
                // The pod could never start.
                let _ = self.end(held, Outcome::new(Reason::ConfigError, error.to_string())).await;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn write_companions(
        &self,
        facts: &PodFacts,
        spec: &WorkerSpec,
        effects: &[Effect],
    ) -> Result<(), ProviderError> {
        let metadata = |name: &str| {
            json!({
                "name": name,
                "labels": {(names::WORKER_ID): spec.id, (names::PROVIDER_ID): facts.provider, (names::TENANT): facts.tenant},
                "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod_name(facts), "uid": facts.uid}],
            })
        };
        let config_maps = Collection::core("configmaps", &facts.namespace);
        for effect in effects {
            let Effect::ConfigMap { name, data } = effect else { continue };
            let config_map = json!({"metadata": metadata(name), "immutable": true, "data": data});
            match self.cluster.create(&config_maps, &config_map, &[]).await {
                Err(error) if error.kind() == Kind::AlreadyExists => {
                    let existing = self.cluster.get(&config_maps, name).await?.unwrap_or_default();
                    if !items(&existing["metadata"]["ownerReferences"]).any(|owner| owner["uid"] == facts.uid)
                    {
                        return Err(ProviderError::Conflict(format!(
                            "ConfigMap {name} exists, and isn't this worker's"
                        )));
                    }
                }
                reply => _ = reply?,
            }
        }
        if facts.secret_keys.is_empty() {
            return Ok(());
        }
        let data = pod::secret_data(spec);
        let secret =
            json!({"metadata": metadata(&names::secret(spec.id, &facts.creation)), "stringData": data});
        match self
            .cluster
            .create(&Collection::core("secrets", &facts.namespace), &secret, &pod::texts(&data))
            .await
        {
            // Its name is random, so it is this pod's own.
            Err(error) if error.kind() != Kind::AlreadyExists => Err(error.into()),
            _ => Ok(()),
        }
    }
}
