//! Works out what an expression reads, so that a call fetches only that much of the pod.

use std::collections::BTreeSet;

use hodei_plugin_sdk::Result;

use super::wrong;
use crate::program::{Expression, Input, Node, Program, StateRule};

const WORKER: [&str; 5] = ["tenant", "ancestors", "container", "attempt", "previousOutcome"];
const PROPOSED: [&str; 6] = ["result", "state", "reason", "message", "exitCode", "retryable"];
#[rustfmt::skip]
const REQUEST: [&str; 13] = [
    "kind", "resource", "subResource", "requestKind", "requestResource", "requestSubResource", "name", "namespace",
    "operation", "userInfo", "dryRun", "options", "uid",
];

/// Refuses a field that `operand` is known not to have.
pub fn check_field(operand: &Node, field: &str) -> Result<(), String> {
    let Node::Name(root) = operand else { return Ok(()) };
    let known: &[&str] = match root.as_str() {
        "worker" => &WORKER,
        "proposed" => &PROPOSED,
        "request" => &REQUEST,
        _ => return Ok(()),
    };
    if known.contains(&field) {
        Ok(())
    } else {
        Err(format!("`{root}` has no `{field}`; use one of {}", known.join(", ")))
    }
}

pub fn of(node: &Node, variables: &[Expression]) -> BTreeSet<Input> {
    if let Some(part) = part_of_pod(node) {
        return part
            .into_iter()
            .map(|steps| Input::Object(steps.into_iter().map(str::to_owned).collect()))
            .collect();
    }
    let own = match node {
        Node::Variable(index) => {
            return variables[*index].inputs.iter().cloned().chain([Input::Variable(*index)]).collect();
        }
        Node::Name(name) => match name.as_str() {
            "request" => Some(Input::Request),
            "namespaceObject" => Some(Input::Namespace),
            "params" => Some(Input::Params),
            "worker" => Some(Input::Worker),
            "now" => Some(Input::Now),
            _ => None,
        },
        _ => None,
    };
    node.children().into_iter().flat_map(|child| of(child, variables)).chain(own).collect()
}

/// If `node` only reads the pod: a field of its `spec` or `metadata`, one label or annotation, more, or nothing.
fn part_of_pod(node: &Node) -> Option<Option<Vec<&str>>> {
    let (operand, tested) = match (node, node.as_call()) {
        (Node::Has(operand, key), _) => (&**operand, Some(key.as_str())),
        (_, Some(("@in", [Node::Text(key), operand]))) => (operand, Some(key.as_str())),
        _ => (node, None),
    };
    let (mut steps, is_test) = (operand.steps_from("object")?, tested.is_some());
    steps.extend(tested);
    match steps[..] {
        ["spec" | "metadata"] if is_test => return Some(None),
        // No key is empty, so this only finds out whether there are any.
        ["metadata", "labels" | "annotations"] if is_test => steps.push(""),
        ["metadata", "labels" | "annotations", ..] => steps.truncate(3),
        ["spec" | "metadata", ..] => steps.truncate(2),
        _ => steps.truncate(1),
    }
    Some(Some(steps))
}

fn reads_user(node: &Node, variables: &[Expression]) -> bool {
    match (node, node.steps_from("request")) {
        (Node::Variable(index), _) => reads_user(&variables[*index].node, variables),
        (_, Some(steps)) => steps.first() == Some(&"userInfo"),
        _ => node.children().into_iter().any(|child| reads_user(child, variables)),
    }
}

/// Who asked for a pod is no longer known when it ends.
pub fn check_user_is_known(program: &Program) -> Result {
    let own = program.states.iter().flat_map(StateRule::expressions);
    let mut all = own.chain(program.conditions.iter().filter(|_| !program.states.is_empty()));
    let why = "`request.userInfo` isn't known when a pod ends: have a mutation put it in a label, and `states` in a plugin of their own read that";
    all.find(|it| reads_user(&it.node, &program.variables)).map_or(Ok(()), |it| Err(wrong(&it.place, why)))
}
