//! Which cluster is chosen, credential helpers, and a store on a pod's volume.

use std::{fs, os::unix::fs::PermissionsExt};

use hodei_k8s::{KubernetesProvider, WorkerProvider};
use serde_json::{Value, json};

use crate::support::*;

/// Has the world's kubeconfig get its token from this script, which is given the world's folder.
fn use_helper(world: &World, script: &str) {
    let mut config: Value = serde_json::from_slice(&fs::read(&world.kubeconfig).unwrap()).unwrap();
    let arguments = json!(["-c", script, world.folder.path()]);
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": arguments, "interactiveMode": "Never"});
    config["users"][0]["user"] = json!({"exec": exec});
    fs::write(&world.kubeconfig, config.to_string()).unwrap();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_helpers_token_is_renewed_when_it_is_refused() {
    let world = World::simulated(1).await;
    let config: Value = serde_json::from_slice(&fs::read(&world.kubeconfig).unwrap()).unwrap();
    let answer = |token: &Value| json!({"kind": "ExecCredential", "status": {"token": token}}).to_string();
    fs::write(world.folder.path().join("answer"), answer(&json!("revoked"))).unwrap();
    fs::write(world.folder.path().join("next"), answer(&config["users"][0]["user"]["token"])).unwrap();
    use_helper(&world, "cd $0; cat answer; cp next answer; echo >>runs");
    world.provider(json!({}), &[]).await.create_worker(&request(json!({}))).await.unwrap();
    assert_eq!(fs::read_to_string(world.folder.path().join("runs")).unwrap().lines().count(), 2);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_helper_that_hangs_or_fails_is_an_error_that_quotes_nothing() {
    let world = World::new().await;
    for (script, timeout, said) in [
        ("exec sleep 600", "1s", "didn't answer within 1s"),
        ("echo s3cret; exit 1", "1m", "gave no credentials"),
    ] {
        use_helper(&world, script);
        let start = KubernetesProvider::start(world.config(json!({"api": {"timeout": timeout}}), &[]));
        let error = soon("the error", start).await.err().unwrap().to_string();
        assert!(error.contains(said) && !error.contains("s3cret"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_kubeconfig_variable_may_list_files_that_are_missing() {
    let world = World::new().await;
    world.write_config(json!({"kubeconfigPath": null}), &[]);
    let files = format!("{}:{}", world.folder.path().join("absent").display(), world.kubeconfig.display());
    run(world.hodei(&["list"]).env("KUBECONFIG", files), "").await.ok();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_store_that_an_fs_group_has_opened_up_is_closed_again_and_used() {
    let folder = tempfile::TempDir::new().unwrap();
    let store = folder.path().join("store");
    let load = async || renderer(json!({"storeDir": store}), &[stock("harden", "default", json!({}))]).await;
    load().await;
    fs::write(store.join("compiled/planted"), "").unwrap();
    for shelf in fs::read_dir(&store).unwrap() {
        fs::set_permissions(shelf.unwrap().path(), fs::Permissions::from_mode(0o2770)).unwrap();
    }
    load().await;
    assert_eq!(fs::metadata(store.join("blobs")).unwrap().permissions().mode() & 0o777, 0o700);
    let compiled: Vec<_> =
        fs::read_dir(store.join("compiled")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(compiled.len() == 1 && compiled[0] != "planted", "{compiled:?}");
}
