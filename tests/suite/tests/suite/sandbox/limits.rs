//! Guests that try to use up the host.

use futures::{FutureExt, future::join_all};
use hodei_k8s::{ProviderError, Renderer};
use serde_json::{Value, json};

use crate::support::*;

/// Tenants `bad` and `good` share the provider-wide plugin `probe`.
async fn shared_probe(sandbox: Value) -> Renderer {
    let plugin = probe(
        "probe",
        json!({"settings": {"write": ["metadata.annotations", "spec"], "cluster": ["workers"]}}),
    );
    renderer(json!({"sandbox": sandbox}), &[tenant("bad", json!({})), tenant("good", json!({})), plugin])
        .await
}

fn bad(steps: Value) -> hodei_k8s::WorkerSpec {
    probing("bad", "customize", steps)
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn each_abuse_fails_its_own_call_by_name() {
    let renderer = shared_probe(json!({})).await;
    for (abuse, message) in [
        (json!("memory"), "`sandbox.memory` (67108864)"),
        (json!("stack"), "`sandbox.stack`"),
        (json!({"huge": 300_000}), "`sandbox.valueSize`"),
        (json!({"deep": 40}), "`sandbox.depth`"),
        (json!({"deep": 500}), "`sandbox.depth`"),
        (json!({"many": [5000, 1]}), "`sandbox.edits`"),
        (json!({"many": [10, 200_000]}), "`sandbox.podSize`"),
        (json!({"panic": "oh\u{1b}[2J\nno"}), "abuse.rs:"),
        (json!({"panic": "oh\u{1b}[2J\nno"}), "oh[2J no"),
    ] {
        let error = renderer.render(&bad(json!([{"abuse": abuse}]))).await.unwrap_err();
        assert!(matches!(error, ProviderError::PluginFailed { .. }) && !error.is_retryable(), "{error:?}");
        assert_has(error, &["plugin probe failed", message]);
        renderer.render(&bad(json!([]))).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn an_endless_loop_is_stopped_in_a_hook_and_at_load() {
    let renderer = shared_probe(json!({"time": "2s"})).await;
    let error = renderer.render(&bad(json!([{"abuse": "loop"}]))).await.unwrap_err();
    assert_eq!(error.to_string(), "plugin probe failed: it ran for longer than `sandbox.time` (2s)");
    renderer.render(&bad(json!([]))).await.unwrap();

    let looping = probe("slow", json!({"settings": {"configure": ["loop"]}}));
    let error = load_error(configuration(json!({"sandbox": {"time": "100ms"}}), &[looping])).await;
    assert_has(error, &["hodei.yaml:", "plugin slow", "`sandbox.time`"]);
}

/// The runtime has one thread, so a loop on it would stall everything.
#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_flood_of_loops_stalls_neither_the_runtime_nor_another_tenant() {
    let renderer = shared_probe(json!({"time": "1h", "queuedCalls": 100})).await;
    let looping = bad(json!([{"abuse": "loop"}]));
    let mut flood = Box::pin(join_all((0..108).map(|_| renderer.render(&looping))));
    assert!(flood.as_mut().now_or_never().is_none());
    let good = probing("good", "customize", json!([]));
    tokio::select! {
        _ = &mut flood => panic!("the loops ended"),
        () = async { for _ in 0..20 { renderer.render(&good).await.unwrap(); } } => {}
    }
    let refused = renderer.render(&looping).await.unwrap_err();
    assert!(refused.is_retryable());
    assert_has(refused, &["tenant bad", "`sandbox.queuedCalls`"]);

    drop(flood);
    soon("abandoned calls to stop", renderer.render(&bad(json!([])))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_preview_never_cuts_a_plugin_off() {
    let failing = probe("probe", json!({"settings": {"customize": [{"fail": "broken"}]}}));
    let renderer = renderer(json!({"sandbox": {"cutOffAfter": 2, "cutOffFor": "1h"}}), &[failing]).await;
    for _ in 0..4 {
        assert_eq!(
            renderer.render(&request(json!({}))).await.unwrap_err().to_string(),
            "plugin probe failed: broken"
        );
    }
    assert!(renderer.plugins().statuses()[0].cut_off.is_empty());
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn logs_are_attributed_capped_and_harmless() {
    let renderer = shared_probe(json!({})).await;
    let log = Log::capture();
    let steps =
        json!([{"log": format!("a\u{1b}[31m\nFAKE {}", "x".repeat(5000))}, {"abuse": {"flood": 10_000}}]);
    renderer.render(&bad(steps)).await.unwrap();
    let text = log.text();
    let lines: Vec<_> = text.lines().filter(|line| line.contains("hodei_k8s::plugin:")).collect();
    assert_eq!(lines.len(), 51);
    assert!(
        lines
            .iter()
            .all(|line| line.contains("plugin=probe") && line.contains("tenant=bad") && line.len() < 1400)
    );
    assert_has(lines[0], &["a[31m FAKE x"]);
    assert_has(lines[50], &["`sandbox.logLines`"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn nothing_is_carried_from_one_call_to_the_next() {
    let renderer = shared_probe(json!({})).await;
    for _ in 0..3 {
        assert_eq!(
            findings(renderer.render(&bad(json!([{"ask": "count"}, {"ask": "count"}]))).await),
            json!([1, 2])
        );
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn no_input_holds_a_secret() {
    let renderer = shared_probe(json!({})).await;
    let mut spec = bad(json!(["nekot", "drowssap", "elbisiv"].map(|text| json!({"ask": {"search": text}}))));
    spec.env.extend([("HODEI_OTP_TOKEN".into(), "token".into()), ("PLAIN".into(), "visible".into())]);
    spec.secret_env.insert("DB".into(), "password".into());
    assert_eq!(findings(renderer.render(&spec).await), json!([false, false, true]));
}
