use serde::Serialize;
use serde_json::Value;

use crate::{Grants, Result};

/// What a plugin works out once, when it loads. See [`Plugin::setup`](crate::Plugin::setup).
#[derive(Debug, Serialize)]
#[must_use]
pub struct Setup {
    #[serde(flatten)]
    grants: Grants,
    #[serde(skip_serializing_if = "Option::is_none")]
    prepared: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hooks: Option<Vec<Hook>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reinvoke: Option<bool>,
}

/// One of a plugin's hooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Hook {
    /// [`Plugin::customize`](crate::Plugin::customize).
    Customize,
    /// [`Plugin::place`](crate::Plugin::place).
    Place,
    /// [`Plugin::validate`](crate::Plugin::validate).
    Validate,
    /// [`Plugin::map_state`](crate::Plugin::map_state).
    MapState,
}

impl Setup {
    /// Asks for these grants, and nothing else.
    pub fn new(grants: Grants) -> Self {
        Self { grants, prepared: None, hooks: None, reinvoke: None }
    }

    /// Has the plugin read from `settings` before each call, in place of those that the user wrote.
    pub fn prepared(self, settings: impl Serialize) -> Result<Self> {
        Ok(Self { prepared: Some(serde_json::to_value(settings)?), ..self })
    }

    /// Has the host call only these of the exported hooks.
    pub fn only_hooks(self, hooks: impl IntoIterator<Item = Hook>) -> Self {
        Self { hooks: Some(hooks.into_iter().collect()), ..self }
    }

    /// Says whether `customize` is to be called once more if a later plugin changes the pod.
    pub fn reinvoke(self, reinvoke: bool) -> Self {
        Self { reinvoke: Some(reinvoke), ..self }
    }
}
