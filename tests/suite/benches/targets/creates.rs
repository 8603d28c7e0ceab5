//! Creates on a real API server. The scheduler is stopped, so that nothing else acts on their pods.

use std::{future::ready, time::Duration};

use futures::{AsyncBufReadExt, StreamExt, stream};
use hodei_k8s::{KubernetesProvider, WorkerId, WorkerProvider, WorkerSpec};
use hodei_test_rig::client_from;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::{Row, Target::*, support::*, timing::*};

/// Short, because a garbage collection in the API server doubles its cost for a second or two, and has to fall on all sides alike.
const SPELL: usize = 64;
const SPELLS: usize = 126;
const AT_ONCE: usize = 32;
const IN_TURN: usize = 1000;
/// What the API server does after its reply mustn't count against the next create.
const PAUSE: Duration = Duration::from_millis(3);

fn spec(tenant: &str, token: Option<&str>) -> WorkerSpec {
    request(json!({"tenant": tenant, "token": token, "resources": {"cpu": "100m", "memory": "64Mi"}}))
}

/// kube-rs alone, with a pod that the provider has rendered beforehand.
struct Bare {
    client: kube::Client,
    namespace: String,
    pod: Value,
}

impl Bare {
    async fn new(world: &World, provider: &KubernetesProvider, spec: &WorkerSpec) -> Self {
        let mut pod = provider.render(spec).await.unwrap().pod;
        pod["metadata"]["labels"]["hodei.io/provider-id"] = "bare".into();
        Self {
            client: client_from(&world.kubeconfig).await.unwrap(),
            namespace: world.namespace.clone(),
            pod,
        }
    }

    /// Gives its pods a label of their own, and reads a watch of them as the provider does. The task counts them.
    async fn watch(&mut self) -> JoinHandle<usize> {
        self.pod["metadata"]["labels"]["hodei.io/provider-id"] = "watched".into();
        let path = format!(
            "/api/v1/namespaces/{}/pods?watch=true&labelSelector=hodei.io/provider-id%3Dwatched",
            self.namespace
        );
        let events = self.client.request_stream(http::Request::get(path).body(Vec::new()).unwrap()).await;
        let events =
            events.unwrap().lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        tokio::spawn(events.filter(|event| ready(event["type"] == "ADDED")).take(SPELLS * SPELL).count())
    }

    async fn post(&self, plural: &str, object: Value) -> Value {
        let path = format!("/api/v1/namespaces/{}/{plural}?fieldValidation=Strict", self.namespace);
        call(&self.client, "POST", &path, object).await.unwrap()
    }

    async fn pod(&self) -> Value {
        self.post(
            "pods",
            merged(self.pod.clone(), json!({"metadata": {"name": pod_name(WorkerId::random())}})),
        )
        .await
    }

    async fn pod_and_secret(&self) {
        let Value::Object(pod) = self.pod().await["metadata"].take() else { panic!() };
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "uid": pod["uid"]});
        let labels = json!({"hodei.io/worker-id": WorkerId::random(), "hodei.io/provider-id": "bare", "hodei.io/tenant": "three"});
        let metadata = json!({"name": pod["name"], "labels": labels, "ownerReferences": [owner]});
        self.post("secrets", json!({"metadata": metadata, "stringData": {"HODEI_OTP_TOKEN": "token"}})).await;
    }
}

/// The processor time of every process on the machine, which has the API server and etcd.
fn machine_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks = stat.split_whitespace().skip(1).take(7).map(|ticks| ticks.parse::<u64>().unwrap());
    // The fourth and fifth are idle time.
    Duration::from_millis(
        ticks.enumerate().filter(|(at, _)| !matches!(at, 3 | 4)).map(|(_, ticks)| ticks * 10).sum(),
    )
}

/// What one side's spells have taken: in all, and of this process's and the machine's processor time.
#[derive(Default)]
struct Spent {
    wall: Duration,
    processor: Duration,
    machine: Duration,
}

impl Spent {
    async fn spell<F: Future<Output = ()>>(&mut self, create: impl Fn() -> F) {
        let process = Process(std::process::id());
        let before = (process.processor_time(), machine_time());
        self.wall += timed(stream::iter(0..SPELL).for_each_concurrent(AT_ONCE, |_| create())).await;
        self.processor += process.processor_time().saturating_sub(before.0);
        self.machine += machine_time().saturating_sub(before.1);
    }
}

async fn rate(world: &World, provider: &KubernetesProvider) -> [Row; 2] {
    let bare = Bare::new(world, provider, &spec("three", Some("token"))).await;
    let mut watching = Bare::new(world, provider, &spec("three", Some("token"))).await;
    let seen = watching.watch().await;
    let create = async || _ = provider.create_worker(&spec("three", Some("token"))).await.unwrap();
    let [mut own, mut plain, mut watched] = <[Spent; 3]>::default();
    let calls_before = api_calls(provider);
    // There and back, since the API server slows as it fills.
    for _ in 0..SPELLS / 2 {
        own.spell(create).await;
        plain.spell(|| bare.pod_and_secret()).await;
        watched.spell(|| watching.pod_and_secret()).await;
        watched.spell(|| watching.pod_and_secret()).await;
        plain.spell(|| bare.pod_and_secret()).await;
        own.spell(create).await;
    }
    assert_eq!(soon("the watch", seen).await.unwrap(), SPELLS * SPELL, "the baseline's watch ended early");
    let creates = (SPELLS * SPELL) as f64;
    let calls = (api_calls(provider) - calls_before) / creates;
    let [(own, own_cost), (plain, plain_cost), (watched, watched_cost)] =
        [own, plain, watched].map(|spent| {
            let [here, elsewhere] = [spent.processor, spent.machine.saturating_sub(spent.processor)]
                .map(|time| time.div_f64(creates));
            (creates / spent.wall.as_secs_f64(), format!("{here:.2?} here and {elsewhere:.2?} elsewhere"))
        });
    let detail = |rate: f64, cost: String| {
        format!(
            "{own:.0} against {rate:.0} a second; each takes {calls:.2} calls, and {own_cost} against {cost}"
        )
    };
    [
        Row::new(
            "creates with three plugins, to kube-rs that watches",
            (own / watched, "×"),
            AtLeast(0.98),
            detail(watched, watched_cost),
        ),
        Row::new("the same, to kube-rs with no watch", (own / plain, "×"), Plain, detail(plain, plain_cost)),
    ]
}

