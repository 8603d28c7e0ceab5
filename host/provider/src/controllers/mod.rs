//! Custom resources: heard from the cluster, and answered with statuses, namespaces and copies.

mod cascade;
mod hierarchy;

mod statuses;
mod usage_reports;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use hodei_k8s_cluster::{Cluster, ClusterErrorKind, Collection};
use hodei_k8s_core::{
    config::{API_VERSION, Kind, Propagation},
    resource::{self, Key, Listing, Resource, namespace::Mark},
    rollout::History,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    Configuration, KubernetesConfig, Name, ProviderError,
    cache::Collections,
    policy::{Policies, ResourceSnapshot},
    pools::PoolManager,
    runtime::Role,
};

/// Changes that come together are taken in together.
const PAUSE: Duration = Duration::from_millis(50);
/// How often what failed is tried again, and a rollout's counts are written.
const INTERVAL: Duration = Duration::from_secs(2);
/// How long a load has before a later change may void it. It doubles, so that endless edits can't put a change off.
const LOAD_TIME: Duration = Duration::from_secs(1);
const DELEGATED: [Kind; 3] = [Kind::Tenant, Kind::Plugin, Kind::WorkerPool];

fn collection(kind: Kind, namespace: &Name) -> Collection {
    Collection::new(API_VERSION, kind.plural(), Some(namespace))
}

fn namespaces() -> Collection {
    Collection::new("v1", "namespaces", None)
}

fn everywhere(kind: &Propagation) -> Collection {
    Collection::new(&kind.api_version, kind.plural.as_str(), None)
}

/// Takes the settings from the Provider resource, unless a file gives them. Returns that resource if it counts.
pub(crate) async fn read_settings(
    config: &mut Configuration,
    cluster: &Cluster,
) -> Result<Option<Resource>, ProviderError> {
    let control = config.provider.control_namespace.clone();
    if config.has_provider_document() {
        return Ok(None);
    }
    let Some(object) = cluster.get(&collection(Kind::Provider, &control), config.id.as_str()).await? else {
        return Ok(None);
    };
    let resource = Resource::read(&object);
    let settings = resource.spec::<KubernetesConfig>().and_then(|settings| {
        let settings =
            settings.with_variables(|name| std::env::var(name).ok()).map_err(|why| why.to_string())?;
        Ok(settings.with_local_settings_of(&config.provider))
    });
    config.provider = settings.map_err(|why| {
        ProviderError::InvalidConfig(vec![format!("Provider {control}/{}: {why}", config.id)])
    })?;
    config.apply_overrides();
    Ok(Some(resource))
}

pub(crate) struct ResourceController {
    mirrors: Collections,
    /// Those that speak for a tenant, and those that did and still hold resources.
    watched: Mutex<BTreeSet<Name>>,
    /// The Provider resource whose settings are in force.
    settings: Option<Resource>,
}

impl ResourceController {
    /// Lists every namespace that has a say, level by level.
    pub async fn start(
        files: &Configuration,
        cluster: Cluster,
        settings: Option<Resource>,
    ) -> Result<(Arc<Self>, ResourceSnapshot), ProviderError> {
        let resources = Self { mirrors: Collections::new(cluster), watched: Mutex::default(), settings };
        let (control, mut changes) =
            (&files.provider.control_namespace, resources.mirrors.changed.subscribe());
        let mut source_namespaces = BTreeSet::from([control.clone()]);
        let snapshot = loop {
            resources.snapshot(files, &source_namespaces);
            let _ = changes.wait_for(|()| resources.mirrors.have_begun()).await;
            let snapshot = resources.snapshot(files, &source_namespaces);
            let next = resource::resolve(files, &snapshot.listing).source_namespaces;
            if next.is_subset(&source_namespaces) {
                break snapshot;
            }
            source_namespaces.extend(next);
        };
        let needed = DELEGATED
            .map(|kind| collection(kind, control))
            .into_iter()
            .chain(files.provider.hierarchy.iter().map(|_| namespaces()));
        match needed.map(|needed| resources.mirrors.get(&needed)).filter(|mirror| !mirror.is_listed()).find_map(|mirror| mirror.error) {
            Some(error) if error.kind() == ClusterErrorKind::NotFound => Err(ProviderError::InvalidConfig(vec![
                "customResources: the cluster lacks their definitions: run `kubectl apply -k deploy/resources`".into(),
            ])),
            Some(error) => Err(error.into()),
            None => Ok((Arc::new(resources), snapshot)),
        }
    }

