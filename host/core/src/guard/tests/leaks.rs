//! Ways to a secret, to storage and to GPUs that no allow-list of names covers.

use super::*;

#[test]
fn no_field_that_is_quoted_back_may_refer_to_a_secret() {
    let world = World::limited("secrets: [s]");
    let refused = |container: &str| {
        let draft = world.draft("secretEnv: {PASSWORD: x}, env: {PLAIN: '$(PASSWORD)'}");
        paths(
            &world,
            &patch(
                draft,
                "p",
                &format!("spec: {{volumes: [{{name: v}}], containers: [{{name: worker, {container}}}]}}"),
            ),
        )
        .len()
    };
    let chain = "env: [{name: A, value: 'x$(PASSWORD)'}, {name: B, value: '$(A)'},
        {name: C, valueFrom: {secretKeyRef: {name: s, key: k}}}], envFrom: [{prefix: S_, secretRef: {name: s}}]";
    for field in [
        "volumeMounts: [{name: v, mountPath: /v, subPathExpr: 'a/@'}]",
        "command: ['@', b]",
        "args: ['@']",
        "startupProbe: {exec: {command: [test, '@']}}",
    ] {
        let with = |text: &str| refused(&format!("{chain}, {}", field.replace('@', text)));
        let secrets = ["$(PASSWORD)", "$(HODEI_OTP_TOKEN)", "$(B)", "$(C)", "$$$(A)"];
        assert_eq!(secrets.map(with), [1; 5], "{field}");
        assert_eq!(with("$(S_ANY)"), usize::from(!field.contains("Probe")), "{field}");
        assert_eq!(["$$(PASSWORD)", "$(PLAIN)", "$(HODEI_WORKER_ID)"].map(with), [0; 3], "{field}");
    }
    assert_eq!(refused("command: [agent, '$(PASSWORD)'], args: ['$(HODEI_OTP_TOKEN)']"), 0);
}

#[test]
fn only_a_privileged_tenant_has_every_volume_type_by_default() {
    for kind in ["nfs", "iscsi", "csi", "rbd", "gitRepo"] {
        let spec = format!("volumes: [{{name: v, {kind}: {{}}}}]");
        assert_eq!(refused("", &spec), [format!("spec.volumes[v].{kind}")]);
        assert_eq!(refused(&format!("volumeTypes: [{kind}]"), &spec), NONE);
        assert_eq!(refused("podSecurity: privileged", &spec), NONE);
        let below =
            [("a", "limits: {podSecurity: privileged}"), ("b", "parent: a, limits: {podSecurity: baseline}")];
        let world = World::new("", &below);
        assert_eq!(paths(&world, &patch(world.draft(""), "p", &format!("spec: {{{spec}}}"))).len(), 1);
    }
    let error = |child| {
        let config = crate::testing::configuration("", &[("a", ""), ("b", child)]);
        crate::tenant::Forest::resolve(&config).unwrap_err()
    };
    assert_has(error("parent: a, limits: {volumeTypes: [nfs]}"), "goes beyond what tenant a allows");
    assert_has(error("limits: {volumeTypes: [emptydir]}"), "did you mean `emptyDir`");
}

#[test]
fn an_ephemeral_volume_reaches_only_the_claims_that_are_allowed() {
    let with = |claim: &str| {
        let spec =
            format!("volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {{spec: {{{claim}}}}}}}}}]");
        refused("claims: [mine]", &spec).len()
    };
    assert_eq!(["storageClassName: a", "dataSource: {name: mine}"].map(with), [0; 2]);
    let others = [
        "dataSource: {name: x}",
        "dataSourceRef: {name: mine, namespace: x}",
        "selector: {matchLabels: {a: b}}",
    ];
    assert_eq!(others.map(with), [1; 3]);
}

#[test]
fn a_bounded_tenant_gets_no_gpu_that_is_not_counted() {
    let with = |limits: &str, container: &str| {
        refused(limits, &format!("containers: [{{name: worker, {container}}}]")).len()
    };
    for (container, violations) in [
        ("resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 4000}}", 0),
        ("resources: {limits: {nvidia.com/gpu: 1, nvidia.com/mig-1g.5gb: 1}}", 1),
        ("resources: {limits: {nvidia.com/gpumem: 4000}}", 1),
        ("resources: {limits: {nvidia.com/A100: 1}}", 1),
        ("resources: {limits: {rdma/hca: 1}}", 0),
        ("env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]", 1),
    ] {
        assert_eq!(
            (with("resources: {gpus: 1}", container), with("", container)),
            (violations, 0),
            "{container}"
        );
    }
    let world = crate::testing::World::limited("resources: {gpus: 1}");
    let secret = world.draft("secretEnv: {NVIDIA_VISIBLE_DEVICES: all}");
    let found = crate::guard::check(&secret, &world.config.provider, &world.tenant, &[], Default::default());
    assert_has(&found[0], "aren't counted");
    // Each name's limit stands in for its own request.
    let resources = serde_json::json!({"requests": {"amd.com/gpu": "0"}, "limits": {"nvidia.com/gpu": "2"}});
    let gpus = crate::containers::Resource::Gpus(&Default::default())
        .amount(&resources, crate::containers::Side::Request);
    assert_eq!(gpus, 2000);
}

#[test]
fn what_plugins_add_is_counted_before_anything_else_is_checked() {
    let containers: Vec<_> = (0..100).map(|number| format!("{{name: c{number}}}")).collect();
    assert_eq!(refused("", &format!("containers: [{}]", containers.join(", "))), ["spec.containers"]);
}
