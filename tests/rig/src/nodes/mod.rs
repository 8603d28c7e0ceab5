//! Nodes that exist only in the API: they report what a kubelet would, and run nothing.

mod kubelet;
mod lifecycle;
mod machine;
mod options;
mod pods;
pub mod script;
mod status;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, PodStatus, Toleration};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::machine::{Health, Machine};
pub use self::options::{NodeOptions, SET_LABEL};
use self::status::Ending;
use crate::{Error, Result};

const WRITES_IN_FLIGHT: usize = 32;

/// A set of simulated nodes. The real scheduler binds pods to them, and each pod then behaves as its
/// [`script`] annotations say.
///
/// Dropping the set silences its nodes. [`stop`](Self::stop) also deletes them.
pub struct SimulatedNodes {
    client: Client,
    prefix: String,
    machines: Vec<Machine>,
    /// The tasks of each node that isn't silent.
    alive: Mutex<HashMap<String, JoinSet<()>>>,
    writes: Arc<Semaphore>,
}

impl SimulatedNodes {
    /// Registers the nodes, and returns once they are ready and free of start-up taints.
    pub async fn start(client: Client, options: NodeOptions) -> Result<Self> {
        let names = (0..options.count).map(|index| format!("{}-{index}", options.prefix));
        let set = Self {
            machines: names.map(|name| Machine::new(&client, name)).collect(),
            client,
            prefix: options.prefix.clone(),
            alive: Mutex::default(),
            writes: Arc::new(Semaphore::new(WRITES_IN_FLIGHT)),
        };
        all(set.machines.iter().map(|machine| set.boot(machine, &options)).collect()).await?;
        Ok(set)
    }

    /// The nodes' names: `PREFIX-0` and up.
    pub fn names(&self) -> Vec<String> {
        self.machines.iter().map(|machine| machine.name.clone()).collect()
    }

    /// The `nodeSelector` that confines a pod to this set.
    pub fn node_selector(&self) -> BTreeMap<String, String> {
        [(SET_LABEL.to_owned(), self.prefix.clone())].into()
    }

    /// The toleration that admits a pod to this set, if it is [reserved](NodeOptions::reserved).
    pub fn toleration(&self) -> Toleration {
        Toleration {
            key: Some(SET_LABEL.into()),
            operator: Some("Equal".into()),
            value: Some(self.prefix.clone()),
            effect: Some("NoSchedule".into()),
            toleration_seconds: None,
        }
    }

    /// Makes a node a dead machine: no heartbeats, and its pods stay as they are, even when deleted. The
    /// control plane notices after its grace period.
    pub async fn silence(&self, node: &str) -> Result<()> {
        self.machine(node)?;
        let tasks = self.alive.lock().remove(node);
        if let Some(mut tasks) = tasks {
            tasks.shutdown().await;
        }
        Ok(())
    }

    /// [Silences](Self::silence) a node, and does at once what the control plane would do later: the
    /// node becomes `Ready=Unknown`, and its pods unready.
    pub async fn lose(&self, node: &str) -> Result<()> {
        self.silence(node).await?;
        self.machine(node)?.report(Health::Unknown).await?;
        self.update_pods(node, |pod| {
            status::is_ready(pod).then(|| status::unreachable(pod, Timestamp::now()))
        })
        .await
    }

    /// Shuts a node down gracefully: it becomes `Ready=False`, its pods fail with the reason
    /// `Terminated` and a `DisruptionTarget` condition, and it stays silent.
    pub async fn shut_down(&self, node: &str) -> Result<()> {
        self.silence(node).await?;
        self.machine(node)?.report(Health::ShuttingDown).await?;
        self.update_pods(node, |pod| end(pod, Ending::NodeShutdown)).await
    }

    /// Brings back a node that was silenced, lost or shut down.
    pub async fn revive(&self, node: &str) -> Result<()> {
        let machine = self.machine(node)?;
        self.animate(machine);
        machine.report(Health::Ready).await?;
        machine.wait_until_schedulable().await
    }

    /// Evicts a bound pod as a kubelet short of memory does: it fails with the reason `Evicted` and a
    /// `DisruptionTarget` condition, and isn't deleted.
    pub async fn evict_for_pressure(&self, namespace: &str, pod: &str) -> Result<()> {
        self.end_pod(namespace, pod, Ending::NodePressure).await
    }

    /// Makes a bound pod's containers exit with this code, unless the pod is over already.
    pub async fn finish_pod(&self, namespace: &str, pod: &str, exit_code: i32) -> Result<()> {
        self.end_pod(namespace, pod, Ending::Exit(exit_code)).await
    }

    /// Deletes the nodes, and the pods that are still bound to them.
    pub async fn stop(self) -> Result<()> {
        for machine in &self.machines {
            self.silence(&machine.name).await?;
            machine.delete().await?;
            let left = pods::list(&self.client, &machine.name).await?;
            all(left.iter().map(|pod| pods::remove(&self.client, pod)).collect()).await?;
        }
        Ok(())
    }

    fn machine(&self, node: &str) -> Result<&Machine> {
        self.machines
            .iter()
            .find(|machine| machine.name == node)
            .ok_or_else(|| Error::UnknownNode(node.into()))
    }

    async fn boot(&self, machine: &Machine, options: &NodeOptions) -> Result<()> {
        machine.register(options).await?;
        self.animate(machine);
        machine.wait_until_schedulable().await
    }

    fn animate(&self, machine: &Machine) {
        self.alive.lock().entry(machine.name.clone()).or_insert_with(|| {
            let mut tasks = JoinSet::new();
            tasks.spawn(machine.clone().keep_alive());
            tasks.spawn(kubelet::run(self.client.clone(), machine.name.clone(), self.writes.clone()));
            tasks
        });
    }

    async fn end_pod(&self, namespace: &str, name: &str, ending: Ending) -> Result<()> {
        let pod = Api::<Pod>::namespaced(self.client.clone(), namespace).get(name).await?;
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default();
        self.machine(node).map_err(|_| Error::ForeignPod(format!("{namespace}/{name}")))?;
        Ok(pods::update_status(&self.client, pod, |pod| end(pod, ending)).await?)
    }

    /// Passes over the pods that are held.
    async fn update_pods(&self, node: &str, decide: fn(&Pod) -> Option<PodStatus>) -> Result<()> {
        let bound = pods::list(&self.client, node).await?.into_iter().filter(|pod| !script::is_held(pod));
        Ok(all(bound.map(|pod| pods::update_status(&self.client, pod, decide)).collect()).await?)
    }
}

fn end(pod: &Pod, ending: Ending) -> Option<PodStatus> {
    (!status::is_over(pod)).then(|| status::ended(pod, ending, Timestamp::now()))
}

/// Runs the jobs, a bounded number at a time, up to the first failure.
async fn all<E>(jobs: Vec<impl Future<Output = std::result::Result<(), E>>>) -> std::result::Result<(), E> {
    stream::iter(jobs).buffer_unordered(WRITES_IN_FLIGHT).try_collect().await
}
