//! Real jobs, and real processes that are killed.

use hodei_k8s::Timestamp;
use rustix::process::Signal;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn twenty_jobs_run_once_each_and_in_order_while_the_leader_is_killed_twice() {
    let world = World::new().await;
    let settings = merged(world.with_standbys("8s").await, json!({"ttlSecondsAfterFinished": 3600}));
    world.write_config(settings, &[with_quota(json!({"workers": 2}))]);
    let mut leader = world.serve(&["--no-authentication"]).await;
    leader.await_lead(true).await;
    let create = async |script: &str, priority: i32| {
        let body = json!({"image": "busybox:1.35", "command": ["sh", "-c", script], "queue": true, "priority": priority, "token": "first"});
        leader.api.ok("POST a/workers", body).await["id"].as_str().unwrap().to_owned()
    };
    let hold = "trap exit TERM; sleep 3600 & wait";
    let (holders, mut jobs) = ([create(hold, 0).await, create(hold, 0).await], Vec::new());
    for number in 0..20 {
        jobs.push((-(number % 3), create("echo $HODEI_OTP_TOKEN", number % 3).await));
    }
    jobs.sort_by_key(|(rank, _)| *rank);
    leader.api.ok(&format!("PUT a/workers/{}/token", jobs[19].1), json!({"token": "second"})).await;
    for holder in holders {
        leader.api.ok(&format!("DELETE a/workers/{holder}"), Value::Null).await;
    }

    let mut finished = Vec::new();
    for count in [4, 11, 20] {
        let standby = world.serve(&["--no-authentication"]).await;
        until("jobs to finish", async || {
            let pods = world.list("pods").await;
            let is_finished =
                |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["terminated"].is_object();
            let running = pods.iter().filter(|pod| {
                pod["spec"]["schedulingGates"].is_null()
                    && !is_finished(pod)
                    && pod["metadata"]["deletionTimestamp"].is_null()
            });
            assert!(running.count() <= 2, "the quota is exceeded");
            finished = pods
                .into_iter()
                .filter(|pod| is_finished(pod) && pod["metadata"]["deletionTimestamp"].is_null())
                .collect();
            finished.len() >= count
        })
        .await;
        if count < 20 {
            std::mem::replace(&mut leader, standby).signal(Signal::KILL);
            leader.await_lead(true).await;
        }
    }

    let released = |pod: &Value| {
        let mark: Value =
            serde_json::from_str(pod["metadata"]["annotations"]["hodei.io/queued"].as_str().unwrap())
                .unwrap();
        mark["released"].as_str().unwrap().parse::<Timestamp>().unwrap()
    };
    finished.sort_by_key(released);
    let order: Vec<_> = finished
        .iter()
        .map(|pod| pod["metadata"]["labels"]["hodei.io/worker-id"].as_str().unwrap())
        .collect();
    assert_eq!(order, jobs.iter().map(|(_, id)| id).collect::<Vec<_>>());
    let events = world.list("events").await;
    for (at, id) in order.iter().enumerate() {
        let name = format!("hodei-worker-{id}");
        assert!(
            events
                .iter()
                .filter(|event| event["reason"] == "Scheduled" && event["involvedObject"]["name"] == name)
                .count()
                <= 1
        );
        assert_eq!(
            kubectl(&["-n", &world.namespace, "logs", &name], "").await,
            if at == 19 { "second\n" } else { "first\n" }
        );
        assert_eq!(
            leader.api.ok(&format!("GET a/workers/{id}?until=Terminated&wait=2m"), Value::Null).await["reason"],
            "Completed"
        );
    }
}
