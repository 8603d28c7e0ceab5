//! The example control plane and its agent, over gRPC.

use serde_json::json;
use tokio::{process::Command, sync::OnceCell};

use crate::support::*;

const IMAGE: &str = "local.test/agent:1";

async fn control_plane(world: &World, script: &str) -> Command {
    static IMPORTED: OnceCell<()> = OnceCell::const_new();
    let agent = built("example-agent");
    IMPORTED.get_or_init(async || cluster_ctl(&["import-image", IMAGE, agent.to_str().unwrap()]).await).await;
    let (config, listen) = (world.write_config(json!({}), &[]), format!("{}:0", variable("HOST_IP")));
    command(built("example-control-plane"), &[config.to_str().unwrap(), &listen, IMAGE, script])
}

/// Evicts each of the first `count` workers once it has its job.
async fn disrupt(world: &World, count: usize) {
    let mut evicted = Vec::new();
    until("the evictions", async || {
        for pod in world.list("pods").await {
            let id = pod["metadata"]["name"].as_str().unwrap().parse().unwrap();
            if pod["metadata"]["annotations"]["hodei.io/activity"] == "busy" && !evicted.contains(&id) {
                world.evict(&pod_name(id)).await;
                evicted.push(id);
            }
        }
        evicted.len() == count
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn an_agent_registers_once_and_a_disrupted_job_is_run_again() {
    let world = World::new().await;
    let mut plane =
        control_plane(&world, "[ $ATTEMPT = 1 ] && sleep 999; example-agent 2>&1; echo job done").await;
    let (ran, ()) = tokio::join!(run(&mut plane, ""), disrupt(&world, 1));
    assert_has(ran.ok(), &["attempt 1: Disrupted", "has been used", "job done", "attempt 2: Completed"]);
    until("no pod to be left", async || world.list("pods").await.is_empty()).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn retries_are_capped() {
    let world = World::new().await;
    let mut plane = control_plane(&world, "sleep 999").await;
    let (ran, ()) = tokio::join!(run(&mut plane, ""), disrupt(&world, 3));
    assert_eq!((ran.code, ran.stdout.matches(": Disrupted").count()), (Some(1), 3), "{ran:?}");
}
