//! The sandbox and the store, with the tenants and plugins that are in force.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::FutureExt;
use hodei_k8s_cluster::{Cluster, ClusterErrorKind};
use hodei_k8s_core::{
    config::{ConfigErrors, Patience},
    rollout::{Failures, History},
    text::suggest,
};
use hodei_k8s_sandbox::{Compiler, Sandbox, Store};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Mutex as AsyncMutex, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Asked, Chain, Heard, Recall, memory::Memory, publish::ToldOfEach, slot::Slot, trial::Court, upkeep,
};
use crate::{
    Configuration, KubernetesConfig, MemoryHold, Name, PluginId, ProviderError, ProviderId,
    blocking::blocking, in_flight::InFlight, leader::Sharing, metrics::Metrics, platform::PlatformFacts,
    replay::Recorder, rollout::SharedHistories,
};

pub(crate) struct Host {
    pub id: ProviderId,
    pub provider: KubernetesConfig,
    pub sandbox: Sandbox,
    pub platform: PlatformFacts,
    pub in_flight: Arc<InFlight>,
    pub metrics: Metrics,
    /// For code in ConfigMaps.
    pub(super) cluster: Option<Cluster>,
    pub recorder: Recorder,
    pub runtime: tokio::runtime::Handle,
    /// Ends the background work.
    pub stop: CancellationToken,
    /// Counts the times that tenants have come, gone or changed.
    pub regrouped: watch::Sender<u64>,
    pub(super) store: Arc<Store>,
    pub(super) memory: Arc<Memory>,
    pub(super) chains: RwLock<HashMap<Name, Arc<Chain>>>,
    pub(super) state: Mutex<State>,
    /// Held while what is asked for is changed.
    pub(super) editing: Mutex<()>,
    /// Held while what serves, or a history, is changed.
    pub(super) swapping: AsyncMutex<()>,
    /// The last generation that has been loaded whole. It is also sent after each swap.
    pub changed: watch::Sender<u64>,
    pub(super) judged: Arc<Court>,
    pub sharing: Sharing,
    /// `None` if they are only in the store.
    pub(super) histories: Option<SharedHistories>,
    /// Why they are, although the Lease is shared.
    pub history_problem: Option<String>,
    /// Held while this process publishes.
    pub(super) told: AsyncMutex<ToldOfEach>,
    _stop: DropGuard,
}

pub(super) struct State {
    /// What is asked for. The generation counts its loads, of which only the latest may swap.
    pub asked: Arc<Asked>,
    pub generation: u64,
    pub slots: BTreeMap<PluginId, Arc<Slot>>,
    pub histories: HashMap<PluginId, History>,
    /// For a command: what the provider that shares its store has said.
    pub failures: HashMap<PluginId, Failures>,
    /// What keeps watched files from taking effect.
    pub file_problems: Vec<String>,
}

/// What a provider has before its host starts.
pub(crate) struct Surroundings {
    pub metrics: Metrics,
    pub cluster: Option<Cluster>,
    pub heard: Option<Heard>,
    pub sharing: Sharing,
}

impl Surroundings {
    pub fn offline() -> Self {
        Self {
            metrics: Metrics::new(),
            cluster: None,
            heard: None,
            sharing: Sharing::Alone("it wasn't reached".into()),
        }
    }
}

impl Host {
    /// Loads every plugin. One that doesn't load is kept with its problem, so that it isn't just left out.
    pub async fn start(
        config: Configuration,
        recall: Recall,
        surroundings: Surroundings,
    ) -> Result<Arc<Self>, ProviderError> {
        let Surroundings { metrics, cluster, heard, sharing } = surroundings;
        let (listing, said) = heard.map(|heard| (heard.listing, heard.histories)).unzip();
        let asked = Asked::new(config, listing)?;
        let config = &asked.config;
        if said.is_none() {
            ConfigErrors::check(
                asked.forest.plugin_flaws(&config.plugins).into_iter().map(|(_, flaw)| flaw).collect(),
            )?;
        }
        let (id, provider) = (config.id.clone(), config.provider.clone());
        let platform = PlatformFacts::new(&provider);
        if let Some(cluster) = &cluster {
            platform.refresh(cluster).await?;
        }
        let settings = provider.clone();
        let store = Arc::new(blocking(move || Store::open(&settings)).await);
        let memory = Arc::new(Memory::new(store.clone(), config, recall));
        let sandbox = Sandbox::new(provider.sandbox.clone(), Compiler::new(&provider, store.clone()))
            .map_err(|error| ProviderError::InvalidConfig(vec![error.to_string()]))?;
        let reader = memory.clone();
        let read = move || {
            (
                reader.changed_histories(),
                if recall == Recall::Read { reader.failures() } else { HashMap::new() },
            )
        };
        let (stored, failures) = blocking(read).await;
        let mut histories: HashMap<_, _> =
            stored.into_iter().map(|(plugin, history, _)| (plugin, history)).collect();
        let (shared, history_problem) = match sharing.state() {
            Some(state) => match SharedHistories::start(state.clone()).await? {
                Ok(shared) => (Some(shared), None),
                Err(error) => (
                    None,
                    Some(format!(
                        "plugins' histories are only in the store: apply deploy/standbys.yaml; {error}"
                    )),
                ),
            },
            None => (None, None),
        };
        // The store is only a cache of these.
        let published = shared.iter().flat_map(SharedHistories::all);
        histories
            .extend(published.filter_map(|(plugin, it)| Some((plugin, it.entry.as_ref()?.history.clone()))));
        asked.recall(said.unwrap_or_default(), &mut histories);
        let (slots, file_problems, stop) = (BTreeMap::new(), Vec::new(), CancellationToken::new());
        let host = Arc::new(Self {
            platform,
            in_flight: InFlight::new(provider.in_flight.clone()),
            recorder: Recorder::start(store.clone(), memory.scope.clone(), provider.recording_size),
            state: Mutex::new(State {
                asked: asked.into(),
                generation: 0,
                slots,
                histories,
                failures,
                file_problems,
            }),
            id,
            provider,
            sandbox,
            store,
            memory,
            metrics,
            cluster,
            runtime: tokio::runtime::Handle::current(),
            regrouped: watch::Sender::new(0),
            chains: RwLock::default(),
            editing: Mutex::new(()),
            swapping: AsyncMutex::new(()),
            changed: watch::Sender::new(0),
            judged: Arc::new(Court { bell: Default::default(), is_sitting: recall != Recall::Read }),
            sharing,
            histories: shared,
            history_problem,
            told: AsyncMutex::default(),
            _stop: stop.clone().drop_guard(),
            stop,
        });

        host.reload(true).await;
        host.spawn(upkeep::keep_up(Arc::downgrade(&host), host.judged.clone()));
        host.histories.iter().for_each(|_| host.spawn(upkeep::keep_publishing(Arc::downgrade(&host))));
        Ok(host)
    }

