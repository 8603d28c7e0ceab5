use rustix::process::Signal;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn beyond_loopback_it_needs_tls_and_authentication() {
    let folder = tempfile::tempdir().unwrap();
    let serve = ["serve", "--listen=0.0.0.0:0", "--kubeconfig=none"];
    for (options, fix) in
        [(&[][..], "--tls-cert"), (&["--tls-cert=a", "--tls-key=b", OPEN[0]], "remove --no-authentication")]
    {
        let ran = hodei_in(folder.path(), &[&serve, options].concat()).await;
        assert_has(ran.stderr, &["isn't a loopback address", fix, "--expose-unprotected-to-the-network"]);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_renewed_certificate_is_served_and_a_broken_one_is_not() {
    let world = World::new().await;
    world.write_config(json!({}), &[]);
    let renew = async || {
        world.make_certificate("tls").await;
        let certificate =
            reqwest::Certificate::from_pem(&std::fs::read(world.folder.path().join("tls.crt")).unwrap());
        http_client().tls_certs_only([certificate.unwrap()]).pool_max_idle_per_host(0).build().unwrap()
    };
    let first = renew().await;
    let served = world.serve(&[OPEN[0], "--tls-cert=tls.crt", "--tls-key=tls.key"]).await;
    let trusts =
        async |client: &reqwest::Client| client.get(served.api.url.clone() + "/healthz").send().await.is_ok();
    assert!(trusts(&first).await);
    std::fs::write(world.folder.path().join("tls.key"), "").unwrap();
    until("a warning", async || served.log().contains("last good certificate stays")).await;
    assert!(trusts(&first).await);
    let second = renew().await;
    until("the new certificate", async || trusts(&second).await).await;
    assert!(!trusts(&first).await);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_caller_is_held_to_its_rate_and_its_open_streams() {
    let world = World::new().await;
    world.write_config(json!({}), &[]);
    let served = world.serve(&[OPEN[0], "--max-open=1"]).await;
    let stream = served.api.request("GET default/changes", &NONE).send().await.unwrap();
    assert_has(served.api.call("GET default/workers", NONE).await.1, &["Overloaded", "--max-open"]);
    drop(stream);
    until("its place to be free", async || served.api.call("GET default/workers", NONE).await.0 == 200).await;

    let served = world.serve(&[OPEN[0], "--max-rate=1"]).await;
    until("a refusal", async || {
        served.api.call("GET default/workers", NONE).await.1.to_string().contains("--max-rate")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn sigterm_finishes_a_request_and_says_that_a_stream_was_cut() {
    let world = World::simulated(1).await;
    world.write_config(json!({}), &[tenant("default", json!({"quota": {"workers": 1}}))]);
    let mut served = world.serve(OPEN).await;
    let (api, first) = (served.api.clone(), worker());
    api.ok("POST default/workers", first.clone()).await;
    let stream = api.request("GET default/changes", &NONE).send().await.unwrap();
    let stop = async {
        until("a create to wait", async || {
            api.ok("GET /metrics", NONE).await.to_string().contains("creates_waiting{")
        })
        .await;
        served.signal(Signal::TERM);
        assert_has(
            soon("the stream to end", stream.text()).await.unwrap().lines().last().unwrap(),
            &["problem", "ShutDown"],
        );
        world.call("DELETE", &pod_path(first["id"].as_str().unwrap().parse().unwrap()), NONE).await.unwrap();
    };
    tokio::join!(api.ok("POST default/workers?wait=2m", worker()), stop);
    assert_eq!(served.exit_code().await, Some(0));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn it_does_not_start_if_it_could_let_nobody_in() {
    let world = World::new().await;
    world.use_minimal_role().await;
    world.write_config(json!({}), &[]);
    assert_has(
        run(&mut world.hodei(&["serve", "--listen=127.0.0.1:0"]), "").await.stderr,
        &["lacks the right to create tokenreviews"],
    );
}
