//! Runs programs.

use std::{ffi::OsStr, path::Path, process::Stdio};

use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{built, soon};

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

pub fn command(program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

pub async fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = command.spawn().unwrap();
    // It may exit without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    soon("a command", child.wait_with_output()).await.unwrap().into()
}

/// kubectl, as the test cluster's admin.
pub async fn kubectl(arguments: &[&str], input: &str) -> String {
    run(command("kubectl", &["--kubeconfig", &variable("KUBECONFIG")]).args(arguments), input).await.ok()
}

pub async fn cluster_ctl(arguments: &[&str]) {
    run(&mut command(variable("CLUSTER_CTL"), arguments), "").await.ok();
}

pub fn variable(name: &str) -> String {
    std::env::var(format!("HODEI_TEST_{name}")).expect("run this through ./x test")
}

/// The command in a folder, with the tests' own store.
pub async fn hodei_in(folder: &Path, arguments: &[&str]) -> Ran {
    run(
        command(built("hodei-k8s"), arguments)
            .current_dir(folder)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")),
        "",
    )
    .await
}
