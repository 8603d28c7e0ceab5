//! The cache of nodes: their health for the classifier, their summaries for plugins, their room for pools.

use std::sync::Arc;

use hodei_k8s_cluster::Change;
use hodei_k8s_core::{
    config::GpuSettings,
    object::{items, timestamp},
    pool::NodeInfo,
    status::{NodeEvidence, NodeHealth},
};
use hodei_k8s_sandbox::Answer;
use serde_json::{Value, json};

use super::{Mirror, map};

#[derive(PartialEq)]
struct Node {
    health: NodeHealth,
    evidence: NodeEvidence,
    summary: String,
    info: Arc<NodeInfo>,
}

#[derive(Default)]
pub(crate) struct Nodes {
    mirror: Mirror<Arc<Node>>,
    /// All summaries as one list, once a plugin has asked.
    answer: Option<Arc<str>>,
}

fn read(node: &Value, gpu: &GpuSettings) -> Node {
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
    Node { health, evidence, summary: summary.to_string(), info: NodeInfo::read(node, gpu).into() }
}

impl Nodes {
    /// Takes in a change, and says whether any node's health or departure may now read differently.
    pub fn apply(&mut self, change: Change, gpu: &GpuSettings) -> bool {
        let name = match &change {
            Change::Applied(node) | Change::Deleted(node) => {
                node["metadata"]["name"].as_str().map(str::to_owned)
            }
            _ => None,
        };
        let (before, was_stale) = (self.get(name.as_deref()).cloned(), self.mirror.error.is_some());
        let is_new_list = matches!(change, Change::Listed(_));
        self.mirror.apply(change, |node| read(&node, gpu).into());
        let after = self.get(name.as_deref()).cloned();
        self.answer.take_if(|_| is_new_list || before != after);
        let signs = |node: Arc<Node>| (node.health, node.evidence, node.info.departure.clone());
        is_new_list
            || was_stale != self.mirror.error.is_some()
            || (before.is_some() && before.map(signs) != after.map(signs))
    }

    fn get(&self, name: Option<&str>) -> Option<&Arc<Node>> {
        self.mirror.within("")?.get(name?)
    }

    pub fn health(&self, name: Option<&str>) -> NodeHealth {
        self.get(name).filter(|_| self.mirror.error.is_none()).map_or(NodeHealth::Unknown, |node| node.health)
    }

    pub fn evidence(&self, name: Option<&str>) -> NodeEvidence {
        if name.is_none() || !self.mirror.is_listed() || self.mirror.error.is_some() {
            return NodeEvidence::None;
        }
        self.get(name).map_or(NodeEvidence::Removed, |node| node.evidence)
    }

    /// Why the node is going away, as last heard.
    pub fn departure(&self, name: Option<&str>) -> Option<String> {
        self.get(name)?.info.departure.clone()
    }

    pub fn nodes(&self) -> Vec<Arc<NodeInfo>> {
        self.mirror.objects().map(|(_, node)| node.info.clone()).collect()
    }

    pub fn summaries(&mut self) -> Answer {
        if !self.mirror.is_listed() {
            return Err(self
                .mirror
                .error
                .as_ref()
                .map_or("the nodes haven't been listed yet".into(), ToString::to_string));
        }
        let summaries = self.mirror.objects().map(|(_, node)| node.summary.as_str());
        Ok(self
            .answer
            .get_or_insert_with(|| format!("[{}]", summaries.collect::<Vec<_>>().join(",")).into())
            .clone())
    }
}
