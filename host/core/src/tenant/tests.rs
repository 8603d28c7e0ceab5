use super::*;
use crate::{
    config::{Configuration, Plugin, PodSecurity},
    testing::{World, assert_has, configuration, yaml},
    value::WorkerId,
};

/// The problems of a configuration, one a line.
fn problems(config: &Configuration) -> String {
    Forest::resolve(config).err().map(|errors| errors.to_string()).unwrap_or_default()
}

fn of_child(parent: &str, child: &str) -> String {
    problems(&configuration("", &[("acme", parent), ("ml", &format!("parent: acme, {child}"))]))
}

fn plugin(name: &str, fields: &str) -> Plugin {
    Plugin { name: name.parse().unwrap(), ..yaml(&format!("source: 'stock:patch', {fields}")) }
}

#[test]
fn a_tenant_inherits_what_it_does_not_set() {
    let World { tenant, .. } = World::new(
        "timeouts: {setup: 1s, start: 1s}, maxResources: {memory: 1Gi}",
        &[
            ("ml", "parent: acme, limits: {secrets: [ci-a]}"),
            (
                "acme",
                "namespace: acme, timeouts: {start: 2s}, limits: {podSecurity: restricted, secrets: ['ci-*']}",
            ),
            ("vision", "parent: ml"),
        ],
    );
    assert_eq!(tenant.path().map(Name::as_str).collect::<Vec<_>>(), ["acme", "ml", "vision"]);
    assert_eq!(
        (tenant.top().as_str(), tenant.namespace.as_str(), tenant.owns_namespace),
        ("acme", "acme", false)
    );
    assert_eq!(tenant.timeouts, ResolvedTimeouts::default().with(&yaml("setup: 1s, start: 2s")));
    assert_eq!(
        (tenant.policy.pod_security, &tenant.policy.ceiling),
        (PodSecurity::Restricted, &yaml("memory: 1Gi"))
    );
    assert_eq!(["ci-a", "ci-b"].map(|name| tenant.policy.list(List::Secrets).allows(&[name])), [true, false]);
}

#[test]
fn a_child_can_tighten_and_not_loosen() {
    for (field, parent, tighter, looser) in [
        ("podSecurity", "baseline", "restricted", "privileged"),
        ("resources", "{cpu: 2}", "{cpu: 2000m, memory: 1Gi}", "{cpu: 3}"),
        ("maxLifetime", "1h", "60m", "61m"),
        ("images", "[busybox]", "['docker.io/library/busybox:1.*']", "['busybox*']"),
        ("images", "['*.a.example/*']", "['eu.a.example/*']", "['b.example/eu.a.example/*']"),
        ("secrets", "['ci-*']", "['ci-a*', '!ci-ab']", "['*']"),
        ("secrets", "null", "[]", "[a]"),
        ("labels", "null", "[team]", "[istio.io/rev]"),
        ("priorityClasses", "[low, high]", "[low]", "[top]"),
    ] {
        let limits = |value: &str| format!("limits: {{{field}: {value}}}");
        assert_eq!(of_child(&limits(parent), &limits(tighter)), "");
        assert_has(of_child(&limits(parent), &limits(looser)), &format!("tenant ml: limits.{field}"));
    }
    let top = configuration("maxResources: {cpu: 1}", &[("acme", "limits: {resources: {cpu: 2}}")]);
    assert_has(problems(&top), "goes beyond what the provider allows");
}

#[test]
fn a_parents_exclusion_holds_under_a_childs_wildcard() {
    let tenants =
        [("acme", "limits: {secrets: ['*', '!root']}"), ("ml", "parent: acme, limits: {secrets: ['*']}")];
    assert!(!World::new("", &tenants).tenant.policy.list(List::Secrets).allows(&["root"]));
}

#[test]
fn only_a_namespace_of_its_own_lets_a_child_list_more_objects() {
    let wants = "limits: {secrets: [a], configMaps: [a], claims: [a], serviceAccounts: [a]}";
    assert_eq!(of_child("", &format!("namespace: ml, {wants}")), "");
    assert_eq!(of_child("namespace: ml", &format!("namespace: ml, {wants}")).lines().count(), 4);
    assert_eq!(of_child("", &format!("namespace: hodei-workers, {wants}")).lines().count(), 4);
    assert_has(of_child("", "namespace: ml, limits: {priorityClasses: [a]}"), "limits.priorityClasses");
}

#[test]
fn what_was_listed_for_an_own_namespace_does_not_follow_a_child_into_a_shared_one() {
    let above = [
        ("acme", "limits: {secrets: [ci]}"),
        ("ml", "parent: acme, namespace: ml, limits: {secrets: ['*']}"),
    ];
    let allowed = |child| {
        let World { tenant, .. } = World::new("", &[above[0], above[1], ("vision", child)]);
        ["ci", "root"].map(|name| tenant.policy.list(List::Secrets).allows(&[name]))
    };
    assert_eq!(allowed("parent: ml"), [true, true]);
    assert_eq!(allowed("parent: ml, namespace: hodei-workers"), [true, false]);
}

