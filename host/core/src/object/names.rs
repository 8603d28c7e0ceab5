//! The names, labels and annotations by which a pod is known as a worker. They are stored in clusters.

pub use crate::value::PREFIX;
use crate::value::{Name, WorkerId};

/// The container that runs the agent.
pub const WORKER: &str = "worker";

/// The variable that holds the one-time token.
pub const TOKEN_VAR: &str = "HODEI_OTP_TOKEN";
/// The variables that the provider sets: the worker's id, its name, the server's address, the token.
pub const VARIABLES: [&str; 4] = ["HODEI_WORKER_ID", "HODEI_WORKER_NAME", "HODEI_SERVER_ADDRESS", TOKEN_VAR];

/// Label: the worker's id.
pub const WORKER_ID: &str = "hodei.io/worker-id";
/// Label: the provider's id.
pub const PROVIDER_ID: &str = "hodei.io/provider-id";
/// Label: `true`.
pub const MANAGED: &str = "hodei.io/managed";
/// Label: the tenant's name.
pub const TENANT: &str = "hodei.io/tenant";
/// Label: the name of its pool, if it has one.
pub const POOL: &str = "hodei.io/pool";

/// Annotation: the tenant after its ancestors, separated by commas, unless it has none.
pub const TENANT_PATH: &str = "hodei.io/tenant-path";
/// Annotation: a hash of the request without its secrets, to recognize a repeat.
pub const REQUEST_HASH: &str = "hodei.io/request-hash";
/// Annotation: a digest of the content of the request's files, under the key in [`FILES_KEY`].
pub const FILES: &str = "hodei.io/files";
/// Annotation: a random suffix that is new for each create, and ends the Secret's name.
pub const CREATION: &str = "hodei.io/creation";
/// Annotation: `plugin@revision` for each plugin that applied, separated by commas.
pub const PLUGINS: &str = "hodei.io/plugins";
/// Annotation: the names of the secret variables, separated by commas.
pub const SECRET_ENV: &str = "hodei.io/secret-env";
/// Annotation: the ConfigMaps that plugins asked for, separated by commas.
pub const CONFIG_MAPS: &str = "hodei.io/config-maps";
/// Annotation: the whole values of labels that were shortened, as a JSON object.
pub const ORIGINAL_LABELS: &str = "hodei.io/original-labels";
/// Annotation: the attempt number, if above 1.
pub const ATTEMPT: &str = "hodei.io/attempt";
/// Annotation: the worker whose retry this is.
pub const PREVIOUS_WORKER: &str = "hodei.io/previous-worker";
/// Annotation: how many seconds the worker may stay idle.
pub const IDLE_TIMEOUT: &str = "hodei.io/idle-timeout";
/// Annotation: `busy`, or `idle since` and a time.
pub const ACTIVITY: &str = "hodei.io/activity";
/// Annotation: the final outcome, as JSON.
pub const OUTCOME: &str = "hodei.io/outcome";
/// Annotation: the autoscalers' annotations that a request or a plugin set, and the provider leaves alone.
pub const OWN_PROTECTION: &str = "hodei.io/own-shields";
/// Annotation: how a pool's worker was made, as JSON.
pub const MAKING: &str = "hodei.io/making";
/// Annotation: what the last check for drift went by and found, as JSON.
pub const DRIFT: &str = "hodei.io/drift";
/// Annotation: who has claimed a pool's worker and when, as JSON. Label: that claim's id.
pub const CLAIM: &str = "hodei.io/claim";
/// Annotation: why and since when the worker is draining, as JSON.
pub const DRAIN: &str = "hodei.io/drain";
/// Annotation: `true` keeps a pool's worker from expiring, drifting or being consolidated.
pub const DO_NOT_DISRUPT: &str = "hodei.io/do-not-disrupt";

