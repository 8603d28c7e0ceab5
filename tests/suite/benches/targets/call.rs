//! One `customize` call, with its new instance and every check, beside Kubewarden's engine and native code.

use std::{
    hint::black_box,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use hodei_k8s::{Configuration, Name, WorkerSpec};
use hodei_k8s_core::{
    draft::{Draft, Writer},
    pod,
    tenant::Forest,
};
use hodei_k8s_sandbox::{
    Answer, Call, ClusterView, Code, Compiler, Context, Hook, Query, Sandbox, Store, read_source,
};
use serde_json::{Value, json};

use crate::{Row, Target::*, support::*, timing::*};

const CALLS: usize = 2000;

struct NoCluster;

impl ClusterView for NoCluster {
    fn cached(&self, _: &Query) -> Option<Answer> {
        None
    }

    fn fetch(self: Arc<Self>, _: Query) -> BoxFuture<'static, Answer> {
        Box::pin(async { Err("there is no cluster".into()) })
    }
}

async fn load(config: &Configuration) -> (Sandbox, Arc<Code>, Call) {
    let (provider, tenant) = (&config.provider, Name::default());
    let sandbox =
        Sandbox::new(provider.sandbox.clone(), Compiler::new(provider, Store::open(provider).into()))
            .unwrap();
    let plugin = guest("relabel", "default", json!({"team": "platform"}));
    let code = sandbox.load(&tenant, read_source(&plugin.source, provider).unwrap(), false).await.unwrap();
    let (own, id) = (code.clone(), plugin.id());
    let hodei_k8s_sandbox::Configured { settings, grants, .. } =
        sandbox.run(&tenant, async move { own.configure(&plugin.settings).await }).await.unwrap().unwrap();
    let context = Context {
        worker: hodei_k8s::WorkerId::random(),
        request: String::new(),
        origin: Default::default(),
        tenant_path: vec![tenant],
        now: jiff::Timestamp::now(),
        attempt: 1,
        previous: None,
        cluster: Arc::new(NoCluster),
    };
    let writer = Writer { id, grants, enforcing: false, trusted: false, limits: (&provider.sandbox).into() };
    (sandbox, code, Call { context: context.into(), writer: writer.into(), settings, rank: 0 })
}

fn base(config: &Configuration, bytes: usize) -> Draft {
    let (forest, mut spec) = (Forest::resolve(config).unwrap(), WorkerSpec::new("busybox:1.35"));
    loop {
        let base = pod::base(&config.id, &config.provider, forest.get(&spec.tenant).unwrap(), &spec).unwrap();
        if base.pod().to_string().len() >= bytes {
            return base;
        }
        spec.env.insert(format!("VARIABLE_{}", spec.env.len()), "a value of ordinary length".into());
    }
}

fn change(pod: &mut Value) {
    pod["metadata"]["labels"]["team"] = "platform".into();
    let image = &mut pod["spec"]["containers"][0]["image"];
    *image = format!("mirror.example/{}", image.as_str().unwrap()).into();
}

fn native(base: &Value) -> Duration {
    let began = Instant::now();
    let mut pod = serde_json::from_slice(&serde_json::to_vec(black_box(base)).unwrap()).unwrap();
    change(&mut pod);
    drop(black_box(pod));
    began.elapsed()
}

/// As for the baselines, no pod is copied or freed between calls: the change is undone instead.
async fn ours(code: Arc<Code>, call: Call, base: Draft, wanted: Value) -> Vec<Duration> {
    let (mut times, mut draft) = (Vec::new(), base.clone());
    let paths = ["metadata.labels[team]", "spec.containers[worker].image"].map(|path| path.parse().unwrap());
    for number in 1..=CALLS {
        let (own, began) = (call.clone(), Instant::now());
        let answer = code.ask(Hook::Customize, own, &mut draft, &mut Vec::new()).await;
        times.push(began.elapsed());
        assert!(answer == Ok(None) && paths.iter().all(|path| draft.get(path) != base.get(path)));
        if number % 100 == 0 {
            assert_eq!(std::mem::replace(&mut draft, base.clone()).pod(), &wanted);
        }
        let mut editor = draft.edit(call.writer.clone(), 0);
        paths.iter().for_each(|path| editor.set(path, base.get(path).cloned().unwrap_or_default()).unwrap());
        draft = editor.commit();
    }
    times
}

/// Its crates are kept out of this workspace, so it is a process of its own.
async fn kubewarden(base: &Value, wanted: &Value) -> Vec<Duration> {
    let policy = built("../peer/wasm32-unknown-unknown/release/peer_policy.wasm");
    let mut peer =
        command(built("../peer/release/peer-engine"), &[policy.to_str().unwrap(), &CALLS.to_string()]);
    let reply = run(&mut peer, &base.to_string()).await.json();
    assert_eq!(reply["pod"], *wanted);
    serde_json::from_value(reply["times"].clone()).unwrap()
}

pub async fn measure() -> Vec<Row> {
    let (config, mut rows) = (Configuration::default(), Vec::new());
    let (sandbox, code, call) = load(&config).await;
    let (renderer, mut whole) = (renderer(json!({}), &three_plugins()).await, Vec::new());
    for (kilobytes, over_peer, over_native) in [(1, AtLeast(10.0), Plain), (20, AtLeast(50.0), AtLeast(5.0))]
    {
        let (base, (mut own, mut peer, mut plain)) =
            (base(&config, kilobytes * 1000), <(Vec<_>, Vec<_>, Vec<_>)>::default());
        let mut wanted = base.pod().clone();
        change(&mut wanted);
        for _ in 0..ROUNDS / 2 {
            own.extend(
                sandbox
                    .run(&Name::default(), ours(code.clone(), call.clone(), base.clone(), wanted.clone()))
                    .await
                    .unwrap(),
            );
            peer.extend(kubewarden(base.pod(), &wanted).await);
            plain.extend((0..CALLS).map(|_| native(base.pod())));
            if kilobytes == 1 {
                whole.extend(renders(&renderer, &request(json!({"tenant": "three"}))).await);
            }
        }
        if kilobytes == 1 {
            let (figure, detail) = times_faster(&mut whole, &mut peer);
            rows.push(Row::new(
                "a render with three plugins, to a Kubewarden call",
                figure,
                AtLeast(1.0),
                detail,
            ));
        }
        for (baseline, times, target) in
            [("Kubewarden's engine", &mut peer, over_peer), ("native code", &mut plain, over_native)]
        {
            let (figure, detail) = times_faster(&mut own, times);
            rows.push(Row::new(
                &format!("a call's speed at {kilobytes} KB, to {baseline}"),
                figure,
                target,
                detail,
            ));
        }
    }
    rows
}
