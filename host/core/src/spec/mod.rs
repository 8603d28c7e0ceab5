//! What a control plane asks for.

pub(crate) mod counts;
mod env;
mod error;
mod file;
mod resources;
mod template;
mod validate;
mod volume;

use std::{collections::BTreeMap, fmt, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    object::{
        self,
        names::{TOKEN_VAR, WORKER},
    },
    state::Outcome,
    value::{Name, Secret, WorkerId, duration},
};
pub use error::InvalidSpec;
pub use file::File;
pub use resources::{Amounts, Gpu, Resources};
pub use template::WorkerTemplate;
pub use validate::read_request;
pub(crate) use validate::{check_counts, check_keys};
pub use volume::{Volume, VolumeSource};

/// A request for one worker. It serializes without its token, its secret environment and its files' content.
#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct WorkerSpec {
    /// Repeating a create with the same id gives the same worker.
    #[serde(default = "WorkerId::random")]
    #[schemars(!default, with = "Option<WorkerId>")]
    pub id: WorkerId,
    /// Whose plugins, defaults and limits apply.
    #[serde(default)]
    pub tenant: Name,
    /// The container image.
    pub image: String,
    /// Replaces the image's entry point. It reaches the process as written, `$` included.
    #[serde(default)]
    pub command: Vec<String>,
    /// Arguments, which reach the process as written.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables, in order. `HODEI_OTP_TOKEN` here is treated as [`token`](Self::token).
    #[serde(default, deserialize_with = "env::deserialize", serialize_with = "env::without_token")]
    #[schemars(with = "crate::value::MapOrList")]
    pub env: IndexMap<String, String>,
    /// Variables that travel as the token does, and that no plugin sees.
    #[serde(default, deserialize_with = "env::deserialize", skip_serializing)]
    #[schemars(with = "crate::value::MapOrList")]
    pub secret_env: IndexMap<String, Secret>,
    /// Pod labels. A value that Kubernetes wouldn't take is shortened, and kept whole in an annotation.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Pod annotations.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    /// What the worker needs, and may use at most.
    #[serde(default)]
    pub resources: Resources,
    /// Volumes to mount in the worker.
    #[serde(default)]
    pub volumes: Vec<Volume>,
    /// The processor that the image needs.
    #[serde(default)]
    pub architecture: Option<Architecture>,
    /// Where the agent dials; the provider's `serverAddress` if unset.
    #[serde(default)]
    pub server_address: Option<String>,
    /// The one-time token with which the agent registers.
    #[serde(default, skip_serializing)]
    pub token: Option<Secret>,
    /// How long the worker may live once a node has it.
    #[serde(default, with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub max_lifetime: Option<Duration>,
    /// How long the worker may stay marked idle.
    #[serde(default, with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub idle_timeout: Option<Duration>,
    /// Which try this is, from 1. Plugins see it.
    #[serde(default = "first_attempt")]
    pub attempt: u32,
    /// How the previous try ended. Plugins see it.
    #[serde(default)]
    pub previous_outcome: Option<Outcome>,
    /// The worker of the previous try, which the web page links to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_worker: Option<WorkerId>,
    /// If the worker doesn't fit its quota, or a plugin defers it, its pod is made anyway and waits in the queue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queue: bool,
    /// Among its tenant's jobs that wait for quota, higher numbers go first.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub priority: i32,
    /// Files for the worker's container, by path. They travel as the token does, and plugins see only the paths.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", serialize_with = "file::paths")]
    #[schemars(with = "BTreeMap<String, File>")]
    pub files: IndexMap<String, File>,
    /// A fragment of a pod, which is merged into the worker's before plugins run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    pub pod: Option<Value>,
}

/// As it serializes, since `env` may hold the token.
impl fmt::Debug for WorkerSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkerSpec {}", serde_json::json!(self))
    }
}

fn is_zero(number: &i32) -> bool {
    *number == 0
}

fn first_attempt() -> u32 {
    1
}

