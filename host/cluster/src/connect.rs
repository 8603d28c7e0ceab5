//! Finds the cluster: a named kubeconfig, else the pod's service account, else kubectl's rules.

use std::time::Duration;

use hodei_k8s_core::{
    config::KubernetesConfig,
    text::{message, quoted, suggest},
};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::{ClusterError, ClusterErrorKind, error::describe};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A client as `provider` describes it. No request is made yet.
pub async fn connect(provider: &KubernetesConfig) -> Result<Client, ClusterError> {
    let is_named = provider.kubeconfig_path.is_some() || provider.context.is_some();
    let in_cluster = if is_named { None } else { Config::incluster().ok() };
    let mut config = match in_cluster {
        Some(config) => config,
        None => from_kubeconfig(provider).await.map_err(unusable)?,
    };
    // kube's own retries would repeat a create behind our back.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Client::try_from(config)
        .map_err(|error| unusable(format!("the kubeconfig can't be used: {}", describe(&error))))
}

fn unusable(why: String) -> ClusterError {
    ClusterError::new(ClusterErrorKind::Kubeconfig, why)
}

async fn from_kubeconfig(provider: &KubernetesConfig) -> Result<Config, String> {
    let (file, read) = match &provider.kubeconfig_path {
        Some(path) => (format!("kubeconfig {}", path.display()), Kubeconfig::read_from(path)),
        None => ("the kubeconfig".to_owned(), Kubeconfig::read()),
    };
    let explain = |error| match error {
        // The parser quotes the file, which holds credentials.
        KubeconfigError::Parse(_) => format!("{file} isn't valid: check it with `kubectl config view`"),
        KubeconfigError::ReadConfig(error, path) => format!(
            "can't read kubeconfig {}: {error}; name one with --kubeconfig or HODEI_K8S_KUBECONFIG",
            path.display()
        ),
        KubeconfigError::CurrentContextNotSet => format!("{file} has no current context: name one"),
        error => message(&format!("{file} can't be used: {error}")),
    };
    let kubeconfig = read.map_err(explain)?;
    let contexts = || kubeconfig.contexts.iter().map(|context| context.name.as_str());
    if let Some(wanted) = provider.context.as_deref().filter(|wanted| !contexts().any(|name| name == *wanted))
    {
        return Err(message(&format!(
            "{file} has no context {}; {}",
            quoted(wanted),
            suggest(wanted, contexts())
        )));
    }
    let options = KubeConfigOptions { context: provider.context.clone(), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(explain)
}
