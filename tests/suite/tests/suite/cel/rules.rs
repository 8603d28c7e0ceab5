//! What the API server's policies can't be the oracle for.

use hodei_k8s::{ProviderError, WorkerProvider};
use hodei_test_rig::script::EXIT_CODE;
use serde_json::{Value, json};

use super::{applying, cel, patching};
use crate::support::*;

fn named(name: &str, spec: Value) -> Value {
    document("Plugin", name, merged(json!({"source": "stock:cel", "tenant": "default"}), spec))
}

fn showing(expression: &str) -> Value {
    json!({"validations": [{"expression": "false", "messageExpression": expression}]})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn expressions_see_the_worker_and_have_the_newer_libraries() {
    let shown = "[worker.tenant, worker.ancestors.join(), worker.container, string(worker.attempt), \
        worker.?previousOutcome.reason.orValue('-'), object.spec.containers[0].imagePullPolicy, \
        string(now > timestamp('2026-01-01T00:00:00Z')), \
        cel.bind(object, [3, 1, 3, 2], object.distinct().sort().reverse().slice(0, 2).map(n, string(n)).join()), \
        [['b'], ['aa']].flatten().sortBy(t, -size(t))[lists.range(1)[0]]].join(' ')";
    let documents = [
        tenant("acme", json!({})),
        tenant("ml", json!({"parent": "acme"})),
        stock("cel", "acme", showing(shown)),
    ];
    let renderer = renderer(json!({}), &documents).await;
    let previous = json!({"reason": "OutOfMemory", "message": "", "retryable": true});
    let retry = request(json!({"tenant": "ml", "attempt": 2, "previousOutcome": previous}));
    assert_has(
        renderer.render(&retry).await.unwrap_err(),
        &["acme/cel", "ml acme worker 2 OutOfMemory IfNotPresent true 32 aa"],
    );
    let foreign = renderer.render_pod(plain_pod("a", json!({})), Some(&"acme".parse().unwrap())).await;
    assert_has(foreign.unwrap_err(), &["acme  base 1 - "]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn an_error_names_its_rule_and_no_value_and_only_a_refusal_is_never_skipped() {
    let settings = json!({
        "variables": [{"name": "sum", "expression": "object.spec.containers[0].env.filter(e, e.name == 'KEY')[0].value + 1"}],
        "validations": [{"expression": "variables.sum > 0"}, {"expression": "!has(object.metadata.labels.bad)", "message": "It is bad."}],
    });
    let [good, bad] =
        ["good", "bad"].map(|label| request(json!({"env": {"KEY": "hunter2"}, "labels": {label: "yes"}})));
    let strict = renderer(json!({}), &[cel(settings.clone())]).await;
    let error = strict.render(&good).await.unwrap_err();
    assert!(
        matches!(error, ProviderError::PluginFailed { .. }) && !error.to_string().contains("hunter2"),
        "{error}"
    );
    assert_has(error, &["validations[0].expression: variables[sum]: can't add a string and a int"]);
    let lenient =
        renderer(json!({}), &[named("cel", json!({"onFailure": "skip", "settings": settings}))]).await;
    assert_eq!(lenient.render(&good).await.unwrap().skipped.len(), 1);
    assert_has(lenient.render(&bad).await.unwrap_err(), &["default/cel", "It is bad."]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn validations_see_later_plugins_work_and_mutations_run_again_only_if_they_ask() {
    let count = "object.spec.containers.transformList(i, c, JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/args', value: c.?args.orValue([]) + ['x']})";
    let later = named(
        "later",
        json!({"source": "stock:patch", "settings": {"pod": {"spec": {"hostname": "later"}}}}),
    );
    for (policy, args) in [("Never", json!(["x"])), ("IfNeeded", json!(["x", "x"]))] {
        let settings = json!({"reinvocationPolicy": policy, "mutations": [patching(count)], "validations": [{"expression": "has(object.spec.hostname)"}]});
        let pod = renderer(json!({}), &[cel(settings), later.clone()])
            .await
            .render(&request(json!({})))
            .await
            .unwrap()
            .pod;
        assert_eq!(pod["spec"]["containers"][0]["args"], args);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn validations_see_later_placement_and_the_limits_that_are_filled_in() {
    let owner =
        tenant("default", json!({"limits": {"tolerations": ["gpu"], "resources": {"memory": "1Gi"}}}));
    let placing = named("later", json!({"settings": {"placement": [{"tolerate": ["gpu"]}]}}));
    let shown = "object.spec.tolerations[0].key + ' ' + object.spec.containers[0].resources.limits.memory";
    let renderer = renderer(json!({}), &[owner, cel(showing(shown)), placing]).await;
    assert_has(renderer.render(&request(json!({}))).await.unwrap_err(), &["default/cel", "gpu 1073741824"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_that_is_skipped_for_its_validation_leaves_no_mutation_or_placement() {
    let settings = json!({
        "mutations": [applying("Object{spec: Object.spec{hostname: 'mine'}}")],
        "placement": [{"require": {"pool": "mine"}}],
        "validations": [{"expression": "object.metadata.labels.absent == 'a'"}],
    });
    let owner = tenant("default", json!({"limits": {"resources": {"memory": "1Gi"}}}));
    let plugin = named("cel", json!({"onFailure": "skip", "settings": settings}));
    let rendered = renderer(json!({}), &[owner, plugin]).await.render(&request(json!({}))).await.unwrap();
    assert_eq!((rendered.skipped.len(), rendered.changes.len()), (1, 0));
    assert!(!rendered.pod.to_string().contains("mine"));
    assert!(rendered.pod["spec"]["containers"][0]["resources"]["limits"]["memory"].is_string());
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_deferred_pod_is_validated_with_the_placement_that_it_will_get() {
    let settings = json!({
        "placement": [{"defer": "Later."}, {"when": "has(object.metadata.labels.placed)", "require": {"pool": "night"}}],
        "validations": [{"expression": "has(object.spec.affinity)", "message": "It needs a pool."}],
    });
    let renderer = renderer(json!({}), &[cel(settings)]).await;
    let [placed, other] =
        ["placed", "other"].map(|label| request(json!({"queue": true, "labels": {label: "yes"}})));
    let spec = renderer.render(&placed).await.unwrap().pod["spec"].take();
    assert!(spec["schedulingGates"].is_array() && spec["affinity"].is_null(), "{spec}");
    assert_has(renderer.render(&other).await.unwrap_err(), &["It needs a pool."]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_queued_pod_is_validated_again_only_if_it_is_placed_at_its_release() {
    let world = World::simulated(1).await;
    let late = |when: &str| {
        let deferring = json!({"when": when, "defer": "Later.", "retryAfterSeconds": 1});
        // It shows its hand only once it has stopped deferring.
        let tolerating =
            json!({"when": format!("!{when} && has(object.metadata.labels.gpu)"), "tolerate": ["gpu"]});
        named("late", json!({"settings": {"placement": [deferring, tolerating]}}))
    };
    let rules =
        |expression: &str| cel(json!({"validations": [{"expression": expression, "message": "No GPUs."}]}));
    let owner = tenant("default", json!({"limits": {"tolerations": ["+gpu"]}}));
    let allowed = "object.spec.tolerations.all(t, t.key != 'gpu')";
    let provider = world.provider(json!({}), &[owner.clone(), rules(allowed), late("true")]).await;
    let queue = async |label: &str| {
        provider.create_worker(&request(json!({"queue": true, "labels": {label: "yes"}}))).await.unwrap()
    };
    let (plain, sly) = (queue("plain").await, queue("gpu").await);

    // The plain pod would break the new rule, which came after it was let in.
    let stricter = rules(&format!("{allowed} && has(object.metadata.labels.gpu)"));
    let next = world.config(json!({}), &[owner, stricter, late("false")]);
    provider.plugins().update(|config| config.plugins = next.plugins).await.unwrap();
    let outcome = ending(&provider, &sly).await;
    assert_eq!(verdict(&outcome), ("Refused", false));
    assert_has(outcome.message, &["default/cel", "No GPUs."]);
    reach(&provider, &plain, "Ready").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_rule_that_reads_one_label_is_handed_no_more_of_the_pod() {
    // The variables alone wouldn't fit in what the sandbox may use.
    let provider = json!({"sandbox": {"memory": "4Mi", "podSize": "8Mi"}});
    let env: Value = (0..4000).map(|number| (format!("V{number}"), "x".repeat(150))).collect();
    let large = request(json!({"env": env, "labels": {"team": "ml"}}));
    for (reads, fits) in
        [("object.metadata.labels.team == 'ml'", true), ("size(object.spec.containers) == 1", false)]
    {
        let renderer =
            renderer(provider.clone(), &[cel(json!({"validations": [{"expression": reads}]}))]).await;
        match renderer.render(&large).await {
            Ok(_) => assert!(fits),
            Err(error) => assert!(!fits && error.to_string().contains("sandbox.memory"), "{error}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn workers_are_deferred_by_a_config_map_and_their_outcomes_named() {
    let world = World::simulated(1).await;
    let params = |open: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hours"}, "data": {"open": open}});
    world.apply(&[params("no")]).await;
    let settings = json!({
        "paramRef": {"name": "hours"},
        "placement": [{"when": "params.data.open == 'no'", "defer": "It is closed.", "retryAfterSeconds": 1}, {"require": {"kubernetes.io/os": "linux"}}],
        "states": [
            {"when": "proposed.exitCode > 128", "reason": "Signalled"},
            {"when": "proposed.exitCode == 75", "reason": "TryAgain", "retryable": true, "messageExpression": "'Code ' + string(proposed.exitCode)"},
        ],
    });
    let owner = tenant("default", json!({"grantable": {"cluster": ["configMaps/hours"]}}));
    let provider = world.provider(json!({}), &[owner, cel(settings)]).await;
    let worker = provider
        .create_worker(&request(json!({"queue": true, "annotations": {EXIT_CODE: "75"}})))
        .await
        .unwrap();
    assert_has(provider.create_worker(&request(json!({}))).await.unwrap_err(), &["It is closed."]);
    world.apply(&[params("yes")]).await;
    let outcome = ending(&provider, &worker).await;
    assert_eq!((verdict(&outcome), &*outcome.message), (("TryAgain", true), "Code 75"));
    assert_has(&world.pod(worker.worker_id).await.unwrap()["spec"]["affinity"], &["kubernetes.io/os"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_webhook_tells_who_asks() {
    let world = World::new().await;
    let note = "Object{metadata: Object.metadata{annotations: {'by': request.userInfo.groups.join(',') + ' ' + string(request.dryRun)}}}";
    let settings = json!({"mutations": [applying(note)], "validations": [{"expression": "object.metadata.name != 'bad'", "message": "No."}]});
    let _served = world.webhook("enforce", &[cel(settings)]).await;
    let pod = world.call("POST", "pods?dryRun=All", plain_pod("a", json!({}))).await.unwrap();
    assert_has(&pod["metadata"]["annotations"]["by"], &["system:authenticated", " true"]);
    assert_has(
        world.call("POST", "pods", plain_pod("bad", json!({}))).await.unwrap_err(),
        &["default/cel", "No."],
    );
}
