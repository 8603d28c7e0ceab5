use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::{
    config::{Admission, ResolvedTimeouts},
    marks::ForeignMark,
    pod::Platform,
    status::{NodeHealth, Observation, PodFacts, classify},
    testing::*,
    value::{Name, WorkerId},
};

fn admitted(mark: Value, spec: &str, status: &str) -> PodFacts {
    let labels = json!({"hodei.io/admitted": "true", "hodei.io/worker-id": WorkerId::random()});
    let metadata =
        json!({"name": "a", "labels": labels, "annotations": {"hodei.io/admitted": mark.to_string()}});
    let spec: Value = yaml(&format!("containers: [{{name: base}}], {spec}"));
    PodFacts::read(&json!({"metadata": metadata, "spec": spec, "status": yaml::<Value>(status)}))
}

fn exited(code: i32) -> String {
    format!("containerStatuses: [{{name: base, state: {{terminated: {{exitCode: {code}}}}}}}]")
}

#[test]
fn attempts_share_a_job_and_its_index_or_a_whole_set_of_labels() {
    let jobs = |metadata: &str| {
        ForeignMark::for_new(
            &json!({"metadata": yaml::<Value>(metadata)}),
            &Name::default(),
            &Admission::default(),
        )
        .jobs
    };
    let job = |uid, index| {
        jobs(&format!(
            "ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: a, uid: {uid}}}], annotations: {{batch.kubernetes.io/job-completion-index: {index}}}"
        ))
    };
    let task = |more| jobs(&format!("labels: {{dag_id: a, task_id: b, {more}}}"));
    assert!(job("a", 0) == job("a", 0) && job("a", 0) != job("a", 1) && job("a", 0) != job("b", 0));
    assert!(task("run_id: c, try_number: 1") == task("run_id: c, try_number: 2") && task("").is_empty());
    assert!(
        task("run_id: c, map_index: 0") != task("run_id: c, map_index: 1") && !task("run_id: c").is_empty()
    );
}

#[test]
fn each_failure_of_a_parallel_job_is_retried_once() {
    let pod = |mark, status: &str| Arc::new(admitted(mark, "", status));
    let mut all = vec![
        pod(json!({}), &exited(0)),
        pod(json!({}), &exited(1)),
        pod(json!({}), &exited(2)),
        pod(json!({}), ""),
    ];
    let mut codes = Vec::new();
    while let Some((id, outcome)) =
        latest_failure(&unreplaced(all.clone()), |_| 0).map(|(pod, outcome)| (pod.id, outcome))
    {
        codes.extend(outcome.exit_code);
        all.push(pod(json!({"follows": id}), ""));
    }
    codes.sort_unstable();
    assert_eq!(codes, [1, 2]);
}

#[test]
fn neither_a_time_out_nor_an_exit_before_a_restart_ends_an_admitted_pod() {
    let state = |spec: &str, status: &str| {
        let (pod, timeouts) = (&admitted(json!({}), spec, status), &ResolvedTimeouts::default());
        let now = Some(jiff::Timestamp::MAX);
        classify(Observation { pod, events: &[], node: NodeHealth::Unknown, departure: None, timeouts, now })
            .status
            .state
            .name()
    };
    assert_eq!(state("", ""), "Creating");
    let policies = [("Never", 1), ("OnFailure", 0), ("OnFailure", 1), ("Always", 0)];
    let states = policies.map(|(policy, code)| state(&format!("restartPolicy: {policy}"), &exited(code)));
    assert_eq!(states, ["Terminated", "Terminated", "Connecting", "Connecting"]);
    assert_eq!(state("restartPolicy: OnFailure", &format!("phase: Failed, {}", exited(1))), "Terminated");
}

#[test]
fn a_flood_of_labels_hides_no_violation_of_a_change() {
    let world = World::limited("images: [busybox], labels: [team]");
    let labels: Value = (0..5000).map(|number| (format!("l{number}"), "")).collect();
    let pod = |image| json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": image}]}});
    let count = |image| {
        changes::violations(
            (&pod("busybox"), &pod(image)),
            &world.config.provider,
            &world.tenant,
            Platform::default(),
        )
        .len()
    };
    assert_eq!([count("busybox:2"), count("evil")], [0, 1]);
}

#[test]
fn a_pod_that_is_over_a_count_already_can_not_be_changed_unchecked() {
    let (world, volumes) = (World::limited("images: [busybox]"), vec![json!({"name": "a"}); 2001]);
    let pod = |image| json!({"spec": {"containers": [{"name": "a", "image": image}], "volumes": volumes}});
    assert!(
        !changes::violations(
            (&pod("busybox"), &pod("evil")),
            &world.config.provider,
            &world.tenant,
            Platform::default()
        )
        .is_empty()
    );
}

#[test]
fn a_restart_rule_counts_as_a_restart() {
    let has_stopped = |code| {
        let spec: Value = yaml(
            "containers: [{name: base, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]}]",
        );
        PodFacts::read(&json!({"spec": spec, "status": yaml::<Value>(&exited(code))})).has_stopped()
    };
    assert_eq!([42, 1].map(has_stopped), [false, true]);
}

