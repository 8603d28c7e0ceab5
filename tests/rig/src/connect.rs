//! Clients that reach only the cluster that they are pointed at, never the user's.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::{Error, Result};

/// The admin of the cluster that `HODEI_TEST_KUBECONFIG` names.
pub async fn admin_client() -> Result<Client> {
    client_from(std::env::var_os("HODEI_TEST_KUBECONFIG").ok_or(Error::NoCluster)?).await
}

/// A client for the current context of one kubeconfig file.
pub async fn client_from(kubeconfig: impl AsRef<Path>) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    Ok(config.try_into()?)
}
