//! One plugin call's edits: checked as they are made, and kept or undone together.

use std::{convert::Infallible, sync::Arc};

use serde_json::Value;

use super::{
    Change, Draft, Grants, Path, identity,
    shape::Shape,
    tree::{self, Slot, Untidy},
};
use crate::{
    config::PluginId,
    text::{one_line, quoted},
};

/// A plugin, as far as a draft is concerned.
#[derive(Debug)]
pub struct Writer {
    /// Who it is.
    pub id: PluginId,
    /// What it may do.
    pub grants: Grants,
    /// Whether it has the last word over plugins of a lower rank.
    pub enforcing: bool,
    /// Whether the guard passes over what it alone wrote.
    pub trusted: bool,
    /// How much it may write.
    pub limits: EditLimits,
}

/// Bounds on one call's edits. Each is named for the `sandbox` setting behind it.
#[derive(Debug, Clone, Copy)]
pub struct EditLimits {
    /// Writes, plus the leaves that they change.
    pub edits: usize,
    /// How deep the pod may nest.
    pub depth: usize,
    /// Bytes of pod. A call may write four times as much in all.
    pub pod_size: usize,
}

/// Why an edit wasn't made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    /// A mistake that the plugin may recover from.
    #[error("can't write {}: {why}", quoted(&.path.to_string()))]
    Malformed {
        /// Where it wrote.
        path: Path,
        /// What is wrong with the value.
        why: String,
    },
    /// A leaf outside the plugin's grants.
    #[error("{}", denied(.path))]
    Denied {
        /// The leaf.
        path: Path,
    },
    /// A leaf that no grant covers.
    #[error("{}", identity_denied(.path))]
    Identity {
        /// The leaf.
        path: Path,
    },
    /// A limit was passed.
    #[error("it passed the limit `sandbox.{setting}` ({limit})")]
    Limit {
        /// The setting that holds the limit.
        setting: &'static str,
        /// Its value.
        limit: usize,
    },
}

fn denied(path: &Path) -> String {
    let text = one_line(&path.to_string(), 200);
    format!("it may not write `{text}`: that needs the grant `write: [{text}]`{}", path.unknown_field_note())
}

fn identity_denied(path: &Path) -> String {
    let why = if *path == Path::of(["spec", "activeDeadlineSeconds"]) {
        "a deadline can only be lowered"
    } else {
        "that is the pod's identity, which no grant covers"
    };
    format!("it may not write {}: {why}", quoted(&path.to_string()))
}

/// A draft in the hands of one plugin.
#[derive(Debug)]
pub struct Editor {
    draft: Draft,
    writer: Arc<Writer>,
    rank: usize,
    undo: Vec<(Path, Slot)>,
    /// The draft's size, changes and pins before this call.
    start: (usize, usize, usize),
    edits: usize,
    written: usize,
}

impl Editor {
    pub(super) fn new(draft: Draft, writer: Arc<Writer>, rank: usize) -> Self {
        let start = (draft.size, draft.changes.len(), draft.pins.len());
        Self { draft, writer, rank, undo: Vec::new(), start, edits: 0, written: 0 }
    }

    /// The draft, with the edits so far.
    pub fn draft(&self) -> &Draft {
        &self.draft
    }

    /// Sets `path`, creating what leads to it. `null` removes it.
    pub fn set(&mut self, path: &Path, value: Value) -> Result<(), EditError> {
        let first = self.draft.changes.len();
        self.write(path, Some(value).filter(|value| !value.is_null()))?;
        if self.writer.enforcing {
            // Writing back the whole pod or spec says nothing about the fields that stayed.
            let whole = Some(path).filter(|path| path.0.len() > 1);
            let changed = self.draft.changes[first..].iter().map(|change| &change.path);
            self.draft.pins.extend(whole.into_iter().chain(changed).map(|path| (path.clone(), self.rank)));
        }
        Ok(())
    }

    /// Adds `item` to the unkeyed list at `path`, unless it is there.
    pub fn append(&mut self, path: &Path, item: Value) -> Result<(), EditError> {
        let mut items = match (self.draft.get(path), Shape::at(&path.0)) {
            (None, Shape::List(_) | Shape::Any | Shape::Unknown) => Vec::new(),
            (Some(Value::Array(items)), Shape::List(_) | Shape::Any | Shape::Unknown) => items.clone(),
            _ => return Err(malformed(path)("only a list without keys can be appended to: use set".into())),
        };
        let mut new = Value::Array(vec![item]);
        super::scalars::conform(path, &mut new);
        let item = new[0].take();
        if !items.contains(&item) {
            items.push(item);
        }
        self.write(path, Some(items.into()))
    }

    /// Whether an enforcing plugin of a higher rank has set `path`.
    pub(crate) fn is_overruled(&self, path: &Path) -> bool {
        self.draft.pins.overlapping(path).any(|(.., rank)| *rank > self.rank)
    }

    /// Keeps the edits.
    pub fn commit(mut self) -> Draft {
        let kept = &self.draft.changes[self.start.1..];
        self.draft.changed.extend(kept.iter().map(|change| (change.path.clone(), ())));
        if self.writer.trusted && !self.draft.trusted.contains(&self.writer.id) {
            self.draft.trusted.push(self.writer.id.clone());
        }
        self.draft
    }

