//! What is found at load: mistakes, and the grants and hooks that the rules need.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{applying, cel, patching};
use crate::support::*;

fn validating(expression: &str) -> Value {
    json!({"validations": [{"expression": expression}]})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn each_mistake_is_named_with_its_fix() {
    let _compiled = renderer(json!({}), &[cel(validating("true"))]).await;
    let and = |settings: Value| merged(validating("true"), settings);
    let rule = |resources: &str, operations: &str| json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": [resources], "operations": [operations]}]);
    let variables = json!([{"name": "a", "expression": "variables.b"}, {"name": "b", "expression": "1"}]);
    for (settings, message) in [
        (json!({}), "give `validations`"),
        (validating(" "), "write an expression"),
        (validating("1 +"), "column 4"),
        (validating("true &&\n  objet.kind == 'é'"), "unknown variable `objet`"),
        (validating("'é' == '' ||\n object.kind.lower()"), "unknown function `lower` (line 2, column 14"),
        (validating("math.abs(1) == 1"), "unknown function `math.abs`"),
        (validating("startsWith('a', 'b')"), "as in `x.startsWith()`"),
        (validating("object.kind.startsWith()"), "doesn't take 0 arguments"),
        (validating("object.kind.matches('(')"), "regular expression isn't valid"),
        (validating("object.kind.matches('(?i)é')"), "only with ASCII letters"),
        (validating("duration('5 days') > duration('1s')"), "duration"),
        (validating("1 + 'a' == 2"), "can't add"),
        (validating("size(object.kind)"), "has to give true or false"),
        (validating("[1].all(x, x > 0) && x > 0"), "unknown variable `x`"),
        (validating("worker.atempt > 1"), "`worker` has no `atempt`"),
        (validating("proposed.exitCode == 1"), "only in `states`"),
        (validating("params.a == 1"), "there are no `params`"),
        (validating("authorizer.path('/').check('get').allowed()"), "`request.userInfo`"),
        (validating(&format!("{}true{}", "(".repeat(5000), ")".repeat(5000))), "limit"),
        (validating(&format!("object{}", ".a".repeat(5000))), "limit"),
        (validating(&"true || ".repeat(20_000)), "100,000 bytes"),
        (and(json!({"variables": variables})), "variables[0].expression: unknown variable `b`"),
        (and(json!({"auditAnnotations": [{"key": "a"}]})), "set an annotation"),
        (and(json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}})), "`paramRef`"),
        (and(json!({"validatons": []})), "did you mean `validations`?"),
        (and(json!({"program": ""})), "unknown field `program`"),
        (
            and(json!({"matchConstraints": {"resourceRules": rule("services", "CREATE")}})),
            "`CREATE` of `pods`",
        ),
        (and(json!({"matchConstraints": {"resourceRules": rule("pods", "DELETE")}})), "`CREATE` of `pods`"),
        (and(json!({"matchConstraints": {"excludeResourceRules": rule("*", "*")}})), "it excludes new pods"),
        (json!({"mutations": [{"patchType": "JSONPatch"}]}), "takes only `jsonPatch`"),
        (json!({"mutations": [applying("Pod{}")]}), "unknown type `Pod`"),
        (json!({"mutations": [applying("Object{spec: Object.spec{tolerations: []}}")]}), "use a JSONPatch"),
        (
            json!({"mutations": [applying("Object{spec: Object.spec{hostnme: 'a'}}")]}),
            "did you mean `hostname`?",
        ),
        (json!({"placement": [{"when": "true"}]}), "give `require`"),
        (json!({"placement": [{"require": {"pool": []}}]}), "placement[0].require: give a value"),
        (json!({"placement": [{"prefer": {"a": "b"}, "weight": 0}]}), "use 1 to 100"),
        (json!({"states": [{"when": "true", "reason": "Completed"}]}), "only the host gives it"),
        (
            json!({"states": [{"when": "request.userInfo.username == ''", "reason": "A"}]}),
            "isn't known when a pod ends",
        ),
    ] {
        assert_has(load_error(configuration(json!({}), &[cel(settings)])).await, &["hodei.yaml:", message]);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_rule_asks_for_only_what_it_can_write() {
    let folder = TempDir::new().unwrap();
    let mutating = |mutation: Value| json!({"mutations": [mutation]});
    let containers =
        |list: &str| mutating(applying(&format!("Object{{spec: Object.spec{{containers: {list}}}}}")));
    let operation = |fields: &str| mutating(patching(&format!("[JSONPatch{{{fields}}}]")));
    for (settings, hook, writes) in [
        (validating("object.spec.containers.all(c, c.image != '')"), "validate", &[][..]),
        (json!({"states": [{"when": "true", "retryable": true}]}), "map-state", &[]),
        (json!({"placement": [{"tolerate": ["a"]}, {"defer": "Later."}]}), "place", &["spec.tolerations"]),
        (
            mutating(applying(
                "true ? Object{} : Object{metadata: Object.metadata{labels: {'a': '', 'b-' + object.kind: ''}}}",
            )),
            "customize",
            &["metadata.labels[a]", "metadata.labels[b-*]"],
        ),
        (
            containers("object.spec.containers.map(c, {'name': c.name, 'image': 'mirror/' + c.image})"),
            "customize",
            &["spec.containers[*].image"],
        ),
        (
            containers("[{'name': worker.container, 'env': [{'name': 'A', 'value': 'b'}]}]"),
            "customize",
            &["spec.containers[worker].env[A]"],
        ),
        (operation("op: 'add', path: '/spec/tolerations/-', value: {}"), "customize", &["spec.tolerations"]),
        (
            operation("op: 'remove', path: '/metadata/labels/' + jsonpatch.escapeKey('a/b')"),
            "customize",
            &["metadata.labels[a/b]"],
        ),
        (
            operation("op: 'add', path: '/spec/volumes/-', value: {'name': 'tmp'}"),
            "customize",
            &["spec.volumes[tmp]"],
        ),
        (
            operation(
                "op: 'add', path: '/spec/containers/' + string(1) + '/resources/limits/cpu', value: '1'",
            ),
            "customize",
            &["spec.containers[*].resources.limits[cpu]"],
        ),
    ] {
        std::fs::write(folder.path().join("settings.json"), settings.to_string()).unwrap();
        let inspect = ["plugin", "inspect", "stock:cel", "--settings", "settings.json", "-ojson"];
        let report = hodei_in(folder.path(), &inspect).await.json();
        assert_eq!(
            (&report["hooks"], &report["grants"]),
            (&json!([hook]), &json!({"write": writes, "cluster": []}))
        );
    }
}
