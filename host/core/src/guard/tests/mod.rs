mod leaks;
mod lists;
mod platforms;
mod trusted;

use super::*;
use crate::{
    containers::{Container, containers},
    pod::fill_limits,
    testing::{World, assert_has, patch},
};

fn violations(world: &World, draft: &Draft) -> Vec<Violation> {
    check(draft, &world.config.provider, &world.tenant, &[], Default::default())
}

fn paths(world: &World, draft: &Draft) -> Vec<String> {
    violations(world, draft).iter().map(|violation| violation.path.to_string()).collect()
}

/// What is refused under `limits`, once a plugin has written these fields of `spec`.
fn refused(limits: &str, spec: &str) -> Vec<String> {
    let world = World::limited(limits);
    paths(&world, &patch(world.draft(""), "p", &format!("spec: {{{spec}}}")))
}

const NONE: [&str; 0] = [];
const KINDS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

#[test]
fn the_base_pod_complies_with_each_level() {
    for level in ["privileged", "baseline", "restricted"] {
        let world = World::limited(&format!("podSecurity: {level}"));
        let draft = world.draft("resources: {cpu: 1, gpu: 1}, volumes: [{name: v, mountPath: /v}]");
        assert_eq!(paths(&world, &draft), NONE, "{level}");
    }
    assert!(!check_pod_security(&World::limited("").draft(""), PodSecurity::Restricted, 34).is_empty());
}

#[test]
fn pod_security_covers_every_kind_of_container() {
    for kind in KINDS {
        let spec = format!("{kind}: [{{name: c, image: x, securityContext: {{privileged: true}}}}]");
        assert_eq!(refused("", &spec), [format!("spec.{kind}[c].securityContext.privileged")]);
        assert_eq!(refused("podSecurity: privileged", &spec), NONE);
        assert_eq!(
            refused("podSecurity: restricted", &format!("{kind}: [{{name: c, image: x}}]")),
            ["allowPrivilegeEscalation", "capabilities.drop"]
                .map(|f| format!("spec.{kind}[c].securityContext.{f}"))
        );
    }
}

#[test]
fn every_violation_is_listed_with_its_author() {
    let world = World::new(
        "",
        &[
            ("acme", "limits: {images: [busybox], tolerations: [ok]}, defaults: {tolerations: [{key: a}]}"),
            ("ml", "parent: acme, defaults: {serviceAccount: admin, tolerations: [{key: ok}]}"),
        ],
    );
    let draft = world.draft("image: alpine, volumes: [{name: v, mountPath: /v, secret: s}]");
    let draft = patch(draft, "one", "spec: {hostPID: true, tolerations: [{key: a}, {key: b}]}");
    let draft = patch(draft, "two", "spec: {tolerations: [{key: a}, {key: b}, {key: ok}]}");
    let found = violations(&world, &draft);
    assert_eq!(
        found
            .iter()
            .map(|violation| format!("{} by {}", violation.path, violation.author))
            .collect::<Vec<_>>(),
        [
            "spec.hostPID by plugin one",
            "spec.tolerations by the defaults of tenant acme",
            "spec.tolerations by plugin one",
            "spec.serviceAccountName by the defaults of tenant ml",
            "spec.containers[worker].image by the request",
            "spec.volumes[v].secret.secretName by the request",
        ]
    );
    assert_has(&found[5], "Secret `s` isn't in the `limits.secrets` of tenant ml (written by the request)");
}

#[test]
fn the_ceiling_bounds_what_runs_at_any_one_time() {
    let world = World::limited("resources: {cpu: 4, gpus: 1}");
    for (list, fields, fits) in [
        ("containers", "resources: {limits: {cpu: 2}}", true),
        ("containers", "resources: {limits: {cpu: 2001m}}", false),
        ("containers", "resources: {requests: {cpu: 3}}", false),
        ("containers", "resources: {limits: {cpu: 0}}", false),
        ("containers", "resources: {limits: {cpu: -1}}", false),
        ("containers", "resources: {limits: {cpu: 1, amd.com/gpu: 2}}", false),
        ("containers", "resources: {limits: {cpu: 1, memory: 512m}}", false),
        ("containers", "tty: true", true),
        ("initContainers", "resources: {limits: {cpu: 4}}", true),
        ("initContainers", "resources: {limits: {cpu: 5}}", false),
        ("initContainers", "restartPolicy: Always, resources: {limits: {cpu: 3}}", false),
    ] {
        let fragment = format!("spec: {{{list}: [{{name: c, image: x, {fields}}}]}}");
        let mut draft = patch(world.draft("resources: {cpu: 2}"), "p", &fragment);
        fill_limits(&mut draft, &world.tenant, &Default::default());
        assert_eq!(violations(&world, &draft).is_empty(), fits, "{fragment}");
    }
}