/// The scheduling gate that holds a pod with no Secret until its create is finished.
pub const CREATE_GATE: &str = "hodei.io/create";
/// The scheduling gate that holds a pod in the queue.
pub const QUEUE_GATE: &str = "hodei.io/queue";
/// Annotation: since when the pod is or was in the queue, as JSON.
pub const QUEUED: &str = "hodei.io/queued";
/// Annotation: while the pod is in the queue, what the guard and plugins need to judge it again, as JSON.
pub const QUEUED_DRAFT: &str = "k8s.hodei.io/draft";
/// Annotation: the priority in the queue, which a request or a plugin may set.
pub const PRIORITY: &str = "hodei.io/queue-priority";

/// Annotation: the containers, with commas between them, whose end the outcome waits for. Plugins and requests set it.
pub const AWAITED: &str = "hodei.io/await-containers";

/// Label: `true` on another tool's pod that the webhook has let in. Annotation: which job it is an attempt at, as JSON.
pub const ADMITTED: &str = "hodei.io/admitted";
/// Annotation: the name of such a pod's main container.
pub const MAIN_CONTAINER: &str = "hodei.io/main-container";
/// Label of a namespace: `enforce` or `audit`.
pub const ADMISSION: &str = "hodei.io/admission";

/// The Secret with a namespace's key for [`FILES`].
pub const FILES_KEY: &str = "hodei-k8s-files-key";

/// The name of a worker's pod.
pub fn pod(id: WorkerId) -> String {
    format!("{PREFIX}{id}")
}

/// The name of a worker's Secret.
pub fn secret(id: WorkerId, creation: &str) -> String {
    format!("{PREFIX}{id}-{creation}")
}

/// Whether `name` begins with a worker's pod name. `hodei-worker-config` is anybody's to use.
pub(crate) fn is_of_a_worker(name: &str) -> bool {
    let id = name.strip_prefix(PREFIX).and_then(|rest| rest.get(..uuid::fmt::Hyphenated::LENGTH));
    id.is_some_and(|id| id.parse::<WorkerId>().is_ok())
}

/// Kubernetes' annotation for a container's AppArmor profile, up to the container's name.
pub(crate) const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// Keys that are kept for the queue, for other tools' pods, and for files and results.
const SET_ASIDE: [&str; 6] = ["admitted", "queue", "queued", "main-container", "files", "result"];

/// Whether only the provider may set this label or annotation. Hodei has keys of its own under `hodei.io/`.
pub fn is_reserved_key(key: &str) -> bool {
    #[rustfmt::skip]
    const USED: [&str; 24] = [
        "app", WORKER_ID, PROVIDER_ID, MANAGED, TENANT, POOL, TENANT_PATH, REQUEST_HASH, CREATION, PLUGINS, SECRET_ENV, CONFIG_MAPS,
        ORIGINAL_LABELS, ATTEMPT, PREVIOUS_WORKER, IDLE_TIMEOUT, ACTIVITY, OUTCOME, OWN_PROTECTION, MAKING, DRIFT, CLAIM,
        DRAIN, DO_NOT_DISRUPT,
    ];
    USED.contains(&key)
        || key.strip_prefix("hodei.io/").is_some_and(|name| SET_ASIDE.contains(&name))
        || key
            .split_once('/')
            .is_some_and(|(prefix, _)| prefix == "k8s.hodei.io" || prefix.ends_with(".tree.hodei.io"))
}

/// The same in another tool's pod, where `app` is that tool's, and so is the wish not to be disrupted.
pub(crate) fn is_mark(key: &str) -> bool {
    is_reserved_key(key) && key != "app" && key != DO_NOT_DISRUPT
}

/// Names as an annotation holds them.
pub(crate) fn join<'a>(names: impl Iterator<Item = &'a Name>) -> String {
    names.map(Name::as_str).collect::<Vec<_>>().join(",")
}

pub(crate) fn split(text: &str) -> Vec<Name> {
    text.split(',').filter_map(|name| name.parse().ok()).collect()
}

/// NVIDIA's runtime gives a container the GPUs that this variable names, whatever it requests.
pub(crate) const VISIBLE_DEVICES: &str = "NVIDIA_VISIBLE_DEVICES";