    /// What the mirrors have now. The namespaces that are `speaking` are watched from here on.
    fn snapshot(&self, files: &Configuration, source_namespaces: &BTreeSet<Name>) -> ResourceSnapshot {
        let (mut listing, mut histories) = (Listing::default(), HashMap::new());
        if files.provider.hierarchy.is_some() {
            let all = self.mirrors.get(&namespaces());
            let read =
                |(name, object): (&String, &Value)| Some((name.parse().ok()?, Mark::read(object, &files.id)));
            listing.namespaces = all.objects().filter_map(read).collect();
        }
        let mut watched = self.watched.lock();
        watched.extend(source_namespaces.iter().cloned());
        watched.retain(|namespace| {
            let mirrors = DELEGATED.map(|kind| (kind, self.mirrors.get(&collection(kind, namespace))));
            let is_idle =
                mirrors.iter().all(|(_, mirror)| mirror.error.is_some() || mirror.objects().next().is_none());
            if is_idle && !source_namespaces.contains(namespace) {
                DELEGATED.iter().for_each(|kind| self.mirrors.stop(&collection(*kind, namespace)));
                return false;
            }
            let unlisted = mirrors.iter().find(|(_, mirror)| !mirror.is_listed());
            let state = unlisted.map_or(Some(Ok(())), |(_, mirror)| {
                mirror.error.as_ref().map(|error| Err(error.to_string()))
            });
            listing.watched.extend(state.map(|state| (namespace.clone(), state)));
            for (kind, mirror) in &mirrors {
                for (name, object) in mirror.objects() {
                    let key = Key { kind: *kind, namespace: namespace.clone(), name: name.clone() };
                    histories.extend(
                        object["status"]["history"]
                            .as_str()
                            .and_then(History::from_status)
                            .map(|history| (key.clone(), history)),
                    );
                    listing.resources.insert(key, Resource::read(object));
                }
            }
            true
        });
        ResourceSnapshot { listing, histories }
    }

    /// Each watched resource of this kind, whole.
    fn objects(&self, kind: Kind, control: &Name) -> Vec<(Key, Value)> {
        let (mut all, watched) = (Vec::new(), self.watched.lock());
        for namespace in watched.iter().filter(|namespace| kind != Kind::Provider || *namespace == control) {
            let key = |name: &String| Key { kind, namespace: namespace.clone(), name: name.clone() };
            all.extend(
                self.mirrors
                    .get(&collection(kind, namespace))
                    .objects()
                    .map(|(name, object)| (key(name), object.clone())),
            );
        }
        all
    }

    /// Why changes aren't arriving.
    pub fn problems(&self) -> Vec<String> {
        self.mirrors
            .errors()
            .iter()
            .map(|error| format!("a watch for custom resources is stale: {error}"))
            .collect()
    }

    /// Follows the cluster until the provider stops. Slow writes never hold up a change of policy.
    pub fn follow(self: &Arc<Self>, pools: &Arc<PoolManager>) {
        let (resources, policies) = (self.clone(), pools.tracker.policies.clone());
        pools.runtime.tasks.spawn(async move {
            let (mut changes, mut load_time) = (resources.changes(&policies), LOAD_TIME);
            loop {
                let desired = policies.desired();
                if policies.set_resources(resources.snapshot(&desired.config, &desired.source_namespaces)) {
                    let has_landed = tokio::time::timeout(load_time, policies.reload(false)).await.is_ok();
                    load_time = if has_landed { LOAD_TIME } else { load_time.saturating_mul(2) };
                }
                changes.next(Duration::MAX).await;
            }
        });
        if pools.runtime.role == Role::Provider {
            pools.runtime.tasks.spawn(self.clone().keep_writing(pools.clone()));
            pools.runtime.tasks.spawn(usage_reports::keep_reporting(pools.tracker.clone()));
        }
    }

    async fn keep_writing(self: Arc<Self>, pools: Arc<PoolManager>) {
        let tracker = &pools.tracker;
        let (mut changes, mut refused) = (self.changes(&tracker.policies), Default::default());
        loop {
            let pass = async {
                let notes = self.keep_hierarchy(tracker).await;
                self.apply_verdict_annotations(tracker, &mut refused).await;
                self.write_statuses(tracker, &pools, &notes).await;
                self.cascade(tracker, &pools.lifecycle).await;
            };
            tracker.leadership.while_leading(pass).await;
            changes.next(INTERVAL).await;
        }
    }

    fn changes(&self, policies: &Policies) -> Changes {
        Changes { cluster: self.mirrors.changed.subscribe(), policies: policies.changed.subscribe() }
    }
}

struct Changes {
    cluster: tokio::sync::watch::Receiver<()>,
    policies: tokio::sync::watch::Receiver<u64>,
}

impl Changes {
    async fn next(&mut self, at_most: Duration) {
        tokio::select! {
            _ = self.cluster.changed() => {}
            _ = self.policies.changed() => {}
            () = tokio::time::sleep(at_most) => {}
        }
        tokio::time::sleep(PAUSE).await;
        self.cluster.mark_unchanged();
        self.policies.mark_unchanged();
    }
}
