//! Files as people write them, and what they are told.

mod forms;
mod messages;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn init_writes_a_valid_start_whose_examples_work_and_overwrites_nothing() {
    let folder = TempDir::new().unwrap();
    let hodei = async |line: &str| hodei_in(folder.path(), &line.split(' ').collect::<Vec<_>>()).await;
    hodei("init").await.ok();
    assert_has(hodei("init").await.stderr, &["hodei.yaml exists"]);
    hodei("check -c hodei.yaml").await.ok();
    let text = fs::read_to_string(folder.path().join("hodei.yaml")).unwrap();
    let (start, examples) = text.split_once("to use it.").unwrap();
    fs::write(folder.path().join("all.yaml"), start.to_owned() + &examples.replace("\n#", "\n")).unwrap();
    assert_has(hodei("check -c all.yaml").await.ok(), &["default/team-label"]);

    let (config, worker) = (hodei("schema").await.json(), hodei("schema worker").await.json());
    assert_eq!(config["allOf"][3]["then"]["properties"]["spec"]["required"], json!(["template"]));
    assert_eq!(
        (&worker["required"], &worker["properties"]["id"]["default"]),
        (&json!(["image"]), &Value::Null)
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_slow_step_shows_only_on_a_terminal() {
    let folder = TempDir::new().unwrap();
    write_config(folder.path(), json!({"storeDir": "store"}), &[stock("harden", "default", json!({}))]);
    let line = format!("{} check -c hodei.yaml", built("hodei-k8s").display());
    let mut terminal = command(
        "python3",
        &[
            "-c",
            "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])",
            &format!("stty cols 80 rows 24; {line}"),
        ],
    );
    assert_has(
        run(terminal.current_dir(&folder).env("TERM", "xterm"), "").await.ok(),
        &["Compiling stock:harden"],
    );
    fs::remove_dir_all(folder.path().join("store")).unwrap();
    assert_eq!(hodei_in(folder.path(), &["check", "-c", "hodei.yaml"]).await.stderr, "");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn check_fails_for_a_patch_that_would_refuse_every_worker() {
    let folder = TempDir::new().unwrap();
    let volume = json!({"name": "a", "downwardAPI": {"defaultMode": "rw"}});
    write_config(
        folder.path(),
        json!({}),
        &[stock("patch", "default", json!({"pod": {"spec": {"volumes": [volume]}}}))],
    );
    let checked = hodei_in(folder.path(), &["check", "-c", "hodei.yaml"]).await;
    assert_eq!(checked.code, Some(1));
    assert_has(
        checked.stderr,
        &["plugin default/patch: no worker of tenant default can be made: spec.volumes[a]", "a whole number"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_mistake_in_a_tenant_is_not_also_blamed_on_its_plugin() {
    let folder = TempDir::new().unwrap();
    let volume = json!({"name": "a", "secret": {"secretName": "ca"}});
    let acme =
        tenant("acme", json!({"namespace": "acme", "parent": "nobody", "limits": {"secrets": ["ca"]}}));
    let patch = stock("patch", "acme", json!({"pod": {"spec": {"volumes": [volume]}}}));
    write_config(folder.path(), json!({}), &[acme, patch]);
    let checked = hodei_in(folder.path(), &["check", "-c", "hodei.yaml"]).await;
    assert_eq!(checked.stderr.lines().count(), 1, "{}", checked.stderr);
    assert_has(checked.stderr, &["there is no tenant `nobody`"]);
}