#[test]
fn a_helper_that_its_tool_deletes_is_no_failure_and_one_that_is_evicted_is() {
    let reason = |conditions: &str| {
        let pod: Value = yaml(&format!(
            "metadata: {{deletionTimestamp: '2026-01-01T00:01:00Z'}}, spec: {{containers: [{{name: base}}, {{name: helper}}]}},
             status: {{phase: Failed, conditions: [{conditions}], containerStatuses: [
               {{name: base, state: {{terminated: {{exitCode: 0, finishedAt: '2026-01-01T00:00:00Z'}}}}}},
               {{name: helper, state: {{terminated: {{exitCode: 137}}}}}}]}}"
        ));
        crate::status::foreseen_outcome(&PodFacts::read(&pod)).unwrap().reason.to_string()
    };
    assert_eq!(["", "{type: DisruptionTarget, status: 'True'}"].map(reason), ["Completed", "Disrupted"]);
}

#[test]
fn the_secret_is_taken_out_of_a_quoted_url() {
    let secrets = Secrets::read(b"a").unwrap();
    let said = format!("Post \"https://host/{}/enforce?timeout=10s\": refused", secrets.step());
    assert_eq!(without_secret(&said), "Post \"https://host/[redacted]/enforce?timeout=10s\": refused");
    assert!(Secrets::read(b" \n").is_err() && !secrets.accept(""));
}

#[test]
fn neither_a_repeated_variable_nor_a_debug_container_gets_uncounted_gpus() {
    let world = World::limited("resources: {gpus: 1}");
    let is_allowed = |values: &[&str]| {
        let old = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
        let env: Value =
            values.iter().map(|value| json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": value})).collect();
        let mut new = old.clone();
        new["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": "cuda", "env": env}]);
        changes::violations((&old, &new), &world.config.provider, &world.tenant, Platform::default())
            .is_empty()
    };
    assert_eq!([&["void"][..], &[], &["void", "all"]].map(is_allowed), [true, false, false]);
}

fn draft_of(world: &World, spec: &str) -> Result<crate::draft::Draft, crate::spec::InvalidSpec> {
    let pod = json!({"spec": yaml::<Value>(&format!("containers: [{{name: base, image: a}}], {spec}"))});
    let pod = crate::pod::ForeignPod::read(pod, 32)?;
    pod.draft(
        &world.config.id,
        &world.config.provider,
        &world.tenant,
        &pod.request(WorkerId::NIL, &world.tenant),
    )
}

#[test]
fn a_pod_may_repel_only_those_of_its_own_namespace_or_tenant() {
    let world = World::limited("");
    let is_allowed = |term: &str| {
        let rule = format!("requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: zone, {term}}}]");
        draft_of(&world, &format!("affinity: {{podAntiAffinity: {{{rule}}}}}")).is_ok()
    };
    let own = "namespaceSelector: {}, labelSelector: {matchLabels: {hodei.io/tenant: acme}}";
    assert_eq!(["labelSelector: {}", "namespaces: [hodei-workers]", own].map(is_allowed), [true; 3]);
    assert_eq!(["namespaceSelector: {}", "namespaces: [other]"].map(is_allowed), [false; 2]);
}

#[test]
fn defaults_leave_alone_what_a_pod_states_for_all_of_its_containers() {
    let world = World::new("", &[("acme", "defaults: {resources: {cpu: 1, memory: 1Gi}}")]);
    let draft = draft_of(&world, "resources: {limits: {cpu: 500m}}").unwrap();
    assert_eq!(draft.pod()["spec"]["containers"][0]["resources"]["limits"], json!({"memory": "1Gi"}));
}

#[test]
fn a_pod_counts_at_its_old_size_until_its_node_has_shrunk_it() {
    let cpu = |allocated: &str| {
        let pod: Value = yaml(&format!(
            "spec: {{containers: [{{name: a, resources: {{requests: {{cpu: 1m}}}}}}]}},
             status: {{containerStatuses: [{{name: a, state: {{running: {{}}}}, allocatedResources: {{cpu: '{allocated}'}}}}]}}"
        ));
        crate::tenant::Usage::of(&pod, &Default::default()).thousandths()[1]
    };
    assert_eq!(["4", "1m"].map(cpu), [4000, 1]);
}

#[test]
fn removing_a_variable_removes_its_repeats() {
    let pod = yaml(
        "spec: {containers: [{name: worker, env: [{name: A, value: a}, {name: B}, {name: A, value: b}]}]}",
    );
    let mut editor = crate::draft::Draft::new(pod).edit(Arc::new(writer("p", &["spec"])), 0);
    editor.set(&path("spec.containers[worker].env[A]"), Value::Null).unwrap();
    assert_eq!(editor.commit().pod()["spec"]["containers"][0]["env"], json!([{"name": "B"}]));
}
