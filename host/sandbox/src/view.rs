//! What a plugin may learn of the cluster. A live cluster answers it, or a stand-in.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

/// A `cluster` read. Its scope is the view's, never the query's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Query {
    /// Summaries of the nodes.
    Nodes,
    /// The tenant's live workers.
    Workers,
    /// The worker's namespace.
    Namespace,
    /// The tenant's quota.
    Quota,
    /// The data of the named ConfigMap.
    ConfigMap(String),
    /// This pod's Events.
    Events,
    /// This many of the worker's last lines.
    LogTail(u32),
    /// Objects of a granted kind.
    Objects {
        /// Such as `v1` or `apps/v1`.
        api_version: String,
        /// Such as `services`.
        plural: String,
        /// The one to get, or `None` to list.
        name: Option<String>,
        /// The label selector of a list.
        selector: String,
    },
}

/// JSON, or an error for the plugin.
pub type Answer = Result<Arc<str>, String>;

/// The cluster as one worker's plugins may see it. Queries reach it only after the gate.
pub trait ClusterView: Send + Sync {
    /// Whether the plugin's calls reach a cluster, and so count against its tenant's rate.
    fn is_live(&self) -> bool {
        false
    }

    /// The answer, if it can be given without waiting.
    fn cached(&self, query: &Query) -> Option<Answer>;

    /// The answer to a query that isn't cached. The future runs on the embedder's runtime.
    fn fetch(self: Arc<Self>, query: Query) -> BoxFuture<'static, Answer>;
}
