//! The tenants and plugins that are in force, and how they are replaced while the provider runs.

mod background;
mod change_log;
mod desired;
mod file_watch;
#[cfg(target_os = "linux")]
mod file_writers;
mod files;
mod reload;
mod tenant;
mod verdicts;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use hodei_k8s_cluster::Cluster;
use hodei_k8s_core::{
    config::{ConfigErrors, ResolvedTimeouts},
    rollout::History,
    tenant::EffectiveTenant,
    text::suggest,
    value::Digest,
};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Mutex as AsyncMutex, watch};
use tokio_util::sync::DropGuard;

pub use self::files::load;
pub(crate) use self::{
    desired::{DesiredState, Loaded, ResourceSnapshot},
    files::salvage,
    tenant::{Stage, TenantPolicy},
};
use crate::{
    Configuration, MemoryHold, Name, PluginId, PluginSource, PluginStatus, ProviderError,
    leader::Leadership,
    plugins::PluginHost,
    rollout::{PluginSlot, Rollouts},
    runtime::{Metrics, Role, Runtime},
};

pub(crate) struct Policies {
    pub runtime: Arc<Runtime>,
    pub rollouts: Rollouts,
    /// Counts the times that tenants have come, gone or changed.
    pub tenants_changed: watch::Sender<u64>,
    /// The last generation that has been loaded whole. It is also sent after each swap.
    pub changed: watch::Sender<u64>,
    current: RwLock<HashMap<Name, Arc<TenantPolicy>>>,
    state: Mutex<State>,
    /// Held while the desired state is changed. It keeps the last edit's copy of the files for the next.
    editing: Mutex<Option<Configuration>>,
    /// Held while what serves, or a history, is changed.
    swapping: AsyncMutex<()>,
    _stop: DropGuard,
}

struct State {
    desired: Arc<DesiredState>,
    /// Counts loads, of which only the latest may swap.
    generation: u64,
    stale: Stale,
    /// The digest of each `.wasm` file, as the plugins that aren't stale have read it.
    code_files: HashMap<PluginSource, Digest>,
    slots: BTreeMap<PluginId, Arc<PluginSlot>>,
    histories: HashMap<PluginId, History>,
    /// What keeps watched files from taking effect.
    file_problems: Vec<String>,
}

/// What the next load has to look at.
#[derive(Clone)]
enum Stale {
    All,
    /// The trees of these top-level tenants.
    Trees(HashSet<Name>),
}

impl State {
    /// Has `more` loaded again, and keeps the loads that are under way from swapping.
    fn invalidate(&mut self, more: Stale) {
        self.generation += 1;
        match (&mut self.stale, more) {
            (Stale::Trees(trees), Stale::Trees(more)) => trees.extend(more),
            (stale, _) => *stale = Stale::All,
        }
    }
}

impl Policies {
    /// For a process that has no cluster.
    pub async fn offline(config: Configuration, role: Role) -> Result<Arc<Self>, ProviderError> {
        let runtime = Runtime::new(&config, role, Metrics::new());
        Self::start(config, None, (runtime, None), &Leadership::offline()).await
    }

    /// Loads every plugin. One that doesn't load is kept with its problem, so that it isn't just left out.
    pub async fn start(
        config: Configuration,
        resources: Option<ResourceSnapshot>,
        (runtime, cluster): (Arc<Runtime>, Option<Cluster>),
        leadership: &Leadership,
    ) -> Result<Arc<Self>, ProviderError> {
        let (listing, from_statuses) = resources.map(|it| (it.listing, it.histories)).unzip();
        let desired = Arc::new(DesiredState::new(config, listing, None)?);
        if from_statuses.is_none() {
            let flaws = desired.forest.plugin_flaws(&desired.config.plugins);
            flaws.into_iter().map(|(_, flaw)| flaw).collect::<ConfigErrors>().check()?;
        }
        let host = PluginHost::start(runtime.clone(), cluster).await?;
        let (rollouts, mut histories) = Rollouts::start(host, leadership).await?;
        desired.add_histories(from_statuses.unwrap_or_default(), &mut histories);
        let state = State {
            desired,
            generation: 0,
            stale: Stale::All,
            code_files: HashMap::new(),
            slots: BTreeMap::new(),
            histories,
            file_problems: Vec::new(),
        };
        let (tenants_changed, changed, current, editing, swapping) = Default::default();
        let (state, _stop) = (Mutex::new(state), rollouts.host.tasks.stop.clone().drop_guard());
        let policies = Arc::new(Self {
            runtime,
            rollouts,
            tenants_changed,
            changed,
            current,
            state,
            editing,
            swapping,
            _stop,
        });
        policies.reload(true).await;
        policies.start_background_work();
        Ok(policies)
    }

