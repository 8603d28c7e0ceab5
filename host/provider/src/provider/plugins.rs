//! The handle to tenants and plugins.

use std::{io::BufRead, path::PathBuf, sync::Arc};

use hodei_k8s_core::rollout::Verdict;

use crate::{
    Comparison, Configuration, PluginId, PluginStatus, ProviderError, policy::Policies, rollout::replay,
    runtime::Role,
};

/// The tenants and plugins of a provider or a renderer, to look at and to change. It is cheap to clone.
#[derive(Clone)]
pub struct Plugins(pub(crate) Arc<Policies>);

impl Plugins {
    /// For a tool beside a running provider: reads the store that they share, and needs no cluster.
    ///
    /// A promotion or a rollback fails unless that provider is running. From another machine, use
    /// [`KubernetesProvider::attach`](crate::KubernetesProvider::attach).
    pub async fn attach(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        Policies::offline(config.into(), Role::Command).await.map(Self)
    }

    /// What is asked for now, custom resources included.
    pub fn configuration(&self) -> Configuration {
        self.0.desired().config.clone()
    }

    /// How each plugin is doing.
    pub fn statuses(&self) -> Vec<PluginStatus> {
        self.0.statuses()
    }

    /// Waits until the statuses, as they are after some change of revision, are wanted.
    pub async fn wait_until(&self, mut is_wanted: impl FnMut(&[PluginStatus]) -> bool + Send) {
        let mut changes = self.0.changed.subscribe();
        while !is_wanted(&self.statuses()) && changes.changed().await.is_ok() {}
    }

    /// Changes tenants, plugins and pools, and returns once each plugin serves or has said why it doesn't.
    ///
    /// A wrong tenant or pool is an error, and changes nothing. A wrong plugin keeps its last good revision,
    /// and its status says why. The provider's own settings can't be changed. With `customResources`,
    /// `change` isn't shown those, and a wrong tenant is put in doubt instead.
    pub async fn update(&self, change: impl FnOnce(&mut Configuration) + Send) -> Result<(), ProviderError> {
        self.0.edit_files(change)?;
        self.0.reload(false).await;
        self.0.flush().await;
        Ok(())
    }

    /// Reads every plugin's source again, and looks tags up again.
    pub async fn refresh(&self) {
        self.0.reload(true).await;
    }

    /// From now on follows the configuration at `path`, and the `.wasm` files that it names.
    ///
    /// Its tenants, plugins and pools replace all others. A file that is wrong keeps its last good content.
    pub fn watch(&self, path: impl Into<PathBuf>) {
        self.0.watch_files(path.into());
    }

    /// Has the revision that the plugin's document asks for serve every worker, even if it was rolled back.
    pub async fn promote(&self, plugin: &PluginId) -> Result<(), ProviderError> {
        self.0.decide(plugin, Verdict::Promote).await
    }

    /// Ends the plugin's rollout or, if it has none, goes back to its previous revision.
    pub async fn roll_back(&self, plugin: &PluginId) -> Result<(), ProviderError> {
        self.0.decide(plugin, Verdict::RollBack("it was rolled back by hand".into())).await
    }

    /// The plugin's recorded calls, oldest first, as JSON Lines.
    pub async fn recording(&self, plugin: &PluginId) -> Result<Vec<u8>, ProviderError> {
        self.0.rollouts.recorder.read(&self.0.slot(plugin)?.document.id()).await
    }

    /// Runs the revision that the plugin's document asks for over a recording, with no cluster.
    pub async fn replay(
        &self,
        plugin: &PluginId,
        recording: impl BufRead + Send,
    ) -> Result<Comparison, ProviderError> {
        let slot = self.0.slot(plugin)?;
        let revision = slot.wanted.as_ref().map_err(Clone::clone)?;
        replay::over(self.0.host(), revision, recording).await
    }
}
