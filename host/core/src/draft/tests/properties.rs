//! Random edits, judged by a model that shares no code with the editor.

use std::collections::BTreeMap;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngSeed, TestRunner},
};

use super::*;

fn runner() -> TestRunner {
    TestRunner::new(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Steps are separated by spaces, so that the model needs no path parser.
#[rustfmt::skip]
const GRANTS: &[&str] = &[
    "metadata", "metadata labels", "metadata labels job", "spec", "spec containers", "spec containers * image",
    "spec containers worker env", "spec containers * env * value", "spec containers side", "spec volumes",
    "spec tolerations", "spec activeDeadlineSeconds", "spec novel",
];

#[rustfmt::skip]
const PLACES: &[&str] = &[
    "", "metadata", "metadata name", "metadata labels", "metadata labels job", "metadata labels app",
    "metadata annotations note", "metadata annotations hodei.io/outcome", "spec", "spec nodeName", "spec novel a",
    "spec activeDeadlineSeconds", "spec tolerations", "spec affinity a b", "spec volumes", "spec volumes v",
    "spec volumes w hostPath path", "spec containers", "spec containers worker", "spec containers side",
    "spec containers new image", "spec containers side name", "spec containers worker image",
    "spec containers worker args", "spec containers worker env", "spec containers worker env A",
    "spec containers worker env C value", "spec containers worker env HODEI_WORKER_ID value",
    "spec containers side env A value", "spec initContainers worker image",
];

#[rustfmt::skip]
const IDENTITY: &[&str] = &[
    "apiVersion", "kind", "metadata name", "metadata namespace", "metadata labels app", "metadata labels hodei.io/",
    "metadata annotations hodei.io/", "spec nodeName", "spec restartPolicy", "spec containers worker name",
    "spec containers worker env HODEI_", "spec initContainers worker",
];

fn steps(place: &str) -> Path {
    Path(place.split_whitespace().map(Into::into).collect())
}

#[derive(Debug, Clone)]
enum Edit {
    Set(&'static str, Value),
    Append(&'static str, Value),
    /// Makes an edit with every grant, on a copy, and writes back the ancestor of this depth.
    ViaAncestor(&'static str, Value, usize),
    Reverse(&'static str),
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let values = json!([
        null, null, "x", "y", "worker", 5, 500, {}, [], ["x"], {"value": "x"}, {"name": "worker"}, {"image": "x"},
        {"a": {}}, [{"name": "worker"}], [{"name": "A", "value": "x"}], [{"name": "v"}, {"name": "v"}],
    ]);
    let write = (select(PLACES), select(values.as_array().unwrap().clone()), 0..3usize, 0..8);
    let edit = write.prop_map(|(place, value, depth, kind)| match kind {
        0 => Edit::Append(place, value),
        1 => Edit::Reverse(place),
        2..5 => Edit::Set(place, value),
        _ => Edit::ViaAncestor(place, value, depth),
    });
    vec(edit, 1..12)
}

/// Makes the edits, going on after each refusal as a hostile plugin would like to.
fn edited(grants: &[&str], edits: &[Edit]) -> Editor {
    let mut writer = Writer { enforcing: true, trusted: true, ..writer("p", &[]) };
    writer.grants.write = grants.iter().map(|grant| WriteGrant(steps(grant))).collect();
    let mut editor = base().edit(Arc::new(writer), 0);
    for edit in edits.iter().cloned() {
        let _ = match edit {
            Edit::Set(place, value) => editor.set(&steps(place), value),
            Edit::Append(place, value) => editor.append(&steps(place), value),
            Edit::Reverse(place) => match editor.draft().get(&steps(place)) {
                Some(Value::Array(items)) => editor.set(&steps(place), items.iter().rev().cloned().collect()),
                _ => continue,
            },
            Edit::ViaAncestor(place, value, depth) => {
                let (mut pod, mut place) = (editor.draft().pod().clone(), steps(place));
                tree::swap(&mut pod, &place.0, tree::Slot { value: Some(value), index: None });
                place.0.truncate(depth);
                editor.set(&place, tree::get(&pod, &place.0).cloned().unwrap_or_default())
            }
        };
    }
    editor
}

/// Every scalar and unkeyed list by its steps. Only a container's name counts as a leaf of its own.
fn leaves(at: &str, value: &Value, found: &mut BTreeMap<String, Value>) {
    let is_keyed =
        [" containers", " initContainers", " env", " volumes"].iter().any(|list| at.ends_with(list));
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| leaves(format!("{at} {name}").trim(), value, found));
        }
        Value::Array(items) if is_keyed => {
            for item in items {
                let at = format!("{at} {}", item["name"].as_str().unwrap());
                leaves(&at, item, found);
                if at.contains(" env ") || at.contains(" volumes ") {
                    found.remove(&format!("{at} name"));
                }
            }
        }
        _ => assert!(found.insert(at.to_owned(), value.clone()).is_none(), "{at} is there twice"),
    }
}

fn is_granted(grant: &str, leaf: &str) -> bool {
    let mut steps = leaf.split(' ');
    grant.split(' ').all(|pattern| steps.next().is_some_and(|step| pattern == "*" || pattern == step))
        && (grant.contains("novel") || !leaf.contains("novel"))
}

#[test]
fn no_edits_change_a_leaf_outside_the_grants_or_of_the_identity() {
    let changes = std::cell::Cell::new(0);
    let check = |(grants, edits): (Vec<&str>, Vec<Edit>)| {
        let draft = edited(&grants, &edits).commit();
        let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
        leaves("", base().pod(), &mut before);
        leaves("", draft.pod(), &mut after);
        for leaf in before.keys().chain(after.keys()).filter(|leaf| before.get(*leaf) != after.get(*leaf)) {
            prop_assert!(grants.iter().any(|grant| is_granted(grant, leaf)), "{leaf}");
            prop_assert!(!IDENTITY.iter().any(|fixed| leaf.starts_with(fixed)), "{leaf}");
            changes.set(changes.get() + 1);
        }
        prop_assert!(after["spec activeDeadlineSeconds"].as_u64().is_some_and(|seconds| seconds <= 60));
        prop_assert_eq!(draft.size(), Draft::new(draft.pod().clone()).size());
        Ok(())
    };
    runner().run(&(subsequence(GRANTS, 0..6), edits()), check).unwrap();
    assert!(changes.get() > 200, "only {} changes were allowed, which proves little", changes.get());
}

#[test]
fn rolling_back_leaves_the_draft_exactly_as_it_was() {
    let state =
        |draft: Draft| (draft.pod, draft.size, draft.origins, draft.changes, draft.pins, draft.trusted);
    let check = |edits: Vec<Edit>| {
        prop_assert_eq!(state(edited(GRANTS, &edits).roll_back()), state(base()));
        Ok(())
    };
    runner().run(&edits(), check).unwrap();
}

#[test]
fn paths_and_grants_print_and_parse_back() {
    let key = vec(select(&['a', '-', '.', '/', '[', ']', '\\', '*', ' ', 'é'][..]), 1..6)
        .prop_map(String::from_iter);
    let places = ["metadata labels ?", "spec containers ? env ? value", "spec affinity ? ?", "spec ?", "? ?"];
    let check = |(place, keys): (&str, [String; 2])| {
        let (mut path, mut keys) = (steps(place), keys.into_iter());
        path.0.iter_mut().filter(|step| *step == "?").for_each(|step| *step = keys.next().unwrap().into());
        prop_assert_eq!(path.to_string().parse(), Ok(path.clone()));
        if place.contains("labels") || place.contains("env") {
            let grant = WriteGrant(path);
            prop_assert_eq!(grant.to_string().parse(), Ok(grant));
        }
        Ok(())
    };
    runner().run(&(select(places.to_vec()), [key.clone(), key]), check).unwrap();
}