#[test]
fn a_broken_forest_is_refused() {
    for (tenants, why) in [
        (&[("a", "parent: a")][..], "break the cycle"),
        (&[("a", "parent: b"), ("b", "parent: c"), ("c", "parent: b")], "break the cycle"),
        (&[("acme", ""), ("ml", "parent: acne")], "did you mean `acme`?"),
        (&[("a", ""), ("a", "")], "defined twice"),
        (&[("a", "defaults: {labels: {app: x}}")], "belongs to the provider"),
    ] {
        assert_has(problems(&configuration("", tenants)), why);
    }
    let chain = |depth: usize| {
        let mut config = Configuration::default();
        let name = |level: usize| format!("t{level}").parse().unwrap();
        config.tenants.extend(
            (0..depth).map(|i| Tenant { parent: i.checked_sub(1).map(name), ..Tenant::new(name(i)) }),
        );
        problems(&config)
    };
    assert_eq!(chain(MAX_DEPTH), "");
    assert_has(chain(MAX_DEPTH + 1), "at most 16 deep");
}

#[test]
fn the_default_tenant_always_exists_and_no_other_is_guessed() {
    let forest = Forest::resolve(&configuration("", &[("acme", "")])).unwrap();
    assert_eq!(forest.get(&Name::default()).unwrap().policy.pod_security, PodSecurity::Baseline);
    assert_has(forest.get(&"acne".parse().unwrap()).unwrap_err(), "there is no tenant `acne`");
}

#[test]
fn plugins_are_checked_against_the_forest() {
    for (plugins, why) in [
        (vec![plugin("a", ""), plugin("a", "")], "defined twice"),
        (vec![plugin("a", "tenant: nobody")], "there is no tenant"),
        (vec![plugin("a", "enforce: true, onFailure: skip")], "can't be skipped"),
        (vec![plugin("a", "trusted: true, onFailure: skip")], "can't be skipped"),
    ] {
        assert_has(&Forest::resolve(&Configuration::default()).unwrap().plugin_flaws(&plugins)[0].1, why);
    }
}

#[test]
fn a_plugin_gets_what_it_asks_narrowed_by_its_document_and_within_grantable() {
    let tenants = [("acme", "grantable: {write: [metadata.labels]}"), ("ml", "parent: acme")];
    let forest = Forest::resolve(&configuration("", &tenants)).unwrap();
    let grant = |document: &str, asked: &str| {
        let plugin = plugin("p", document);
        forest.grant(&plugin, (&crate::tenant::Provenance::Stock, false), &plugin.grants, yaml(asked))
    };
    for (document, asked, granted) in [
        ("", "write: [spec.novel], cluster: [logs]", "write: [spec.novel], cluster: [logs]"),
        ("tenant: ml", "write: ['metadata.labels[a]']", "write: ['metadata.labels[a]']"),
        (
            "tenant: ml, grants: {write: [metadata.labels]}",
            "write: [metadata, spec]",
            "write: [metadata.labels]",
        ),
        (
            "grants: {write: ['spec.containers[worker]'], cluster: [configMaps/a]}",
            "write: ['spec.containers[*].image'], cluster: ['configMaps/*', nodes]",
            "write: ['spec.containers[worker].image'], cluster: [configMaps/a]",
        ),
        ("grants: {write: [spec]}", "write: [spec.novel]", ""),
        ("grants: {write: [spec.novel]}", "write: [spec]", ""),
    ] {
        assert_eq!(grant(document, asked), Ok(yaml(granted)), "{document}");
    }
    for (document, asked) in [
        ("tenant: ml", "write: [spec]"),
        ("tenant: default", "write: [spec.novel]"),
        ("tenant: ml", "cluster: [logs]"),
    ] {
        assert_has(grant(document, asked).unwrap_err(), &format!("it asks for `{asked}`"));
    }
    assert_has(of_child("", "grantable: {cluster: [logs]}"), "grantable: `cluster: [logs]` goes beyond");
    assert_eq!(
        of_child("grantable: {cluster: ['configMaps/*']}", "grantable: {cluster: [configMaps/a]}"),
        ""
    );
}

#[test]
fn plugins_run_down_the_tree_and_enforcing_ones_back_up() {
    let world = World::new("", &[("acme", ""), ("ml", "parent: acme")]);
    let expected = [
        plugin("a", "order: 99"),
        plugin("z", "tenant: acme, order: -1"),
        plugin("b", "tenant: acme"),
        plugin("c", "tenant: acme"),
        plugin("d", "tenant: ml, order: -99"),
        plugin("e", "tenant: ml, enforce: true, order: 99"),
        plugin("f", "tenant: acme, trusted: true"),
        plugin("g", "enforce: true, order: -99"),
    ];
    let mut plugins: Vec<&Plugin> = expected.iter().rev().collect();
    run_order(&world.tenant, &mut plugins, |plugin| *plugin);
    assert_eq!(plugins.iter().map(|plugin| plugin.name.as_str()).collect::<String>(), "azbcdefg");
}

