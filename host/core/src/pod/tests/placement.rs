use std::sync::Arc;

use serde_json::Value;

use super::*;
use crate::{
    draft::{EditError, Writer},
    object::items,
    testing::writer,
};

const REQUIRED: &str =
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
const PREFERRED: &str = "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution";

/// In `answer`, `<a>` is the rule that a node has the label `a`.
fn place(draft: Draft, grants: &[&str], answer: &str) -> Result<Draft, EditError> {
    let answer = yaml(&answer.replace('<', "{key: ").replace('>', ", operator: Exists}"));
    let mut editor = draft.edit(Arc::new(writer("p", grants)), 0);
    serde_json::from_value::<Placement>(answer).unwrap().apply(&mut editor)?;
    Ok(editor.commit())
}

fn placed(answers: &[&str]) -> Result<Draft, EditError> {
    answers.iter().try_fold(World::limited("").draft(""), |draft, answer| place(draft, &["spec"], answer))
}

/// The keys of each required alternative.
fn alternatives(draft: &Draft) -> Vec<String> {
    let keys =
        |term: &Value| items(&term["matchExpressions"]).filter_map(|rule| rule["key"].as_str()).collect();
    items(&get(draft, REQUIRED)).map(keys).collect()
}

#[test]
fn requirements_are_anded() {
    let draft = placed(&["require: [[<a>], [<b>]]", "", "require: [[<c>, <a>], [<d>]]"]).unwrap();
    assert_eq!(alternatives(&draft), ["ac", "ad", "bca", "bd"]);
}

#[test]
fn a_term_that_matches_no_node_stays_so() {
    let mut editor = placed(&[]).unwrap().edit(Arc::new(writer("p", &["spec"])), 0);
    editor.set(&path(REQUIRED), json!([{}])).unwrap();
    assert_eq!(alternatives(&place(editor.commit(), &["spec"], "require: [[<a>]]").unwrap()), [""]);
}

#[test]
fn preferences_add_up_and_the_rest_is_not_repeated() {
    let answer = |skew: u32| {
        format!(
            "prefer: [{{weight: 50, rules: [<a>]}}], tolerations: [<t>], spread: [{{topologyKey: z, maxSkew: {skew}}}]"
        )
    };
    let draft = placed(&[&answer(3), &answer(1), &answer(2)]).unwrap();
    let each =
        |at: &str, field: &str| items(&get(&draft, at)).map(|item| item[field].clone()).collect::<Vec<_>>();
    assert_eq!(each(PREFERRED, "weight"), [50, 50, 50]);
    assert_eq!(each("spec.tolerations", "key"), ["t"]);
    assert_eq!(each("spec.topologySpreadConstraints", "maxSkew"), [1]);
}

#[test]
fn a_placement_needs_the_same_grants_as_an_edit() {
    for answer in [
        "require: [[<a>]]",
        "tolerations: [<t>]",
        "spread: [{topologyKey: z, maxSkew: 1}]",
        "priorityClass: x",
    ] {
        let result = place(placed(&[]).unwrap(), &["metadata"], answer);
        assert!(matches!(result, Err(EditError::Denied { .. })), "{answer}");
    }
}

#[test]
fn an_enforcing_plugins_edits_outlast_a_lower_placement() {
    let enforcing = Writer { enforcing: true, ..writer("top", &["spec"]) };
    let mut editor = placed(&[]).unwrap().edit(Arc::new(enforcing), 1);
    editor.set(&path("spec.priorityClassName"), "low".into()).unwrap();
    editor.set(&path("spec.tolerations"), Value::Null).unwrap();
    let answer = "priorityClass: high, tolerations: [<t>], require: [[<a>]]";
    let draft = place(editor.commit(), &["spec"], answer).unwrap();
    assert_eq!(
        [get(&draft, "spec.priorityClassName"), get(&draft, "spec.tolerations")],
        [json!("low"), json!(null)]
    );
    assert_eq!(alternatives(&draft), ["a"]);
}

#[test]
fn a_senseless_or_huge_placement_is_refused() {
    assert_has(placed(&["prefer: [{weight: 0, rules: [<a>]}]"]).unwrap_err(), "1 to 100");
    assert_has(placed(&["require: [[]]"]).unwrap_err(), "needs a rule");
    let answers = [0, 1, 2, 3].map(|n| format!("require: [[<a{n}>], [<b{n}>], [<c{n}>]]"));
    assert_has(placed(&answers.each_ref().map(String::as_str)).unwrap_err(), "64 alternatives");
    assert_has(placed(&[&format!("tolerations: [{}]", "<t>,".repeat(257))]).unwrap_err(), "at most 256");
}

#[test]
fn an_answer_that_is_given_again_adds_no_alternative() {
    let nine = "require: [[<a>], [<b>], [<c>], [<d>], [<e>], [<f>], [<g>], [<h>], [<i>]]";
    assert_eq!(alternatives(&placed(&[nine, nine]).unwrap()), alternatives(&placed(&[nine]).unwrap()));
}

#[test]
fn a_deferred_pod_gets_at_once_the_alternatives_that_kubernetes_would_refuse_later() {
    let ahead = |earlier: &str| {
        let (draft, rule) = (placed(&[earlier]).unwrap(), |key| json!([{"key": key, "operator": "Exists"}]));
        let answer: Placement = serde_json::from_value(json!({"require": [rule("b"), rule("c")]})).unwrap();
        let mut editor = draft.clone().edit(Arc::new(writer("p", &["spec"])), 0);
        answer.immutable_part(&draft).apply(&mut editor).unwrap();
        alternatives(&editor.commit())
    };
    assert_eq!((ahead("require: [[<a>]]"), ahead("")), (vec!["ab".into(), "ac".into()], vec![]));
}