    /// Runs `work` until it ends or the host stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// The tenant with its plugins, as they are at this moment.
    pub fn chain(&self, tenant: &Name) -> Option<Arc<Chain>> {
        self.chains.read().get(tenant).cloned()
    }

    /// Counts `bytes` against the tenant's share of memory.
    pub fn hold(&self, tenant: &Name, bytes: usize) -> Result<MemoryHold, ProviderError> {
        self.in_flight.hold(self.chain(tenant).as_ref().map(|chain| chain.tenant.top()), bytes)
    }

    /// Runs `work` on the sandbox's threads, in the turn of the top-level tenant `owner`.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        owner: &Name,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, ProviderError> {
        self.sandbox
            .run(owner, work.boxed())
            .await
            .map_err(|error| ProviderError::Overloaded(error.to_string()))
    }

    /// Runs `attempt`, and again while its refusal has told more of the LimitRanges of the tenant's namespace.
    pub async fn within_limit_ranges<T, F: Future<Output = Result<T, ProviderError>> + Send>(
        &self,
        tenant: &Name,
        attempt: impl Fn() -> F,
    ) -> Result<T, ProviderError> {
        let known = || self.chain(tenant).map(|chain| self.platform.limit_range(&chain.tenant.namespace));
        loop {
            let before = known();
            // Boxed, so that an embedder's own futures stay small and shallow.
            match attempt().boxed().await {
                Err(ProviderError::Cluster(error))
                    if error.kind() == ClusterErrorKind::LimitRange && known() != before => {}
                result => return result,
            }
        }
    }

    pub fn unknown_tenant(&self, tenant: &Name) -> ProviderError {
        let loading = || format!("tenant {tenant} is still being loaded: try again");
        let forest = &self.asked().forest;
        match forest.get(tenant) {
            Ok(_) => ProviderError::Overloaded(loading()),
            Err(error) if forest.is_pending(tenant) => ProviderError::Overloaded(error.to_string()),
            Err(error) => ProviderError::UnknownTenant(error.to_string()),
        }
    }

    /// Where workers may be.
    pub fn namespaces(&self) -> Vec<Name> {
        let mut all: Vec<_> = self.asked().owned_namespaces().into_iter().cloned().collect();
        all.extend(self.chains.read().values().map(|chain| chain.tenant.namespace.clone()));
        all
    }

    /// The time-outs of a worker of `tenant`, which may have been removed since.
    pub fn patience(&self, tenant: &Name) -> Patience {
        self.chain(tenant)
            .map_or_else(|| Patience::default().with(&self.provider.timeouts), |chain| chain.tenant.patience)
    }

    pub(super) fn slots(&self) -> Vec<Arc<Slot>> {
        self.state.lock().slots.values().cloned().collect()
    }

    pub(super) fn slot(&self, plugin: &PluginId) -> Result<Arc<Slot>, ProviderError> {
        let state = self.state.lock();
        state.slots.get(plugin).cloned().ok_or_else(|| {
            let known: Vec<_> = state.slots.keys().map(ToString::to_string).collect();
            let hint = suggest(&plugin.to_string(), known.iter().map(String::as_str));
            ProviderError::InvalidRequest(format!("there is no plugin `{plugin}`; {hint}"))
        })
    }

    /// Counts a create that failed.
    pub fn count_refusal(&self, tenant: &Name, error: &ProviderError) {
        // A caller can make up any number of names.
        let tenant =
            self.asked().forest.get_planned(tenant).map(|it| it.name.to_string()).unwrap_or_default();
        let cause = match error {
            ProviderError::Cluster(error) => format!("Cluster{:?}", error.kind()),
            error => error.kind().to_owned(),
        };
        self.metrics.creates_refused.get_or_create(&[("tenant", tenant), ("cause", cause)]).inc();
    }

    pub fn file_problems(&self) -> Vec<String> {
        self.state.lock().file_problems.clone()
    }
}
