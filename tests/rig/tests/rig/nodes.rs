use std::collections::HashSet;
use std::pin::pin;

use futures::{StreamExt, TryStreamExt, stream};
use hodei_test_rig::{NodeOptions, SimulatedNodes, script};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, PostParams};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::{eventually, new_namespace};

struct Bench {
    namespace: String,
    set: SimulatedNodes,
    nodes: Api<Node>,
    pods: Api<Pod>,
}

impl Bench {
    async fn new(count: usize) -> Self {
        let (client, namespace) = new_namespace("nodes").await;
        let options = NodeOptions::new(&namespace).count(count).reserved();
        let set = SimulatedNodes::start(client.clone(), options).await.unwrap();
        Self { set, nodes: Api::all(client.clone()), pods: Api::namespaced(client, &namespace), namespace }
    }

    async fn create(&self, name: &str, annotations: Value, mut spec: Value) {
        spec["containers"] = json!([{"name": "main", "image": "none"}]);
        spec["restartPolicy"] = json!("Never");
        spec["nodeSelector"] = json!(self.set.node_selector());
        spec["tolerations"] = json!([self.set.toleration()]);
        let pod = json!({"metadata": {"name": name, "annotations": annotations}, "spec": spec});
        self.pods.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
    }

    async fn run(&self, name: &str) {
        self.create(name, json!({}), json!({})).await;
        self.status_in(name, "Running").await;
    }

    async fn status_in(&self, name: &str, phase: &str) -> Value {
        eventually(&format!("{name} to be {phase}"), async || {
            Some(json!(self.pods.get(name).await.unwrap().status)).filter(|status| status["phase"] == phase)
        })
        .await
    }

    async fn gone(&self, name: &str) {
        eventually("the pod to go", async || self.pods.get_opt(name).await.unwrap().is_none().then_some(()))
            .await;
    }

    async fn readiness(&self, node: &str) -> Value {
        condition(&json!(self.nodes.get(node).await.unwrap().status), "Ready")["status"].clone()
    }
}

fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"].as_array().unwrap().iter().find(|each| each["type"] == kind).unwrap_or(&Value::Null)
}

fn exit_code(status: &Value) -> &Value {
    &status["containerStatuses"][0]["state"]["terminated"]["exitCode"]
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn pods_follow_their_scripts() {
    let bench = Bench::new(1).await;
    let helpers = json!({"initContainers": [
        {"name": "setup", "image": "none"},
        {"name": "sidecar", "image": "none", "restartPolicy": "Always"},
    ]});
    bench.create("held", json!({script::HOLD: "true"}), json!({})).await;
    bench.create("fails", json!({script::EXIT_CODE: "3", script::RUN_FOR_MS: "200"}), json!({})).await;
    bench.create("late", json!({}), json!({"activeDeadlineSeconds": 1})).await;
    bench.create("helped", json!({}), helpers).await;

    assert_eq!(exit_code(&bench.status_in("fails", "Failed").await), 3);
    assert_eq!(bench.status_in("late", "Failed").await["reason"], "DeadlineExceeded");
    let status = bench.status_in("helped", "Running").await;
    assert_eq!(condition(&status, "Ready")["status"], "True");
    assert_eq!(status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 0);
    assert!(status["initContainerStatuses"][1]["state"]["running"].is_object());

    bench.set.finish_pod(&bench.namespace, "helped", 0).await.unwrap();
    assert_eq!(exit_code(&bench.status_in("helped", "Succeeded").await), 0);
    assert!(bench.status_in("held", "Pending").await["containerStatuses"].is_null());
    bench.pods.delete("held", &DeleteParams::default()).await.unwrap();
    bench.gone("held").await;
    bench.set.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn a_deleted_pod_fails_with_143_and_goes() {
    let bench = Bench::new(1).await;
    bench.create("pod", json!({script::STOP_AFTER_MS: "100"}), json!({})).await;
    bench.status_in("pod", "Running").await;
    let mut events = pin!(watcher(bench.pods.clone(), watcher::Config::default()));
    let last = loop {
        match events.try_next().await.unwrap().unwrap() {
            Event::InitDone => drop(bench.pods.delete("pod", &DeleteParams::default()).await.unwrap()),
            Event::Delete(pod) => break json!(pod.status),
            _ => {}
        }
    };
    assert_eq!((&last["phase"], exit_code(&last)), (&json!("Failed"), &json!(143)));
    bench.set.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn eviction_and_shutdown_are_disruptions() {
    let bench = Bench::new(1).await;
    let node = &bench.set.names()[0];
    bench.run("evicted").await;
    bench.run("terminated").await;
    bench.set.evict_for_pressure(&bench.namespace, "evicted").await.unwrap();
    bench.set.shut_down(node).await.unwrap();

    for (name, reason) in [("evicted", "Evicted"), ("terminated", "Terminated")] {
        let status = bench.status_in(name, "Failed").await;
        assert_eq!(status["reason"], reason);
        assert_eq!(condition(&status, "DisruptionTarget")["reason"], "TerminationByKubelet");
    }
    assert_eq!(bench.readiness(node).await, "False");
    bench.set.stop().await.unwrap();
    assert!(bench.nodes.get_opt(node).await.unwrap().is_none());
    assert!(bench.pods.get_opt("evicted").await.unwrap().is_none());
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn a_lost_node_keeps_its_pods_until_it_returns() {
    let bench = Bench::new(1).await;
    let node = &bench.set.names()[0];
    bench.run("pod").await;
    bench.set.lose(node).await.unwrap();
    bench.pods.delete("pod", &DeleteParams::default()).await.unwrap();
    eventually("the taint", async || {
        let taints = bench.nodes.get(node).await.unwrap().spec?.taints?;
        taints.into_iter().find(|taint| taint.key == "node.kubernetes.io/unreachable")
    })
    .await;
    assert_eq!(condition(&bench.status_in("pod", "Running").await, "Ready")["status"], "False");

    bench.set.revive(node).await.unwrap();
    bench.gone("pod").await;
    bench.set.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn the_control_plane_gives_up_only_the_silent_node() {
    let bench = Bench::new(2).await;
    let names = bench.set.names();
    let before = bench.nodes.get(&names[0]).await.unwrap().status;
    bench.set.silence(&names[1]).await.unwrap();
    eventually("the verdict", async || (bench.readiness(&names[1]).await == "Unknown").then_some(())).await;
    assert_eq!(bench.nodes.get(&names[0]).await.unwrap().status, before);
    bench.set.stop().await.unwrap();
}

/// `RIG_PODS=2000` makes this a load test.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster: ./x test"]
async fn a_set_carries_many_pods() {
    let count = std::env::var("RIG_PODS").map_or(100, |count| count.parse().unwrap());
    let bench = Bench::new(4).await;
    let create = async |index| bench.create(&format!("pod-{index}"), json!({}), json!({})).await;
    stream::iter(0..count).for_each_concurrent(16, create).await;

    let config = watcher::Config::default().fields("status.phase=Running");
    let mut events = pin!(watcher(bench.pods.clone(), config));
    let mut running = HashSet::new();
    let all_running = async {
        while running.len() < count {
            if let Some(Event::Apply(pod) | Event::InitApply(pod)) = events.try_next().await.unwrap() {
                running.insert(pod.name_any());
            }
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(300), all_running).await.unwrap();
    bench.set.stop().await.unwrap();
}
