//! A ConfigMap for each plugin, with its history, its rollout's counts and its failures. All are watched.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use hodei_k8s_cluster::{Change, ClusterError, ClusterErrorKind};
use hodei_k8s_core::{
    object::{fields, resource_version},
    rollout::{Entry, Failures},
    value::Digest,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::shared_code::SharedCode;
use crate::{PluginId, leader::SharedState};

/// Label: a digest of the name of the provider's Lease.
const OWNER: &str = "hodei.io/history-of";
const KEYS: [&str; 3] = ["history.v1", "progress.v1", "failures.v1"];
/// How the name of version 0.1.0's one ConfigMap for all plugins ends.
const FIRST_FORMAT: &str = "rollouts";

/// What the cluster has of one plugin.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Published {
    pub entry: Option<Entry>,
    /// How the leader finds its rollout going.
    pub progress: Option<Value>,
    pub failures: Failures,
    /// The resource version of its ConfigMap, if it has one.
    version: Option<u64>,
}

fn parsed<T: DeserializeOwned>(text: &Value) -> Option<T> {
    serde_json::from_str(text.as_str()?).ok()
}

impl Published {
    fn read(object: &Value) -> Self {
        let [entry, progress, failures] = KEYS.map(|key| &object["data"][key]);
        let version = resource_version(object);
        Self {
            entry: parsed(entry),
            progress: parsed(progress),
            failures: parsed(failures).unwrap_or_default(),
            version,
        }
    }

    pub fn is_stored(&self) -> bool {
        self.version.is_some()
    }
}

#[derive(Default)]
struct Mirror {
    plugins: Mutex<HashMap<PluginId, Arc<Published>>>,
    /// Whether another process has changed a history.
    has_news: AtomicBool,
}

impl Mirror {
    /// Says whether its history has changed.
    fn take_in(&self, plugin: PluginId, new: Published) -> bool {
        let mut plugins = self.plugins.lock();
        let old = plugins.entry(plugin).or_default();
        old.version < new.version && std::mem::replace(old, Arc::new(new)).entry != old.entry
    }

    /// `listed` has the plugins of a list under way.
    fn apply(&self, change: &Change, listed: &mut HashSet<PluginId>) {
        let plugin = |object: &Value| object["data"]["plugin"].as_str()?.parse::<PluginId>().ok();
        match change {
            Change::Listing => listed.clear(),
            Change::Listed(version) => {
                let (listed, version) = (std::mem::take(listed), version.parse().ok());
                self.plugins
                    .lock()
                    .retain(|id, it| listed.contains(id) || !it.is_stored() || it.version > version);
            }
            Change::Applied(object) => {
                let Some(id) = plugin(object) else { return };
                listed.insert(id.clone());
                self.has_news.fetch_or(self.take_in(id, Published::read(object)), Relaxed);
            }
            Change::Deleted(object) => {
                let (id, version) = (plugin(object), Published::read(object).version);
                id.iter().for_each(|id| _ = listed.remove(id));
                self.plugins.lock().retain(|known, it| Some(known) != id.as_ref() || it.version > version);
            }
            Change::Stale(_) | Change::Connecting | Change::Fresh => {}
        }
    }
}

pub(crate) struct SharedHistories {
    pub state: Arc<SharedState>,
    pub code: SharedCode,
    mirror: Arc<Mirror>,
    /// The ConfigMap of the first format, until its entries have been carried over.
    first_format: Mutex<Option<Value>>,
    _watch: DropGuard,
}

fn suffix(plugin: &PluginId) -> String {
    format!("history.{}", &Digest::of(plugin.to_string()).to_string()[..32])
}

fn code_of(plugins: &HashMap<PluginId, Arc<Published>>) -> HashSet<Digest> {
    let histories = plugins.values().filter_map(|published| Some(&published.entry.as_ref()?.history));
    histories
        .flat_map(|history| history.current.iter().chain(&history.previous))
        .map(|pin| pin.code)
        .collect()
}