fn usage(resources: &str) -> Usage {
    Usage::of(World::limited("").draft(&format!("resources: {{{resources}}}")).pod(), &Default::default())
}

#[test]
fn quota_is_counted_at_every_ancestor_and_once_for_each_worker() {
    let tenants =
        [("acme", "quota: {cpu: 3}"), ("ml", "parent: acme, quota: {workers: 1}"), ("web", "parent: acme")];
    let forest = Forest::resolve(&configuration("", &tenants)).unwrap();
    let [acme, ml, web] = tenants.map(|(name, _)| forest.get(&name.parse().unwrap()).unwrap());
    let (mut ledger, [one, two]) = (Ledger::default(), [(); 2].map(|()| WorkerId::random()));
    for _ in 0..2 {
        assert_eq!(ledger.reserve(one, ml, usage("cpu: 2")), Ok(()));
    }
    assert_has(
        ledger.reserve(two, ml, usage("")).unwrap_err(),
        "tenant ml would exceed its quota of 1 workers",
    );
    assert_has(
        ledger.reserve(two, web, usage("cpu: 1001m")).unwrap_err(),
        "tenant acme would exceed its quota of 3 cpu",
    );
    assert_eq!(ledger.report(acme)["cpu"], serde_json::json!({"used": 2.0, "limit": 3.0}));
    for _ in 0..2 {
        ledger.release(one);
    }
    assert_eq!(ledger.reserve(two, web, usage("cpu: 3")), Ok(()));
}

#[test]
fn a_quota_that_is_passed_already_refuses_only_what_adds_to_it() {
    let World { tenant, .. } = World::new("", &[("acme", "quota: {gpus: 1}")]);
    let (mut ledger, existing) = (Ledger::default(), WorkerId::random());
    ledger.charge(existing, tenant.path().cloned().collect(), usage("gpu: 2"));
    assert_has(ledger.reserve(WorkerId::random(), &tenant, usage("gpu: 1")).unwrap_err(), "quota.gpus");
    assert_eq!(ledger.reserve(WorkerId::random(), &tenant, usage("cpu: 1")), Ok(()));
    assert_eq!(ledger.reserve(existing, &tenant, usage("gpu: 2")), Ok(()));
}

#[test]
fn a_time_of_zero_and_a_gpu_that_no_quota_counts_are_refused() {
    for field in ["maxLifetime: 0", "timeouts: {start: 0s}", "api: {timeout: 0}", "gpu: {resource: cpu}"] {
        assert_has(problems(&configuration(field, &[])), field.split(':').next().unwrap());
    }
    for field in ["defaults: {idleTimeout: 0}", "limits: {maxLifetime: 0}", "timeouts: {nodeLost: 0}"] {
        assert_has(of_child("", field), field.split(':').next().unwrap());
    }
    assert_eq!(problems(&configuration("gpu: {resource: amd.com/gpu}", &[])), "");
}

#[test]
fn only_a_tenant_that_waits_for_a_namespace_is_pending_and_so_are_its_descendants() {
    use crate::config::TenantProblem;
    let pending = |doubt| {
        let mut config = configuration("", &[("acme", ""), ("ml", "parent: acme"), ("other", "")]);
        config.tenants[0].doubt = Some(doubt);
        let forest = Forest::resolve_each(&config).unwrap();
        ["acme", "ml", "other"].map(|name| forest.is_pending(&name.parse().unwrap()))
    };
    assert_eq!(pending(TenantProblem::Pending("it is being listed".into())), [true, true, false]);
    assert_eq!(pending(TenantProblem::Wrong("it is wrong".into())), [false; 3]);
}

#[test]
fn only_a_changed_tenant_and_its_descendants_are_resolved_again() {
    let mut before = crate::config::Configuration::default();
    for (name, parent) in [("a", None), ("b", Some("a")), ("c", Some("b")), ("d", None)] {
        let mut tenant = crate::config::Tenant::new(name.parse().unwrap());
        tenant.parent = parent.map(|name| name.parse().unwrap());
        before.tenants.push(tenant);
    }
    let (old, mut after) = (super::Forest::resolve(&before).unwrap(), before.clone());
    after.tenants[1].quota.workers = Some(1);
    let new = super::Forest::resolve_again(&after, Some((&before, &old))).unwrap();
    let changed = new.iter().zip(old.iter()).filter(|(new, old)| !std::sync::Arc::ptr_eq(new, old));
    assert_eq!(
        changed.map(|(new, _)| (new.name.as_str(), new.has_quota())).collect::<Vec<_>>(),
        [("b", true), ("c", true)]
    );
}
