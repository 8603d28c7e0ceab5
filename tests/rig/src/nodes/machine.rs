//! One node's own objects: its Node and its Lease.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::runtime::wait::await_condition;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::NodeOptions;
use super::pods::has_code;
use crate::{Error, Result};

const HEARTBEAT: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(60);

/// What the node's `Ready` condition says.
#[derive(Clone, Copy)]
pub(super) enum Health {
    Ready,
    ShuttingDown,
    Unknown,
}

impl Health {
    fn condition(self) -> Value {
        let (status, reason, message) = match self {
            Self::Ready => ("True", "KubeletReady", "kubelet is posting ready status"),
            Self::ShuttingDown => ("False", "KubeletNotReady", "node is shutting down"),
            Self::Unknown => ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status."),
        };
        condition("Ready", status, reason, message)
    }
}

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    let now = Time(Timestamp::now());
    json!({
        "type": kind, "status": status, "reason": reason, "message": message,
        "lastHeartbeatTime": now, "lastTransitionTime": now,
    })
}

fn conditions(health: Health) -> Value {
    json!([
        condition("MemoryPressure", "False", "KubeletHasSufficientMemory", ""),
        condition("DiskPressure", "False", "KubeletHasNoDiskPressure", ""),
        condition("PIDPressure", "False", "KubeletHasSufficientPID", ""),
        health.condition(),
    ])
}

fn readiness(node: &Node) -> Option<&str> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == "Ready").map(|ready| ready.status.as_str())
}

#[derive(Clone)]
pub(super) struct Machine {
    pub(super) name: String,
    nodes: Api<Node>,
    leases: Api<Lease>,
}

impl Machine {
    pub(super) fn new(client: &Client, name: String) -> Self {
        Self {
            name,
            nodes: Api::all(client.clone()),
            leases: Api::namespaced(client.clone(), "kube-node-lease"),
        }
    }

    pub(super) async fn register(&self, options: &NodeOptions) -> Result<()> {
        let mut labels = options.labels.clone();
        labels.insert("kubernetes.io/hostname".into(), self.name.clone());
        let node = serde_json::from_value(json!({
            "metadata": {"name": self.name, "labels": labels},
            "spec": {"taints": options.taints},
            "status": {
                "capacity": options.allocatable,
                "allocatable": options.allocatable,
                "conditions": conditions(Health::Ready),
                "nodeInfo": {
                    "architecture": labels["kubernetes.io/arch"],
                    "operatingSystem": labels["kubernetes.io/os"],
                    "containerRuntimeVersion": "simulated://0",
                },
            },
        }));
        let node = self.nodes.create(&PostParams::default(), &node.map_err(kube::Error::SerdeError)?).await?;
        // Applied, because an earlier node of this name may have left its Lease behind.
        let lease = Patch::Apply(json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.name, "ownerReferences": [node.owner_ref(&())]},
            "spec": {
                "holderIdentity": self.name,
                "leaseDurationSeconds": 4 * HEARTBEAT.as_secs(),
                // A node controller that first sees the Lease without this takes no later renewal for news.
                "renewTime": MicroTime(Timestamp::now()),
            },
        }));
        self.leases.patch(&self.name, &PatchParams::apply("simulated-node").force(), &lease).await?;
        Ok(())
    }

    /// The control plane taints a new or returning node until it has seen it ready.
    pub(super) async fn wait_until_schedulable(&self) -> Result<()> {
        let is_schedulable = |node: Option<&Node>| {
            node.and_then(|node| node.spec.as_ref()).is_some_and(|spec| {
                spec.taints.iter().flatten().all(|taint| {
                    !matches!(&*taint.key, "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
                })
            })
        };
        let schedulable = async {
            while await_condition(self.nodes.clone(), &self.name, is_schedulable).await.is_err() {
                sleep(HEARTBEAT).await;
            }
        };
        let gave_up = |_| Error::TimedOut(format!("node {} to be schedulable", self.name));
        timeout(PATIENCE, schedulable).await.map_err(gave_up)
    }

    /// Runs until dropped. A beat that fails is made up for by the next.
    pub(super) async fn keep_alive(self) {
        loop {
            let _ = timeout(4 * HEARTBEAT, self.beat()).await;
            sleep(HEARTBEAT).await;
        }
    }

    /// Also contradicts a control plane that has wrongly given the node up.
    async fn beat(&self) -> kube::Result<()> {
        let renewal = Patch::Merge(json!({"spec": {"renewTime": MicroTime(Timestamp::now())}}));
        self.leases.patch(&self.name, &PatchParams::default(), &renewal).await?;
        let node = self.nodes.get(&self.name).await?;
        if readiness(&node) == Some("Unknown") {
            self.write_health(Health::Ready, node.resource_version()).await?;
        }
        Ok(())
    }

    pub(super) async fn report(&self, health: Health) -> kube::Result<()> {
        self.write_health(health, None).await
    }

    async fn write_health(&self, health: Health, if_version: Option<String>) -> kube::Result<()> {
        let mut patch = json!({"status": {"conditions": conditions(health)}});
        if let Some(version) = if_version {
            patch["metadata"] = json!({"resourceVersion": version});
        }
        self.nodes.patch_status(&self.name, &PatchParams::default(), &Patch::Strategic(patch)).await?;
        Ok(())
    }

    /// The Lease follows, by garbage collection.
    pub(super) async fn delete(&self) -> kube::Result<()> {
        match self.nodes.delete(&self.name, &DeleteParams::default()).await {
            Err(error) if !has_code(&error, 404) => Err(error),
            _ => Ok(()),
        }
    }
}
