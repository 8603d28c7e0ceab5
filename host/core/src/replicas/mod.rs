//! What several processes of one provider share through the cluster. These formats are stored there.

mod cancellations;
pub mod lease;
mod namespaces;
mod pool_limit;
mod reservations;
mod resize;

pub use cancellations::LatestCancellations;
pub use namespaces::{TenantNamespace, TenantNamespaces, belongs_to, charged_path, proven_path};
pub use pool_limit::PoolLimit;
pub use reservations::{KnownPod, Reservation, Reservations};
pub use resize::Resize;

use crate::config::{Configuration, KubernetesConfig};

/// The name of the provider's Lease, and the start of its ConfigMaps' names. No id has a dot of its own.
///
/// Two providers may have one id if their workers' namespaces differ. Unless its settings ask for sharing,
/// a provider's namespace is therefore part of the name.
pub fn object_name(config: &Configuration) -> String {
    let (id, provider, usual) = (&config.id, &config.provider, KubernetesConfig::default());
    let is_asked_for =
        provider.uses_control_namespace() || provider.control_namespace != usual.control_namespace;
    if is_asked_for || provider.namespace == usual.namespace {
        format!("hodei-k8s.{id}")
    } else {
        format!("hodei-k8s.{id}.in.{}", provider.namespace)
    }
}
