//! The last step before a pod is written: secrets go in, and a record of how it was made.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::{
    config::TokenDelivery,
    containers::containers_mut,
    object::{self, injected, items, literal, names},
    spec::WorkerSpec,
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

fn worker_env(pod: &mut Value) -> Option<&mut Vec<Value>> {
    let index = items(&pod["spec"]["containers"]).position(|container| container["name"] == names::WORKER)?;
    pod["spec"]["containers"][index].get_mut("env")?.as_array_mut()
}

/// The `stringData` of a worker's Secret.
pub fn secret_data(spec: &WorkerSpec) -> Value {
    spec.secrets().into_iter().collect()
}

/// Identifies a request, the values of its secrets aside.
pub fn request_hash(spec: &WorkerSpec) -> String {
    /// Leaves out what is unset, so that a later version's new fields don't change the hash.
    fn prune(object: &mut Value) {
        object.as_array_mut().into_iter().flatten().for_each(prune);
        let Value::Object(fields) = object else { return };
        fields.values_mut().for_each(prune);
        fields.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    }
    let mut request = json!(spec);
    let mut secrets: Vec<&str> = spec.secrets().into_iter().map(|(name, _)| name).collect();
    secrets.sort_unstable();
    request["secretEnv"] = secrets.into();
    prune(&mut request);
    Digest::of_json(&request).to_string()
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
