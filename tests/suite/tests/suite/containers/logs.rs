//! Logs of any bytes and any length, over connections that break.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use hodei_k8s::{KubernetesProvider, LogEntry, LogOptions, ProviderError, WorkerHandle, WorkerProvider};
use hodei_test_rig::{Fault, Rule};
use serde_json::json;

use crate::support::*;

type Entries = BoxStream<'static, Result<LogEntry, ProviderError>>;

async fn open(
    provider: &KubernetesProvider,
    worker: &WorkerHandle,
    choose: impl FnOnce(&mut LogOptions),
) -> Entries {
    let mut options = LogOptions::default();
    choose(&mut options);
    provider.logs(worker, options).await.unwrap()
}

async fn texts(entries: impl futures::Stream<Item = Result<LogEntry, ProviderError>>) -> Vec<String> {
    soon("the log", entries.map_ok(|entry| entry.message).try_collect()).await.unwrap()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn tail_since_and_container_choose_lines() {
    let world = World::new().await;
    let init = json!({"name": "setup", "image": "busybox:1.35", "command": ["echo", "set up"]});
    let provider = world
        .provider(
            json!({}),
            &[stock("patch", "default", json!({"pod": {"spec": {"initContainers": [init]}}}))],
        )
        .await;
    let worker =
        provider.create_worker(&shell(r"echo one; sleep 0.1; printf 'b\377d\n\nlast'")).await.unwrap();
    assert_eq!(
        texts(open(&provider, &worker, |o| o.follow = true).await).await,
        ["one", "b\u{fffd}d", "", "last"]
    );

    let all = provider.get_worker_logs(&worker, None).await.unwrap();
    assert_eq!(texts(open(&provider, &worker, |o| o.since = Some(all[1].timestamp)).await).await.len(), 3);
    assert_eq!(provider.get_worker_logs(&worker, Some(2)).await.unwrap(), all[2..]);
    assert_eq!(provider.get_worker_logs(&worker, Some(0)).await.unwrap(), []);
    assert_eq!(
        texts(open(&provider, &worker, |o| o.container = Some("setup".into())).await).await,
        ["set up"]
    );
    let unknown =
        run(&mut world.hodei(&["logs", &worker.worker_id.to_string(), "--container", "setpu"]), "").await;
    assert_has(unknown.stderr, &["did you mean `setup`?"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_line_of_10_mb_arrives_whole_in_small_pieces() {
    let world = World::new().await;
    let provider = world.provider(json!({}), &[]).await;
    let spec = shell(r"head -c 10000000 /dev/zero | tr '\0' x; echo; echo end; exit 1");
    outcome(&provider, &spec).await;
    let worker = provider.handle(spec.id);
    let entries = provider.get_worker_logs(&worker, None).await.unwrap();
    assert!(entries.iter().all(|entry| entry.message.len() <= 64 << 10));
    let text: String =
        entries.iter().map(|e| e.message.clone() + if e.partial { "" } else { "\n" }).collect();
    assert!(text == "x".repeat(10_000_000) + "\nend\n", "{} bytes", text.len());
    assert!(provider.worker(&worker).await.unwrap().last_lines.iter().all(|line| line.message.len() <= 1024));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_kubelet_that_has_yet_to_load_its_pods_ends_no_log() {
    let world = World::new().await;
    let (proxy, through) = world.proxy().await;
    let provider = world.provider(through, &[]).await;
    let worker = provider.create_worker(&shell("echo one")).await.unwrap();
    proxy.add_rule(Rule::times(2, Fault::refuse(404, "NotFound", "pod does not exist")).path("/log?"));
    assert_eq!(texts(open(&provider, &worker, |o| o.follow = true).await).await, ["one"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_sidecar_that_keeps_crashing_shows_its_last_run() {
    let world = World::new().await;
    let side = json!({"name": "side", "image": "busybox:1.35", "command": ["sh", "-c", "echo oops; exit 1"], "restartPolicy": "Always"});
    let patch = stock("patch", "default", json!({"pod": {"spec": {"initContainers": [side]}}}));
    let provider = world.provider(json!({}), &[patch]).await;
    let worker = provider.create_worker(&shell("trap exit TERM; sleep 999 & wait")).await.unwrap();
    // Between runs a kubelet reports `waiting` or `terminated`, by its version.
    let is_between_runs = async || {
        let pod = world.pod(worker.worker_id).await.unwrap();
        let side = &pod["status"]["initContainerStatuses"][0];
        side["restartCount"].as_u64() >= Some(1) && side["state"]["running"].is_null()
    };
    until("a log that was read between two runs", async || {
        is_between_runs().await
            && texts(open(&provider, &worker, |o| o.container = Some("side".into())).await).await == ["oops"]
            && is_between_runs().await
    })
    .await;
    provider.destroy_worker(&worker).await.unwrap();
}

fn numbers(lines: &[String]) -> Vec<u32> {
    lines.iter().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn following_survives_rotation() {
    let world = World::new().await;
    let provider = world.provider(json!({}), &[]).await;
    // The kubelet rotates a log of over 10 MiB when it next looks, which it does every 10 seconds at most.
    let script = r"pad=$(head -c 12000 /dev/zero | tr '\0' x); i=1
        echo 0; until [ -e /tmp/go ]; do sleep 0.1; done
        while [ $i -le 1000 ]; do echo $i $pad; i=$((i+1)); done
        while [ $i -le 1300 ]; do echo $i; sleep 0.05; i=$((i+1)); done";
    let worker = provider.create_worker(&shell(script)).await.unwrap();
    let mut entries = open(&provider, &worker, |o| o.follow = true).await;
    assert_eq!(texts(entries.by_ref().take(1)).await, ["0"]);
    kubectl(&["-n", &world.namespace, "exec", &pod_name(worker.worker_id), "--", "touch", "/tmp/go"], "")
        .await;
    let followed = texts(entries).await;
    assert_eq!(numbers(&followed), Vec::from_iter(1..=1300));
    assert!(provider.get_worker_logs(&worker, None).await.unwrap().len() < 1000, "the log wasn't rotated");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_log_that_is_lost_in_an_outage_is_said_to_be_missing() {
    let world = World::new().await;
    let (proxy, through) = world.proxy().await;
    let provider = world.provider(through, &[]).await;
    let worker = provider.create_worker(&shell("trap exit TERM; echo one; sleep 999 & wait")).await.unwrap();
    let mut entries = open(&provider, &worker, |o| o.follow = true).await;
    assert_eq!(texts(entries.by_ref().take(1)).await, ["one"]);
    proxy.cut_streams();
    // Nothing reads the stream, and so nothing connects again, until the pod has gone.
    provider.destroy_worker(&worker).await.unwrap();
    world.await_no_pod(worker.worker_id).await;
    let rest: Vec<_> = soon("its end", entries.try_collect()).await.unwrap();
    assert!(matches!(&rest[..], [LogEntry { gap: true, .. }]), "{rest:?}");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_failed_jobs_last_lines_are_kept_through_a_bad_moment_and_outlast_its_node() {
    let world = World::new().await;
    let (proxy, through) = world.proxy().await;
    let (provider, spec) = (world.provider(through, &[]).await, shell("seq 30; exit 1"));
    let unreachable =
        || Rule::always(Fault::refuse(500, "InternalError", "dial tcp: no route to host")).path("/log?");
    let (rule, worker) = (proxy.add_rule(unreachable()), provider.handle(spec.id));
    outcome(&provider, &spec).await;
    proxy.remove_rule(rule);
    until("its last lines", async || provider.worker(&worker).await.unwrap().last_lines.len() == 20).await;

    proxy.add_rule(unreachable());
    let entries = provider.get_worker_logs(&worker, None).await.unwrap();
    assert!(entries[0].gap);
    assert_eq!(
        entries[1..].iter().map(|entry| entry.message.parse().unwrap()).collect::<Vec<u32>>(),
        Vec::from_iter(11..=30)
    );
}

mod restart {
    use super::*;

    #[tokio::test]
    #[ignore = "needs ./x test"]
    async fn following_and_status_survive_the_api_server() {
        let world = World::new().await;
        let provider = world.provider(json!({}), &[]).await;
        let script = "trap exit TERM; i=1; while true; do echo $i; sleep 0.02; i=$((i+1)); done";
        let worker = provider.create_worker(&shell(script)).await.unwrap();
        let mut entries = open(&provider, &worker, |o| o.follow = true).await;
        let mut lines = texts(entries.by_ref().take(20)).await;

        cluster_ctl(&["restart-apiserver"]).await;
        let restarted = jiff::Timestamp::now();
        let is_old = |entry: &LogEntry| std::future::ready(Ok(entry.timestamp < restarted));
        lines.extend(texts(entries.by_ref().try_take_while(is_old)).await);
        assert!(lines.len() > 40, "{lines:?}");
        assert_eq!(numbers(&lines), Vec::from_iter(1..=lines.len() as u32));

        world.evict(&pod_name(worker.worker_id)).await;
        assert_eq!(verdict(&ending(&provider, &worker).await), ("Disrupted", true));
        texts(entries).await;
    }
}
