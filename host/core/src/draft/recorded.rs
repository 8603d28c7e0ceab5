//! A draft as it is recorded for a replay, and how two pods differ.

use std::convert::Infallible;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Author, Draft, Path, Step, tree};

/// All of a draft that a plugin's call depends on. It is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedDraft {
    /// The pod.
    pub pod: Value,
    /// The steps of each path that the request set.
    requested: Vec<Vec<Step>>,
    /// Those of each path that an enforcing plugin set, with its rank.
    enforced: Vec<(Vec<Step>, usize)>,
}

impl From<&Draft> for RecordedDraft {
    fn from(draft: &Draft) -> Self {
        let requested =
            draft.origins.in_order().into_iter().filter(|(.., author)| **author == Author::Request);
        Self {
            pod: draft.pod.clone(),
            requested: requested.map(|(_, steps, _)| steps.to_vec()).collect(),
            enforced: draft
                .pins
                .in_order()
                .into_iter()
                .map(|(_, steps, rank)| (steps.to_vec(), *rank))
                .collect(),
        }
    }
}

impl From<RecordedDraft> for Draft {
    fn from(RecordedDraft { pod, requested, enforced }: RecordedDraft) -> Self {
        let origins = requested.into_iter().map(|steps| (Path(steps), Author::Request)).collect();
        let pins = enforced.into_iter().map(|(steps, rank)| (Path(steps), rank)).collect();
        Self { pins, ..Self::with_origins(pod, origins) }
    }
}

/// Each leaf in which two pods differ, with its value in either.
pub fn differences(old: &Value, new: &Value) -> Vec<(Path, Option<Value>, Option<Value>)> {
    let mut found = Vec::new();
    let Ok(()) =
        tree::diff::<Infallible>(&mut Path::default(), Some(old), Some(new), &mut |path, old, new| {
            found.push((path.clone(), old.cloned(), new.cloned()));
            Ok(())
        });
    found
}
