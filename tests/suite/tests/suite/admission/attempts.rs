//! What a retry is told of the attempt before it.

use hodei_k8s_core::status::PodFacts;
use hodei_test_rig::script;

use super::*;

fn spot() -> Value {
    stock("spot-fallback", "default", json!({"labels": {"capacity": "spot"}, "taints": []}))
}

fn avoids_spot(pod: &Value) -> bool {
    pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        .to_string()
        .contains("NotIn")
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_replacement_avoids_spot_nodes_while_the_preempted_pod_is_still_terminating() {
    let world = World::simulated(1).await;
    let served = world.webhook("enforce", &[team(&world, json!({})), spot()]).await;
    let slow = json!({"metadata": {"annotations": {(script::STOP_AFTER_MS): "600000"}}, "spec": {"terminationGracePeriodSeconds": 600}});
    world.apply(&[job("train", slow, json!({}))]).await;
    let first = pod_of(&world, "train", 1).await;
    await_worker(&served, name(&first), "state", "Ready").await;
    world.evict(name(&first)).await;
    assert!(!avoids_spot(&first) && avoids_spot(&pod_of(&world, "train", 2).await));
    await_worker(&served, name(&first), "state", "Terminating").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_task_whose_pod_was_deleted_is_known_to_another_process_from_its_record() {
    let world = World::simulated(1).await;
    let served = world.webhook("enforce", &[team(&world, json!({})), spot()]).await;
    let task = |run: &str, notes: Value| {
        let labels = json!({"dag_id": "etl", "task_id": "load", "run_id": run});
        json!({"metadata": {"labels": labels, "annotations": notes}})
    };
    create(&world, "try-1", task("monday", json!({}))).await;
    await_worker(&served, "try-1", "state", "Ready").await;
    world.evict("try-1").await;
    let is_record = |event: &Value| event["metadata"]["annotations"]["hodei.io/outcome"].is_string();
    until("its record", async || world.list("events").await.iter().any(is_record)).await;
    until("the pod to go", async || world.list("pods").await.is_empty()).await;
    drop(served);

    let served = world.serve_webhook(&[]).await;
    world.register(&served, "enforce").await;
    assert_eq!(await_worker(&served, "try-1", "reason", "Disrupted").await["hasPod"], false);
    assert!(!avoids_spot(&create(&world, "other-run", task("tuesday", json!({}))).await));
    let second = create(&world, "try-2", task("monday", json!({(script::EXIT_CODE): "0"}))).await;
    assert!(avoids_spot(&second) && second["metadata"]["annotations"]["hodei.io/attempt"] == "2");
    await_worker(&served, "try-2", "reason", "Completed").await;
    // After a success, the task is being run anew.
    assert!(!avoids_spot(&create(&world, "cleared", task("monday", json!({}))).await));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_size_that_was_learnt_outlasts_an_ordinary_failure() {
    let world = World::simulated(1).await;
    let sizes =
        json!({"sizes": [{"name": "s", "memory": "32Mi"}, {"name": "m", "memory": "64Mi"}], "default": "s"});
    let served =
        world.webhook("enforce", &[team(&world, json!({})), stock("size-class", "default", sizes)]).await;
    let task = json!({"metadata": {"labels": {"dag_id": "a", "task_id": "b", "run_id": "c"}, "annotations": {(script::HOLD): "true"}}});
    for (pod, memory, reason) in
        [("first", "32Mi", "OOMKilled"), ("second", "64Mi", "Error"), ("third", "64Mi", "Error")]
    {
        assert_eq!(
            create(&world, pod, task.clone()).await["spec"]["containers"][0]["resources"]["limits"]["memory"],
            memory
        );
        await_worker(&served, pod, "state", "Creating").await;
        let base = json!({"name": "base", "image": "busybox", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": {"exitCode": 1, "reason": reason}}});
        // The next pod follows at once, whether or not the watch has brought this.
        world
            .call(
                "PATCH",
                &format!("pods/{pod}/status"),
                json!({"status": {"phase": "Failed", "containerStatuses": [base]}}),
            )
            .await
            .unwrap();
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_standby_knows_how_the_attempt_ended_that_the_leader_let_in() {
    let world = World::simulated(1).await;
    let settings = merged(world.with_standbys("1h").await, json!({"admission": {}}));
    let documents = [team(&world, json!({})), spot()];
    let leader = world.provider(settings.clone(), &documents).await;
    until("the lead", async || leader.is_leader()).await;
    let standby = world.elsewhere(settings, &documents).await;
    let task = |name| {
        plain_pod(name, json!({"metadata": {"labels": {"dag_id": "a", "task_id": "b", "run_id": "c"}}}))
    };

    let first = admitted(&world, &leader, &task("try-1")).await;
    world.call("POST", "pods", first.clone()).await.unwrap();
    world.await_object("the pod to run", "pods", |pod| pod["status"]["phase"] == "Running").await;
    until("the standby to see it", async || standby.list(&Default::default()).await.len() == 1).await;
    world.evict("try-1").await;
    until("the pod to go", async || world.list("pods").await.is_empty()).await;
    world.await_event("try-1", "Disrupted").await;

    let second = admitted(&world, &standby, &task("try-2")).await;
    assert!(!standby.is_leader() && !avoids_spot(&first) && avoids_spot(&second), "{second}");
    assert_eq!(second["metadata"]["annotations"]["hodei.io/attempt"], "2");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn replacements_that_arrive_together_follow_different_failures() {
    let world = World::simulated(1).await;
    let provider = world.provider(json!({"admission": {}}), &[team(&world, json!({}))]).await;
    let task = async |name, code: &str| {
        let labels = json!({"dag_id": "a", "task_id": "b", "run_id": "c"});
        let metadata = json!({"labels": labels, "annotations": {(script::EXIT_CODE): code}});
        admitted(&world, &provider, &plain_pod(name, json!({"metadata": metadata}))).await
    };
    for pod in [task("a", "1").await, task("b", "2").await] {
        world.call("POST", "pods", pod).await.unwrap();
    }
    until("both to fail", async || {
        provider
            .list(&Default::default())
            .await
            .iter()
            .filter(|it| it.status.state.outcome().is_some())
            .count()
            == 2
    })
    .await;
    let follows =
        [task("c", "0").await, task("d", "0").await].map(|pod| PodFacts::read(&pod).previous_worker.unwrap());
    assert_ne!(follows[0], follows[1]);
}
