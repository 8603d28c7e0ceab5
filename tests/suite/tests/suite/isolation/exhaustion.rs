//! Counts, memory, open files and watches.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::*;

fn variables(count: usize) -> Value {
    (0..count).map(|number| (format!("V{number}"), json!(""))).collect()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_request_with_too_many_items_is_refused_with_its_field() {
    let world = World::new().await;
    world.write_config(json!({}), &[]);
    let served = world.serve(&["--no-authentication"]).await;
    let volumes: fn(usize) -> Value =
        |count| (0..count).map(|n| json!({"name": format!("v{n}"), "mountPath": format!("/{n}")})).collect();
    for (field, most, fill) in [
        ("volumes", 1000, volumes),
        ("env", 5000, variables),
        ("secretEnv", 5000, variables),
        ("labels", 2000, variables),
        ("annotations", 2000, variables),
        ("args", 20_000, |count| json!(vec!["a"; count])),
    ] {
        served.api.ok("POST default/render", json!({"image": "a", field: fill(most)})).await;
        for route in ["POST default/render", "POST default/workers"] {
            let (status, problem) =
                served.api.call(route, json!({"image": "a", field: fill(most + 1)})).await;
            assert_eq!(status, 422, "{problem}");
            assert_has(problem, &[&format!("{field}: there are {}, and the limit is {most}", most + 1)]);
        }
    }
    let dense = served.api.call("POST default/render", json!({"image": "a", "args": vec![0; 500_000]})).await;
    assert_has(dense.1, &["`inFlight.memoryPerTenant`", r#""retryable":false"#]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn waiting_creates_fill_only_their_own_tenants_share_of_memory() {
    let world = World::simulated(1).await;
    let tenants = [
        tenant("noisy", json!({"quota": {"workers": 0}})),
        tenant("child", json!({"parent": "noisy"})),
        tenant("calm", json!({})),
    ];
    world.write_config(json!({"inFlight": {"memoryPerTenant": "8Mi"}}), &tenants);
    let served = world.serve(&["--no-authentication"]).await;
    let (api, large) = (&served.api, json!({"image": "a", "env": {"A": "a".repeat(500_000)}}));
    let held = async || gauge(api.ok("GET /metrics", Value::Null).await.as_str().unwrap(), "in_flight_bytes");
    let mut waiting = JoinSet::new();
    for _ in 0..30 {
        waiting.spawn(api.request("POST noisy/workers?wait=10m", &large).send());
    }
    let refused = soon("a refusal", waiting.join_next()).await.unwrap().unwrap().unwrap();
    assert_eq!((refused.status().as_u16(), refused.headers().contains_key("retry-after")), (429, true));
    assert_has(refused.text().await.unwrap(), &["`inFlight.memoryPerTenant`"]);
    until("its child to be refused too", async || {
        waiting.spawn(api.request("POST noisy/workers?wait=10m", &large).send());
        api.call("POST child/render", large.clone()).await.0 == 429
    })
    .await;
    assert!(held().await <= f64::from(8 << 20));
    api.ok("POST calm/render", large.clone()).await;
    waiting.shutdown().await;
    until("the memory to be given back", async || held().await == 0.0).await;
    api.ok("POST noisy/render", large).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn with_few_open_files_connections_are_refused_and_probes_answered() {
    let world = World::simulated(1).await;
    world.write_config(json!({}), &[]);
    let doctor = async |limits| run(&mut world.hodei_under(limits, &["doctor"]), "").await.stdout;
    assert_has(doctor("ulimit -Sn 200").await, &["ok    open files"]);
    assert_has(
        doctor("ulimit -n 200").await,
        &["FAIL  open files: the limit on open files is 200", "ulimit -n"],
    );

    let served = world.serve_under("ulimit -n 400", &["--no-authentication"]).await;
    let (api, mut streams) = (&served.api, Vec::new());
    let refusal = loop {
        let reply = soon("a stream", api.request("GET default/changes", &Value::Null).send()).await.unwrap();
        if !reply.status().is_success() {
            break reply;
        }
        streams.push(reply);
    };
    assert!((20..200).contains(&streams.len()), "{}", streams.len());
    assert_eq!(refusal.status(), 429);
    let mut silent = Vec::new();
    for _ in 0..450 {
        silent.push(TcpStream::connect(api.url.trim_start_matches("http://")).await.unwrap());
    }
    api.ok("GET /healthz", Value::Null).await;
    api.ok("GET /readyz", Value::Null).await;
    drop((streams, silent));
    until("room again", async || {
        let reply = api.request("POST default/workers", &json!({"image": "a"})).send().await;
        reply.is_ok_and(|reply| reply.status() == 200)
    })
    .await;
    assert!(!served.log().contains("can't accept"), "{}", served.log());
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_config_maps_watch_ends_with_its_tenant() {
    let world = World::new().await;
    let cluster = json!(["configMaps/prices"]);
    let documents = [
        tenant("acme", json!({"grantable": {"cluster": cluster}})),
        probe("probe", json!({"tenant": "acme", "settings": {"cluster": cluster}})),
    ];
    let provider = world.provider(json!({}), &documents).await;
    findings(provider.render(&probing("acme", "customize", json!([{"ask": {"configMap": "prices"}}]))).await);
    let watches = || gauge(&provider.metrics(), "config_map_watches");
    assert_eq!(watches(), 1.0);
    provider.plugins().update(|config| (config.tenants, config.plugins) = Default::default()).await.unwrap();
    until("the watch to end", async || watches() == 0.0).await;
}

/// A stand-in for a registry that never stops sending: its manifest, an error, or its token service's reply.
#[tokio::test]
async fn an_endless_reply_from_a_plugins_source_is_cut_short() {
    for (status, reason) in
        [("200 OK", "its manifest is over 1 MiB"), ("400 Bad", "HTTP 400"), ("401 No", "refused access")]
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let mut head = [0; 4096];
                    let is_token = stream.read(&mut head).await.is_ok() && head.starts_with(b"GET /token");
                    let status = if is_token { "200 OK" } else { status };
                    let head = format!(
                        "HTTP/1.1 {status}\r\nwww-authenticate: Bearer realm=\"http://{address}/token\"\r\n\r\n"
                    );
                    let _ = stream.write_all(head.as_bytes()).await;
                    while stream.write_all(&[b' '; 1 << 16]).await.is_ok() {}
                });
            }
        });
        let plugin = document("Plugin", "p", json!({"source": format!("oci://{address}/a:1")}));
        assert_has(load_error(configuration(json!({}), &[plugin])).await, &[reason]);
        server.abort();
    }
}

#[tokio::test]
async fn a_module_that_would_take_too_much_memory_is_not_compiled_in_this_process() {
    let (locals, loops) = ("i32 ".repeat(40_000), "(loop (br_if 0 (local.get 0)))".repeat(5000));
    let wasm = wat::parse_str(format!("(component (core module (func (local {locals}) {loops})))")).unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let config = crate::sandbox::handwritten::with_file(folder.path(), &wasm, json!({}));
    assert_has(load_error(config).await, &["`sandbox.compileMemory`", "`compiler`"]);
}
