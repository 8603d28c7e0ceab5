//! Clusters that can't be run here, by the pods that they would be sent.

use super::*;
use crate::pod::{LimitRange, Platform};

#[test]
fn pod_security_follows_the_clusters_version() {
    use PodSecurity::{Baseline, Restricted};
    let sysctl = |name| format!("securityContext: {{sysctls: [{{name: net.ipv4.{name}}}]}}");
    let worker = |fields| format!("hostUsers: false, containers: [{{name: worker, {fields}}}]");
    for (level, spec, allowed) in [
        (Baseline, sysctl("tcp_fin_timeout"), 29..38),
        (Baseline, sysctl("tcp_rmem"), 32..38),
        (Baseline, sysctl("tcp_notsent_lowat"), 37..38),
        (Baseline, worker("securityContext: {seLinuxOptions: {type: container_engine_t}}"), 31..38),
        (Baseline, worker("startupProbe: {tcpSocket: {host: a}}"), 28..34),
        (Baseline, worker("securityContext: {procMount: Unmasked}"), 35..38),
        (Restricted, worker("securityContext: {procMount: Unmasked}"), 0..0),
        (Restricted, worker("securityContext: {runAsUser: 0, runAsNonRoot: false}"), 35..38),
        (Restricted, "securityContext: {runAsUser: 0}".into(), 0..0),
    ] {
        let draft =
            patch(World::limited("podSecurity: restricted").draft(""), "p", &format!("spec: {{{spec}}}"));
        let passing = (28..38).filter(|minor| check_pod_security(&draft, level, *minor).is_empty());
        assert!(passing.eq(allowed), "{level}: {spec}");
    }
}

#[test]
fn no_container_may_restart_the_job() {
    let with = |action| {
        format!("initContainers: [{{name: c, image: x, restartPolicyRules: [{{action: {action}}}]}}]")
    };
    assert_eq!(
        refused("podSecurity: privileged", &with("RestartAllContainers")),
        ["spec.initContainers[c].restartPolicyRules"]
    );
    assert_eq!(refused("", &with("Restart")), NONE);
}

#[test]
fn where_the_cluster_assigns_users_only_a_tenants_choice_is_written() {
    let user = |defaults: &str, assigns_users| {
        let world = World::new(
            "",
            &[("a", &format!("limits: {{podSecurity: restricted}}, defaults: {{{defaults}}}"))],
        );
        let mut draft = world.draft("");
        Platform { assigns_users, ..Platform::default() }.adapt(&mut draft);
        assert_eq!(paths(&world, &draft), NONE);
        draft.pod()["spec"]["securityContext"]["runAsUser"].as_u64()
    };
    assert_eq!(
        [user("", false), user("", true), user("runAsUser: 65532", true)],
        [Some(65532), None, Some(65532)]
    );
}

#[test]
fn what_is_filled_in_keeps_within_a_limit_range() {
    let (world, mut range) = (World::limited("resources: {cpu: 8, memory: 1Gi}"), LimitRange::default());
    range.learn(
        "[minimum memory usage per Container is 64Mi, but request is 0, maximum cpu usage per Container is 2, but limit is 8, \
         cpu max limit to request ratio per Container is 2500m, but no request is specified or request is 0]",
    );
    let mut draft = world.draft("");
    fill_limits(&mut draft, &world.tenant, &range);
    let expected = "requests: {cpu: 800m, memory: '67108864'}, limits: {cpu: 2000m, memory: '1073741824'}";
    assert_eq!(
        draft.pod()["spec"]["containers"][0]["resources"],
        crate::testing::yaml::<serde_json::Value>(expected)
    );
}

#[test]
fn a_plus_allows_one_more_key_and_leaves_the_rest_as_it_was() {
    let tenants = [("a", "limits: {labels: [+azure.workload.identity/use]}"), ("b", "parent: a")];
    let world = World::new("", &tenants);
    let draft = world.draft(
        "labels: {azure.workload.identity/use: 'true', team: a, hodei.io/tenant-id: a, istio.io/rev: a}",
    );
    assert_eq!(paths(&world, &draft), ["metadata.labels[istio.io/rev]"]);
    let loosening = crate::testing::configuration(
        "",
        &[("a", ""), ("b", "parent: a, limits: {labels: [+istio.io/rev]}")],
    );
    assert_has(crate::tenant::Forest::resolve(&loosening).unwrap_err(), "goes beyond");
    assert_eq!(
        refused("volumeTypes: [+nfs]", "volumes: [{name: a, nfs: {}}, {name: b}, {name: c, csi: {}}]"),
        ["spec.volumes[c].csi"]
    );
}

#[test]
fn what_no_api_server_takes_together_is_refused_with_its_field() {
    for (spec, field) in [
        ("initContainers: [{name: db, image: a}], containers: [{name: db, image: a}]", "spec.containers[db]"),
        (
            "initContainers: [{name: a, image: a, readinessProbe: {grpc: {port: 1}}}]",
            "spec.initContainers[a].readinessProbe",
        ),
        (
            "containers: [{name: worker, volumeMounts: [{name: v, mountPath: /v}]}]",
            "spec.containers[worker].volumeMounts[/v]",
        ),
        (
            "resources: {limits: {cpu: 1}}, containers: [{name: worker, resources: {limits: {cpu: 2}}}]",
            "spec.resources.limits[cpu]",
        ),
        ("dnsPolicy: None", "spec.dnsPolicy"),
    ] {
        assert_eq!(refused("", spec), [field]);
    }
}
