//! Creates a worker: its pod, then its ConfigMaps, and last what lets it start, which is its Secret or the lifting of a gate.

use std::sync::Arc;

use hodei_k8s_cluster::{ClusterErrorKind as Kind, Collection};
use hodei_k8s_core::{
    lifecycle::destroyed,
    marks,
    object::{self, items, names},
    pod,
    rollout::JobEvent,
    status::PodFacts,
};
use hodei_k8s_sandbox::Effect;
use serde_json::json;

use super::{Creator, admit::Admission};
use crate::{
    Outcome, ProviderError, Reason, WorkerSpec,
    pipeline::{Prepared, Purpose},
    quota::Calls,
    workers::{lifecycle::WorkerLock, tracker::pods},
};

impl Creator {
    /// `preparing` is run only if the worker is new. A create that `has_waited` asks for a cancellation that it may have missed.
    pub async fn create_from(
        self: &Arc<Self>,
        spec: &WorkerSpec,
        preparing: impl Future<Output = Result<Prepared, ProviderError>>,
        has_waited: bool,
    ) -> Result<(), ProviderError> {
        self.runtime.tasks.check_running()?;
        let held = self.lifecycle.locks.lock(spec.id).await;
        self.tracker.catch_up_records(spec.id, &spec.tenant, |_| has_waited).await?;
        let creator = self.clone();
        if self.is_decided(spec) {
            let request = spec.clone();
            return self
                .runtime
                .tasks
                .finish(async move { creator.complete(&held, &request, None).await })
                .await;
        }
        let mut prepared = preparing.await?;
        let turn = self.tracker.turn(&prepared.tenant, Calls::Creates).await?;
        self.tracker.store_namespace(&prepared.tenant).await?;
        self.note_files(&mut prepared.pod, spec, &prepared.tenant.namespace).await?;
        let request = spec.clone();
        self.runtime
            .tasks
            .finish(async move {
                let _turn = turn;
                creator.write(&held, &request, prepared).await
            })
            .await
    }

