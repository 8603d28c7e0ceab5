//! Finds the cluster: a named kubeconfig, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.

use std::time::Duration;

use hodei_k8s_core::{
    config::KubernetesConfig,
    text::{message, quoted, suggest},
};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::{ClusterError, ClusterErrorKind, credential_helper, error::describe};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A client as `provider` describes it. No request is made yet.
pub async fn connect(provider: &KubernetesConfig) -> Result<Client, ClusterError> {
    let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let is_named = provider.kubeconfig_path.is_some() || provider.context.is_some() || listed.is_some();
    let has_own = || match Kubeconfig::read() {
        Ok(file) => file.current_context.is_some_and(|context| !context.is_empty()),
        Err(error) => matches!(error, KubeconfigError::Parse(_)),
    };
    let in_cluster = if is_named { None } else { Config::incluster().ok().filter(|_| !has_own()) };
    let mut config = match in_cluster {
        Some(config) => config,
        None => from_kubeconfig(provider).await.map_err(unusable)?,
    };
    // kube's own retries would repeat a create behind our back.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    let auth = &config.auth_info;
    let client = match auth.exec.is_some() && auth.token.is_none() && auth.token_file.is_none() {
        true => credential_helper::client(config, provider.api.timeout).await,
        false => Client::try_from(config),
    };
    client.map_err(|error| unusable(format!("the kubeconfig can't be used: {}", describe(&error))))
}

fn unusable(why: String) -> ClusterError {
    ClusterError::new(ClusterErrorKind::Kubeconfig, why)
}

/// As kubectl does, this passes over the files in `KUBECONFIG` that don't exist, unless none does.
fn read_usual() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files = std::env::split_paths(&listed).filter(|path| path.exists()).map(Kubeconfig::read_from);
    let Some(first) = files.next() else { return Kubeconfig::read() };
    files.try_fold(first?, |all, next| all.merge(next?))
}

async fn from_kubeconfig(provider: &KubernetesConfig) -> Result<Config, String> {
    let (file, read) = match &provider.kubeconfig_path {
        Some(path) => (format!("kubeconfig {}", path.display()), Kubeconfig::read_from(path)),
        None => ("the kubeconfig".to_owned(), read_usual()),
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