    /// Undoes the edits.
    pub fn roll_back(self) -> Draft {
        let Self { mut draft, undo, start: (size, changes, pins), .. } = self;
        for (path, slot) in undo.into_iter().rev() {
            tree::swap(&mut draft.pod, &path.0, slot);
        }
        draft.size = size;
        draft.changes.truncate(changes);
        draft.pins.truncate(pins);
        draft
    }

    fn write(&mut self, path: &Path, value: Option<Value>) -> Result<(), EditError> {
        let limits = self.writer.limits;
        let within = |used: usize, limit: usize, setting| {
            if used <= limit { Ok(()) } else { Err(EditError::Limit { setting, limit }) }
        };
        self.edits += 1;
        within(self.edits, limits.edits, "edits")?;
        let (mut at, mut value) = self.anchor(path, value).map_err(malformed(path))?;
        if let Some(value) = &mut value {
            super::scalars::conform(&at, value);
            tree::tidy(value, Shape::at(&at.0), limits.depth.saturating_sub(at.0.len())).map_err(|why| {
                match why {
                    Untidy::TooDeep => EditError::Limit { setting: "depth", limit: limits.depth },
                    Untidy::Malformed(why) => malformed(path)(why),
                }
            })?;
        }
        let old = self.draft.get(&at);
        if old == value.as_ref() {
            return Ok(());
        }
        let [old_size, new_size] =
            [old, value.as_ref()].map(|value| value.map_or(0, |value| tree::size_at(&at.0, value)));
        let size = (self.draft.size + new_size).saturating_sub(old_size);
        self.written += old_size + new_size;
        within(size.max(self.written / 4), limits.pod_size, "podSize")?;

        let mut changes = Vec::new();
        tree::diff(&mut at, old, value.as_ref(), &mut |leaf, old, new| {
            within(self.edits + changes.len() + 1, limits.edits, "edits")?;
            if identity::is_touched(leaf, old, new) {
                return Err(EditError::Identity { path: leaf.clone() });
            }
            if !self.writer.grants.may_write(leaf) {
                return Err(EditError::Denied { path: leaf.clone() });
            }
            let plugin = self.writer.id.clone();
            changes.push(Change { path: leaf.clone(), plugin, before: old.cloned(), after: new.cloned() });
            Ok(())
        })?;
        self.edits += changes.len();
        self.draft.changes.append(&mut changes);
        self.draft.size = size;
        let undo = tree::swap(&mut self.draft.pod, &at.0, Slot { value, index: None });
        self.undo.push((at, undo));
        Ok(())
    }

    /// Restates a write as one whose parent exists, wrapping the value in whatever is missing.
    fn anchor(&self, path: &Path, value: Option<Value>) -> Result<(Path, Option<Value>), String> {
        let steps: Vec<_> = Shape::along(&path.0).collect();
        if let [.., (Shape::Keyed { key, .. }, name), (_, field)] = steps[..]
            && field == *key
            && value.as_ref().is_none_or(|value| value != name)
        {
            return Err(tree::renaming(key));
        }
        let Some(mut value) = value else { return Ok((path.clone(), None)) };
        let mut parent = &self.draft.pod;
        let mut depth = 0;
        while let Some(child) = steps.get(depth).and_then(|(shape, step)| tree::child(parent, shape, step))
            && depth + 1 < steps.len()
        {
            (parent, depth) = (child, depth + 1);
        }
        for (shape, step) in steps.iter().skip(depth + 1).rev() {
            value = tree::wrap(value, shape, step)?;
        }
        match steps.get(depth) {
            Some((Shape::Keyed { key, .. }, name)) => value = tree::named(value, key, name)?,
            Some(_) if !parent.is_object() => {
                return Err("the path goes through a value that has no fields".into());
            }
            _ => {}
        }
        Ok((Path(path.0.iter().take(depth + 1).cloned().collect()), Some(value)))
    }
}

fn malformed(path: &Path) -> impl Fn(String) -> EditError {
    |why| EditError::Malformed { path: path.clone(), why }
}

/// The leaves of a pod fragment, in order. A `null` stays, as a leaf.
pub fn flatten(fragment: &Value, limits: EditLimits) -> Result<Vec<(Path, Value)>, String> {
    match tree::tidy(&mut fragment.clone(), Shape::at(&[]), limits.depth) {
        Err(Untidy::Malformed(why)) => return Err(why),
        Err(Untidy::TooDeep) => return Err(format!("it is nested more than {} deep", limits.depth)),
        Ok(()) => {}
    }
    let mut leaves = Vec::new();
    let Ok(()) =
        tree::diff::<Infallible>(&mut Path::default(), None, Some(fragment), &mut |path, _, value| {
            if leaves.len() <= limits.edits && !path.0.is_empty() {
                leaves.extend(value.map(|value| (path.clone(), value.clone())));
            }
            Ok(())
        });
    if leaves.len() > limits.edits {
        return Err(format!("it has more than {} fields", limits.edits));
    }
    Ok(leaves)
}
