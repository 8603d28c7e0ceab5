//! Finds how a candidate differs from the revision whose calls it repeats.

use hodei_k8s_core::{draft::differences, object::fields, text};
use hodei_k8s_sandbox::{Hook, Query};
use serde_json::{Value, json};

use super::{RecordedCall, call::CallResult};
use crate::{Comparison, Difference};

/// How many kinds of difference are told apart. The rest are counted together.
const MAX_KINDS: usize = 100;
const MAX_EXAMPLE: usize = 120;

/// A difference in one call.
pub(crate) struct Found {
    what: String,
    example: String,
}

impl Found {
    fn new(what: &str, example: &str) -> Self {
        Self { what: text::one_line(what, 250), example: text::one_line(example, 4 * MAX_EXAMPLE) }
    }

    fn change(field: &str, old: Option<&Value>, new: Option<&Value>) -> Self {
        let brief = |value: &Value| text::one_line(&value.to_string(), MAX_EXAMPLE);
        match (old.filter(|old| !old.is_null()).map(brief), new.filter(|new| !new.is_null()).map(brief)) {
            (Some(old), Some(new)) => Self::new(&format!("{field} changes"), &format!("{old} → {new}")),
            (Some(old), None) => Self::new(&format!("{field} is dropped"), &old),
            (None, new) => Self::new(&format!("{field} is added"), &new.unwrap_or_default()),
        }
    }

    pub(super) fn unanswered(query: &Query) -> Self {
        let what = match query {
            Query::LogTail(_) => "it reads the log, which is never recorded",
            _ => "it asks the cluster something that wasn't recorded",
        };
        Self::new(what, &json!(query).to_string())
    }

    pub(super) fn between(call: &RecordedCall, new: &CallResult) -> Vec<Self> {
        let old = &call.result;
        // After a failure or a refusal there is no pod to compare.
        let ending = match ((&old.failure, &old.refusal), (&new.failure, &new.refusal)) {
            ((None, None), (None, None)) => None,
            (old, new) if old == new => return Vec::new(),
            (_, (Some(why), _)) => Some(("it fails", why)),
            (_, (_, Some(why))) => Some(("it refuses the worker", why)),
            ((Some(why), _), _) => Some(("it no longer fails", why)),
            ((_, Some(why)), _) => Some(("it no longer refuses the worker", why)),
        };
        if let Some((what, why)) = ending {
            return vec![Self::new(what, why)];
        }
        let [before, after] = [old, new].map(|result| result.pod.as_ref().unwrap_or(&call.draft.pod));
        let changes = differences(before, after).into_iter();
        let mut found: Vec<_> = changes
            .map(|(path, old, new)| Self::change(&path.to_string(), old.as_ref(), new.as_ref()))
            .collect();
        let [before, after] = [old, new].map(|result| json!(result.status));
        let changed = fields(&after).filter(|(name, value)| before[name] != **value);
        found.extend(changed.map(|(name, value)| Self::change(name, before.get(name), Some(value))));
        if old.effects != new.effects {
            found.push(Self::change(
                "the list of Events and ConfigMaps",
                Some(&json!(old.effects)),
                Some(&json!(new.effects)),
            ));
        }
        found
    }
}

impl Comparison {
    pub(crate) fn add_untried(&mut self, hook: Hook) {
        self.untried.push(hook.name().to_owned());
    }

    /// Counts a call with what was `found` in it, or as left out.
    pub(crate) fn add(&mut self, call: &RecordedCall, found: Option<Vec<Found>>) {
        let Some(found) = found else { return self.left_out += 1 };
        let (hook, mut counted) = (call.hook.name(), Vec::new());
        *self.calls.entry(hook.to_owned()).or_default() += 1;
        for Found { mut what, example } in found {
            let find = |all: &[Difference], what: &str| {
                all.iter().position(|known| known.hook == hook && known.what == what)
            };
            if self.differences.len() >= MAX_KINDS && find(&self.differences, &what).is_none() {
                "other fields differ".clone_into(&mut what);
            }
            let index = find(&self.differences, &what).unwrap_or_else(|| {
                self.differences.push(Difference {
                    hook: hook.into(),
                    what,
                    count: 0,
                    worker: call.worker,
                    example,
                });
                self.differences.len() - 1
            });
            if !counted.contains(&index) {
                counted.push(index);
                self.differences[index].count += 1;
            }
        }
        self.differences.sort_by_key(|difference| std::cmp::Reverse(difference.count));
    }
}
