//! What each release stored or promised still holds.

use std::fs;

use hodei_k8s::{Outcome, Plugins, RolloutPhase, WorkerProvider};
use hodei_k8s_core::{
    marks::QueuedDraft,
    object::{fields, items},
    pod::request_hash,
    replicas::{LatestCancellations, Reservations},
    rollout::History,
    spec::read_request,
    status::{Activity, PodFacts, record::Recorded},
    tenant::metering::Totals,
    value::Digest,
};
use hodei_k8s_sandbox::{Compiler, Hook, Sandbox, Store};
use serde_json::{Value, json};
use tempfile::TempDir;
use wit_parser::{ManglingAndAbi, Resolve};

use crate::support::*;

const RELEASE: &str = "tests/cases/stored/0.1.0";
const SECOND: &str = "../0.2.0";

fn text(file: &str) -> String {
    fs::read_to_string(source(RELEASE).join(file)).unwrap()
}

fn parsed(text: &Value) -> Value {
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

fn read(file: &str) -> Value {
    parsed(&text(file).into())
}

#[test]
fn pods_events_and_config_maps_are_read_whole() {
    let pod = read("claimed.pod.json");
    let (facts, notes) = (PodFacts::read(&pod), &pod["metadata"]["annotations"]);
    let marks = &facts.marks;
    for (name, mark) in [
        ("claim", json!(marks.claim)),
        ("drain", json!(marks.drain)),
        ("drift", json!(marks.drift)),
        ("making", json!(marks.origin)),
    ] {
        assert_eq!(mark, parsed(&notes[format!("hodei.io/{name}")]), "{name}");
    }
    assert_eq!(
        (facts.activity, marks.pool.as_ref().unwrap().as_str(), facts.tenant.as_str()),
        (Some(Activity::Busy), "builders", "acme")
    );

    let failed = PodFacts::read(&read("failed.pod.json"));
    for outcome in [failed.outcome.clone(), Outcome::recorded_in(&read("failed.event.json")["metadata"])] {
        assert_eq!(outcome.unwrap().exit_code, Some(3));
    }
    // A create that is repeated across an upgrade is still a repeat.
    let again = request(
        json!({"id": failed.id, "tenant": "acme", "command": ["sh", "-c", "exit 3"], "labels": {"job": "a"}}),
    );
    assert_eq!(request_hash(&again), failed.request_hash);

    let maps = read("config-maps.json");
    let quota = parsed(&maps["hodei-k8s.main.quota.acme"]["reservations.v1"]);
    assert_eq!(json!(serde_json::from_value::<Reservations>(quota.clone()).unwrap()), quota);
    let history = parsed(&maps["hodei-k8s.main.rollouts"]["acme.label.v1"])["history"].take();
    assert_eq!(json!(serde_json::from_value::<History>(history.clone()).unwrap()), history);
}

/// No compiled code is kept here, so today's stock plugin stands in for the one that the store names.
#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_rollout_goes_on_from_the_store_and_its_recording_is_replayed() {
    const STATE: &str = "dd5386f94a54.acme.label_state.json";
    let folder = TempDir::new().unwrap();
    let write = |file: &str, text: &[u8]| {
        fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
        fs::write(folder.path().join(file), text).unwrap();
    };
    let mut config = hodei_k8s::load(source(RELEASE).join("hodei.yaml")).unwrap();
    (config.provider.store_dir, config.provider.stock_dir) =
        (Some(folder.path().join("store")), Some(built("plugins")));
    let first = Plugins::attach(config.clone()).await.unwrap().statuses().remove(0);

    let (history, trial) = (format!("store/histories/{STATE}"), format!("store/trials/{STATE}"));
    let code = Digest::of(fs::read(built("plugins/patch.wasm")).unwrap()).to_string();
    write(
        &history,
        text(&history).replace(read(&history)["current"]["code"].as_str().unwrap(), &code).as_bytes(),
    );
    write(
        &trial,
        text(&trial).replace(read(&trial)["revision"].as_str().unwrap(), &first.revision.unwrap()).as_bytes(),
    );
    let calls = "store/recordings/dd5386f94a54.acme.label_newer.jsonl";
    write(calls, text(calls).as_bytes());

    let (plugins, id) = (Plugins::attach(config).await.unwrap(), "acme/label".parse().unwrap());
    let rollout = plugins.statuses().remove(0).rollout.unwrap();
    assert_eq!(
        (rollout.phase, json!(rollout.good)),
        (RolloutPhase::Canary, read(&trial)["tally"]["good"].clone())
    );
    let replayed = plugins.replay(&id, &plugins.recording(&id).await.unwrap()[..]).await.unwrap();
    assert_has(json!(replayed), &["metadata.labels[version]", "one", "two"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_queue_the_webhook_records_and_totals_of_use_are_read_whole() {
    let (folder, read) = (source(RELEASE).join(SECOND), |file: &str| read(&format!("{SECOND}/{file}")));
    let pod = read("admitted.pod.json");
    let (facts, notes) = (PodFacts::read(&pod), &pod["metadata"]["annotations"]);
    assert_eq!(json!(facts.marks.foreign)["jobs"], parsed(&notes["hodei.io/admitted"])["jobs"]);
    for pod in [facts, PodFacts::read(&read("queued.pod.json"))] {
        serde_json::from_str::<QueuedDraft>(pod.queued().unwrap().draft.as_ref().unwrap()).unwrap();
    }

    let claimed = read("claimed.pod.json");
    let claim = parsed(&claimed["metadata"]["annotations"]["hodei.io/claim"]);
    assert_eq!(json!(PodFacts::read(&claimed).marks.claim), claim);

    let record = |file| Recorded::read(&read(file), &"main".parse().unwrap()).unwrap().1;
    assert!(matches!(record("cancelled.event.json"), Recorded::Cancellation(_)));
    let (Recorded::Ending(ending), failed) =
        (record("failed.event.json"), PodFacts::read(&read("failed.pod.json")))
    else {
        panic!()
    };
    let again =
        hodei_k8s_core::yaml::read_with(&fs::read(folder.join("request.yaml")).unwrap(), read_request)
            .unwrap();
    for facts in [&ending.pod, &failed] {
        assert_eq!(
            (&facts.request_hash, facts.previous_worker),
            (&request_hash(&again), again.previous_worker)
        );
        assert_eq!(facts.outcome.as_ref().unwrap().result.as_deref(), Some("42\n"));
        assert_eq!(facts.usage.thousandths()[1], 250);
        assert!(facts.process_started.unwrap() < facts.stopped_at().unwrap());
    }
    let totals = parsed(&read("config-maps.json")["hodei-k8s.main.usage"]["usage"]);
    assert_eq!(json!(serde_json::from_value::<Totals>(totals.clone()).unwrap()), totals);
    let maps = read("admission.config-maps.json");
    let (resize, findings) =
        (parsed(&maps["quota"]["reservations.v1"]), parsed(&maps["audit"]["audit"])["findings"].take());
    assert_eq!(json!(serde_json::from_value::<Reservations>(resize.clone()).unwrap()), resize);
    assert_eq!(
        json!(serde_json::from_value::<Vec<hodei_k8s::AuditFinding>>(findings.clone()).unwrap()),
        findings
    );

    let pooled = parsed(&read("pool.config-map.json")["data"]["reservations.v1"]);
    let reservations = serde_json::from_value::<Reservations>(pooled.clone()).unwrap();
    assert_eq!(
        (json!(reservations), reservations.in_pool(&"acme/sandboxes".parse().unwrap()).count()),
        (pooled, 1)
    );

    let (store, mut config) = (TempDir::new().unwrap(), hodei_k8s::load(folder.join("hodei.yaml")).unwrap());
    (config.provider.store_dir, config.provider.stock_dir) =
        (Some(store.path().into()), Some(built("plugins")));
    let (plugins, calls) =
        (Plugins::attach(config).await.unwrap(), fs::read(folder.join("recording.jsonl")).unwrap());
    let replayed = plugins.replay(&"acme/rules".parse().unwrap(), &calls[..]).await.unwrap();
    assert!(replayed.differences.is_empty() && replayed.left_out == 0, "{replayed}");
    assert_eq!((replayed.calls["place"], &*replayed.untried), (4, &["validate".to_owned()][..]));
    let calls = fs::read(folder.join("validate.recording.jsonl")).unwrap();
    let replayed = plugins.replay(&"acme/rules".parse().unwrap(), &calls[..]).await.unwrap();
    assert!(replayed.is_same() && replayed.calls["validate"] == 2, "{replayed}");
}

#[test]
fn a_place_in_the_queue_the_latest_cancellation_and_an_unfinished_create_are_read_whole() {
    let read = |file: &str| read(&format!("{SECOND}/{file}"));
    let places = parsed(&read("queue.config-map.json")["data"]["reservations.v1"]);
    let reservations = serde_json::from_value::<Reservations>(places.clone()).unwrap();
    assert!(reservations.open.values().map(|one| one.is_gated).eq([true]));
    assert_eq!(json!(reservations), places);

    let latest = parsed(&read("cancellations.config-map.json")["data"]["latest.v1"]);
    let latest = serde_json::from_value::<LatestCancellations>(latest).unwrap();
    assert_eq!(latest.version(&"hodei-workers".parse().unwrap(), Default::default()), 293);
    assert!(PodFacts::read(&read("unfinished.pod.json")).marks.has_create_gate);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_stored_digest_of_files_still_tells_a_repeat_from_another_request() {
    let world = World::new().await;
    for (plural, file) in [("secrets", "files-key.secret.json"), ("events", "with-files.event.json")] {
        let moved = text(&format!("{SECOND}/{file}")).replace("hodei-workers", &world.namespace);
        let object =
            merged(serde_json::from_str(&moved).unwrap(), json!({"metadata": {"resourceVersion": null}}));
        world.call("POST", plural, object).await.unwrap();
    }
    let provider = world.provider(json!({}), &[tenant("acme", json!({}))]).await;
    let request = |edit: &str| {
        let text = text(&format!("{SECOND}/request.yaml")).replace("echo 42", edit);
        hodei_k8s_core::yaml::read_with(text.as_bytes(), read_request).unwrap()
    };
    assert_eq!(outcome(&provider, &request("echo 42")).await.result.as_deref(), Some("42\n"));
    assert_has(provider.create_worker(&request("echo 43")).await.unwrap_err(), &["a different request"]);
}

#[tokio::test]
async fn a_plugin_that_uses_the_whole_contract_still_links() {
    for release in [".", SECOND] {
        let hooks = linked_hooks(&text(&format!("{release}/wit/plugin.wit")), "plugin").await;
        assert_eq!(hooks, [Hook::Customize, Hook::Place, Hook::MapState]);
    }
    assert_eq!(
        linked_hooks(&text(&format!("{SECOND}/wit/plugin.wit")), "validating-plugin").await,
        Hook::ALL
    );
}

async fn linked_hooks(wit: &str, world: &str) -> Vec<Hook> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("plugin.wit", wit).unwrap();
    let world = resolve.select_world(&[package], Some(world)).unwrap();
    let mut wasm = wit_component::dummy_module(&resolve, world, ManglingAndAbi::Standard32);
    wit_component::embed_component_metadata(&mut wasm, &resolve, world, wit_component::StringEncoding::UTF8)
        .unwrap();
    let (folder, mut provider) = (TempDir::new().unwrap(), hodei_k8s::KubernetesConfig::default());
    provider.store_dir = Some(folder.path().into());
    let sandbox =
        Sandbox::new(provider.sandbox.clone(), Compiler::new(&provider, Store::open(&provider).into()))
            .unwrap();
    let code = sandbox.load(&Default::default(), wasm.into(), false).await.unwrap();
    Hook::ALL.into_iter().filter(|hook| code.has(*hook)).collect()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn every_route_parameter_and_field_is_still_there() {
    let now = hodei_in(&source(""), &["schema", "openapi"]).await.json();
    for release in [".", SECOND] {
        assert_covers(&now, &read(&format!("{release}/openapi.json")));
    }
}

fn assert_covers(now: &Value, then: &Value) {
    for (path, operations) in fields(&then["paths"]) {
        for (method, operation) in fields(operations).filter(|(key, _)| *key != "parameters") {
            let today = &now["paths"][path][method];
            assert_eq!(today["operationId"], operation["operationId"], "{method} {path}");
            assert!(
                items(&operation["parameters"])
                    .all(|old| items(&today["parameters"]).any(|new| new["name"] == old["name"]))
            );
        }
    }
    for (name, schema) in fields(&then["components"]["schemas"]) {
        let today = &now["components"]["schemas"][name]["properties"];
        assert!(fields(&schema["properties"]).all(|(field, _)| !today[field].is_null()), "{name}");
    }
}
