//! The command, as a user runs it.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

async fn configured() -> World {
    let world = World::new().await;
    world.write_config(json!({}), &[]);
    world
}

async fn await_no_pods(world: &World) {
    until("no pod to be left", async || world.list("pods").await.is_empty()).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn run_prints_the_log_exits_with_the_code_and_cleans_up() {
    let world = configured().await;
    for (worker, code, stdout, state) in [
        ("image: busybox:1.35\ncommand: [sh, -c, echo hello]", 0, "hello\n", "Terminated (Completed)"),
        ("image: busybox:1.35\ncommand: [sh, -c, 'echo no >&2; exit 7']", 7, "no\n", "Terminated (Failed)"),
        ("image: Not::An-Image", 1, "", "Terminated (ImageInvalid)"),
    ] {
        let ran = run(&mut world.hodei(&["run", "-f", "-"]), worker).await;
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(code), stdout), "{ran:?}");
        assert_has(&ran.stderr, &["Created:", state]);
        assert!(!ran.stderr.contains(['\u{1b}']) && !ran.stderr.contains("warning"), "{ran:?}");
    }
    let id = hodei_k8s::WorkerId::random().to_string();
    let failing = merged(json!(shell("exit 3")), json!({"id": id})).to_string();
    assert_eq!(run(&mut world.hodei(&["run", "-f", "-"]), &failing).await.code, Some(3));
    await_no_pods(&world).await;
    let logs = run(&mut world.hodei(&["logs", &id]), "").await;
    assert!(logs.code == Some(1) && logs.stderr.contains("its log went with it"), "{logs:?}");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn ctrl_c_or_a_closed_pipe_during_run_removes_the_worker() {
    let world = configured().await;
    let worker = json!(shell("trap exit TERM; while true; do echo tick; sleep 0.2; done"));
    for code in [130, 141] {
        let file = merged(worker.clone(), json!({"id": hodei_k8s::WorkerId::random()}));
        std::fs::write(world.folder.path().join("worker.json"), file.to_string()).unwrap();
        let mut child = world.hodei(&["run", "-f", "worker.json"]).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(soon("a line", lines.next_line()).await.unwrap().unwrap(), "tick");
        if code == 130 {
            kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
        } else {
            drop(lines);
        }
        let ran = Ran::from(soon("its exit", child.wait_with_output()).await.unwrap());
        assert_eq!(ran.code, Some(code), "{ran:?}");
        await_no_pods(&world).await;
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn create_wait_status_logs_list_and_destroy_work_together() {
    let world = configured().await;
    let hodei = async |arguments: &[&str]| run(&mut world.hodei(arguments), "").await;
    let worker =
        "{image: 'busybox:1.35', token: t, command: [sh, -c, 'trap exit TERM; seq 3; sleep 999 & wait']}";
    let created = run(&mut world.hodei(&["create", "-f", "-"]), worker).await.ok();
    let id = created.trim_end();

    assert_has(hodei(&["wait", id, "--for", "ready"]).await.ok(), &["Ready"]);
    assert_has(hodei(&["wait", id, "--timeout", "1s"]).await.stderr, &["isn't Terminated after 1s"]);
    assert_eq!(hodei(&["status", id, "-o", "json"]).await.json()["state"], "Ready");
    assert_has(hodei(&["status", id, "-o", "yaml"]).await.ok(), &["state: Ready"]);
    until("its log", async || hodei(&["logs", id, "--tail", "2"]).await.ok() == "2\n3\n").await;
    assert_has(hodei(&["list"]).await.ok(), &["STATE", id]);
    assert_has(hodei(&["list", "--tenant", "other"]).await.stderr, &["No workers match, of the 1 "]);
    let same = worker.replacen('{', &format!("{{id: {id}, "), 1);
    assert_has(
        run(&mut world.hodei(&["run", "-f", "-"]), &same).await.stderr,
        &["exists, or has run already"],
    );
    assert_has(hodei(&["status", id]).await.ok(), &["Ready"]);
    assert_has(hodei(&["list", "-n", "kube-public"]).await.stderr, &["lacks the right to list pods"]);

    assert_has(hodei(&["destroy", id]).await.stderr, &["Terminated (Destroyed)"]);
    await_no_pods(&world).await;
    hodei(&["destroy", id]).await.ok();
    assert_has(hodei(&["status", id]).await.ok(), &["Destroyed"]);
    let id = hodei_k8s::WorkerId::random().to_string();
    let unknown = hodei(&["status", &id]).await;
    assert_eq!(
        (unknown.code, unknown.stderr),
        (Some(1), format!("error: this provider has no worker {id}\n"))
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_demo_shows_what_it_promises() {
    let path = format!("{}:{}", built("").display(), std::env::var("PATH").unwrap());
    let shown = run(command(source("examples/demo/run"), &[]).env("PATH", path), "").await.ok();
    assert_has(
        shown,
        &[
            "web/cache",
            "building in /cache",
            "ml/mirror",
            "as user 65532, with no cache: none",
            "(DatasetBusy)",
            r#"says ["/scratch"]"#,
            "OutOfMemory   Job/hungry",
            "256Mi    Completed",
        ],
    );
}
