//! Why a queued pod stays gated, other than quota.

use std::time::Duration;

use hodei_k8s_core::{marks::QueueMark, text::message};
use jiff::Timestamp;

use crate::{PluginId, ProviderError};

/// However soon a plugin wants to be asked again.
const SHORTEST: Duration = Duration::from_secs(1);
/// After a failure that doesn't say when to try again.
const AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub(crate) struct Deferral {
    /// The plugin that asked for it, if one did.
    pub plugin: Option<PluginId>,
    pub why: String,
    pub until: Timestamp,
}

impl Deferral {
    fn new(why: &str, time: Duration) -> Self {
        Self {
            plugin: None,
            why: message(why),
            until: Timestamp::now().checked_add(time.max(SHORTEST)).unwrap_or(Timestamp::MAX),
        }
    }

    pub(super) fn by_plugin(plugin: &PluginId, why: &str, time: Duration) -> Self {
        Self { plugin: Some(plugin.clone()), ..Self::new(&format!("plugin {plugin} defers it: {why}"), time) }
    }

    /// For another tool's pod that is refused in the queue. Only its owner may delete it, and limits may be loosened again.
    pub fn instead_of_refusal(why: &str) -> Self {
        Self::new(why, Duration::from_mins(1))
    }

    /// The mark of a pod that has been in the queue `since` then.
    pub fn mark(self, since: Timestamp) -> QueueMark {
        QueueMark { since, deferred: Some(self.why), until: Some(self.until), ..QueueMark::default() }
    }
}

impl From<ProviderError> for Deferral {
    fn from(error: ProviderError) -> Self {
        match &error {
            ProviderError::Deferred { plugin, message, retry_after } => {
                Self::by_plugin(plugin, message, *retry_after)
            }
            _ => Self::new(&error.to_string(), AFTER_FAILURE),
        }
    }
}
