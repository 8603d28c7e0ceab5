//! What the tests share.

mod callers;
mod command;
mod documents;
mod log;
mod policies;
mod pools;
mod process;
mod served;
mod webhook;
mod world;

use std::{path::PathBuf, time::Duration};

pub use callers::*;
pub use command::*;
pub use documents::*;
use hodei_k8s::{Plugins, RolloutPhase};
pub use log::Log;
pub use pools::*;
#[allow(unused_imports, reason = "the benchmarks and the soak use it")]
pub use process::Process;
pub use served::*;
pub use webhook::*;
pub use world::*;

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(150);

/// A path in the checkout.
pub fn source(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Something that `./x test` has built.
pub fn built(path: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(path)
}

pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for: {what}"))
}

/// Asks until `holds` does.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    soon(what, async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
}

/// How far the first plugin's rollout has come, if it has one.
pub fn phase(plugins: &Plugins) -> Option<RolloutPhase> {
    Some(plugins.statuses().remove(0).rollout?.phase)
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in: {text}");
    }
}
