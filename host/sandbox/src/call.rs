//! What goes into a call, and what comes out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hodei_k8s_core::{
    draft::{Grants, Origin, Writer},
    state::Outcome,
    value::{Name, WorkerId},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ClusterView;

/// What all plugins of one worker are told. It holds no secret.
#[derive(Clone)]
pub struct Context {
    /// The worker.
    pub worker: WorkerId,
    /// Its request, as JSON.
    pub request: String,
    /// Where its pod comes from.
    pub origin: Origin,
    /// Its tenant, after that tenant's ancestors.
    pub tenant_path: Vec<Name>,
    /// The time.
    pub now: Timestamp,
    /// Which try this is.
    pub attempt: u32,
    /// How the previous try ended.
    pub previous: Option<Outcome>,
    /// What its plugins may see of the cluster.
    pub cluster: Arc<dyn ClusterView>,
}

/// One call of one plugin.
#[derive(Clone)]
pub struct Call {
    /// The worker's side of it.
    pub context: Arc<Context>,
    /// The plugin's name and grants.
    pub writer: Arc<Writer>,
    /// The plugin's settings, as JSON.
    pub settings: Arc<str>,
    /// Its place in the order in which the worker's plugins run.
    pub rank: usize,
}

/// What a plugin has made of its settings.
#[derive(Debug, Clone)]
pub struct Configured {
    /// What its hooks are given as their settings, as JSON.
    pub settings: Arc<str>,
    /// What it asks to be allowed.
    pub grants: Grants,
    /// Those of its hooks that have work to do.
    pub hooks: Vec<Hook>,
    /// Whether `customize` is to be called once more if a later plugin changes the pod, if it has said so.
    pub reinvoke: Option<bool>,
}

/// A write that a plugin asked for, which the host makes once the pod exists.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    /// An Event about the pod.
    Event {
        /// Its reason.
        reason: String,
        /// Its message, which names the plugin.
        message: String,
    },
    /// A ConfigMap that the pod owns.
    ConfigMap {
        /// The name that the host gave it.
        name: String,
        /// Its data.
        data: BTreeMap<String, String>,
    },
}

/// A plugin's deliberate no.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// The worker must not be made.
    Reject(String),
    /// The worker should be asked for again after this long.
    Defer(String, Duration),
}

/// What a plugin says of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// Its own name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its settings, or null.
    pub settings: serde_json::Value,
}

/// A question that a plugin can answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    /// What should the pod look like?
    Customize,
    /// Where should it run?
    Place,
    /// May the finished pod run?
    Validate,
    /// What does its status mean?
    MapState,
}

impl Hook {
    /// Every hook.
    pub const ALL: [Self; 4] = [Self::Customize, Self::Place, Self::Validate, Self::MapState];

    /// Its name in the WIT contract.
    pub fn name(self) -> &'static str {
        match self {
            Self::Customize => "customize",
            Self::Place => "place",
            Self::Validate => "validate",
            Self::MapState => "map-state",
        }
    }
}
