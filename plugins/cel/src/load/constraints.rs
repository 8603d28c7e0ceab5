//! `matchConstraints`, as conditions in CEL.

use hodei_plugin_sdk::{Result, json, warn};

use super::wrong;
use crate::settings::{MatchConstraints, Operator, ResourceRule, Selector};

fn matches_new_pods(rule: &ResourceRule) -> bool {
    let has = |list: &[String], wanted: &str| list.iter().any(|it| it == wanted || it == "*");
    has(&rule.api_groups, "")
        && has(&rule.api_versions, "v1")
        && has(&rule.operations, "CREATE")
        && ["pods", "pods/*", "*/*"].iter().any(|resource| has(&rule.resources, resource))
        && rule.scope.as_deref() != Some("Cluster")
}

/// The names of the pods that `rules` match, or `None` if they match all.
fn matched_names(rules: &[ResourceRule]) -> Option<Vec<&String>> {
    let names = rules.iter().filter(|rule| matches_new_pods(rule)).map(|rule| &rule.resource_names);
    names.clone().all(|names| !names.is_empty()).then(|| names.flatten().collect())
}

fn selects(selector: &Selector, object: &str) -> Vec<String> {
    let label = |key: &str| format!("{object}.metadata.?labels[?{}]", json!(key));
    let is_in = |key: &str, values: &[String]| {
        format!("({0}.hasValue() && {0}.value() in {1})", label(key), json!(values))
    };
    let equal = selector.match_labels.iter().map(|(key, value)| is_in(key, std::slice::from_ref(value)));
    let others = selector.match_expressions.iter().map(|it| match it.operator {
        Operator::In => is_in(&it.key, &it.values),
        Operator::NotIn => format!("!{}", is_in(&it.key, &it.values)),
        Operator::Exists => format!("{}.hasValue()", label(&it.key)),
        Operator::DoesNotExist => format!("!{}.hasValue()", label(&it.key)),
    });
    equal.chain(others).collect()
}

pub fn conditions(constraints: &MatchConstraints) -> Result<Vec<String>> {
    let MatchConstraints { resource_rules: rules, exclude_resource_rules: exclusions, .. } = constraints;
    let elsewhere = "a plugin judges only new pods, so keep this policy in Kubernetes";
    let mut conditions = [
        selects(&constraints.object_selector, "object"),
        selects(&constraints.namespace_selector, "namespaceObject"),
    ]
    .concat();
    match matched_names(rules).filter(|_| !rules.is_empty()) {
        Some(names) if names.is_empty() => {
            let fix = format!(
                "no rule matches `CREATE` of `pods`: add one; if it is about something else, {elsewhere}"
            );
            return Err(wrong("matchConstraints.resourceRules", fix));
        }
        names => conditions.extend(names.map(|names| format!("request.name in {}", json!(names)))),
    }
    match matched_names(exclusions) {
        None => {
            return Err(wrong(
                "matchConstraints.excludeResourceRules",
                format!("it excludes new pods; {elsewhere}"),
            ));
        }
        Some(names) if names.is_empty() => {}
        Some(names) => conditions.push(format!("!(request.name in {})", json!(names))),
    }
    if rules.iter().any(|rule| rule.operations != ["CREATE"] || rule.resources != ["pods"]) {
        warn!(
            "a policy's `matchConstraints` also match updates or other kinds, and only new pods are judged here"
        );
    }
    Ok(conditions)
}