#[test]
fn leaving_a_limit_out_is_no_way_round_the_ceiling() {
    let world = World::limited("resources: {cpu: 4}");
    let filled = |request: &str, spec: &str| {
        let mut draft = patch(world.draft(request), "p", &format!("spec: {{{spec}}}"));
        fill_limits(&mut draft, &world.tenant, &Default::default());
        let limit = |container: Container<'_>| container.value["resources"]["limits"]["cpu"].to_string();
        (
            containers(draft.pod()).map(limit).collect::<Vec<_>>().join(" ").replace('"', ""),
            paths(&world, &draft),
        )
    };
    let sidecar = "containers: [{name: c, image: x}]";
    assert_eq!(filled("", sidecar), ("2000m 2000m".into(), vec![]));
    assert_eq!(filled("resources: {requests: {cpu: 1}}", sidecar), ("2500m 1500m".into(), vec![]));
    assert_eq!(filled("resources: {cpu: 4}", sidecar), ("4 null".into(), vec!["spec.containers[c]".into()]));
    let init = "initContainers: [{name: i, image: x}]";
    assert_eq!(filled("resources: {cpu: 4}", init), ("4000m 4".into(), vec![]));
    assert_eq!(filled("", init), ("4000m 4000m".into(), vec![]));
    assert_eq!(filled("", "resources: {limits: {cpu: 1}}"), ("1000m".into(), vec![]));
    assert_eq!(filled("", "resources: {limits: {cpu: 5}}").1, ["spec.resources.limits[cpu]"]);
}

fn said(world: &World, draft: &Draft) -> String {
    violations(world, draft).iter().map(ToString::to_string).collect()
}

#[test]
fn what_the_api_server_would_refuse_vaguely_is_refused_with_its_field_and_author() {
    let world = World::limited("");
    let worker = |resources: &str| format!("containers: [{{name: worker, resources: {resources}}}]");
    for (spec, problem) in [
        ("volumes: [{name: v, downwardAPI: {defaultMode: 0999}}]", "a whole number"),
        ("volumes: [{name: v, emptyDir: {sizeLimit: 10GB}}]", "did you mean 10Gi?"),
        ("volumes: [{name: v, emptyDir: {sizeLimit: 500m}}]", "did you mean 500Mi?"),
        ("terminationGracePeriodSeconds: x", "takes a whole number"),
        ("containers: [{name: main, tty: true}]", "needs an image"),
        (&worker("{requests: {memory: 1Gi}, limits: {memory: 64Mi}}"), "is below the request 1Gi"),
        (&worker("{limits: {memory: '512'}}"), "did you mean 512Mi?"),
        (&worker("{limits: {cpu: 2Gi}}"), "isn't a number of cores"),
    ] {
        let said = said(&world, &patch(world.draft(""), "p", &format!("spec: {{{spec}}}")));
        assert_has(&said, problem);
        assert_has(&said, "written by plugin p");
    }
    assert_eq!(refused("", "nodeSelector: {mode: fast, storage: ssd}"), NONE);
}

#[test]
fn a_pod_that_a_quota_cannot_count_or_could_never_hold_is_refused() {
    let world = World::new("", &[("acme", "quota: {cpu: 1}"), ("ml", "parent: acme")]);
    assert_has(said(&world, &world.draft("")), "`quota.cpu` of tenant acme (1) counts requests");
    assert_has(said(&world, &world.draft("resources: {cpu: 2}")), "more than the whole `quota.cpu`");
    assert_eq!(paths(&world, &world.draft("resources: {cpu: 1}")), NONE);
}
