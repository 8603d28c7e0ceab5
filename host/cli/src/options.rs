//! The options that every command takes, and the configuration that follows from them.

use std::{collections::HashSet, path::PathBuf, sync::OnceLock, time::Duration};

use hodei_k8s::{
    Configuration, KubernetesConfig, KubernetesProvider, Name, Plugin, Plugins, ProviderError, Renderer,
};
use hodei_k8s_core::value::{InvalidValue, duration};

use anstyle::AnsiColor;
use tokio::time::timeout;

use crate::{
    failure::{Failure, Result},
    output,
};

/// How long a cluster is tried that a command can do without.
const BRIEFLY: Duration = Duration::from_secs(2);
/// How long a command that is done goes on writing.
const LAST_WRITES: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// A file or folder of Provider, Tenant, Plugin and WorkerPool documents
    #[arg(short, long, global = true, env = "HODEI_K8S_CONFIG")]
    pub config: Option<PathBuf>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of workers whose tenant names none
    #[arg(short, long, global = true)]
    namespace: Option<Name>,
    /// Also go by custom resources, with the operator's in this namespace
    #[arg(long, global = true, value_name = "NAMESPACE")]
    pub control_namespace: Option<Name>,
    /// Also log retries and plugins' debug lines
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// The provider through which the command has looked at workers.
    #[arg(skip)]
    attached: OnceLock<KubernetesProvider>,
}

impl Global {
    /// Flags win over `HODEI_K8S_*` variables, and those over the files.
    pub fn configuration(&self) -> Result<Configuration> {
        let mut config = match &self.config {
            Some(path) => hodei_k8s::load(path)?,
            None => KubernetesConfig::from_env().map_err(|error| Failure::said(error.to_string()))?.into(),
        };
        self.apply(&mut config);
        Ok(config)
    }

    fn apply(&self, config: &mut Configuration) {
        let provider = &mut config.provider;
        provider.kubeconfig_path = self.kubeconfig.clone().or(provider.kubeconfig_path.take());
        provider.context = self.context.clone().or(provider.context.take());
        if let Some(namespace) = &self.control_namespace {
            (provider.custom_resources, provider.control_namespace) = (true, namespace.clone());
        }
        provider.compiler = provider.compiler.take().or_else(|| std::env::current_exe().ok());
        config.overrides.namespace = self.namespace.clone();
        config.apply_overrides();
    }

    /// `known`, and whatever else is wrong with the files.
    pub async fn with_other_mistakes(&self, mut known: Vec<String>) -> Vec<String> {
        let Some(path) = self.config.as_deref().filter(|path| path.is_dir() || path.is_file()) else {
            return known;
        };
        let found = hodei_k8s::find_mistakes(path, |config| self.apply(config)).await;
        let lines: HashSet<_> = found.iter().flat_map(|mistake| mistake.lines()).collect();
        known.retain(|mistake| !mistake.lines().all(|line| lines.contains(line)));
        [known, found].concat()
    }

    pub async fn renderer(&self) -> Result<Renderer> {
        Ok(Renderer::new(self.configuration()?).await?)
    }

    /// As the store has them. It needs the cluster only for custom resources, or with standbys.
    pub async fn plugins(&self) -> Result<Plugins> {
        let config = self.configuration()?;
        Ok(if config.provider.custom_resources || config.provider.high_availability.is_some() {
            KubernetesProvider::attach(config).await?.plugins()
        } else {
            Plugins::attach(config).await?
        })
    }

    /// As the provider has them: from the cluster or, if that can't be asked, from the store.
    pub async fn shared_plugins(&self) -> Result<Plugins> {
        let mut config = self.configuration()?;
        if config.provider.custom_resources || config.provider.high_availability.is_some() {
            return self.plugins().await;
        }
        config.provider.api.retry_for = config.provider.api.retry_for.min(BRIEFLY);
        match KubernetesProvider::attach(config).await {
            Ok(provider) => Ok(provider.plugins()),
            Err(ProviderError::Cluster(why)) => {
                output::progress(
                    AnsiColor::Yellow,
                    "note:",
                    format_args!("using this machine's store: {why}"),
                );
                self.plugins().await
            }
            Err(error) => Err(error.into()),
        }
    }

    /// For a command that promises to write nothing.
    pub async fn observer(&self) -> Result<KubernetesProvider> {
        Ok(KubernetesProvider::attach(self.configuration()?).await?)
    }

    /// For looking at workers and removing them, which a broken plugin must not prevent.
    pub async fn provider(&self) -> Result<KubernetesProvider> {
        let provider = self.observer().await?;
        Ok(self.attached.get_or_init(|| provider).clone())
    }

    /// For making workers.
    pub async fn creator(&self, config: Configuration) -> Result<KubernetesProvider> {
        let provider = strict_provider(config).await?;
        Ok(self.attached.get_or_init(|| provider).clone())
    }

    /// After a command's own work: cleans up where no provider does, and finishes the writes under way.
    pub async fn detach(&self, may_clean_up: bool) {
        let Some(provider) = self.attached.get() else { return };
        if may_clean_up && let Ok(Err(error)) = timeout(LAST_WRITES, provider.remove_expired()).await {
            tracing::debug!(%error, "finished pods weren't removed");
        }
        let _ = timeout(LAST_WRITES, provider.shutdown()).await;
    }
}

#[derive(clap::Args)]
pub struct WaitOption {
    /// Wait this long, such as 5m, for quota or while a plugin defers the worker
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "0s")]
    pub wait: Duration,
    /// If it doesn't fit or is deferred, make its pod anyway, and let that wait in the queue
    #[arg(long)]
    pub queue: bool,
}

/// A file's plugin that doesn't load is an error. A resource may be anybody's.
pub async fn strict_provider(config: Configuration) -> Result<KubernetesProvider> {
    let own: HashSet<_> = config.plugins.iter().map(Plugin::id).collect();
    let provider = KubernetesProvider::attach(config).await?;
    let statuses = provider.plugins().statuses().into_iter().filter(|status| own.contains(&status.plugin));
    let problems: Vec<_> = statuses.filter_map(|status| status.problem).collect();
    if problems.is_empty() { Ok(provider) } else { Err(ProviderError::InvalidConfig(problems).into()) }
}

pub fn parse_duration(text: &str) -> std::result::Result<Duration, InvalidValue> {
    duration::parse(text)
}
