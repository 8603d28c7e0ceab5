//! The API server's refusals are told apart, and only those that pass with time are tried again.

use hodei_k8s::{ClusterErrorKind as Kind, KubernetesProvider, ProviderError, WorkerProvider};
use hodei_test_rig::{Fault, Rule};
use serde_json::{Value, json};

use crate::support::*;

fn impatient(more: Value) -> Value {
    merged(json!({"api": {"retryFor": "1s"}}), more)
}

/// Creates until the refusal is of this kind, since admission reads caches that lag.
async fn refusal(provider: &KubernetesProvider, fields: Value, kind: Kind) -> ProviderError {
    let mut found = None;
    until(&format!("a refusal for {kind:?}"), async || {
        found = provider.create_worker(&request(fields.clone())).await.err();
        matches!(&found, Some(ProviderError::Cluster(error)) if error.kind() == kind)
    })
    .await;
    found.unwrap()
}

fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "test"}, "spec": spec})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn limit_ranges_pod_security_and_misspelt_fields_are_final() {
    let world = World::simulated(1).await;
    let misspelt =
        stock("patch", "typo", json!({"pod": {"spec": {"dnsConfig": {"nameserver": ["1.1.1.1"]}}}}));
    let provider = world.provider(impatient(json!({})), &[tenant("typo", json!({})), misspelt]).await;
    assert_has(refusal(&provider, json!({"tenant": "typo"}), Kind::Invalid).await, &["nameserver"]);

    world
        .apply(&[object("LimitRange", json!({"limits": [{"type": "Container", "max": {"cpu": "1"}}]}))])
        .await;
    assert!(!refusal(&provider, json!({"resources": {"cpu": 2}}), Kind::LimitRange).await.is_retryable());

    kubectl(&["label", "namespace", &world.namespace, "pod-security.kubernetes.io/enforce=restricted"], "")
        .await;
    let error = refusal(&provider, json!({}), Kind::PodSecurity).await;
    assert!(!error.is_retryable());
    assert_has(error, &["`limits.podSecurity`"]);
    let restricted = [tenant("default", json!({"limits": {"podSecurity": "restricted"}}))];
    world.provider(json!({}), &restricted).await.create_worker(&request(json!({}))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_full_quota_and_a_missing_service_account_are_waited_out() {
    let world = World::simulated(1).await;
    let account = json!({"serviceAccount": "late"});
    let hasty = world.provider(impatient(account.clone()), &[]).await;
    let (proxy, through) = world.proxy().await;
    let patient =
        world.provider(merged(merged(through, account), json!({"api": {"retryFor": "2m"}})), &[]).await;
    let tries = || proxy.requests().iter().filter(|request| request.method == "POST").count();
    let waited_out = async |fix: Value| {
        let (spec, before) = (request(json!({})), tries());
        let mending = async {
            until("a second try", async || tries() > before + 1).await;
            world.apply(&[fix]).await;
        };
        tokio::join!(patient.create_worker(&spec), mending).0.unwrap();
    };

    assert!(refusal(&hasty, json!({}), Kind::ServiceAccount).await.is_retryable());
    waited_out(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "late"}})).await;

    world.apply(&[object("ResourceQuota", json!({"hard": {"pods": "1"}}))]).await;
    assert!(refusal(&hasty, json!({}), Kind::Quota).await.is_retryable());
    waited_out(object("ResourceQuota", json!({"hard": {"pods": "100"}}))).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_missing_right_or_namespace_is_named() {
    let world = World::simulated(1).await;
    let elsewhere = [tenant("far", json!({"namespace": "kube-public"}))];
    let provider = world.provider(impatient(json!({})), &elsewhere).await;
    let error = refusal(&provider, json!({"tenant": "far"}), Kind::Rbac).await;
    assert_has(error, &["lacks the right to create pods in namespace kube-public"]);

    // Only someone with rights everywhere is told that a namespace is missing.
    let config = world.config(json!({"namespace": "absent"}), &[]);
    let admin = KubernetesProvider::with_client(config, world.admin.clone()).await.unwrap();
    assert_has(refusal(&admin, json!({}), Kind::Namespace).await, &["create the namespace"]);

    world.use_minimal_role().await;
    let provider = world.provider(json!({}), &[]).await;
    let spec = request(json!({"token": "t"}));
    assert_has(provider.create_worker(&spec).await.unwrap_err(), &["lacks the right to create secrets"]);
    world.await_no_pod(spec.id).await;
}

/// The webhook's words are the proxy's here.
#[tokio::test]
#[ignore = "needs ./x test"]
async fn no_log_or_error_repeats_a_token_even_if_a_webhook_does() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let log = Log::capture();
    let provider = world.provider(merged(through, json!({"tokenDelivery": "env"})), &[]).await;
    let spec = || request(json!({"env": {"HODEI_OTP_TOKEN": "s3cr3t-t0ken"}}));
    let worker = ready(&provider, &spec()).await;

    let denial = r#"admission webhook "policy.example" denied the request: s3cr3t-t0ken looks like a secret"#;
    proxy.add_rule(Rule::once(Fault::refuse(400, "BadRequest", denial)).method("POST").path("/pods"));
    let error = provider.create_worker(&spec()).await.unwrap_err();
    assert!(matches!(&error, ProviderError::Cluster(error) if error.kind() == Kind::Webhook));
    let said = format!("{error:?} {:?} {:?} {}", spec(), provider.worker(&worker).await, provider.metrics());
    assert_has(&said, &["[redacted] looks like a secret"]);
    assert!(!said.contains("s3cr3t") && !log.text().contains("s3cr3t"), "{said}");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn no_call_hangs_on_a_server_that_never_answers() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let provider =
        world.provider(merged(through, json!({"api": {"timeout": "2s", "retryFor": "1s"}})), &[]).await;
    let worker = ready(&provider, &request(json!({}))).await;
    proxy.add_rule(Rule::always(Fault::BlackHole));
    let (spec, unknown) = (request(json!({})), provider.handle(hodei_k8s::WorkerId::random()));
    let calls = async {
        tokio::join!(
            provider.create_worker(&spec),
            provider.get_worker_status(&unknown),
            provider.get_worker_logs(&worker, None),
            provider.destroy_worker(&worker),
        )
    };
    let (created, status, logs, destroyed) = soon("the calls", calls).await;
    for error in [created.unwrap_err(), status.unwrap_err(), logs.unwrap_err(), destroyed.unwrap_err()] {
        assert!(error.is_retryable());
        assert_has(error, &["no answer within 2s"]);
    }
    soon("the shutdown", provider.shutdown()).await;
}
