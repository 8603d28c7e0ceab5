//! Recording real calls, and replaying them with no cluster.

use hodei_k8s::WorkerProvider;
use hodei_test_rig::script;
use tempfile::TempDir;

use super::*;

fn mirror(mirrors: Value) -> Value {
    with(stock("registry-mirror", "default", json!({"mirrors": mirrors})), json!({"record": true}))
}

/// Replays `recording` where there is no cluster and no store of the provider's.
async fn replay(candidate: Value, recording: &str) -> Ran {
    let folder = TempDir::new().unwrap();
    let id = format!("default/{}", candidate["metadata"]["name"].as_str().unwrap());
    let config = write_config(folder.path(), json!({"kubeconfigPath": "absent"}), &[candidate]);
    run(command(built("hodei-k8s"), &["plugin", "replay", &id, "-f", "-", "-c"]).arg(config), recording).await
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_replay_sums_up_the_differences_and_fails_on_any() {
    let world = World::simulated(1).await;
    let current = mirror(json!({"docker.io": "a.example", "ghcr.io": "a.example/gh"}));
    let provider = world.provider(json!({"tokenDelivery": "env"}), std::slice::from_ref(&current)).await;
    for image in ["busybox", "busybox", "alpine", "ghcr.io/acme/app", "quay.io/acme/app"] {
        provider
            .create_worker(&request(
                json!({"image": image, "token": "s3cr3t", "secretEnv": {"DB": "s3cr3t"}}),
            ))
            .await
            .unwrap();
    }
    provider.render(&request(json!({}))).await.unwrap();
    provider.shutdown().await;
    let recording = run(&mut world.hodei(&["plugin", "recording", "default/registry-mirror"]), "").await.ok();
    assert!(!recording.contains("s3cr3t"));

    assert_eq!(
        run(&mut world.hodei(&["plugin", "replay", "default/registry-mirror"]), "").await.ok(),
        "No difference in 5 calls\n"
    );
    let changed =
        replay(mirror(json!({"docker.io": "b.example", "ghcr.io": "a.example/gh"})), &recording).await;
    let summary = r#"3 of 5 pods: spec.containers[worker].image changes ("a.example/library/busybox" → "b.example/library/busybox")"#;
    assert_eq!((changed.code, changed.stdout.trim_end()), (Some(1), summary));

    let other_hook = with(current.clone(), json!({"source": "stock:spot-fallback"}));
    assert_has(
        replay(with(other_hook, json!({"settings": null})), &recording).await.stdout,
        &["`place` wasn't tried"],
    );
    let cut = format!("{}\r\n{}", &recording[..100], recording.replace('\n', "\r\n"));
    assert_eq!(replay(current.clone(), &cut).await.ok(), "No difference in 5 calls\n1 calls were left out\n");
    for (recording, error) in [("", "has no call"), ("kind: Pod", "line 1 of the recording isn't a call")] {
        assert_has(replay(current.clone(), recording).await.stderr, &[error]);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn cluster_answers_and_statuses_are_replayed_and_a_recording_is_bounded() {
    let world = World::simulated(1).await;
    let version = |steps: Value| {
        let settings = json!({"cluster": ["workers", "nodes", "events"], "mapState": steps});
        probe("probe", json!({"tenant": "default", "settings": settings, "record": true}))
    };
    let current = version(json!([{"ask": "workers"}]));
    let provider = world
        .provider(json!({"recordingSize": "64Ki", "tokenDelivery": "env"}), std::slice::from_ref(&current))
        .await;
    for _ in 0..12 {
        outcome(&provider, &request(json!({"token": "s3cr3t", "annotations": {(script::EXIT_CODE): "3"}})))
            .await;
    }
    let recording =
        String::from_utf8(provider.plugins().recording(&"default/probe".parse().unwrap()).await.unwrap())
            .unwrap();
    assert!(
        (24_000..=65_536).contains(&recording.len()) && !recording.contains("s3cr3t"),
        "{}",
        recording.len()
    );

    assert_has(replay(current, &recording).await.ok(), &["No difference"]);
    for (steps, difference) in [
        (
            json!([{"ask": "workers"}, {"when": "Terminated"}, {"reason": "Flake"}]),
            r#"statuses: reason changes ("Failed" → "Flake")"#,
        ),
        (
            json!([{"ask": "events"}]),
            r#"statuses: it asks the cluster something that wasn't recorded ("events")"#,
        ),
    ] {
        assert_has(replay(version(steps), &recording).await.stdout, &[difference]);
    }
}