impl SharedHistories {
    /// Lists them all, and follows them until this is dropped. The inner error is a right that is lacking.
    pub async fn start(state: Arc<SharedState>) -> Result<Result<Self, ClusterError>, ClusterError> {
        let (mirror, stop, (begun, listed)) =
            (Arc::<Mirror>::default(), CancellationToken::new(), oneshot::channel());
        let collection = state.config_maps().labelled(format!("{OWNER}={}", Digest::of(&state.name).short()));
        let (own, cluster, _watch) = (mirror.clone(), state.cluster.clone(), stop.clone().drop_guard());
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let (mut begun, mut listing) = (Some(begun), HashSet::new());
            let report = |change| {
                own.apply(&change, &mut listing);
                match change {
                    Change::Listed(_) => begun.take().map(|begun| begun.send(Ok(()))),
                    Change::Stale(error) => begun.take().map(|begun| begun.send(Err(error))),
                    _ => None,
                };
            };
            cluster.watch(&collection, report).await;
        }));
        match listed.await {
            Ok(Err(error)) if error.kind() == ClusterErrorKind::Rbac => return Ok(Err(error)),
            Ok(Err(error)) => return Err(error),
            _ => mirror.has_news.store(false, Relaxed),
        }
        let first_format = state.read(FIRST_FORMAT).await?;
        for (key, text) in fields(&first_format["data"]) {
            let plugin = key.strip_suffix(".v1").and_then(|name| name.replace('.', "/").parse().ok());
            let published = Arc::new(Published { entry: parsed(text), ..Published::default() });
            if let Some(plugin) = plugin {
                mirror.plugins.lock().entry(plugin).or_insert(published);
            }
        }
        let code = SharedCode::new(state.clone(), code_of(&mirror.plugins.lock()));
        Ok(Ok(Self { state, code, mirror, first_format: Mutex::new(Some(first_format)), _watch }))
    }

    /// As last heard.
    pub fn get(&self, plugin: &PluginId) -> Arc<Published> {
        self.mirror.plugins.lock().get(plugin).cloned().unwrap_or_default()
    }

    pub fn all(&self) -> HashMap<PluginId, Arc<Published>> {
        self.mirror.plugins.lock().clone()
    }

    /// The code of every current and previous revision.
    pub fn needed_code(&self) -> HashSet<Digest> {
        code_of(&self.mirror.plugins.lock())
    }

    /// Whether another process has changed a history since the last call.
    pub fn take_news(&self) -> bool {
        self.mirror.has_news.swap(false, Relaxed)
    }

    /// As the cluster has it now.
    pub async fn read(&self, plugin: &PluginId) -> Result<Published, ClusterError> {
        let published = Published::read(&self.state.read(&suffix(plugin)).await?);
        if published.is_stored() {
            self.mirror.has_news.fetch_or(self.mirror.take_in(plugin.clone(), published.clone()), Relaxed);
            return Ok(published);
        }
        Ok(Published { entry: self.get(plugin).entry.clone(), ..published })
    }

    /// Writes over the version that was read, and says whether that won the race.
    pub async fn write(&self, plugin: &PluginId, published: &Published) -> Result<bool, ClusterError> {
        let mut object = self.state.blank(&suffix(plugin));
        object["metadata"]["labels"][OWNER] = Digest::of(&self.state.name).short().into();
        object["metadata"]["resourceVersion"] = published.version.map(|version| version.to_string()).into();
        object["data"]["plugin"] = plugin.to_string().into();
        let values = [json!(published.entry), json!(published.progress), json!(published.failures)];
        for (key, value) in KEYS.into_iter().zip(values).filter(|(_, value)| !value.is_null()) {
            object["data"][key] = value.to_string().into();
        }
        let written = self.state.write(&object).await?;
        Ok(written.map(|object| self.mirror.take_in(plugin.clone(), Published::read(&object))).is_some())
    }

    /// Deletes the histories of plugins that aren't `declared` and, once the rest are stored, the first format's.
    pub async fn keep_only(&self, declared: impl Fn(&PluginId) -> bool) -> Result<(), ClusterError> {
        for plugin in self.all().into_keys().filter(|plugin| !declared(plugin)) {
            self.state.delete(&self.state.read(&suffix(&plugin)).await?).await?;
            self.mirror.plugins.lock().remove(&plugin);
        }
        let is_carried_over = self.mirror.plugins.lock().values().all(|published| published.is_stored());
        let first_format = self.first_format.lock().take_if(|_| is_carried_over);
        match first_format {
            Some(object) => self.state.delete(&object).await,
            None => Ok(()),
        }
    }
}
