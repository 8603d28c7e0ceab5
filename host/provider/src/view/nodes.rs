//! The cache of nodes: their health for the classifier, their summaries for plugins, their room for pools.

use std::{collections::BTreeMap, sync::Arc};

use hodei_k8s_cluster::Change;
use hodei_k8s_core::{
    config::GpuSettings,
    pod::{fields, items},
    pool::Site,
    status::{NodeEvidence, NodeHealth, timestamp},
};
use hodei_k8s_sandbox::Answer;
use serde_json::{Map, Value, json};

#[derive(PartialEq)]
struct Node {
    health: NodeHealth,
    evidence: NodeEvidence,
    summary: String,
    site: Arc<Site>,
}

#[derive(Default)]
pub(crate) struct Nodes {
    /// `None` until the first list is whole.
    known: Option<BTreeMap<String, Node>>,
    listing: Option<BTreeMap<String, Node>>,
    problem: Option<String>,
    /// All summaries as one list, once a plugin has asked.
    answer: Option<Arc<str>>,
}

/// An object's fields, or none: plugins are promised maps.
pub(super) fn map(object: &Value) -> Map<String, Value> {
    fields(object).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn read(node: &Value, gpu: &GpuSettings) -> (String, Node) {
    let name = node["metadata"]["name"].as_str().unwrap_or_default();
    let ready = items(&node["status"]["conditions"]).find(|condition| condition["type"] == "Ready");
    let health = match ready {
        Some(ready) if ready["status"] == "Unknown" => {
            timestamp(&ready["lastTransitionTime"]).map_or(NodeHealth::Unknown, NodeHealth::Silent)
        }
        Some(_) => NodeHealth::Heard,
        None => NodeHealth::Unknown,
    };
    let is_off =
        items(&node["spec"]["taints"]).any(|taint| taint["key"] == "node.kubernetes.io/out-of-service");
    let evidence = match ready.filter(|ready| ready["status"] == "True") {
        Some(ready) => NodeEvidence::ReadySince(timestamp(&ready["lastTransitionTime"]).unwrap_or_default()),
        None if is_off => NodeEvidence::Removed,
        None => NodeEvidence::None,
    };
    let summary = json!({
        "name": name,
        "labels": map(&node["metadata"]["labels"]),
        "taints": items(&node["spec"]["taints"]).collect::<Vec<_>>(),
        "allocatable": map(&node["status"]["allocatable"]),
        "ready": ready.is_some_and(|ready| ready["status"] == "True"),
        "unschedulable": node["spec"]["unschedulable"] == true,
    });
    (
        name.to_owned(),
        Node { health, evidence, summary: summary.to_string(), site: Site::read(node, gpu).into() },
    )
}

impl Nodes {
    /// Takes in a change, and says whether any node's health or departure may now read differently.
    pub fn apply(&mut self, change: Change, gpu: &GpuSettings) -> bool {
        match change {
            Change::Listing => self.listing = Some(BTreeMap::new()),
            Change::Listed(_) => {
                (self.known, self.answer) = (self.listing.take(), None);
                return true;
            }
            Change::Applied(node) => {
                let (name, node) = read(&node, gpu);
                let is_listing = self.listing.is_some();
                let Some(nodes) = self.listing.as_mut().or(self.known.as_mut()) else { return false };
                if nodes.get(&name) != Some(&node) {
                    self.answer = None;
                    let signs = |node: &Node| (node.health, node.evidence, node.site.departure.clone());
                    let new = signs(&node);
                    return nodes.insert(name, node).is_some_and(|old| signs(&old) != new) && !is_listing;
                }
            }
            Change::Deleted(node) => {
                self.answer = None;
                return self.known.as_mut().and_then(|nodes| nodes.remove(&read(&node, gpu).0)).is_some();
            }
            Change::Connecting => {}
            Change::Stale(error) => return self.problem.replace(error.to_string()).is_none(),
            Change::Fresh => return self.problem.take().is_some(),
        }
        false
    }

    pub fn health(&self, name: Option<&str>) -> NodeHealth {
        let nodes = self.known.as_ref().filter(|_| self.problem.is_none());
        nodes
            .zip(name)
            .and_then(|(nodes, name)| nodes.get(name))
            .map_or(NodeHealth::Unknown, |node| node.health)
    }

    pub fn evidence(&self, name: Option<&str>) -> NodeEvidence {
        let nodes = self.known.as_ref().filter(|_| self.problem.is_none());
        nodes.zip(name).map_or(NodeEvidence::None, |(nodes, name)| {
            nodes.get(name).map_or(NodeEvidence::Removed, |node| node.evidence)
        })
    }

    /// Why the node is going away, as last heard.
    pub fn departure(&self, name: Option<&str>) -> Option<String> {
        self.known.as_ref()?.get(name?)?.site.departure.clone()
    }

    pub fn sites(&self) -> Vec<Arc<Site>> {
        self.known.iter().flat_map(BTreeMap::values).map(|node| node.site.clone()).collect()
    }

    pub fn summaries(&mut self) -> Answer {
        let unlisted = || self.problem.clone().unwrap_or_else(|| "the nodes haven't been listed yet".into());
        let summaries = self.known.as_ref().ok_or_else(unlisted)?.values().map(|node| node.summary.as_str());
        Ok(self
            .answer
            .get_or_insert_with(|| format!("[{}]", summaries.collect::<Vec<_>>().join(",")).into())
            .clone())
    }
}
