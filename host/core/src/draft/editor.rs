//! One plugin call's edits: checked as they are made, and kept or undone together.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use serde_json::Value;

use super::{
    Change, Draft, EditLimits, Grants, Path, consistency, directives, exclusive, identity,
    shape::Shape,
    tree::{self, Anchored, Slot, Untidy},
};
use crate::{
    text::{one_line, quoted},
    value::PluginId,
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
    /// Whether the guard skips what this plugin alone wrote.
    pub trusted: bool,
    /// How much it may write.
    pub limits: EditLimits,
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
    #[error("it exceeded the limit `sandbox.{setting}` ({limit})")]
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

    /// Sets `path`, creating what leads to it. `null` removes it, and `{"$patch": "delete"}` all of it that isn't identity.
    pub fn set(&mut self, path: &Path, value: Value) -> Result<(), EditError> {
        let first = self.draft.changes.len();
        match value {
            value if directives::is_deletion(&value) => self.clear(path)?,
            Value::Null => self.remove(path)?,
            value => self.write(path, Some(value))?,
        }
        self.remove_rivals(first);
        if self.writer.enforcing {
            // Writing back the whole pod or spec says nothing about the fields that stayed.
            let whole = Some(path).filter(|path| path.0.len() > 1);
            let changed = self.draft.changes[first..].iter().map(|change| &change.path);
            self.draft.pins.extend(whole.into_iter().chain(changed).map(|path| (path.clone(), self.rank)));
        }
        Ok(())
    }

    /// Another tool's pod may repeat a variable, and each write removes one.
    fn remove(&mut self, path: &Path) -> Result<(), EditError> {
        loop {
            self.write(path, None)?;
            if self.draft.get(path).is_none() {
                return Ok(());
            }
        }
    }

    fn clear(&mut self, path: &Path) -> Result<(), EditError> {
        let is_whole_part = path.0.len() < 2;
        if !is_whole_part && identity::is_touched(&path.0, self.draft.get(path), None) {
            return Ok(());
        }
        match if is_whole_part { None } else { Some(self.remove(path)) } {
            None | Some(Err(EditError::Identity { .. })) => {
                self.draft.keys(path).iter().try_for_each(|key| self.clear(&path.join([key])))
            }
            Some(result) => result,
        }
    }

    /// Removes what can't stay beside the changes from the `first` on, unless it is among them.
    fn remove_rivals(&mut self, first: usize) {
        let written =
            || self.draft.changes[first..].iter().filter_map(|it| Some((&it.path, it.after.as_ref()?)));
        let mut rivals: BTreeSet<_> =
            written().flat_map(|(leaf, value)| exclusive::rivals(&self.draft, leaf, value)).collect();
        for (leaf, _) in written() {
            for len in 1..=leaf.0.len() {
                if !rivals.is_empty() {
                    rivals.remove(&Path(leaf.0[..len].to_vec()));
                }
            }
        }
        rivals.into_iter().for_each(|rival| self.follow(rival, None));
    }

    /// Changes what is at `path` as a consequence of the plugin's edits, for which it needs no grant.
    fn follow(&mut self, mut path: Path, value: Option<Value>) {
        let Some(old) = self.draft.get(&path) else { return };
        let [old_size, new_size] =
            [Some(old), value.as_ref()].map(|it| it.map_or(0, |it| tree::size_at(&path.0, it)));
        let mut changes = Vec::new();
        let Ok(()) = tree::diff::<Infallible>(&mut path, Some(old), value.as_ref(), &mut |leaf, old, new| {
            let plugin = self.writer.id.clone();
            changes.push(Change { path: leaf.clone(), plugin, before: old.cloned(), after: new.cloned() });
            Ok(())
        });
        self.draft.changes.append(&mut changes);
        self.draft.size = (self.draft.size + new_size).saturating_sub(old_size);
        let undo = tree::swap(&mut self.draft.pod, &path.0, Slot { value, index: None });
        self.undo.push((path, undo));
    }

    /// Adds `item` to the unkeyed list at `path`, unless it is there. With `$patch: delete` it is removed instead.
    pub fn append(&mut self, path: &Path, item: Value) -> Result<(), EditError> {
        let mut items = match (self.draft.get(path), Shape::at(&path.0)) {
            (None, Shape::List(_) | Shape::Any | Shape::Unknown) => Vec::new(),
            (Some(Value::Array(items)), Shape::List(_) | Shape::Any | Shape::Unknown) => items.clone(),
            _ => return Err(malformed(path)("only a list without keys can be appended to: use set".into())),
        };
        let mut new = Value::Array(vec![item]);
        super::scalars::conform(path, &mut new);
        let item = new[0].take();
        if directives::is_deletion(&item) {
            let item = directives::deleted_item(item);
            items.retain(|other| !crate::object::fields(&item).all(|(field, value)| other[field] == *value));
        } else {
            exclusive::add_item(path, &mut items, item);
        }
        self.write(path, (!items.is_empty()).then(|| items.into()))
    }

    /// Whether an enforcing plugin of a higher rank has set `path`.
    pub(crate) fn is_overruled(&self, path: &Path) -> bool {
        self.draft.pins.overlapping(path).any(|(.., rank)| *rank > self.rank)
    }

    /// Keeps the edits.
    pub fn commit(mut self) -> Draft {
        let amounts =
            consistency::amounts(&self.draft, &self.draft.changes[self.start.1..], self.writer.enforcing);
        amounts.into_iter().for_each(|(path, amount)| self.follow(path, Some(amount)));
        for (path, list) in consistency::variable_orders(&self.draft, &self.draft.changes[self.start.1..]) {
            tree::swap(&mut self.draft.pod, &path.0, Slot { value: Some(list), index: None });
        }
        let kept = &self.draft.changes[self.start.1..];
        self.draft.changed.extend(kept.iter().map(|change| (change.path.clone(), ())));
        if self.writer.trusted && !self.draft.trusted.contains(&self.writer.id) {
            self.draft.trusted.push(self.writer.id.clone());
        }
        self.draft
    }

    /// Keeps edits to what a trusted plugin wrote, which goes on counting as that plugin's alone.
    pub(super) fn commit_vouched(self) -> Draft {
        let first = self.start.1;
        let mut draft = self.commit();
        draft.changed.hide_from(first);
        draft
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
        let Anchored { mut at, old, mut value } =
            tree::anchor(&self.draft.pod, path, value).map_err(malformed(path))?;
        if let Some(value) = &mut value {
            directives::check_absent(value).map_err(malformed(path))?;
            super::scalars::conform(&at, value);
            tree::tidy(value, Shape::at(&at.0), limits.depth.saturating_sub(at.0.len())).map_err(|why| {
                match why {
                    Untidy::TooDeep => EditError::Limit { setting: "depth", limit: limits.depth },
                    Untidy::Malformed(why) => malformed(path)(why),
                }
            })?;
        }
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
            if identity::is_touched(&leaf.0, old, new) {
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
}

fn malformed(path: &Path) -> impl Fn(String) -> EditError {
    |why| EditError::Malformed { path: path.clone(), why }
}
