//! Commands in running workers.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt};
use hodei_k8s::{ClusterErrorKind, Exec, ExecOutput, KubernetesProvider, ProviderError, WorkerProvider};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::support::*;

const IDLE: &str = "trap exit TERM; sleep 999 & wait";

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

fn hodei(world: &World, arguments: &[&str]) -> tokio::process::Command {
    let mut hodei = command(built("hodei-k8s"), arguments);
    hodei.env("HODEI_K8S_CONFIG", world.folder.path().join("hodei.yaml"));
    hodei
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs ./x test"]
async fn a_hundred_megabytes_pass_both_ways_unchanged_with_secrets_and_the_exit_code() {
    let world = World::new().await;
    let provider = world.provider(json!({}), &[]).await;
    let id = provider.create_worker(&shell(IDLE)).await.unwrap().worker_id.to_string();
    let (sent, secret) = (noise(100_000_000), "it's \"$(é)\" \\n\n`x`\n");
    let mut exec = hodei(
        &world,
        &[
            "exec",
            "-v",
            &id,
            "-e",
            "KEY",
            "--",
            "sh",
            "-c",
            "cat; printf '<%s|%s>' \"$KEY\" \"$#\" >&2; exit 7",
            "",
            "",
        ],
    );
    let mut child = exec.env("KEY", secret).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let write = async {
        input.write_all(&sent).await.unwrap();
        drop(input);
    };
    let ((), output) = soon("the copy", async { tokio::join!(write, child.wait_with_output()) }).await;
    let output = output.unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(7), sent.len()), "{said}");
    assert!(output.stdout == sent && said.matches("it's").count() == 1, "{said}");
    assert_has(said, &[&format!("<{secret}|1>")]);

    let missing = run(&mut hodei(&world, &["exec", &id, "--", "/nothing"]), "").await;
    assert!(missing.code != Some(0) && format!("{missing:?}").contains("/nothing"), "{missing:?}");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_cut_connection_a_broken_input_and_a_time_limit_are_errors() {
    let world = World::new().await;
    // It carries the provider's connections until it is told to drop them.
    let kubeconfig = std::fs::read_to_string(&world.kubeconfig).unwrap();
    let server =
        serde_json::from_str::<Value>(&kubeconfig).unwrap()["clusters"][0]["cluster"]["server"].take();
    let (server, relay) = (
        server.as_str().unwrap().trim_start_matches("https://").to_owned(),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    std::fs::write(&world.kubeconfig, kubeconfig.replace(&server, &relay.local_addr().unwrap().to_string()))
        .unwrap();
    let cut = tokio::sync::broadcast::Sender::<()>::new(1);
    let told = cut.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            let (mut far, mut told) = (TcpStream::connect(&server).await.unwrap(), told.subscribe());
            tokio::spawn(async move {
                tokio::select! { _ = told.recv() => {}, _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {} }
            });
        }
    });
    let provider = world.provider(json!({}), &[]).await;
    let worker = ready(&provider, &shell(IDLE)).await;
    let failure = async |exec: Exec| {
        let output = provider.exec(&worker, exec).await.unwrap();
        soon("the error", output.try_for_each(async |_| Ok(()))).await.unwrap_err()
    };
    let broken = futures::stream::iter([Ok("half".into()), Err(std::io::Error::other("the disk failed"))]);
    assert_has(failure(Exec::new(["cat"]).stdin(broken)).await, &["its input broke off"]);
    let mut slow = Exec::new(["sleep", "999"]);
    slow.timeout = Duration::from_secs(10);
    assert!(matches!(failure(slow).await, ProviderError::TimedOut(_)));

    let mut output = provider.exec(&worker, Exec::new(["sh", "-c", "echo begun; sleep 999"])).await.unwrap();
    assert_eq!(output.try_next().await.unwrap(), Some(ExecOutput::Stdout("begun\n".into())));
    cut.send(()).unwrap();
    let error = soon("the cut", output.try_next()).await.unwrap_err();
    assert!(
        matches!(&error, ProviderError::Cluster(it) if it.kind() == ClusterErrorKind::Interrupted)
            && !error.is_retryable()
    );
    assert!(output.next().await.is_none());
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn run_claims_from_a_pool_with_no_agent_and_releases_on_ctrl_c_too() {
    let world = World::new().await;
    let template = json!({"pod": {"spec": {"containers": [{"name": "worker", "workingDir": "/tmp"}]}}});
    let config =
        world.config(json!({}), &[pool(json!({"warm": 1, "warmWhen": "Ready", "template": template}))]);
    let provider = KubernetesProvider::start(config).await.unwrap();
    await_warm(&provider, 1).await;
    let idle = provider.handle(provider.list(&Default::default()).await[0].id);
    assert_has(provider.exec(&idle, Exec::new(["true"])).await.err().unwrap(), &["isn't claimed"]);

    let ran = run(
        &mut hodei(&world, &["run", "--pool", "default/builders", "--", "sh", "-c", "cat; pwd; exit 3"]),
        "in ",
    )
    .await;
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(3), "in /tmp\n", ""));
    let mut child = hodei(&world, &["run", "--pool", "builders", "--", "sh", "-c", "echo begun; sleep 999"])
        .spawn()
        .unwrap();
    let (_input, mut lines) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()).lines());
    assert_eq!(soon("its output", lines.next_line()).await.unwrap().unwrap(), "begun");
    kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert_eq!(soon("its end", child.wait()).await.unwrap().code(), Some(130));
    until("both claims to end", async || provider.pools().claims(&builders()).is_empty()).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_service_runs_a_command_only_for_who_has_that_right() {
    let world = World::new().await;
    world.write_config(json!({"controlNamespace": world.namespace}), &[pool(json!({"warmWhen": "Ready"}))]);
    let served = world.serve_with_authentication(&[]).await;
    let caller = served.caller((&world.namespace, "caller"), "default", USUAL_RIGHTS).await;
    let runner = served.caller((&world.namespace, "runner"), "default", &["exec"]).await;
    assert_eq!(
        caller.refusal("POST default/pools/builders/claims", json!({"env": {"A": "b"}})).await,
        "400 InvalidRequest"
    );
    let claim = caller.ok("POST default/pools/builders/claims", Value::Null).await;
    let route = format!("POST default/workers/{}/exec", claim["worker"]["workerId"].as_str().unwrap());
    assert_eq!(caller.refusal(&route, json!({"command": ["true"]})).await, "403 Forbidden");
    assert_eq!(runner.refusal(&route, json!({"command": []})).await, "422 InvalidRequest");
    assert_eq!(runner.ok(&route, json!({"command": ["cat"]})).await, json!({"exitCode": 0}));

    let (head, sent) = (
        json!({"command": ["sh", "-c", "cat; printf $KEY; exit 2"], "env": {"KEY": "hunter2"}}),
        [b"\n", &noise(3_000_000)[..]].concat(),
    );
    let body = [format!("{head:#}\n").as_bytes(), &sent].concat();
    let reply = soon("the reply", runner.request(&route, &Value::Null).body(body).send())
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    let mut lines: Vec<Value> = reply.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.pop(), Some(json!({"exitCode": 2})));
    let got: Vec<_> = lines
        .iter()
        .flat_map(|line| BASE64_STANDARD.decode(line["stdout"].as_str().unwrap()).unwrap())
        .collect();
    assert!(got == [&sent[..], b"hunter2"].concat() && !served.log().contains("hunter2"));
}
