//! Kubernetes calls that the host makes for a plugin. Each needs the [grant](crate::Grants::cluster) that it names.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, Result, State, bindings::hodei::provider::cluster as host};

/// Labels, annotations or a ConfigMap's data.
pub type Entries = BTreeMap<String, String>;

/// A node, in brief.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Entries,
    /// Its taints, each with `key`, `effect` and perhaps `value`.
    pub taints: Vec<Entries>,
    /// What pods may request on it, as quantities.
    pub allocatable: Entries,
    /// Whether it is ready.
    pub ready: bool,
    /// Whether it is cordoned.
    pub unschedulable: bool,
}

/// One of the tenant's live workers.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Worker {
    /// Its id.
    pub id: String,
    /// Its state.
    pub state: State,
    /// What it waits for, if anything is wrong.
    pub reason: Option<String>,
    /// Its node, once it has one.
    pub node: Option<String>,
    /// Its labels.
    pub labels: Entries,
}

/// The worker's namespace.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Namespace {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Entries,
    /// Its annotations.
    pub annotations: Entries,
}

/// One line of the tenant's quota.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Allowance {
    /// What the tenant and its descendants use.
    pub used: f64,
    /// What they may use, if that is bounded.
    pub limit: Option<f64>,
}

/// An Event about this worker's pod.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its reason, such as `FailedMount`.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// The component that reported it.
    pub source: String,
}

fn parse<T: DeserializeOwned>(answer: Result<String, String>) -> Result<T> {
    Ok(serde_json::from_str(&answer.map_err(Error::fail)?)?)
}

/// `nodes`: every node.
pub fn nodes() -> Result<Vec<Node>> {
    parse(host::nodes())
}

/// `workers`: the live workers of this worker's tenant.
pub fn workers() -> Result<Vec<Worker>> {
    parse(host::workers())
}

/// `namespace`: the worker's namespace.
pub fn namespace() -> Result<Namespace> {
    parse(host::namespace())
}

/// `quota`: the tenant's `workers`, `cpu` in cores, `memory` in bytes, and `gpus`.
pub fn quota() -> Result<BTreeMap<String, Allowance>> {
    parse(host::quota())
}

/// `configMaps/NAME`: the data of that ConfigMap in the worker's namespace.
pub fn config_map(name: &str) -> Result<Option<Entries>> {
    parse(host::config_map(name))
}

/// `events`: this pod's Events, oldest first.
pub fn events() -> Result<Vec<Event>> {
    parse(host::events())
}

/// `logs`: this worker's last lines, up to 200.
pub fn log_tail(lines: u32) -> Result<Vec<String>> {
    parse(host::log_tail(lines))
}

/// `objects/API_VERSION/PLURAL`: an object in a namespace that the tenant owns.
pub fn get<T: DeserializeOwned>(api_version: &str, plural: &str, name: &str) -> Result<Option<T>> {
    parse(host::get_object(api_version, plural, name))
}

/// `objects/API_VERSION/PLURAL`: the objects there that match a label selector, up to 500.
pub fn list<T: DeserializeOwned>(api_version: &str, plural: &str, selector: &str) -> Result<Vec<T>> {
    parse(host::list_objects(api_version, plural, selector))
}

/// `createEvent`: attaches an Event to the pod, once it exists.
pub fn create_event(reason: &str, message: &str) -> Result {
    host::create_event(reason, message).map_err(Error::fail)
}

/// `createConfigMap`: asks for a ConfigMap that goes with the pod, and returns the name to mount it by.
///
/// `key` tells apart this plugin's ConfigMaps.
pub fn create_config_map(key: &str, data: Entries) -> Result<String> {
    host::create_config_map(key, &Vec::from_iter(data)).map_err(Error::fail)
}
