use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use hodei_test_rig::{Fault, FaultKind, FaultProxy, Rates, Rule, client_from};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{PostParams, WatchEvent, WatchParams};
use kube::client::Body;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::timeout;

use crate::{eventually, new_namespace};

type Events = BoxStream<'static, kube::Result<WatchEvent<Secret>>>;

struct Bench {
    proxy: FaultProxy,
    direct: Api<Secret>,
    proxied: Api<Secret>,
}

impl Bench {
    async fn new() -> Self {
        let (client, namespace) = new_namespace("proxy").await;
        let proxy = FaultProxy::start(client.clone(), 7).await.unwrap();
        let proxied = Api::namespaced(proxy.client().unwrap(), &namespace);
        Self { proxy, direct: Api::namespaced(client, &namespace), proxied }
    }

    async fn exists(&self, name: &str) -> bool {
        self.direct.get_opt(name).await.unwrap().is_some()
    }

    async fn watch(&self) -> Events {
        self.proxied.watch(&WatchParams::default(), "0").await.unwrap().boxed()
    }

    async fn get_raw(&self, path: &str) -> http::Response<Body> {
        let request = http::Request::get(path).body(Body::empty()).unwrap();
        self.proxy.client().unwrap().send(request).await.unwrap()
    }
}

async fn create(api: &Api<Secret>, name: &str) -> kube::Result<Secret> {
    api.create(&PostParams::default(), &serde_json::from_value(json!({"metadata": {"name": name}})).unwrap())
        .await
}

fn code<T>(result: kube::Result<T>) -> Option<u16> {
    match result {
        Err(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

async fn assert_breaks(mut events: Events) {
    let next = timeout(Duration::from_secs(30), events.next()).await.unwrap();
    assert!(!matches!(next, Some(Ok(_))), "{next:?}");
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn forwards_logs_and_streams() {
    let bench = Bench::new().await;
    let mut events = bench.watch().await;
    create(&bench.proxied, "a").await.unwrap();
    let event = events.try_next().await.unwrap();
    assert!(matches!(&event, Some(WatchEvent::Added(a)) if a.name_any() == "a"), "{event:?}");
    assert_eq!(code(bench.proxied.get("absent").await), Some(404));
    let seen: Vec<_> =
        bench.proxy.requests().into_iter().map(|each| (each.is_watch(), each.method)).collect();
    assert_eq!(seen, [(true, "GET".into()), (false, "POST".into()), (false, "GET".into())]);

    bench.proxy.cut_streams();
    assert_breaks(events).await;

    let folder = tempfile::tempdir().unwrap();
    bench.proxy.write_kubeconfig(folder.path().join("kubeconfig")).unwrap();
    client_from(folder.path().join("kubeconfig")).await.unwrap().apiserver_version().await.unwrap();
    assert_eq!(bench.proxy.requests().last().unwrap().path, "/version");
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn a_failed_create_lands_or_not_as_its_fault_says() {
    let bench = Bench::new().await;
    let cases = [
        (Fault::DropRequest, None, false),
        (Fault::DropReply, None, true),
        (Fault::CutReply, None, true),
        (Fault::TooManyRequests, Some(429), false),
        (Fault::ServerError, Some(500), false),
        (Fault::refuse(403, "Forbidden", "no"), Some(403), false),
    ];
    for (index, (fault, expected_code, lands)) in cases.into_iter().enumerate() {
        let name = format!("secret-{index}");
        bench.proxy.add_rule(Rule::once(fault.clone()).method("POST").path("/secrets"));
        bench.proxied.get_opt(&name).await.unwrap();
        let created = create(&bench.proxied, &name).await;
        assert!(created.is_err(), "{fault:?}");
        assert_eq!((code(created), bench.exists(&name).await), (expected_code, lands), "{fault:?}");
        assert_eq!(bench.proxy.fault_counts()[&fault.kind()], 1);
    }
    create(&bench.proxied, "spared").await.unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn a_delayed_request_lands_after_its_client_gave_up() {
    let bench = Bench::new().await;
    bench.proxy.add_rule(Rule::once(Fault::DelayRequest(Duration::from_secs(1))));
    tokio::select! {
        _ = create(&bench.proxied, "late") => panic!("it wasn't delayed"),
        _ = eventually("the request", async || bench.proxy.requests().pop()) => {}
    }
    eventually("the secret", async || bench.exists("late").await.then_some(())).await;

    let (delay, start) = (Duration::from_millis(300), Instant::now());
    bench.proxy.add_rule(Rule::once(Fault::DelayReply(delay)));
    bench.proxied.get("late").await.unwrap();
    assert!(start.elapsed() >= delay);
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn watches_expire_and_break() {
    let bench = Bench::new().await;
    bench.proxy.set_rates(Rates { gone: 1.0, ..Rates::default() });
    assert_eq!(code(bench.proxied.watch(&WatchParams::default(), "0").await), Some(410));
    bench.proxy.set_rates(Rates { gone_event: 1.0, ..Rates::default() });
    let event = bench.watch().await.try_next().await.unwrap();
    assert!(matches!(event, Some(WatchEvent::Error(status)) if status.code == 410));
    bench.proxy.set_rates(Rates { cut_reply: 1.0, ..Rates::default() });
    assert_breaks(bench.watch().await).await;

    let mut body = bench.get_raw("/version").await.into_body();
    assert!(body.frame().await.unwrap().unwrap().into_data().unwrap().starts_with(b"{"));
    assert!(body.collect().await.is_err());
    bench.proxy.set_rates(Rates { too_many_requests: 1.0, ..Rates::default() });
    assert_eq!(bench.get_raw("/version").await.headers()["retry-after"], "1");
}

#[tokio::test]
#[ignore = "needs a cluster: ./x test"]
async fn a_black_hole_holds_requests_and_open_watches_until_healed() {
    let bench = Bench::new().await;
    let mut events = bench.watch().await;
    bench.proxy.add_rule(Rule::always(Fault::BlackHole));
    create(&bench.direct, "unheard").await.unwrap();
    let proxied = bench.proxied.clone();
    let held = tokio::spawn(async move { create(&proxied, "held").await.is_ok() });
    eventually("the request", async || bench.proxy.fault_counts().remove(&FaultKind::BlackHole)).await;
    assert!(timeout(Duration::from_millis(500), events.next()).await.is_err());
    assert!(!held.is_finished());

    // The event may be late on a busy machine, and then only a cut ends the watch.
    bench.proxy.cut_streams();
    bench.proxy.heal();
    assert_breaks(events).await;
    assert!(!held.await.unwrap() && !bench.exists("held").await);
    bench.proxied.get("unheard").await.unwrap();
}
