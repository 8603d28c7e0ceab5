//! What has to hold across several processes, and across restarts.

mod cancels;
mod endings;
mod histories;
mod leftovers;
mod sharing;

use hodei_k8s::{KubernetesProvider, WorkerProvider, WorkerSpec};
use hodei_test_rig::{Fault, FaultProxy, Rule, script};
use serde_json::{Value, json};

use crate::support::*;

const NONE: Value = Value::Null;
const OPEN: &[&str] = &["--no-authentication"];

fn job(exit_code: &str) -> WorkerSpec {
    request(json!({"token": "t", "labels": {"job": "a"}, "annotations": {(script::EXIT_CODE): exit_code}}))
}

fn count(proxy: &FaultProxy, method: &str, plural: &str) -> usize {
    let requests = proxy.requests();
    requests.iter().filter(|it| it.method == method && it.path.contains(plural) && !it.is_watch()).count()
}

/// Its watches go on, as far as it can tell, and bring nothing.
fn deafen(proxy: &FaultProxy) {
    proxy.add_rule(Rule::always(Fault::BlackHole).path("watch=true"));
}

async fn reason(provider: &KubernetesProvider, spec: &WorkerSpec) -> String {
    ending(provider, &provider.handle(spec.id)).await.reason.to_string()
}
