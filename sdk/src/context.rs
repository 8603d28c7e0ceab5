use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use serde_json::Value;

use crate::{Outcome, Result, bindings::hodei::provider::call};

/// What a hook is told about the worker that it is called for.
#[derive(Debug)]
pub struct Context<'call>(pub(crate) &'call call::Context);

impl Context<'_> {
    /// The worker's request, without its secrets.
    pub fn request(&self) -> Result<Request> {
        Ok(serde_json::from_str(&self.0.request())?)
    }

    /// The worker's tenant, after its ancestors from the top down.
    pub fn tenant_path(&self) -> Vec<String> {
        self.0.tenant_path()
    }

    /// The time. A plugin has no other clock.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.0.now().try_into().unwrap_or_default())
    }

    /// Which try this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.0.attempt()
    }

    /// How the previous try ended.
    pub fn previous_outcome(&self) -> Result<Option<Outcome>> {
        Ok(self.0.previous_outcome().map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// Where the pod comes from.
    pub fn origin(&self) -> Result<Origin> {
        Ok(serde_json::from_str(&self.0.origin())?)
    }

    /// Whether this plugin is an enforcing one.
    pub fn is_enforcing(&self) -> bool {
        self.0.enforcing()
    }
}

/// Where a pod comes from. For one of the provider's own workers, only `queued` and `deferred` are ever set.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Origin {
    /// The real name of the container that paths call `worker`.
    pub main_container: Option<String>,
    /// Who asked the API server for the pod: `{username, uid, groups, extra}`. `map_state` isn't told.
    pub user_info: Option<Value>,
    /// Whether the API server will store nothing.
    pub dry_run: bool,
    /// Whether the pod exists already, and the hook is asked again because it waits in the queue.
    pub queued: bool,
    /// Whether `place` has just deferred the pod, and is asked how it would place it anyway.
    ///
    /// Only the answer's priority class and spread are kept, since Kubernetes can't add those to a pod that exists.
    pub deferred: bool,
}

/// A worker's request. In `map_state` only `id`, `tenant` and `labels` are filled in.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The worker's id.
    pub id: String,
    /// Its tenant.
    pub tenant: String,
    /// The image, as it was asked for.
    pub image: String,
    /// The command.
    pub command: Vec<String>,
    /// The arguments.
    pub args: Vec<String>,
    /// The variables that aren't secret.
    pub env: BTreeMap<String, String>,
    /// The labels.
    pub labels: BTreeMap<String, String>,
    /// The annotations.
    pub annotations: BTreeMap<String, String>,
    /// The resources, as in a worker file.
    pub resources: Value,
    /// Whether the job may wait in the queue.
    pub queue: bool,
    /// The priority that it asks for there.
    pub priority: i32,
}
