use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn rbac_says_which_tenants_a_caller_may_use_and_no_route_shows_another() {
    let world = World::simulated(1).await;
    let (namespace, settings) = (&world.namespace, world.with_standbys("15s").await);
    let control = settings["controlNamespace"].as_str().unwrap();
    let pool = pool(json!({"tenant": "beta", "warm": 1}));
    world.write_config(settings.clone(), &[tenant("acme", json!({})), tenant("beta", json!({})), pool]);
    let served = world.serve_with_authentication(&[]).await;
    let caller = async |name: &str| served.caller((control, name), name, USUAL_RIGHTS).await;
    let (acme, beta) = (caller("acme").await, caller("beta").await);
    let for_the_api_server = Api { token: token_of(namespace, "other", &[]).await, ..served.api.clone() };
    for stranger in [&served.api, &for_the_api_server] {
        assert_eq!(stranger.refusal("GET acme/workers", NONE).await, "401 Unauthenticated");
    }
    for line in ["GET beta/workers", "GET /metrics", "GET /v1/status"] {
        assert_eq!(acme.refusal(line, NONE).await, "403 Forbidden");
    }

    let theirs = beta.ok("POST beta/workers", merged(worker(), json!({"token": "s3cret-token"}))).await;
    let by_mine = path("acme", &theirs);
    for line in [format!("GET {by_mine}"), format!("GET {by_mine}/logs"), format!("POST {by_mine}/idle")] {
        assert_eq!(acme.refusal(&line, NONE).await, "404 NotFound");
    }
    acme.ok(&format!("DELETE {by_mine}"), NONE).await;
    assert_eq!(acme.refusal("POST acme/pools/builders/claims", NONE).await, "404 UnknownPool");
    assert_eq!(
        acme.refusal("POST acme/workers", merged(worker(), json!({"tenant": "beta"}))).await,
        "422 InvalidRequest"
    );
    // It sees its own cancellation of that id, and nothing of the other's worker.
    let own = acme.ok("GET acme/workers", NONE).await;
    assert_eq!([&own["items"][0]["hasPod"], &own["items"][1]], [&json!(false), &NONE]);
    for list in ["pools", "plan"] {
        assert_eq!(acme.ok(&format!("GET acme/{list}"), NONE).await, json!({"items": []}));
    }
    let mut changes = acme.request("GET acme/changes", &NONE).send().await.unwrap();
    let mine = acme.ok("POST acme/workers", worker()).await;
    let mut heard = String::new();
    while !heard.contains(mine["id"].as_str().unwrap()) {
        heard += str::from_utf8(&soon("a change", changes.chunk()).await.unwrap().unwrap()).unwrap();
    }
    assert!(!heard.contains("beta"), "{heard}");
    assert_eq!(
        beta.ok(&format!("GET {}?until=Ready&wait=2m", path("beta", &theirs)), NONE).await["state"],
        "Ready"
    );
    for secret in ["s3cret-token", acme.token.as_ref().unwrap()] {
        assert!(!served.log().contains(secret));
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_workers_life_and_each_kind_of_error() {
    let world = World::simulated(1).await;
    world.write_config(json!({}), &[tenant("default", json!({"quota": {"workers": 1}}))]);
    let served = world.serve(&["--no-authentication", "--max-body=4Ki"]).await;
    let (api, request) = (&served.api, worker());
    let at = path("default", &request);
    assert_eq!(api.ok("POST default/render", request.clone()).await["pod"]["kind"], "Pod");
    for _ in 0..2 {
        assert_eq!(api.ok("POST default/workers", request.clone()).await["id"], request["id"]);
    }
    let host_path = json!({"volumes": [{"name": "a", "mountPath": "/a", "hostPath": "/"}]});
    for (line, body, expected) in [
        ("POST default/workers", worker(), "429 OverQuota"),
        ("POST default/workers", merged(request.clone(), json!({"args": ["other"]})), "409 Conflict"),
        ("POST default/workers", merged(worker(), host_path), "422 Violations"),
        ("POST default/workers", json!({"imag": "a"}), "400 InvalidRequest"),
        ("POST default/workers", json!({"image": "a".repeat(5000)}), "413 InvalidRequest"),
        ("POST nobody/workers", worker(), "404 UnknownTenant"),
        ("GET default/workers?state=Redy", NONE, "400 InvalidRequest"),
        ("GET nobody/workers", NONE, "404 UnknownTenant"),
        ("GET default/workers/7", NONE, "400 InvalidRequest"),
        ("PUT default/workers", NONE, "405 NoRoute"),
        ("GET /", NONE, "404 NoRoute"),
    ] {
        assert_eq!(api.refusal(line, body).await, expected, "{line}");
    }
    let (_, problem) = api.call("POST default/workers", json!({"image": "a", "secretEnv": "s3cret"})).await;
    assert!(
        problem["detail"].as_str().is_some_and(|why| why.contains("secretEnv") && !why.contains("s3cret")),
        "{problem}"
    );
    let from_a_page = api.request("GET default/workers", &NONE).header("origin", "https://example.com");
    assert_eq!(from_a_page.send().await.unwrap().status(), 403);

    let state =
        async |until: &str| api.ok(&format!("GET {at}?until={until}&wait=2m"), NONE).await["state"].take();
    assert_eq!(state("Ready").await, "Ready");
    api.ok(&format!("POST {at}/busy"), NONE).await;
    api.ok(&format!("PUT {at}/protection"), json!({"protected": true})).await;
    assert_eq!(api.ok("GET default/workers?state=busy", NONE).await["items"][0]["id"], request["id"]);
    assert_eq!(api.refusal(&format!("PUT {at}/token"), json!({"token": "t"})).await, "409 Conflict");
    api.ok(&format!("POST {at}/interruption"), json!({"within": "2m", "message": "spot"})).await;
    assert_eq!(state("Draining").await, "Draining");
    let destroy = format!("DELETE {at}");
    tokio::join!(api.ok("POST default/workers?wait=2m", worker()), api.ok(&destroy, NONE));
    assert_eq!(state("Terminated").await, "Terminated");
}

/// A control plane's token route. It refuses whoever lacks the bearer token.
async fn token_service() -> String {
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("--pool-token-url=http://{}/tokens", socket.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = socket.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"}") && stream.read_buf(&mut request).await.unwrap() > 0 {}
            let request = String::from_utf8(request).unwrap();
            let status = if request.contains("Bearer open-sesame\r") { 200 } else { 401 };
            let asked: Value = serde_json::from_str(request.lines().last().unwrap()).unwrap();
            let reply = format!(
                "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{}",
                json!({"token": asked["worker"]})
            );
            stream.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    url
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pool_gets_its_tokens_from_the_control_plane_and_is_claimed() {
    let world = World::simulated(1).await;
    world.write_config(json!({"tokenDelivery": "env"}), &[pool(json!({"warm": 1}))]);
    let bearer = world.folder.path().join("bearer");
    std::fs::write(&bearer, "wrong").unwrap();
    let served =
        world.serve(&["--no-authentication", &token_service().await, "--pool-token-bearer=bearer"]).await;
    let api = &served.api;
    until("the pool to say why", async || {
        api.ok("GET default/pools", NONE).await.to_string().contains("answered 401")
    })
    .await;
    std::fs::write(&bearer, "open-sesame\r\n").unwrap();
    let ready =
        async || api.ok("GET default/workers?pool=builders&state=Ready", NONE).await["items"][0].clone();
    until("a worker", async || !ready().await.is_null()).await;
    let warm = ready().await;
    let variables = world.list("pods").await[0]["spec"]["containers"][0]["env"].clone();
    assert!(variables.as_array().unwrap().contains(&json!({"name": "HODEI_OTP_TOKEN", "value": warm["id"]})));

    let at = path("default", &warm);
    api.ok(&format!("POST {at}/idle"), NONE).await;
    let claim = api.ok("POST default/pools/builders/claims", NONE).await;
    assert_eq!((&claim["worker"]["workerId"], &claim["wasWarm"]), (&warm["id"], &json!(true)));
    api.ok(&format!("DELETE default/pools/builders/claims/{}", claim["id"].as_str().unwrap()), NONE).await;
    assert_eq!(api.ok(&format!("GET {at}?until=Terminated&wait=2m"), NONE).await["reason"], "Destroyed");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_new_tenant_does_not_see_the_workers_of_an_earlier_namesake() {
    let world = World::simulated(1).await;
    let teams = |parent, namespace: &str| {
        [
            tenant("a", json!({})),
            tenant("b", json!({})),
            tenant("web", json!({"parent": parent, "namespace": namespace})),
        ]
    };
    let old = world.provider(json!({}), &teams("a", &world.namespace)).await;
    let old = json!({"id": ready(&old, &request(json!({"tenant": "web"}))).await.worker_id});
    let elsewhere = format!("{}-b", world.namespace);
    world.add_namespace(&elsewhere).await;
    world.write_config(json!({}), &teams("b", &elsewhere));
    let served = world.serve(OPEN).await;
    assert_eq!(served.api.ok("GET web/workers", NONE).await, json!({"items": []}));
    assert_eq!(served.api.refusal(&format!("GET {}", path("web", &old)), NONE).await, "404 NotFound");
}
