//! What the probe can find out.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hodei_plugin_sdk::{Context, Pod, Result, Value, cluster, json};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Question {
    Get(String),
    /// Whether this text, spelt backwards to keep it out of the inputs, is in any input.
    Search(String),
    /// How often this instance has been asked this.
    Count,
    Context,
    /// The names of the nodes with this label and value.
    Nodes(String, String),
    Workers,
    Namespace,
    Quota,
    ConfigMap(String),
    Events,
    Logs,
    Object(String, String, String),
    Objects(String, String),
}

static COUNT: AtomicU32 = AtomicU32::new(0);

impl Question {
    pub fn ask(self, context: &Context, pod: &Pod) -> Result<Value> {
        let name = |object: Value| object["metadata"]["name"].clone();
        Ok(match self {
            Self::Get(path) => json!(pod.get::<Value>(&path)?),
            Self::Search(backwards) => {
                let inputs = (
                    pod.get::<Value>("")?,
                    context.request()?,
                    cluster::workers().ok(),
                    cluster::events().ok(),
                );
                json!(format!("{inputs:?}").contains(&backwards.chars().rev().collect::<String>()))
            }
            Self::Count => json!(COUNT.fetch_add(1, Relaxed) + 1),
            Self::Context => {
                let previous = context.previous_outcome()?.map(|outcome| outcome.reason);
                json!([context.tenant_path(), context.attempt(), previous])
            }
            Self::Nodes(label, value) => {
                let nodes =
                    cluster::nodes()?.into_iter().filter(|node| node.labels.get(&label) == Some(&value));
                nodes.map(|node| node.name).collect()
            }
            Self::Workers => cluster::workers()?.into_iter().map(|worker| worker.id).collect(),
            Self::Namespace => json!(cluster::namespace()?.labels),
            Self::Quota => {
                json!(cluster::quota()?.get("workers").map(|workers| (workers.used, workers.limit)))
            }
            Self::ConfigMap(name) => json!(cluster::config_map(&name)?),
            Self::Events => cluster::events()?.into_iter().map(|event| event.reason).collect(),
            Self::Logs => json!(cluster::log_tail(5)?),
            Self::Object(version, plural, wanted) => {
                json!(cluster::get(&version, &plural, &wanted)?.map(name))
            }
            Self::Objects(version, plural) => {
                cluster::list(&version, &plural, "")?.into_iter().map(name).collect()
            }
        })
    }
}
