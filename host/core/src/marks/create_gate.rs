//! The gate that stands in for a Secret: it keeps a pod from starting until its create has looked for a cancellation.

use serde_json::{Value, json};

use super::Marks;
use crate::object::{items, names};

fn gates(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["schedulingGates"])
}

fn is_create_gate(gate: &Value) -> bool {
    gate["name"] == names::CREATE_GATE
}

pub(super) fn has_create_gate(pod: &Value) -> bool {
    gates(pod).any(is_create_gate)
}

/// Adds the gate to a pod that has yet to be written.
pub fn add_create_gate(pod: &mut Value) {
    let others = gates(pod).filter(|gate| !is_create_gate(gate)).cloned();
    pod["spec"]["schedulingGates"] = others.chain([json!({"name": names::CREATE_GATE})]).collect();
}

impl Marks {
    /// The merge patch that lifts that gate and no other. `pod` is looked at only if it has [`Self::other_gates`].
    pub fn finish_create_patch(&self, pod: &Value) -> Value {
        let left: Value = if self.other_gates.is_empty() {
            self.queue
                .iter()
                .filter(|mark| mark.is_gated)
                .map(|_| json!({"name": names::QUEUE_GATE}))
                .collect()
        } else {
            gates(pod).filter(|gate| !is_create_gate(gate)).cloned().collect()
        };
        json!({"spec": {"schedulingGates": left}})
    }
}

#[test]
fn lifting_it_leaves_every_other_gate() {
    for others in [&[][..], &[names::QUEUE_GATE], &["a.example/b", names::QUEUE_GATE], &["a.example/b"; 9]] {
        let before: Value = others.iter().map(|name| json!({"name": name})).collect();
        let mut pod = json!({"spec": {"schedulingGates": before}});
        add_create_gate(&mut pod);
        let marks = Marks::read(&pod);
        assert!(marks.has_create_gate && !marks.other_gates.iter().any(|name| name.starts_with("hodei.io")));
        assert_eq!(marks.finish_create_patch(&pod)["spec"]["schedulingGates"], before);
    }
}
