//! The containers and images that other plugins put into a pod after one that speaks for all of them has run.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::{Change, Draft, EditError, Path, Step, Writer, shape::CONTAINER_LISTS};
use crate::{
    object::{items, names::WORKER},
    value::PluginId,
};

/// Whole containers, and single images.
#[derive(Debug)]
pub struct LateParts(BTreeMap<Path, bool>);

fn part(change: &Change) -> Option<Path> {
    let steps: Vec<&str> = change.path.0.iter().map(Step::as_str).collect();
    let len = match steps[..] {
        _ if change.added_container().is_some() => 3,
        ["spec", list, _, "image"] if CONTAINER_LISTS.contains(&list) => 4,
        ["spec", "volumes", _, "image", "reference"] => 5,
        _ => return None,
    };
    Some(Path(change.path.0[..len].to_vec()))
}

impl LateParts {
    /// Those that were written from the change `since` on, by a plugin that `may_follow`. `None` if there are none.
    pub fn find(draft: &Draft, since: usize, may_follow: impl Fn(&PluginId) -> bool) -> Option<Self> {
        let mut parts = BTreeMap::new();
        for change in draft.changes.get(since..)? {
            match part(change) {
                Some(part) if change.after.is_some() && may_follow(&change.plugin) => {
                    let is_trusted = draft.sole_trusted_author(&Path(part.0[..3].to_vec())).is_some();
                    parts.insert(part, is_trusted);
                }
                Some(part) => _ = parts.remove(&part),
                None => {}
            }
        }
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// A pod with only these parts and the worker, on which the plugin is run again.
    pub fn draft(&self, of: &Draft) -> Draft {
        let (spec, mut pod) = (&of.pod["spec"], json!({"metadata": of.pod["metadata"], "spec": {}}));
        for list in CONTAINER_LISTS.into_iter().chain(["volumes"]) {
            let is_wanted = |item: &&Value| {
                let at = Path::of(["spec", list, item["name"].as_str().unwrap_or_default()]);
                (list == "containers" && item["name"] == WORKER)
                    || self.0.range(at.clone()..).next().is_some_and(|(part, _)| part.0.starts_with(&at.0))
            };
            pod["spec"][list] = items(&spec[list]).filter(is_wanted).cloned().collect();
        }
        if let Some(system) = spec.get("os") {
            pod["spec"]["os"] = system.clone();
        }
        Draft::new(pod)
    }

    /// Makes in `draft` those changes of that run which lie within these parts.
    pub fn take_over(
        &self,
        draft: &mut Draft,
        run: &Draft,
        (writer, rank): (&Arc<Writer>, usize),
    ) -> Result<(), EditError> {
        for is_trusted in [false, true] {
            let is_within = |change: &&Change| {
                let mut prefixes =
                    (3..=change.path.0.len().min(5)).map(|len| Path(change.path.0[..len].to_vec()));
                prefixes.find_map(|prefix| self.0.get(&prefix)) == Some(&is_trusted)
            };
            let mut editor = std::mem::take(draft).edit(writer.clone(), rank);
            let mut changes = run.changes.iter().filter(is_within);
            let result =
                changes.try_for_each(|it| editor.set(&it.path, it.after.clone().unwrap_or_default()));
            *draft = match result {
                Err(_) => editor.roll_back(),
                Ok(()) if is_trusted => editor.commit_vouched(),
                Ok(()) => editor.commit(),
            };
            result?;
        }
        Ok(())
    }
}
