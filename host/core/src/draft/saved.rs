//! A draft that has passed the guard, kept so that it can be judged again.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Author, Change, ClusterChoices, Draft, Path, Step};
use crate::value::PluginId;

/// The pod as the guard saw it, before Kubernetes and webhooks added to it. It is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedDraft {
    pub(crate) pod: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    secret_names: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    foreign: Option<ClusterChoices>,
    /// Only where a trusted plugin has written does the guard's verdict depend on who wrote what.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    trusted: Vec<PluginId>,
    /// The steps of each path that was written, with the plugin unless it is of the base pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    written: Vec<(Vec<Step>, Option<PluginId>)>,
}

impl From<&Draft> for SavedDraft {
    fn from(draft: &Draft) -> Self {
        let mut written = Vec::new();
        if !draft.trusted.is_empty() {
            written.extend(draft.origins.in_order().into_iter().map(|(_, steps, _)| (steps.to_vec(), None)));
            let changed = draft.changed.in_order().into_iter();
            written.extend(
                changed.map(|(at, steps, ())| (steps.to_vec(), Some(draft.changes[at].plugin.clone()))),
            );
        }
        Self {
            pod: draft.pod.clone(),
            secret_names: draft.secret_names.clone(),
            foreign: draft.foreign.clone(),
            trusted: draft.trusted.clone(),
            written,
        }
    }
}

impl From<SavedDraft> for Draft {
    fn from(SavedDraft { pod, secret_names, foreign, trusted, written }: SavedDraft) -> Self {
        let mut draft = Self { secret_names, foreign, trusted, ..Self::new(pod) };
        for (steps, plugin) in written {
            let path = Path(steps);
            let Some(plugin) = plugin else {
                draft.origins.extend([(path, Author::Request)]);
                continue;
            };
            draft.changed.extend([(path.clone(), ())]);
            draft.changes.push(Change { path, plugin, before: None, after: None });
        }
        draft
    }
}
