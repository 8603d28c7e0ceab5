//! What a set of nodes looks like.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;

/// The label that every simulated node carries, with its set's prefix as value. It is also the key of
/// a [reserved](NodeOptions::reserved) set's taint.
pub const SET_LABEL: &str = "sim.test/set";

/// Describes a set of identical nodes.
#[derive(Clone, Debug)]
#[must_use]
pub struct NodeOptions {
    pub(super) prefix: String,
    pub(super) count: usize,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) taints: Vec<Taint>,
    pub(super) allocatable: BTreeMap<String, String>,
}

impl NodeOptions {
    /// One untainted linux/amd64 node, `PREFIX-0`, with room for 2,500 pods of any usual size.
    pub fn new(prefix: &str) -> Self {
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let labels = [(SET_LABEL, prefix), ("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")];
        let room = [("cpu", "10000"), ("memory", "40Ti"), ("ephemeral-storage", "400Ti"), ("pods", "2500")];
        Self {
            prefix: prefix.to_owned(),
            count: 1,
            labels: labels.map(owned).into(),
            taints: Vec::new(),
            allocatable: room.map(owned).into(),
        }
    }

    /// How many nodes there are.
    pub fn count(mut self, count: usize) -> Self {
        self.count = count;
        self
    }

    /// Adds or replaces a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Adds a taint. `effect` is `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Self {
        let (key, value, effect) = (key.to_owned(), Some(value.to_owned()), effect.to_owned());
        self.taints.push(Taint { key, value, effect, time_added: None });
        self
    }

    /// Keeps other tests' pods away, with the taint `sim.test/set=PREFIX:NoSchedule`.
    pub fn reserved(self) -> Self {
        let prefix = self.prefix.clone();
        self.taint(SET_LABEL, &prefix, "NoSchedule")
    }

    /// Sets each node's amount of a resource, such as `cpu`, `pods` or `nvidia.com/gpu`.
    pub fn allocatable(mut self, resource: &str, quantity: &str) -> Self {
        self.allocatable.insert(resource.to_owned(), quantity.to_owned());
        self
    }
}
