//! Each allow-list, by each field that reaches it.

use super::*;
use crate::testing::{ID, request};

/// A list, and fields that name `NAME` in it.
const IN_CONTAINER: &[(&str, &str)] = &[
    ("secrets", "env: [{name: V, valueFrom: {secretKeyRef: {name: NAME, key: k}}}]"),
    ("secrets", "envFrom: [{secretRef: {name: NAME}}]"),
    ("configMaps", "env: [{name: V, valueFrom: {configMapKeyRef: {name: NAME, key: k}}}]"),
    ("configMaps", "envFrom: [{configMapRef: {name: NAME}}]"),
];

const IN_VOLUME: &[(&str, &str)] = &[
    ("secrets", "secret: {secretName: NAME}"),
    ("secrets", "projected: {sources: [{downwardAPI: {}}, {secret: {name: NAME}}]}"),
    ("secrets", "csi: {nodePublishSecretRef: {name: NAME}}"),
    ("secrets", "csi: {volumeAttributes: {secretProviderClass: NAME}}"),
    ("secrets", "azureFile: {secretName: NAME}"),
    ("secrets", "cephfs: {secretRef: {name: NAME}}"),
    ("secrets", "iscsi: {secretRef: {name: NAME}}"),
    ("configMaps", "configMap: {name: NAME}"),
    ("configMaps", "projected: {sources: [{configMap: {name: NAME}}]}"),
    ("claims", "persistentVolumeClaim: {claimName: NAME}"),
    ("claims", "ephemeral: {volumeClaimTemplate: {spec: {dataSource: {name: NAME}}}}"),
    ("claims", "ephemeral: {volumeClaimTemplate: {spec: {dataSourceRef: {name: NAME}}}}"),
    ("claims", "ephemeral: {volumeClaimTemplate: {spec: {volumeName: NAME}}}"),
];

const IN_SPEC: &[(&str, &str)] = &[
    ("secrets", "imagePullSecrets: [{name: NAME}]"),
    ("claims", "resourceClaims: [{name: c, resourceClaimName: NAME}]"),
    ("claims", "resourceClaims: [{name: c, source: {resourceClaimTemplateName: NAME}}]"),
    ("serviceAccounts", "serviceAccountName: NAME"),
    ("serviceAccounts", "serviceAccount: NAME"),
    ("priorityClasses", "priorityClassName: NAME"),
    ("runtimeClasses", "runtimeClassName: NAME"),
];

/// Each list, with the fields of `spec` by which a pod reaches it.
fn routes() -> impl Iterator<Item = (&'static str, String)> {
    let in_container = IN_CONTAINER.iter().flat_map(|(list, fields)| {
        KINDS.map(|kind| (*list, format!("{kind}: [{{name: c, image: x, {fields}}}]")))
    });
    in_container
        .chain(IN_VOLUME.iter().map(|(list, fields)| (*list, format!("volumes: [{{name: v, {fields}}}]"))))
        .chain(IN_SPEC.iter().map(|(list, fields)| (*list, (*fields).to_owned())))
}

#[test]
fn an_object_is_reachable_only_if_listed() {
    for (list, spec) in routes() {
        let (limits, naming) =
            (format!("volumeTypes: ['*'], {list}: ['ci-*']"), |name| spec.replace("NAME", name));
        assert_eq!(refused("volumeTypes: ['*']", &naming("ci-a")).len(), 1, "{spec}");
        assert_eq!(refused(&limits, &naming("other")).len(), 1, "{spec}");
        assert_eq!(refused(&limits, &naming("ci-a")), NONE, "{spec}");
    }
}

#[test]
fn no_limit_reaches_another_workers_objects() {
    for (list, spec) in routes().filter(|(list, _)| ["secrets", "configMaps", "claims"].contains(list)) {
        let limits = format!("volumeTypes: ['*'], {list}: ['*']");
        assert_eq!(
            refused(&limits, &spec.replace("NAME", &format!("hodei-worker-{ID}-x"))).len(),
            1,
            "{spec}"
        );
        let key = refused(&limits, &spec.replace("NAME", crate::object::names::FILES_KEY));
        assert_eq!(key.len(), usize::from(list == "secrets"), "{spec}");
        assert_eq!(refused(&limits, &spec.replace("NAME", "hodei-worker-config")), NONE, "{spec}");
    }
}

#[test]
fn the_pods_own_config_map_opens_no_secret_of_that_name() {
    let (world, own) = (World::limited(""), [format!("hodei-worker-{ID}-a")]);
    for (source, count) in [("configMap", 0), ("secret", 1)] {
        let draft = world.draft(&format!("volumes: [{{name: v, mountPath: /v, {source}: {}}}]", own[0]));
        assert_eq!(
            check(&draft, &world.config.provider, &world.tenant, &own, Default::default()).len(),
            count,
            "{source}"
        );
    }
}

