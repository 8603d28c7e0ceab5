//! One `customize` call, with its new instance and every check.

use std::{
    hint::black_box,
    sync::Arc,
    time::{Duration, Instant},
};

use criterion::Criterion;
use futures::future::BoxFuture;
use hodei_k8s::{Configuration, Name, Plugin, PluginSource, WorkerSpec};
use hodei_k8s_core::{draft::Writer, pod, tenant::Forest};
use hodei_k8s_sandbox::{Answer, Call, ClusterView, Compiler, Context, Query, Sandbox, Store, read_source};

struct NoCluster;

impl ClusterView for NoCluster {
    fn cached(&self, _: &Query) -> Option<Answer> {
        None
    }

    fn fetch(self: Arc<Self>, _: Query) -> BoxFuture<'static, Answer> {
        Box::pin(async { Err("there is no cluster".into()) })
    }
}

fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _context = runtime.enter();
    let (config, tenant) = (Configuration::default(), Name::default());
    let sandbox = Sandbox::new(
        config.provider.sandbox.clone(),
        Compiler::new(&config.provider, Store::open(&config.provider).into()),
    )
    .unwrap();
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("test-guests/relabel.wasm");
    let plugin = Plugin::new("relabel".parse().unwrap(), PluginSource::File(path));
    let wasm = read_source(&plugin.source, &config.provider).expect("run this through ./x bench");
    let code = runtime.block_on(sandbox.load(&tenant, wasm, false)).unwrap();

    let (settings, guest) = (serde_json::json!({"team": "platform"}), code.clone());
    let (settings, grants) = runtime
        .block_on(sandbox.run(&tenant, async move { guest.configure(&settings).await }))
        .unwrap()
        .unwrap();
    let limits = (&config.provider.sandbox).into();
    let mut spec = WorkerSpec::new("busybox:1.35");
    let call = Call {
        context: Arc::new(Context {
            worker: spec.id,
            request: String::new(),
            tenant_path: vec![tenant.clone()],
            now: jiff::Timestamp::now(),
            attempt: 1,
            previous: None,
            cluster: Arc::new(NoCluster),
        }),
        writer: Arc::new(Writer { id: plugin.id(), grants, enforcing: false, trusted: false, limits }),
        settings,
        rank: 0,
    };

    let (forest, mut criterion) =
        (Forest::resolve(&config).unwrap(), Criterion::default().configure_from_args());
    for kilobytes in [1, 20] {
        let base = |spec: &WorkerSpec| {
            pod::base(&config.id, &config.provider, forest.get(&tenant).unwrap(), spec).unwrap()
        };
        while base(&spec).pod().to_string().len() < kilobytes * 1000 {
            spec.env.insert(format!("VARIABLE_{}", spec.env.len()), "a value of ordinary length".into());
        }
        let base = base(&spec);
        criterion.bench_function(&format!("customize/{kilobytes} KB"), |bencher| {
            bencher.iter_custom(|count| {
                let (code, call, base) = (code.clone(), call.clone(), base.clone());
                let calls = async move {
                    let mut total = Duration::ZERO;
                    for _ in 0..count {
                        let (mut draft, call) = (base.clone(), call.clone());
                        let began = Instant::now();
                        let answer = code.customize(call, &mut draft, &mut Vec::new()).await;
                        total += began.elapsed();
                        assert_eq!((answer, black_box(draft).into_parts().1.len()), (Ok(None), 2));
                    }
                    total
                };
                runtime.block_on(sandbox.run(&tenant, calls)).unwrap()
            });
        });
    }
    criterion.final_summary();
}