/// What the plugin adds to the API server's work on the larger pod, and to a render with cold caches, in microseconds.
async fn shares_of_added_time(world: &World, provider: &KubernetesProvider) -> [f64; 2] {
    let specs = ["default", "one"].map(|tenant| spec(tenant, None));
    let bare = [Bare::new(world, provider, &specs[0]).await, Bare::new(world, provider, &specs[1]).await];
    let (mut times, mut random) = (<[[Vec<_>; 2]; 2]>::default(), fastrand::Rng::with_seed(1));
    for _ in 0..2 * IN_TURN {
        let side = random.usize(..2);
        tokio::time::sleep(PAUSE).await;
        times[1][side].push(timed(async { provider.render(&specs[side]).await.unwrap() }).await);
        times[0][side].push(timed(bare[side].pod()).await);
    }
    times.map(|sides| {
        let [without, with] = sides.map(|mut times| percentile(&mut times, 50).as_secs_f64() * 1e6);
        with - without
    })
}

/// The policy makes the same change as the plugin.
async fn policy(world: &World, provider: &KubernetesProvider) -> Row {
    let (other, version) = (World::new().await, "admissionregistration.k8s.io/v1beta1");
    let change = r#"Object{metadata: Object.metadata{labels: {"team": "platform"}}, spec: Object.spec{containers:
        [Object.spec.containers{name: "worker", image: "mirror.example/" + object.spec.containers[0].image}]}}"#;
    let pods =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let spec_of_policy = json!({
        "matchConstraints": {"resourceRules": [pods], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": other.namespace}}},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": change}}],
    });
    let object = |kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "relabel"}, "spec": spec});
    let policy = [
        object("MutatingAdmissionPolicy", spec_of_policy),
        object("MutatingAdmissionPolicyBinding", json!({"policyName": "relabel"})),
    ];
    world.apply(&policy).await;
    let without = Bare::new(world, provider, &spec("default", None)).await;
    let mut with = Bare::new(&other, provider, &spec("default", None)).await;
    with.pod["metadata"]["namespace"] = other.namespace.clone().into();
    until("the policy", async || {
        with.pod().await["spec"]["containers"][0]["image"] == "mirror.example/busybox:1.35"
    })
    .await;

    let (mut times, mut order, mut random) =
        (<[Vec<_>; 4]>::default(), [0, 1, 2, 3], fastrand::Rng::with_seed(1));
    let create = async |tenant| _ = provider.create_worker(&spec(tenant, None)).await.unwrap();
    for _ in 0..IN_TURN {
        random.shuffle(&mut order);
        for kind in order {
            tokio::time::sleep(PAUSE).await;
            times[kind].push(match kind {
                0 => timed(create("default")).await,
                1 => timed(create("one")).await,
                2 => timed(without.pod()).await,
                _ => timed(with.pod()).await,
            });
        }
    }
    kubectl(&["delete", "mutatingadmissionpolicy", "relabel"], "").await;
    let [plain, plugin, bare, policy] = times.map(|mut times| percentile(&mut times, 50));
    let (own, theirs) = (plugin.abs_diff(plain), policy.saturating_sub(bare));
    let metrics = provider.metrics();
    let sum =
        metrics.lines().find(|line| line.contains(r#"duration_seconds_sum{plugin="one/relabel""#)).unwrap();
    let inside = Duration::from_secs_f64(sum.rsplit(' ').next().unwrap().parse().unwrap()) / IN_TURN as u32;
    let [in_server, in_render] = shares_of_added_time(world, provider).await;
    let detail = format!(
        "{own:.0?} on {plain:.1?}, against {theirs:.2?} on {bare:.1?}; {in_server:.0} µs in the API server and {in_render:.0} in the render, with the call's mean of {inside:.0?}"
    );
    Row::new(
        "an admission policy's added time, to a plugin's",
        (theirs.div_duration_f64(own), "×"),
        AtLeast(6.0),
        detail,
    )
}

pub async fn measure() -> Vec<Row> {
    let world = World::new().await;
    let documents = [&[tenant("one", json!({})), relabel("one", "platform")][..], &three_plugins()].concat();
    let provider = world.provider(json!({"api": {"qps": 100_000, "burst": 100_000}}), &documents).await;
    cluster_ctl(&["stop-scheduler"]).await;
    let mut rows = vec![policy(&world, &provider).await];
    rows.extend(rate(&world, &provider).await);
    provider.shutdown().await;
    rows
}
