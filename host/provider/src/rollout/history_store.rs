//! The files in the store that hold each plugin's history, and how its rollout is going.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
    time::SystemTime,
};

use hodei_k8s_core::{
    rollout::{Failures, History},
    value::Digest,
};
use hodei_k8s_sandbox::{Store, StoreFolder};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Progress;
use crate::{
    PluginId,
    runtime::{Role, Runtime},
};

const VERSION: u32 = 1;
const LOCK: &str = "provider.lock";
const FAILURES: &str = "failures.json";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    plugin: PluginId,
    /// A command wrote it, for a running provider to take over.
    #[serde(default, rename = "byHand", skip_serializing_if = "std::ops::Not::not")]
    is_by_hand: bool,
    #[serde(flatten)]
    content: T,
}

/// Every method blocks.
pub(crate) struct HistoryStore {
    role: Role,
    /// How this provider's files begin, since several may share a store.
    pub scope: String,
    store: Arc<Store>,
    /// The size and time of each history as it was last read.
    seen: Mutex<HashMap<String, (u64, SystemTime)>>,
    /// Locked while a provider keeps its histories here.
    _in_use: Option<std::fs::File>,
}

/// The name of a plugin's file. No name has a dot or an underscore of its own.
pub(crate) fn file_name(scope: &str, plugin: &PluginId, ending: &str) -> String {
    format!("{scope}{}_{ending}", plugin.to_string().replace('/', "."))
}

impl HistoryStore {
    pub fn new(store: Arc<Store>, runtime: &Runtime) -> Self {
        let (role, digest) =
            (runtime.role, Digest::of(format!("{} {}", runtime.id, runtime.settings.namespace)));
        let scope = format!("{}.", digest.short());
        let lock = (role == Role::Provider)
            .then(|| store.lock_file(StoreFolder::Trials, &format!("{scope}{LOCK}")).ok());
        let _in_use = lock.flatten().filter(|file| file.lock_shared().is_ok());
        Self { role, scope, store, seen: Mutex::default(), _in_use }
    }

    /// Whether a running provider keeps its histories here, and so would follow a change.
    pub fn is_in_use(&self) -> bool {
        self.store
            .lock_file(StoreFolder::Trials, &format!("{}{LOCK}", self.scope))
            .is_ok_and(|file| file.try_lock().is_err())
    }

    fn read<T: DeserializeOwned>(&self, store_folder: StoreFolder, name: &str) -> Option<Stored<T>> {
        let stored = serde_json::from_slice::<Stored<T>>(&self.store.get(store_folder, name)?).ok();
        let stored = stored.filter(|stored| stored.version == VERSION);
        stored.or_else(|| {
            tracing::warn!("{name} in the store is damaged or of a later version, and is ignored");
            None
        })
    }

    fn write(
        &self,
        store_folder: StoreFolder,
        plugin: &PluginId,
        content: impl Serialize,
        is_by_hand: bool,
    ) -> io::Result<()> {
        let stored = Stored { version: VERSION, plugin: plugin.clone(), is_by_hand, content };
        self.store.put(
            store_folder,
            &file_name(&self.scope, plugin, "state.json"),
            &serde_json::to_vec_pretty(&stored)?,
        )
    }

    /// The histories that have been written since the last call, each with whether a command wrote it.
    pub fn changed_histories(&self) -> Vec<(PluginId, History, bool)> {
        if self.role == Role::Renderer {
            return Vec::new();
        }
        let files = self.store.list(StoreFolder::Histories, &self.scope).into_iter();
        let now: HashMap<_, _> = files.map(|(name, size, time)| (name, (size, time))).collect();
        let before = std::mem::replace(&mut *self.seen.lock(), now.clone());
        let changed = now.iter().filter(|(name, mark)| before.get(*name) != Some(mark));
        changed
            .filter_map(|(name, _)| self.read(StoreFolder::Histories, name))
            .map(|stored| (stored.plugin, stored.content, stored.is_by_hand))
            .collect()
    }

    pub fn keep_history(&self, plugin: &PluginId, history: &History, is_by_hand: bool) -> io::Result<()> {
        self.write(StoreFolder::Histories, plugin, history, is_by_hand)
    }

    pub fn progress(&self, plugin: &PluginId) -> Option<Progress> {
        let name =
            Some(file_name(&self.scope, plugin, "state.json")).filter(|_| self.role != Role::Renderer)?;
        Some(self.read(StoreFolder::Trials, &name)?.content)
    }

    pub fn keep_progress(&self, plugin: &PluginId, progress: &Progress) -> io::Result<()> {
        self.write(StoreFolder::Trials, plugin, progress, false)
    }

    /// For a command: what a running provider last said of the plugins that keep failing.
    pub fn failures(&self) -> HashMap<PluginId, Failures> {
        let name = Some(format!("{}{FAILURES}", self.scope)).filter(|_| self.role == Role::Command);
        let bytes = name.and_then(|name| self.store.get(StoreFolder::Trials, &name));
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn keep_failures(&self, failures: &HashMap<PluginId, Failures>) -> io::Result<()> {
        self.store.put(
            StoreFolder::Trials,
            &format!("{}{FAILURES}", self.scope),
            &serde_json::to_vec(failures)?,
        )
    }

    /// Removes all that is kept of a plugin which is no longer configured.
    pub fn forget(&self, plugin: &PluginId) {
        let prefix = file_name(&self.scope, plugin, "");
        for store_folder in [StoreFolder::Histories, StoreFolder::Trials, StoreFolder::Recordings] {
            let own = self.store.list(store_folder, &prefix).into_iter();
            own.for_each(|(name, ..)| self.store.remove(store_folder, &name));
        }
    }

    /// Brings the store within its size. The code of any provider's histories stays, and so does `in_use`.
    pub fn trim(&self, in_use: impl FnOnce() -> HashSet<Digest>) {
        self.store.trim(|| {
            let mut in_use = in_use();
            let histories = self.store.list(StoreFolder::Histories, "");
            for stored in
                histories.iter().filter_map(|(name, ..)| self.read::<History>(StoreFolder::Histories, name))
            {
                in_use.extend(
                    [stored.content.current, stored.content.previous]
                        .into_iter()
                        .flatten()
                        .map(|pin| pin.code),
                );
            }
            in_use
        });
    }
}
