//! 500 workers through a bad network, with the provider killed midway.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use futures::{StreamExt, TryStreamExt, stream};
use hodei_k8s::{
    Configuration, KubernetesProvider, Outcome, ProviderError, Reason, WorkerId, WorkerProvider, WorkerSpec,
};
use hodei_test_rig::{Fault, FaultKind, Rates, Rule, script};
use kube::api::{Api, WatchEvent, WatchParams};
use serde_json::json;
use tokio::runtime::Builder;

use crate::support::*;

const WORKERS: usize = 500;

/// What a control plane keeps in its own database.
#[derive(Default)]
struct Books {
    created: HashSet<WorkerId>,
    outcomes: HashMap<WorkerId, Outcome>,

    done: HashSet<WorkerId>,
}

/// A third complete, a third fail, and a third run until they are destroyed.
fn plan(index: usize) -> (WorkerSpec, Reason) {
    let exit = |code: &str| json!({(script::EXIT_CODE): code, (script::RUN_FOR_MS): "200"});
    let (annotations, reason) =
        [(exit("0"), Reason::Completed), (exit("3"), Reason::Failed), (json!({}), Reason::Destroyed)]
            [index % 3]
            .clone();
    (request(json!({"token": "t", "annotations": annotations})), reason)
}

async fn retried<T, F: Future<Output = Result<T, ProviderError>>>(
    call: impl Fn() -> F,
) -> Result<T, ProviderError> {
    loop {
        match call().await {
            Err(error) if error.is_retryable() => {}
            result => return result,
        }
    }
}

async fn drive(provider: &KubernetesProvider, books: &Mutex<Books>, spec: &WorkerSpec, reason: &Reason) {
    let (id, worker) = (spec.id, provider.handle(spec.id));
    let books = || books.lock().unwrap();
    if !books().created.contains(&id) {
        retried(|| provider.create_worker(spec)).await.unwrap();
        books().created.insert(id);
    }
    let note = |outcome: Outcome| {
        let first = books().outcomes.entry(id).or_insert_with(|| outcome.clone()).clone();
        assert_eq!((&outcome.reason, &first.reason), (reason, reason), "{outcome:?}");
    };
    if *reason != Reason::Destroyed && !books().outcomes.contains_key(&id) {
        note(retried(|| provider.wait(&worker)).await.unwrap());
    }
    retried(|| provider.destroy_worker(&worker)).await.unwrap();
    note(retried(|| provider.wait(&worker)).await.unwrap());
    books().done.insert(id);
}

/// A control plane's process: a runtime of its own, which is dropped with no shutdown once so many are done.
async fn process(
    config: Configuration,
    plans: Arc<Vec<(WorkerSpec, Reason)>>,
    books: Arc<Mutex<Books>>,
    until_done: usize,
) {
    let run = move || {
        Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let provider = retried(|| KubernetesProvider::start(config.clone())).await.unwrap();
            let done = books.lock().unwrap().done.clone();
            let open = stream::iter(plans.iter().filter(|(spec, _)| !done.contains(&spec.id)));
            let mut finished =
                open.map(|(spec, reason)| drive(&provider, &books, spec, reason)).buffer_unordered(50);
            while books.lock().unwrap().done.len() < until_done {
                soon("a worker to be done", finished.next()).await;
            }
        });
    };
    tokio::task::spawn_blocking(run).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs ./x test"]
async fn nothing_is_leaked_doubled_or_misreported() {
    let world = World::simulated(2).await;
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(world.admin.clone(), &world.namespace);
    let mut version =
        pods.list_metadata(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let additions = Arc::new(Mutex::new(HashMap::<String, usize>::new()));
    let counted = additions.clone();
    let witness = tokio::spawn(async move {
        loop {
            let mut events = pods.watch_metadata(&WatchParams::default(), &version).await.unwrap().boxed();
            while let Some(event) = events.try_next().await.unwrap() {
                if let WatchEvent::Added(pod) = event {
                    version = pod.metadata.resource_version.unwrap();
                    *counted.lock().unwrap().entry(pod.metadata.name.unwrap()).or_default() += 1;
                }
            }
        }
    });

    let (proxy, through) = world.proxy().await;
    proxy.set_rates(Rates::each(0.02));
    let config = world.config(merged(through, json!({"api": {"timeout": "5s"}})), &[]);
    let (plans, books) =
        (Arc::new((0..WORKERS).map(plan).collect::<Vec<_>>()), Arc::<Mutex<Books>>::default());
    let cutting = async {
        loop {
            let seen = proxy.requests().len();
            until("more requests", async || proxy.requests().len() > seen + 150).await;
            proxy.add_rule(Rule::once(Fault::Gone).method("GET").path("watch=true"));
            proxy.cut_streams();
        }
    };
    let lives = async {
        for until_done in [WORKERS / 3, WORKERS * 2 / 3, WORKERS] {
            process(config.clone(), plans.clone(), books.clone(), until_done).await;
        }
    };
    tokio::select! {
        () = lives => {}
        () = cutting => {}
    }

    let is_empty = async |plural| world.list(plural).await.is_empty();
    until("no pod or Secret to be left", async || is_empty("pods").await && is_empty("secrets").await).await;
    until("the witness", async || additions.lock().unwrap().len() == WORKERS).await;
    assert!(!witness.is_finished());
    assert_eq!(additions.lock().unwrap().values().max(), Some(&1));
    let faults = proxy.fault_counts();
    use FaultKind::*;
    for kind in
        [DropRequest, DropReply, DelayRequest, DelayReply, CutReply, TooManyRequests, ServerError, Gone]
    {
        assert!(faults.get(&kind).is_some_and(|count| *count > 0), "no {kind:?} among {faults:?}");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_refusal_by_an_api_server_that_is_still_starting_is_not_final() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let provider = world.provider(through, &[]).await;
    let forbidden = || Fault::refuse(403, "Forbidden", r#"User "a" cannot create resource "pods""#);
    for is_starting in [true, false] {
        for fault in [Fault::DropRequest, forbidden()] {
            proxy.add_rule(Rule::once(fault).method("POST").path("/pods"));
        }
        if is_starting {
            proxy.add_rule(Rule::once(forbidden()).path("/readyz"));
        }
        assert_eq!(provider.create_worker(&shell("")).await.is_ok(), is_starting);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_provider_starts_although_its_first_lists_are_throttled() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    proxy.add_rule(Rule::times(2, Fault::TooManyRequests).path("/pods?limit"));
    let provider = world.provider(through, &[]).await;
    assert_eq!(provider.health_check().await, Ok(hodei_k8s::HealthStatus::Healthy));
    assert_has(provider.metrics(), &["Throttled"]);
}
