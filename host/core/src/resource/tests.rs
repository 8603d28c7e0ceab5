use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{propagation::Step, *};
use crate::{
    config::Kind,
    tenant::{Forest, List},
    testing::{assert_has, configuration, yaml},
};

/// Tenants `acme` and `other` own namespaces of those names. Resources are in order of creation.
fn resolved(
    provider: &str,
    resources: &[(Kind, &str, &str)],
    namespaces: &[(&str, Option<[&str; 2]>)],
) -> Resolution {
    let mut listing = Listing::default();
    for (index, (kind, place, spec)) in resources.iter().enumerate() {
        let (namespace, name) = place.split_once('/').unwrap();
        let metadata = json!({"creationTimestamp": format!("2026-01-01T00:00:{index:02}Z")});
        let resource = Resource::read(&json!({"metadata": metadata, "spec": yaml::<Value>(spec)}));
        listing
            .resources
            .insert(Key { kind: *kind, namespace: namespace.parse().unwrap(), name: name.into() }, resource);
    }
    for (name, mark) in namespaces.iter().chain(&[("acme", None), ("other", None)]) {
        let mark = mark
            .map(|lists| lists.map(crate::object::names::split))
            .map(|[path, inherits]| namespace::Mark { path, inherits });
        listing.namespaces.insert(name.parse().unwrap(), mark);
        listing.watched.insert(name.parse().unwrap(), Ok(()));
    }
    let tenants =
        [("acme", "namespace: acme, quota: {tenants: 2, plugins: 1}"), ("other", "namespace: other")];
    resolve(&configuration(&format!("customResources: true, {provider}"), &tenants), &listing)
}

fn refusals(resolution: &Resolution) -> Vec<String> {
    let refused = resolution.claims.iter().filter_map(|(key, claim)| Some((key, claim.as_ref().err()?)));
    refused.map(|(key, why)| format!("{}/{}: {why}", key.namespace, key.name)).collect()
}

#[test]
fn a_name_stays_with_whoever_could_claim_it_first() {
    let resources =
        [(Kind::Tenant, "acme-x/ml", ""), (Kind::Tenant, "other/ml", ""), (Kind::Tenant, "acme/x", "")];
    let resolution = resolved("hierarchy: {}", &resources, &[("acme-x", Some(["acme,x", "acme"]))]);
    assert_eq!(refusals(&resolution), ["acme-x/ml: another tenant has this name: choose another"]);
    for name in ["default", "other", "missing"] {
        let resources = [
            (Kind::Tenant, &*format!("acme/{name}"), ""),
            (Kind::Tenant, "hodei-system/child", "parent: missing"),
        ];
        assert_has(refusals(&resolved("", &resources, &[])).concat(), "another tenant has this name");
    }
}

#[test]
fn a_delegate_gets_only_a_new_namespace_or_its_own_old_one() {
    let namespaces = [
        ("acme-taken", None),
        ("acme-ml", Some(["acme,ml", "acme"])),
        ("acme-theirs", Some(["other,ml", "other"])),
    ];
    for (provider, spec, refusal) in [
        ("hierarchy: {}", "", ""),
        ("hierarchy: {}", "namespace: acme-new", ""),
        ("", "namespace: acme", ""),
        ("", "namespace: acme-new", "only the operator"),
        ("hierarchy: {}", "namespace: kube-system", "must begin with `acme-`"),
        ("hierarchy: {}", "namespace: acme-taken", "isn't this tenant's"),
        ("hierarchy: {}", "namespace: acme-theirs", "isn't this tenant's"),
    ] {
        let found = refusals(&resolved(provider, &[(Kind::Tenant, "acme/ml", spec)], &namespaces)).concat();
        assert!(found.contains(refusal) && found.is_empty() == refusal.is_empty(), "{spec}: {found}");
    }
}

#[test]
fn a_tenant_in_doubt_takes_its_descendants_along_and_nobody_else() {
    let resources = [
        (Kind::Tenant, "hodei-system/loop", "parent: loop"),
        (Kind::Tenant, "hodei-system/typo", "limits: {resources: {memory: 1gb}}"),
        (Kind::Tenant, "hodei-system/child", "parent: typo"),
        (Kind::Tenant, "hodei-system/unheard", "namespace: far"),
        (Kind::Tenant, "acme/loose", "limits: {podSecurity: privileged}"),
    ];
    let forest = Forest::resolve_each(&resolved("", &resources, &[]).config).unwrap();
    assert_eq!(
        forest.iter().map(|tenant| tenant.name.as_str()).collect::<Vec<_>>(),
        ["acme", "default", "other"]
    );
    assert_has(
        forest.get(&"typo".parse().unwrap()).unwrap_err(),
        "limits.resources.memory: `1gb` isn't a quantity",
    );
}

#[test]
fn a_descendant_can_not_use_up_its_ancestors_quota_of_plugins() {
    let plugin = "source: 'stock:patch'";
    let resources = [
        (Kind::Tenant, "acme/ml", ""),
        (Kind::Plugin, "acme-ml/early", plugin),
        (Kind::Plugin, "acme/late", plugin),
    ];
    let config = resolved("hierarchy: {}", &resources, &[("acme-ml", Some(["acme,ml", "acme"]))]).config;
    let [flaw] = &crate::config::unreadable_plugins(&config).lines()[..] else {
        panic!("{:?}", config.plugins)
    };
    assert_has(flaw, "plugin ml/early: tenant acme would exceed its quota of 1 plugins");
}