#[test]
fn the_providers_defaults_pass_only_where_it_put_them() {
    let provider =
        "imagePullSecrets: [pull], baseLabels: {istio.io/rev: a}, tolerations: [{operator: Exists}]";
    let world = World::new(provider, &[]);
    assert_eq!(paths(&world, &world.draft("")), NONE);
    let draft = world.draft("labels: {istio.io/rev: b}, volumes: [{name: v, mountPath: /v, secret: pull}]");
    assert_eq!(paths(&world, &draft), ["metadata.labels[istio.io/rev]", "spec.volumes[v].secret.secretName"]);
}

#[test]
fn naming_no_service_account_is_naming_the_default_one() {
    for name in ["null", "''"] {
        assert_eq!(refused("", &format!("serviceAccountName: {name}")), ["spec.serviceAccountName"]);
    }
}

#[test]
fn tolerations_are_listed_by_key_and_no_key_means_all() {
    for (limits, toleration, allowed) in [
        ("", "key: spot", true),
        ("", "key: node-role.kubernetes.io/control-plane", false),
        ("", "operator: Exists", false),
        ("tolerations: [spot]", "key: spot", true),
        ("tolerations: [spot]", "key: other", false),
        ("tolerations: [spot]", "key: nvidia.com/gpu", false),
        ("tolerations: ['*']", "operator: Exists", true),
        ("tolerations: ['!secure']", "operator: Exists", false),
        ("tolerations: ['*', '!secure']", "key: '', operator: Exists", false),
    ] {
        let found = refused(limits, &format!("tolerations: [{{{toleration}}}]"));
        assert_eq!(found.is_empty(), allowed, "{toleration} under {limits}");
    }
    let world = World::limited("tolerations: []");
    assert_eq!(paths(&world, &world.draft("resources: {gpu: 1}")), NONE);
}

#[test]
fn label_and_annotation_keys_are_listed() {
    for map in ["labels", "annotations"] {
        let listed = format!("{map}: ['acme.example/*']");
        for (limits, key, allowed) in [
            ("", "team", true),
            ("", "sidecar.istio.io/proxyImage", false),
            ("", "not a key", false),
            (&listed, "acme.example/team", true),
            (&listed, "team", false),
        ] {
            let world = World::limited(limits);
            let draft = patch(world.draft(""), "p", &format!("metadata: {{{map}: {{{key}: x}}}}"));
            assert_eq!(violations(&world, &draft).is_empty(), allowed, "{key} under {limits}");
        }
    }
}

#[test]
fn images_match_on_the_normalized_reference() {
    for (pattern, image, allowed) in [
        ("docker.io/library/*", "busybox:1.35", true),
        ("docker.io/library/*", "index.docker.io/busybox", true),
        ("docker.io/library/*", "team/busybox", false),
        ("docker.io/library/*", "docker.io/library/../team/x", false),
        ("busybox", "docker.io/library/busybox@sha256:abc", true),
        ("busybox", "busybox-evil", false),
        ("busybox:1.35", "busybox:1.35@sha256:abc", false),
        ("busybox:1.35@sha256:abc", "busybox:1.35@sha256:abc", true),
        ("busybox:1.35@sha256:abc", "busybox:1.35", false),
        ("localhost:5000/a@sha256:abc", "localhost:5000/a:1@sha256:abc", true),
        ("mirror.example/*", "MIRROR.example/a/b", true),
        ("mirror.example/*", "mirror.example.evil.io/a", false),
        ("*.mirror.example/*", "eu.mirror.example/a/b", true),
        ("*.mirror.example/*", "evil.io/eu.mirror.example/b", false),
        ("!*:latest", "busybox", false),
        ("!docker.io/*:latest", "team/app", false),
        ("!docker.io/*", "Not::Valid", false),
        ("*", "Not::Valid", true),
    ] {
        let world = World::limited(&format!("images: ['{pattern}']"));
        let draft = world.base(&request(&format!("image: '{image}'"))).unwrap();
        assert_eq!(violations(&world, &draft).is_empty(), allowed, "{image} under {pattern}");
    }
}

#[test]
fn images_are_checked_in_every_container_and_volume() {
    for kind in KINDS {
        for (fields, place) in [("image: alpine", ".image"), ("tty: true", "")] {
            let found = refused("images: [busybox]", &format!("{kind}: [{{name: c, {fields}}}]"));
            assert_eq!(found, [format!("spec.{kind}[c]{place}")]);
        }
    }
    let volume = "volumes: [{name: v, image: {reference: alpine}}]";
    assert_eq!(refused("images: [busybox]", volume), ["spec.volumes[v].image.reference"]);
}