impl WorkerSpec {
    /// A request with a new id, for the `default` tenant.
    pub fn new(image: impl Into<String>) -> Self {
        Self {
            id: WorkerId::random(),
            tenant: Name::default(),
            image: image.into(),
            command: Vec::new(),
            args: Vec::new(),
            env: IndexMap::new(),
            secret_env: IndexMap::new(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            resources: Resources::default(),
            volumes: Vec::new(),
            architecture: None,
            server_address: None,
            token: None,
            max_lifetime: None,
            idle_timeout: None,
            attempt: first_attempt(),
            previous_outcome: None,
            previous_worker: None,
            queue: false,
            priority: 0,
            files: IndexMap::new(),
            pod: None,
        }
    }

    /// The next try of this request: a new id, the next attempt number, and no token.
    #[must_use]
    pub fn retry(&self, previous: &Outcome) -> Self {
        let mut next = self.clone();
        next.id = WorkerId::random();
        next.attempt = self.attempt.saturating_add(1);
        next.previous_outcome = Some(previous.clone());
        next.previous_worker = Some(self.id);
        next.token = None;
        next.env.shift_remove(TOKEN_VAR);
        next.secret_env.shift_remove(TOKEN_VAR);
        next
    }

    /// The same with its fragment's labels, annotations and image in their own fields, where selectors and plugins look.
    #[must_use]
    pub fn with_fragment_lifted(&self) -> Self {
        let mut lifted = self.clone();
        let Some(pod) = &self.pod else { return lifted };
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        for (own, map) in [(&mut lifted.labels, "labels"), (&mut lifted.annotations, "annotations")] {
            let given = object::fields(&pod["metadata"][map])
                .filter(|(key, value)| !value.is_null() && !key.starts_with('$'));
            own.extend(given.map(|(key, value)| (key.clone(), text(value))));
        }
        let mut workers =
            object::items(&pod["spec"]["containers"]).filter(|container| container["name"] == WORKER);
        workers
            .find_map(|worker| worker.get("image"))
            .into_iter()
            .for_each(|image| lifted.image = text(image));
        lifted
    }

    /// About how many bytes of memory it takes.
    pub fn footprint(&self) -> usize {
        const ITEM: usize = 64;
        let pairs = self.env.iter().chain(&self.labels).chain(&self.annotations);
        let texts = pairs.flat_map(|(key, value)| [key, value]).chain(&self.command).chain(&self.args);
        let texts = texts.chain([&self.image]).chain(&self.server_address).map(String::as_str);
        let secrets = self.secrets().into_iter().flat_map(|(name, value)| [name, value]);
        let rest = serde_json::to_vec(&(&self.volumes, &self.resources, &self.previous_outcome));
        size_of::<Self>()
            + texts.chain(secrets).map(|text| ITEM + text.len()).sum::<usize>()
            + rest.map_or(0, |json| 2 * json.len())
            + self.files.iter().map(|(path, file)| ITEM + path.len() + 2 * file.content.len()).sum::<usize>()
            + self.pod.as_ref().map_or(0, object::footprint)
    }

    /// Every secret variable, the token first, wherever in the request it was given.
    pub(crate) fn secrets(&self) -> Vec<(&str, &str)> {
        let token = self.tokens().next().map(|token| (TOKEN_VAR, token));
        let others = self.secret_env.iter().filter(|(name, _)| *name != TOKEN_VAR);
        token.into_iter().chain(others.map(|(name, value)| (name.as_str(), value.expose()))).collect()
    }

    fn tokens(&self) -> impl Iterator<Item = &str> {
        let secret = self.token.iter().chain(self.secret_env.get(TOKEN_VAR)).map(Secret::expose);
        secret.chain(self.env.get(TOKEN_VAR).map(String::as_str))
    }
}

/// A processor architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    #[serde(alias = "x86_64")]
    Amd64,
    /// 64-bit Arm.
    #[serde(alias = "aarch64")]
    Arm64,
}