    async fn write(
        self: &Arc<Self>,
        held: &WorkerLock,
        spec: &WorkerSpec,
        mut prepared: Prepared,
    ) -> Result<(), ProviderError> {
        let (id, tenant) = (spec.id, prepared.tenant.clone());
        let creation = uuid::Uuid::new_v4().simple().to_string()[..10].to_owned();
        let needs_gate = self.needs_gate(spec, &prepared).await?;
        let admitted = self.admit((id, &creation), &mut prepared).await;
        if !matches!(admitted, Ok(Admission::New(_))) {
            self.tracker.release_unless_known(id);
        }
        let Admission::New(_reservation) = admitted? else { return self.complete(held, spec, None).await };
        if needs_gate {
            marks::add_create_gate(&mut prepared.pod);
        }
        let sealed = prepared.seal(&self.runtime, spec, &creation);
        let (pods, tracker, name) = (pods(&tenant.namespace), self.tracker.clone(), spec.tenant.clone());
        let cluster = self.tracker.cluster.unless(move || tracker.table().is_decided(id, &name));
        let hidden = pod::secret_data(spec);
        let hidden = object::texts(&hidden);
        let (reply, ()) = tokio::join!(
            cluster.create(&pods, sealed.expose(), &hidden),
            self.tracker.refresh_cancellations()
        );
        let reply = reply.map_err(|refusal| prepared.explain_refusal(&self.pipeline.platform, refusal));
        let was_held_up = reply.as_ref().map_or_else(|error| error.is_in_doubt(), |(_, in_doubt)| *in_doubt);
        if was_held_up {
            self.tracker.add_unconfirmed(id, creation.clone(), &tenant);
        }
        if let Err(error) = &reply
            && matches!(error.kind(), Kind::Invalid | Kind::PodSecurity | Kind::LimitRange | Kind::Webhook)
            && self.pipeline.platform.limit_range(&tenant.namespace) == prepared.limit_range
        {
            for event in [JobEvent::Began, JobEvent::Failed(error.to_string())] {
                self.tracker
                    .policies
                    .get(&tenant.name)
                    .iter()
                    .for_each(|policy| policy.count_job(&prepared.revisions, &event));
            }
        }
        // The worker may have run and gone while the watches were silent.
        let is_watched = match &reply {
            Ok((pod, _)) => self.tracker.hears_of(&tenant.namespace, pod).await,
            Err(_) => true,
        };
        let pod = match reply {
            Ok((pod, _)) => Ok(Some(pod)),
            Err(error) if error.kind() == Kind::AlreadyExists => {
                self.tracker.cluster.get(&pods, &names::pod(id)).await
            }
            Err(_) if self.is_decided(spec) => Ok(None),
            Err(error) => Err(error),
        };
        let is_ours = pod.map(|pod| pod.is_none_or(|pod| self.tracker.observe_pod(pod, false).is_some()));
        self.tracker.release_unless_known(id);
        match (is_ours?, self.tracker.facts(id)) {
            (true, Some(facts)) if facts.creation == creation => {
                self.runtime.metrics.pods_created.get_or_create(&[("tenant", tenant.name.to_string())]).inc();
                if was_held_up || !is_watched {
                    self.tracker.catch_up_records(id, &spec.tenant, |_| true).await?;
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
            self.tracker
                .emit_event(
                    facts,
                    "Warning",
                    "PluginSkipped",
                    &format!("plugin {}: {}", skipped.plugin, skipped.message),
                )
                .await;
        }
        for effect in &prepared.effects {
            if let Effect::Event { reason, message } = effect {
                self.tracker.emit_event(facts, "Normal", reason, message).await;
            }
        }
    }

    /// Writes whatever a known worker's pod still lacks. `effects` are those of the pod's own render, if at hand.
    async fn complete(
        self: &Arc<Self>,
        held: &WorkerLock,
        spec: &WorkerSpec,
        effects: Option<&[Effect]>,
    ) -> Result<(), ProviderError> {
        // This comes between the pod and what lets it start. See `Lifecycle::cancel`.
        self.tracker
            .catch_up_records(spec.id, &spec.tenant, self.tracker.lacks_cancellations().await)
            .await?;
        if self.tracker.table().is_cancelled(spec.id, &spec.tenant) {
            let has_pod = self.tracker.facts(spec.id).is_some_and(|facts| facts.tenant == spec.tenant);
            return if has_pod { self.lifecycle.end(held, destroyed()).await } else { Ok(()) };
        }
        let facts = self.tracker.facts(spec.id).ok_or(ProviderError::NotFound(spec.id))?;
        if effects.is_none()
            && (facts.request_hash != pod::request_hash(spec) || self.has_other_files(&facts, spec).await?)
        {
            return Err(ProviderError::Conflict(format!(
                "worker {} exists with a different request: use a new id",
                spec.id
            )));
        }
        let adopted = self.tracker.update(spec.id, |record| {
            record.flags.is_adopted = true;
            record.wake.notify_one();
            (
                record.flags.is_complete,
                (effects.is_some() && !record.is_published()).then(|| record.status.clone()),
            )
        });
        let (is_complete, first_status) = adopted.ok_or(ProviderError::NotFound(spec.id))?;
        first_status.into_iter().for_each(|status| self.tracker.publish(spec.id, status));
        if is_complete || facts.has_started() || facts.is_deleted() || facts.outcome.is_some() {
            return Ok(());
        }
        let again = match effects {
            None if !facts.config_maps.is_empty() => self.prepare(spec, Purpose::Preview).await?.effects,
            _ => Vec::new(),
        };
        let finish = async {
            self.write_companions(&facts, spec, effects.unwrap_or(&again)).await?;
            self.lifecycle.lift_create_gate(held).await
        };
        match finish.await {
            Ok(()) => _ = self.tracker.update(spec.id, |record| record.flags.is_complete = true),
            Err(error) if error.is_retryable() => return Err(error),
            Err(error) => {
                // The pod could never start.
                let _ = self.lifecycle.end(held, Outcome::new(Reason::ConfigError, error.to_string())).await;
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
                "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": facts.name(), "uid": facts.uid}],
            })
        };
        let config_maps = Collection::core("configmaps", &facts.namespace);
        for effect in effects {
            let Effect::ConfigMap { name, data } = effect else { continue };
            let config_map = json!({"metadata": metadata(name), "immutable": true, "data": data});
            match self.tracker.cluster.create(&config_maps, &config_map, &[]).await {
                Err(error) if error.kind() == Kind::AlreadyExists => {
                    let existing = self.tracker.cluster.get(&config_maps, name).await?.unwrap_or_default();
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
        if facts.secret_keys.is_empty() && spec.files.is_empty() {
            return Ok(());
        }
        let (data, files) = (pod::secret_data(spec), pod::file_data(spec));
        let hidden = [object::texts(&data), object::texts(&files)].concat();
        let secret = json!({"metadata": metadata(&names::secret(spec.id, &facts.creation)), "stringData": data, "data": files});
        match self
            .tracker
            .cluster
            .create(&Collection::core("secrets", &facts.namespace), &secret, &hidden)
            .await
        {
            // Its name is random, so it is this pod's own.
            Err(error) if error.kind() != Kind::AlreadyExists => Err(error.into()),
            _ => Ok(()),
        }
    }
}