    pub fn host(&self) -> &Arc<PluginHost> {
        &self.rollouts.host
    }

    /// The tenant with its plugins, as they are at this moment.
    pub fn get(&self, tenant: &Name) -> Option<Arc<TenantPolicy>> {
        self.current.read().get(tenant).cloned()
    }

    pub fn tenant(&self, name: &Name) -> Option<Arc<EffectiveTenant>> {
        Some(self.current.read().get(name)?.tenant.clone())
    }

    /// Ends once the tenant has gone, or its workers run in another namespace.
    pub async fn until_moved(self: Arc<Self>, tenant: Arc<EffectiveTenant>) {
        let mut changes = self.tenants_changed.subscribe();
        while self.tenant(&tenant.name).is_some_and(|now| now.namespace == tenant.namespace)
            && changes.changed().await.is_ok()
        {}
    }

    /// Counts `bytes` against the tenant's share of memory.
    pub fn hold(&self, tenant: &Name, bytes: usize) -> Result<MemoryHold, ProviderError> {
        self.runtime.in_flight.hold(self.tenant(tenant).as_deref().map(EffectiveTenant::top), bytes)
    }

    pub fn unknown_tenant(&self, tenant: &Name) -> ProviderError {
        let loading = || format!("tenant {tenant} is still being loaded: try again");
        let forest = &self.desired().forest;
        match forest.get(tenant) {
            Ok(_) => ProviderError::Overloaded(loading()),
            Err(error) if forest.is_pending(tenant) => ProviderError::Overloaded(error.to_string()),
            Err(error) => ProviderError::UnknownTenant(error.to_string()),
        }
    }

    /// Where workers may be.
    pub fn namespaces(&self) -> Vec<Name> {
        let mut all: Vec<_> = self.desired().owned_namespaces().into_iter().cloned().collect();
        all.extend(self.current.read().values().map(|policy| policy.tenant.namespace.clone()));
        all
    }

    /// The time-outs of a worker of `tenant`, which may have been removed since.
    pub fn timeouts(&self, tenant: &Name) -> ResolvedTimeouts {
        self.get(tenant).map_or_else(
            || ResolvedTimeouts::default().with(&self.runtime.settings.timeouts),
            |policy| policy.tenant.timeouts,
        )
    }

    pub fn statuses(&self) -> Vec<PluginStatus> {
        self.slots().iter().map(|slot| self.rollouts.status(slot)).collect()
    }

    pub fn slots(&self) -> Vec<Arc<PluginSlot>> {
        self.state.lock().slots.values().cloned().collect()
    }

    pub fn slot(&self, plugin: &PluginId) -> Result<Arc<PluginSlot>, ProviderError> {
        let state = self.state.lock();
        state.slots.get(plugin).cloned().ok_or_else(|| {
            let known: Vec<_> = state.slots.keys().map(ToString::to_string).collect();
            let hint = suggest(&plugin.to_string(), known.iter().map(String::as_str));
            ProviderError::InvalidRequest(format!("there is no plugin `{plugin}`; {hint}"))
        })
    }

    /// Counts a create that failed.
    pub fn count_refusal(&self, tenant: &Name, error: &ProviderError) {
        self.runtime
            .metrics
            .count_refusal(self.desired().forest.get_planned(tenant).map(|it| &it.name), error);
    }

    pub fn file_problems(&self) -> Vec<String> {
        self.state.lock().file_problems.clone()
    }
}
