//! The pod while plugins work on it, and the record of who wrote what.

mod consistency;
mod directives;
mod editor;
mod exclusive;
mod foreign;
pub(crate) mod fragment;
mod grants;
mod identity;
mod index;
mod late;
mod origin;
mod path;
mod recorded;
mod saved;
pub(crate) mod scalars;
pub(crate) mod shape;
mod step;
#[cfg(test)]
mod tests;
mod tree;

use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use self::index::PathIndex;
use crate::value::{Name, PluginId};
pub use directives::flatten;
pub use editor::{EditError, Editor, Writer};
pub(crate) use foreign::{ClusterChoices, check_shape};
pub use grants::{ClusterGrant, Grants};
pub use late::LateParts;
pub use origin::Origin;
pub use path::{Path, WriteGrant};
pub use recorded::{RecordedDraft, differences};
pub use saved::SavedDraft;
pub(crate) use step::Step;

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

/// Who wrote a field of a pod.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Author {
    /// The provider itself, or its defaults.
    Provider,
    /// The defaults of this tenant.
    Tenant(Name),
    /// The worker's request.
    Request,
    /// This plugin.
    Plugin(PluginId),
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Provider => f.write_str("the provider"),
            Self::Tenant(name) => write!(f, "the defaults of tenant {name}"),
            Self::Request => f.write_str("the request"),
            Self::Plugin(id) => write!(f, "plugin {id}"),
        }
    }
}

/// One field that a plugin changed.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The field.
    pub path: Path,
    /// The plugin that changed it.
    pub plugin: PluginId,
    /// Its value before, if it had one.
    pub before: Option<Value>,
    /// Its value after, unless it was removed.
    pub after: Option<Value>,
}

impl Change {
    /// Whether it can matter to a plugin that speaks for every container, and has these `grants`.
    ///
    /// The pod's metadata can't, and what a container runs can only if the plugin may write that.
    pub fn concerns_containers(&self, grants: &Grants) -> bool {
        let steps: Vec<_> = self.path.0.iter().take(4).map(Step::as_str).collect();
        match steps[..] {
            ["metadata", ..] => false,
            [_, "containers" | "initContainers", _, "image" | "command" | "args" | "resources"] => {
                grants.may_write(&self.path)
            }
            _ => true,
        }
    }

    /// The name of the container that it added, if it did.
    pub fn added_container(&self) -> Option<&str> {
        let [_, list, name, field] = &self.path.0[..] else { return None };
        (shape::CONTAINER_LISTS.contains(&list.as_str()) && field == "name" && self.after.is_some())
            .then_some(name)
    }
}

/// A pod, with the origin of each field.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pod: Value,
    size: usize,
    /// Who wrote which part of the base pod. Later entries lie on top.
    origins: PathIndex<Author>,
    changes: Vec<Change>,
    /// The paths of the changes that were kept, each at its change's place.
    changed: PathIndex<()>,
    /// The request's secret variables, which aren't in the pod yet.
    pub(crate) secret_names: Vec<String>,
    /// Where the request's files will be mounted, which they aren't yet.
    pub(crate) file_paths: Vec<String>,
    /// Set if the pod is another tool's.
    pub(crate) foreign: Option<ClusterChoices>,
    /// What enforcing plugins have set, even to the value that it had, each with the plugin's rank.
    pins: PathIndex<usize>,
    trusted: Vec<PluginId>,
}

impl Draft {
    /// A draft of `pod`, which must hold no secret.
    pub fn new(pod: Value) -> Self {
        Self::with_origins(pod, Vec::new())
    }

    pub(crate) fn with_origins(pod: Value, origins: Vec<(Path, Author)>) -> Self {
        Self { size: tree::size(&pod), pod, origins: origins.into_iter().collect(), ..Self::default() }
    }

    /// Lets `writer` edit this draft until it commits or rolls back.
    pub fn edit(self, writer: Arc<Writer>, rank: usize) -> Editor {
        Editor::new(self, writer, rank)
    }

    /// The whole pod.
    pub fn pod(&self) -> &Value {
        &self.pod
    }

    /// For the host's own edits, which need no grant.
    pub(crate) fn pod_mut(&mut self) -> &mut Value {
        &mut self.pod
    }

    /// The pod, and every change that a plugin made to it, in order.
    pub fn into_parts(self) -> (Value, Vec<Change>) {
        (self.pod, self.changes)
    }

    /// Every change that a plugin has made so far, in order.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// About how many bytes the pod takes as JSON.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The value at `path`.
    pub fn get(&self, path: &Path) -> Option<&Value> {
        tree::get(&self.pod, &path.0)
    }

    /// The fields of the object at `path`, or the keys of the list there.
    pub fn keys(&self, path: &Path) -> Vec<String> {
        let children = self.get(path).map(|value| tree::children(value, shape::Shape::at(&path.0)));
        children.into_iter().flatten().map(|(key, _)| key.to_owned()).collect()
    }

    /// Whether the request itself set `path`, something around it or something in it.
    pub fn is_requested(&self, path: &Path) -> bool {
        self.origins.overlapping(path).any(|(.., author)| *author == Author::Request)
    }

    /// Who is responsible for `path` as it stands: the last to write it, or anything in it.
    pub fn author(&self, path: &Path) -> Author {
        // To reorder a keyed list is not to write its items.
        let wrote = |steps: &[Step]| steps.len() >= path.0.len() || !shape::Shape::at(steps).takes_keys();
        let last =
            self.changed.overlapping(path).filter(|(_, steps, ())| wrote(steps)).map(|(at, ..)| at).max();
        let origin = || self.origins.overlapping(path).max_by_key(|(order, ..)| *order);
        match last {
            Some(at) => Author::Plugin(self.changes[at].plugin.clone()),
            None => origin().map_or(Author::Provider, |(.., author)| author.clone()),
        }
    }

    /// Who added `item` to the unkeyed list at `path`.
    pub(crate) fn author_of_item(&self, path: &Path, item: &Value) -> Author {
        let has = |list: &Option<Value>| {
            list.as_ref().and_then(Value::as_array).is_some_and(|list| list.contains(item))
        };
        let adding = self.changes.iter().rev().find(|c| c.path == *path && has(&c.after) && !has(&c.before));
        let place = path.item(item);
        let origin = self.origins.within(&place).next();
        match (adding, origin) {
            (Some(change), _) => Author::Plugin(change.plugin.clone()),
            (None, Some((.., author))) => author.clone(),
            (None, None) => self.author(path),
        }
    }

    /// The trusted plugin that alone wrote everything at `path`, if there is one.
    pub(crate) fn sole_trusted_author(&self, path: &Path) -> Option<&PluginId> {
        if self.trusted.is_empty() {
            return None;
        }
        let mut inside = self.changed.within(path).map(|(at, ..)| &self.changes[at]);
        let plugin = Some(&inside.next()?.plugin).filter(|first| self.trusted.contains(first))?;
        let in_base = self.origins.within(path).next().is_some();
        (!in_base && inside.all(|change| change.plugin == *plugin)).then_some(plugin)
    }
}
