//! The last step before a pod is written: secrets go in, and a record of how it was made.

use std::collections::{BTreeMap, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::layers::push;
use crate::{
    config::TokenDelivery,
    containers::containers_mut,
    object::{self, injected, items, literal, names},
    spec::{File, WorkerSpec},
    value::{Digest, label},
};

/// What the host records on a pod.
#[derive(Debug)]
pub struct Seal<'a> {
    /// The request.
    pub spec: &'a WorkerSpec,
    /// How its secrets travel.
    pub delivery: TokenDelivery,
    /// A random suffix, new for each create.
    pub creation: &'a str,
    /// `plugin@revision` for each plugin that applied.
    pub plugins: &'a [String],
    /// The ConfigMaps that plugins asked for.
    pub config_maps: &'a [String],
}

/// A pod that is ready to be written. It may hold secrets, so it can't be printed.
pub struct Sealed(Value);

impl Sealed {
    /// The pod for the API server.
    pub fn expose(&self) -> &Value {
        &self.0
    }

    /// The pod for people.
    pub fn redacted(mut self) -> Value {
        redact(&mut self.0);
        self.0
    }
}

impl Seal<'_> {
    /// Seals `pod`, which has passed the guard.
    pub fn apply(&self, mut pod: Value) -> Sealed {
        let secrets = self.spec.secrets();
        let variables = secrets.iter().map(|(name, value)| match self.delivery {
            TokenDelivery::Env => json!({"name": name, "value": literal(value)}),
            TokenDelivery::Secret => {
                let secret = names::secret(self.spec.id, self.creation);
                json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}})
            }
        });
        if let Some(env) = worker_env(&mut pod) {
            let secret_names: HashSet<_> = secrets.iter().map(|(name, _)| Some(*name)).collect();
            env.retain(|variable| !secret_names.contains(&variable["name"].as_str()));
            // Ahead of what the request and plugins set, so that `$(NAME)` there can refer to them.
            let own = env
                .iter()
                .take_while(|variable| names::VARIABLES.iter().any(|name| variable["name"] == *name));
            let at = own.count();
            env.splice(at..at, variables);
        }

        self.mount_files(&mut pod);
        let originals = shorten_labels(&mut pod);
        for (key, text) in [
            (names::REQUEST_HASH, request_hash(self.spec)),
            (names::CREATION, self.creation.to_owned()),
            (names::PLUGINS, self.plugins.join(",")),
            (names::CONFIG_MAPS, self.config_maps.join(",")),
            (names::SECRET_ENV, secrets.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(",")),
            (names::ORIGINAL_LABELS, originals),
        ] {
            if !text.is_empty() {
                pod["metadata"]["annotations"][key] = text.into();
            }
        }
        super::eviction_protection::protect(&mut pod["metadata"]["annotations"]);
        Sealed(pod)
    }

    /// This comes after the plugins, so that none can mount the files in a container of its own.
    fn mount_files(&self, pod: &mut Value) {
        let (Some(worker), false) = (worker_index(pod), self.spec.files.is_empty()) else { return };
        let (name, mut keys) = (format!("files-{}", self.creation), Vec::new());
        for (key, path, file) in keyed_files(self.spec) {
            let mount = json!({"name": name, "mountPath": path, "subPath": key, "readOnly": true});
            push(&mut pod["spec"]["containers"][worker]["volumeMounts"], mount);
            keys.push(json!({"key": key, "path": key, "mode": if file.executable { 0o555 } else { 0o444 }}));
        }
        let secret = json!({"secretName": names::secret(self.spec.id, self.creation), "items": keys});
        push(&mut pod["spec"]["volumes"], json!({"name": name, "secret": secret}));
    }
}

/// Makes each label's value one that Kubernetes takes. Returns the text for [`names::ORIGINAL_LABELS`], which may be empty.
pub(super) fn shorten_labels(pod: &mut Value) -> String {
    let mut originals = Map::new();
    for (key, value) in pod["metadata"]["labels"].as_object_mut().into_iter().flatten() {
        if let Some(short) = value.as_str().filter(|text| !label::is_value(text)).map(label::shorten) {
            originals.insert(key.clone(), std::mem::replace(value, short.into()));
        }
    }
    if originals.is_empty() { String::new() } else { Value::Object(originals).to_string() }
}

