use super::*;
use crate::{
    marks::{ClaimMark, Fingerprint, PodOrigin},
    status::PodFacts,
    testing::{World, patch},
};

/// A pod whose job may take `job` seconds, once it has joined a pool whose workers expire after two hours.
fn enlisted(limits: &str, job: u64) -> Value {
    let mut pod = json!({"spec": {"activeDeadlineSeconds": job}, "status": {"startTime": NOON}});
    let (pool, origin) =
        (pool("disruption: {expireAfter: 2h}"), PodOrigin::new(noon(), Fingerprint::default()));
    PoolPatch { pool: &pool, origin, inputs: String::new(), claim: None, node: None }
        .apply(&mut pod, &World::limited(limits).tenant);
    pod
}

#[test]
fn the_deadline_leaves_room_for_a_late_job_within_the_tenants_limit() {
    let deadline = |limits, job| enlisted(limits, job)["spec"]["activeDeadlineSeconds"].clone();
    assert_eq!(deadline("", 600), 7200 + 3600 + 600);
    assert_eq!(deadline("maxLifetime: 1h", 600), 3600);
}

#[test]
fn a_claim_lowers_the_deadline_and_never_raises_it() {
    let facts = PodFacts::read(&enlisted("maxLifetime: 1h", 600));
    let after = |seconds| {
        let claim = ClaimMark {
            id: "c".into(),
            at: noon() + Duration::from_secs(seconds),
            is_cold: false,
            is_tentative: false,
            asked: None,
        };
        claim_patch(&facts, &pool(""), &claim)["spec"]["activeDeadlineSeconds"].clone()
    };
    assert_eq!([after(100), after(3500)], [701, 3600]);
}

#[test]
fn a_fingerprint_names_the_fields_that_differ() {
    let world = World::limited("");
    let of = |draft| Fingerprint::of(draft, &world.tenant, &[]);
    let change = "metadata: {labels: {a: b}}, spec: {containers: [{name: worker, image: other}]}";
    let (before, after) = (of(world.draft("")), of(patch(world.draft(""), "p", change)));
    assert_eq!(before.differences(&after), ["metadata.labels[a]", "spec.containers[worker].image"]);
    assert!(before.differences(&of(world.draft(""))).is_empty());
}

#[test]
fn a_job_that_leaves_its_worker_no_time_to_wait_is_refused() {
    let flaws = |job: &str| {
        let mut config = World::limited("maxLifetime: 1h").config;
        config.pools.push(yaml(&format!("tenant: acme, template: {{image: a, maxLifetime: {job}}}")));
        format!("{:?}", crate::tenant::Forest::resolve(&config).unwrap().pool_flaws(&config.pools))
    };
    assert_eq!(flaws("45m"), "[]");
    crate::testing::assert_has(flaws("59m"), "use at most 45m");
}

#[test]
fn a_replacement_is_pinned_to_its_node_unless_its_affinity_is_malformed() {
    let pinned = |affinity: Value| {
        let (mut pod, origin) =
            (json!({"spec": {"affinity": affinity}}), PodOrigin::new(noon(), Fingerprint::default()));
        PoolPatch { pool: &pool(""), origin, inputs: String::new(), claim: None, node: Some("node-b") }
            .apply(&mut pod, &World::limited("").tenant);
        pod["spec"]["affinity"].to_string().contains("node-b")
    };
    assert_eq!([json!({}), json!([]), json!({"nodeAffinity": "x"})].map(pinned), [true, false, false]);
}

#[test]
fn a_templates_long_grace_comes_out_of_the_tenants_limit() {
    let (mut pool, mut pod) = (pool(""), json!({"spec": {"activeDeadlineSeconds": 300}}));
    pool.template.pod = Some(json!({"spec": {"terminationGracePeriodSeconds": 2430}}));
    let origin = PodOrigin::new(noon(), Fingerprint::default());
    PoolPatch { pool: &pool, origin, inputs: String::new(), claim: None, node: None }
        .apply(&mut pod, &World::limited("maxLifetime: 1h").tenant);
    assert_eq!(pod["spec"]["activeDeadlineSeconds"], 1200);
}
