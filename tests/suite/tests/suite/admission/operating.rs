//! Running the webhook: its port, its secret, its time limit, and `doctor`.

use std::time::Duration;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_bad_review_is_refused_and_the_secret_is_replaced_in_steps() {
    let world = World::new().await;
    world.write_config(json!({"admission": {}}), &[]);
    let served = world.serve_webhook(&[]).await;
    let post = async |url: &str, body: String| {
        let reply = served.api.client.post(url).body(body).send().await.unwrap();
        format!("{} {}", reply.status().as_u16(), reply.text().await.unwrap())
    };
    let (old, with) = (world.enforcing_url(&served, "secret").await, |fields| {
        review(&world.namespace, &plain_pod("a", fields)).to_string()
    });
    for (body, answer) in [
        (with(json!({})), r#""allowed":true"#),
        ("{\"s3cr3t".into(), "the review isn't JSON"),
        ("[".repeat(100_000), "nests too deeply"),
        ("{}".into(), "send an AdmissionReview"),
        (with(json!({"kind": "Secret"})), "only a Pod is reviewed"),
        (with(json!({"spec": {"containers": "base"}})), "spec.containers: give a list"),
        (with(json!({"metadata": {"labels": ["a"]}})), "metadata.labels: give an object"),
        (with(json!({"spec": {"hostname": "a".repeat(2 << 20)}})), "`sandbox.podSize`"),
        (" ".repeat((7 << 20) + 1), "over 7 MiB"),
        (
            review("elsewhere", &plain_pod("a", json!({}))).to_string(),
            "in namespace elsewhere belongs to no tenant",
        ),
    ] {
        assert_has(post(&old, body).await, &[answer]);
    }

    let file = |name: &str| world.folder.path().join(name);
    std::fs::write(file("next"), "\u{feff}second secret \r\n").unwrap();
    let new = world.enforcing_url(&served, "next").await;
    let accepts = async |url: &str| post(url, with(json!({}))).await.starts_with("200");
    assert!(!accepts(&new).await);
    std::fs::write(file("secret"), "first secret\nsecond secret").unwrap();
    until("the new secret", async || accepts(&new).await).await;
    assert!(accepts(&old).await);
    std::fs::rename(file("next"), file("secret")).unwrap();
    until("the old secret to end", async || !accepts(&old).await).await;
    assert!(accepts(&new).await && !served.log().contains(new.split('/').nth(3).unwrap()));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_client_certificate_can_be_required() {
    let world = World::new().await;
    world.write_config(json!({"admission": {}}), &[]);
    world.make_certificate("client").await;
    let served = world.serve_webhook(&["--admission-client-ca=client.crt"]).await;
    let read = |name: &str| std::fs::read(world.folder.path().join(name)).unwrap();
    let identity = reqwest::Identity::from_pem(&[read("client.crt"), read("client.key")].concat()).unwrap();
    let known = http_client()
        .tls_certs_only([reqwest::Certificate::from_pem(&read("tls.crt")).unwrap()])
        .identity(identity);
    let (url, body) =
        (world.enforcing_url(&served, "secret").await, review(&world.namespace, &plain_pod("a", json!({}))));
    assert!(served.api.client.post(&url).json(&body).send().await.is_err());
    assert_eq!(known.build().unwrap().post(&url).json(&body).send().await.unwrap().status(), 200);
    served.api.ok("GET /healthz", NONE).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_that_hangs_is_answered_for_and_holds_up_no_other_tenant() {
    let world = World::new().await;
    let hang = probe("hang", json!({"tenant": "slow", "settings": {"customize": [{"abuse": "loop"}]}}));
    let provider = world
        .provider(json!({"admission": {}, "sandbox": {"time": "1h"}}), &[tenant("slow", json!({})), hang])
        .await;
    let admit = async |tenant: &str, mode, within| {
        let pod = plain_pod("a", json!({"metadata": {"labels": {"hodei.io/tenant": tenant}}}));
        provider.admit(review(&world.namespace, &pod), mode, within).await.unwrap()["response"].take()
    };
    let refused = admit("slow", AdmissionMode::Enforce, Duration::from_millis(200)).await;
    assert_has(refused, &[r#""allowed":false"#, "didn't finish within 200ms", "429"]);
    assert_has(
        admit("slow", AdmissionMode::Audit, Duration::from_millis(200)).await,
        &[r#""allowed":true"#, "would be refused"],
    );
    let hanging = futures::future::join_all((0..32).map(|_| admit("slow", AdmissionMode::Enforce, PATIENCE)));
    tokio::select! {
        biased;
        _ = hanging => panic!("the other tenant had to wait"),
        answer = admit("default", AdmissionMode::Enforce, PATIENCE) => assert_eq!(answer["allowed"], true),
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn doctor_names_what_is_wrong_on_the_way_to_the_webhook() {
    let world = World::new().await;
    world.write_config(json!({"admission": {}}), &[]);
    let served = world.serve_webhook(&[]).await;
    let await_report = async |words: &str| {
        let mut report = String::new();
        until(words, async || {
            report = run(&mut world.hodei(&["doctor"]), "").await.stdout;
            report.contains(words)
        })
        .await;
        report
    };
    assert_has(await_report("it lacks the label").await, &["FAIL  admission in namespace"]);
    kubectl(&["label", "namespace", &world.namespace, "hodei.io/admission=enforce"], "").await;
    await_report("no webhook configuration selects it").await;

    world.make_certificate("other").await;
    let (url, nowhere) = (served.webhook_url(), format!("https://{}:1", variable("HOST_IP")));
    for (url, files, words) in [
        (&url, ["other.crt", "secret"], "doesn't trust the webhook's certificate"),
        (&url, ["tls.crt", "other.crt"], "its secret is wrong"),
        (&nowhere, ["tls.crt", "secret"], "can't reach the webhook's URL"),
        (&url, ["tls.crt", "secret"], "the webhook answers, under enforce"),
    ] {
        let manifests = world.webhook_manifests(url, files).await;
        world.apply(manifests["items"].as_array().unwrap()).await;
        let secret =
            manifests["items"][0]["webhooks"][0]["clientConfig"]["url"].as_str().unwrap().split('/').nth(3);
        assert!(!await_report(words).await.contains(secret.unwrap()));
    }
    world.use_minimal_role().await;
    assert_has(await_report("manage workers (for admission)").await, &["FAIL  rights in namespace"]);
    assert!(world.list("pods").await.is_empty());
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_summary_of_an_audit_covers_every_replica_and_outlasts_them() {
    let world = World::new().await;
    let documents = [tenant("default", json!({"limits": {"images": ["mirror.example/*"]}}))];
    let start = async || world.elsewhere(json!({"admission": {}}), &documents).await;
    let audit = async |provider: &KubernetesProvider, name: &str| {
        let review = review(&world.namespace, &plain_pod(name, json!({})));
        provider.admit(review, AdmissionMode::Audit, PATIENCE).await.unwrap();
    };
    let counts = async |provider: &KubernetesProvider| {
        Vec::from_iter(provider.audit_findings().await.unwrap().iter().map(|finding| finding.count))
    };
    let (one, other) = (start().await, start().await);
    audit(&one, "a").await;
    audit(&other, "b").await;
    for provider in [&one, &other] {
        until("both pods to count", async || counts(provider).await == [2]).await;
    }

    audit(&one, "last").await;
    one.shutdown().await;
    other.shutdown().await;
    let next = start().await;
    assert_eq!(counts(&next).await, [3]);
    assert_has(&next.audit_findings().await.unwrap()[0].example, &["/last: would be refused"]);

    let moved = format!("{}-other", world.namespace);
    world.add_namespace(&moved).await;
    next.plugins().update(|config| config.tenants[0].namespace = Some(moved.parse().unwrap())).await.unwrap();
    assert!(counts(&next).await.is_empty(), "a namesake sees another namespace's pods");
    next.shutdown().await;
}