fn worker_index(pod: &Value) -> Option<usize> {
    items(&pod["spec"]["containers"]).position(|container| container["name"] == names::WORKER)
}

fn worker_env(pod: &mut Value) -> Option<&mut Vec<Value>> {
    let index = worker_index(pod)?;
    pod["spec"]["containers"][index].get_mut("env")?.as_array_mut()
}

/// Whether the request's pod will have a Secret, without which it can't start.
pub fn has_secret(spec: &WorkerSpec, delivery: TokenDelivery) -> bool {
    !spec.files.is_empty() || (delivery == TokenDelivery::Secret && !spec.secrets().is_empty())
}

/// The `stringData` of a worker's Secret.
pub fn secret_data(spec: &WorkerSpec) -> Value {
    spec.secrets().into_iter().collect()
}

/// Each file with its key in the Secret, which no variable can have. A repeat may list them in another order.
fn keyed_files(spec: &WorkerSpec) -> impl Iterator<Item = (String, &String, &File)> {
    BTreeMap::from_iter(&spec.files)
        .into_iter()
        .enumerate()
        .map(|(index, (path, file))| (index.to_string(), path, file))
}

/// The `data` of a worker's Secret.
pub fn file_data(spec: &WorkerSpec) -> Value {
    keyed_files(spec).map(|(key, _, file)| (key, BASE64_STANDARD.encode(&file.content))).collect()
}

/// Identifies a request. Whoever reads the pod can try guesses against it, so it has nothing of its secrets' values, and
/// only the sizes of its files.
pub fn request_hash(spec: &WorkerSpec) -> String {
    /// Leaves out what is unset, so that a later version's new fields don't change the hash.
    fn prune(object: &mut Value) {
        object.as_array_mut().into_iter().flatten().for_each(prune);
        let Value::Object(fields) = object else { return };
        fields.values_mut().for_each(prune);
        fields.retain(|_, value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            scalar => !scalar.is_null(),
        });
    }
    let mut request = json!(spec);
    let mut secrets: Vec<&str> = spec.secrets().into_iter().map(|(name, _)| name).collect();
    secrets.sort_unstable();
    request["secretEnv"] = secrets.into();
    request["files"] =
        keyed_files(spec).map(|(_, path, file)| json!([path, file.content.len(), file.executable])).collect();
    let fragment = object::take(&mut request, &["pod"]);
    prune(&mut request);
    // In a fragment, a null or an empty object means something.
    fragment.into_iter().for_each(|fragment| request["pod"] = fragment);
    Digest::of_json(request).to_string()
}

/// Removes the token and secret environment from a pod, in any container that a webhook copied them to.
pub fn redact(pod: &mut Value) {
    // These are only copies of the pod.
    for key in [names::QUEUED_DRAFT, injected::LAST_APPLIED] {
        object::take(pod, &["metadata", "annotations", key]);
    }
    let listed = pod["metadata"]["annotations"][names::SECRET_ENV].as_str().unwrap_or_default().to_owned();
    let secrets: HashSet<_> = listed.split(',').chain([names::TOKEN_VAR]).map(Some).collect();
    hide_variables(pod, |name| secrets.contains(&name.as_str()));
}

/// Removes the value of every variable from an admitted pod, since other tools keep secrets in any of them.
pub fn redact_variables(pod: &mut Value) {
    if object::is_admitted(pod) {
        hide_variables(pod, |_| true);
    }
}

fn hide_variables(pod: &mut Value, is_secret: impl Fn(&Value) -> bool) {
    let containers = pod.get_mut("spec").into_iter().flat_map(containers_mut);
    let variables = containers.filter_map(|container| container.get_mut("env")?.as_array_mut()).flatten();
    for variable in variables.filter(|variable| is_secret(&variable["name"])) {
        variable.get_mut("value").into_iter().for_each(|value| *value = "[redacted]".into());
    }
}