#[test]
fn the_highest_source_wins_and_only_copies_are_touched() {
    let object = |name: &str, labels: Value, rules: u8| {
        (name.to_owned(), json!({"metadata": {"name": name, "labels": labels}, "rules": rules}))
    };
    let copy = json!({"hodei.io/inherited-from": "top"});
    let top = [
        object("a", json!({"app.kubernetes.io/instance": "x"}), 1),
        object("b", json!({}), 1),
        object("c", json!({"hodei.io/propagate": "false"}), 1),
    ]
    .into();
    let middle = [object("a", json!({}), 2), object("d", copy.clone(), 2)].into();
    let actual = [
        object("a", copy.clone(), 9),
        object("b", json!({}), 9),
        object("c", copy.clone(), 1),
        object("e", json!({}), 9),
    ]
    .into();
    let names = ["top", "middle"].map(|name| name.parse().unwrap());
    let steps = propagation::plan([].iter(), names.iter().zip([&top, &middle]), None, &actual);
    let repaired = json!({"metadata": {"name": "a", "labels": copy, "annotations": {}}, "rules": 1});
    assert_eq!(
        steps,
        [
            Step::Delete(actual["c"].clone()),
            Step::Repair(actual["a"].clone(), repaired),
            Step::Clash("b".into())
        ]
    );
}

fn any_spec() -> impl Strategy<Value = String> {
    let list = || {
        select(vec![
            "null",
            "null",
            "null",
            "[]",
            "['*']",
            "[a]",
            "['a*']",
            "[a, b]",
            "['!a']",
            "['*', '!b']",
        ])
    };
    let limits = (
        select(vec!["null", "null", "privileged", "baseline", "restricted"]),
        select(vec!["null", "null", "1", "2"]),
        select(vec!["null", "null", "1h", "2h"]),
        (list(), list(), list()),
        select(vec!["null", "null", "[spec]", "['spec.containers[*].image']", "[metadata]", "[spec.novel]"]),
    );
    limits.prop_map(|(level, cpu, life, (secrets, labels, classes), write)| {
        let lists = format!("secrets: {secrets}, labels: {labels}, priorityClasses: {classes}");
        format!("limits: {{podSecurity: {level}, resources: {{cpu: {cpu}}}, maxLifetime: {life}, {lists}}}, grantable: {{write: {write}}}")
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_child_is_looser_than_its_parent(specs in [any_spec(), any_spec(), any_spec()], places in [select(vec!["null", "own", "hodei-workers"]), select(vec!["null", "own", "second"])]) {
        let [top, middle, low] = specs;
        let (middle, low) = (format!("parent: top, namespace: {}, {middle}", places[0]), format!("parent: middle, namespace: {}, {low}", places[1]));
        let forest = Forest::resolve_each(&configuration("", &[("top", &top), ("middle", &middle), ("low", &low)])).unwrap();
        for child in forest.iter().filter(|tenant| tenant.lineage.len() > 1) {
            let parent = &forest.get(child.path().nth_back(1).unwrap()).unwrap().policy;
            let own = &child.policy;
            prop_assert!(own.pod_security >= parent.pod_security);
            prop_assert!(parent.ceiling.cpu.is_none() || (own.ceiling.cpu.is_some() && own.ceiling.cpu <= parent.ceiling.cpu));
            prop_assert!(parent.max_lifetime.is_none() || (own.max_lifetime.is_some() && own.max_lifetime <= parent.max_lifetime));
            for path in ["spec.hostname", "spec.containers[a].image", "metadata.labels[a]", "spec.novel"].map(crate::testing::path) {
                prop_assert!(!own.grantable.may_write(&path) || parent.grantable.may_write(&path), "{}", path);
            }
            for list in List::ALL.into_iter().filter(|list| !(list.is_namespaced() && child.owns_namespace)) {
                for name in ["a", "ab", "b", "c", "istio.io/rev"] {
                    prop_assert!(!own.list(list).allows(&[name]) || parent.list(list).allows(&[name]), "{:?} {}", list, name);
                }
            }
        }
    }
}

#[test]
fn naming_a_namespace_twice_does_not_drop_the_plugins_in_it() {
    let second = (Kind::Tenant, "hodei-system/second", "namespace: acme");
    for (resources, in_doubt) in
        [(&[second][..], 0), (&[second, (Kind::Plugin, "acme/rule", "source: 'stock:patch'")], 2)]
    {
        let resolution = resolved("", resources, &[]);
        assert!(
            resolution.source_namespaces.contains(&"acme".parse().unwrap())
                && resolution.config.plugins.is_empty()
        );
        assert_eq!(Forest::resolve_each(&resolution.config).unwrap().in_doubt().len(), in_doubt);
    }
}

#[test]
fn a_namespace_that_is_made_lets_workers_reach_the_servers_port() {
    let port = |address: &str| {
        let config = configuration(&format!("serverAddress: {address}"), &[]);
        let made = namespace::default_objects(&config, &yaml(""));
        made[2].1["spec"]["egress"][1]["ports"][0]["port"].clone()
    };
    assert_eq!(
        ["'http://a.b:7000/c'", "'https://[::1]'", "'a:9'", "a", "null"].map(port),
        [7000, 443, 9, 9090, 50051]
    );
}
