//! Which plugins run for a worker, in which order, and what a failure or a refusal does.

use std::time::Duration;

use hodei_k8s::ProviderError;
use serde_json::{Value, json};

use crate::support::*;

/// A plugin that adds its name to the annotation `trace`.
fn tracer(name: &str, spec: Value) -> Value {
    let settings = json!({"write": ["metadata.annotations[trace]"], "customize": [{"trace": name}]});
    probe(name, merged(json!({"settings": settings}), spec))
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn plugins_run_from_the_top_down_then_enforcing_ones_back_up_and_never_for_a_stranger() {
    let documents = [
        tenant("acme", json!({})),
        tenant("ml", json!({"parent": "acme"})),
        tenant("other", json!({})),
        tracer("g", json!({"enforce": true, "order": -9})),
        tracer("f", json!({"tenant": "acme", "enforce": true})),
        tracer("e", json!({"tenant": "ml", "enforce": true, "order": 9})),
        tracer("d", json!({"tenant": "ml", "order": -1})),
        tracer("c", json!({"tenant": "ml"})),
        tracer("b", json!({"tenant": "acme"})),
        tracer("a", json!({"order": 9})),
        tracer("x", json!({"tenant": "other"})),
    ];
    let renderer = renderer(json!({}), &documents).await;
    for (tenant, trace) in [("ml", "abdcefg"), ("acme", "abfg"), ("other", "axg"), ("default", "ag")] {
        let pod = renderer.render(&request(json!({"tenant": tenant}))).await.unwrap().pod;
        assert_eq!(pod["metadata"]["annotations"]["trace"], trace);
        let recorded = pod["metadata"]["annotations"]["hodei.io/plugins"].as_str().unwrap();
        assert_eq!(recorded.split(',').count(), trace.len());
    }
    assert_has(
        renderer.render(&request(json!({"tenant": "acne"}))).await.unwrap_err(),
        &["did you mean `acme`?"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_skipped_plugin_leaves_no_edit_whichever_hook_fails() {
    let failing = |settings| json!({"onFailure": "skip", "settings": settings});
    let documents = [
        tracer("a", json!({})),
        tracer("b", failing(json!({"customize": [{"trace": "b"}, {"abuse": {"panic": "late"}}]}))),
        tracer("c", failing(json!({"place": [{"fail": "later"}]}))),
        tracer("d", json!({})),
    ];
    let rendered = renderer(json!({}), &documents).await.render(&request(json!({}))).await.unwrap();
    assert_eq!(rendered.pod["metadata"]["annotations"]["trace"], "ad");
    assert_eq!(rendered.skipped.iter().map(|one| one.plugin.to_string()).collect::<Vec<_>>(), ["b", "c"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_refusal_is_never_skipped() {
    let renderer = renderer(json!({}), &[probe("probe", json!({"onFailure": "skip"}))]).await;
    let rejected =
        renderer.render(&probing("default", "customize", json!([{"reject": "no"}]))).await.unwrap_err();
    assert_eq!(
        (rejected.to_string().as_str(), rejected.is_retryable()),
        ("plugin probe refused the worker: no", false)
    );
    let deferred = renderer.render(&probing("default", "place", json!([{"defer": 30}]))).await.unwrap_err();
    assert!(deferred.is_retryable());
    assert!(
        matches!(deferred, ProviderError::Deferred { retry_after, .. } if retry_after == Duration::from_secs(30))
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn plugins_see_the_attempt_and_how_the_last_one_ended() {
    let documents =
        [tenant("acme", json!({})), tenant("ml", json!({"parent": "acme"})), probe("probe", json!({}))];
    let first = probing("ml", "customize", json!([{"ask": "context"}]));
    let second = first.retry(&hodei_k8s::Outcome::new(hodei_k8s::Reason::Disrupted, ""));
    let found = findings(renderer(json!({}), &documents).await.render(&second).await);
    assert_eq!(found, json!([[["acme", "ml"], 2, "Disrupted"]]));
}
