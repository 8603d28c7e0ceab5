//! Keeps `$(NAME)` from carrying a secret into a field that the kubelet or the runtime quotes when it fails.

use std::collections::HashMap;

use serde_json::Value;

use super::Guard;
use crate::{
    containers::{Container, containers},
    draft::{Author, Path},
    object::{items, names, references},
    text::quoted,
};

/// A container's variables so far, as the kubelet would set them.
struct Variables<'a> {
    /// Whether each holds a secret.
    named: HashMap<&'a str, bool>,
    /// Any name that begins with one of these may come from a Secret.
    prefixes: Vec<&'a str>,
}

impl<'a> Variables<'a> {
    fn of(container: Container<'a>, requested: &'a [String]) -> Self {
        let is_worker = container.list == "containers" && container.name() == names::WORKER;
        let own = requested.iter().map(String::as_str).chain([names::TOKEN_VAR]).filter(|_| is_worker);
        let sources = items(&container.value["envFrom"]).filter(|source| !source["secretRef"].is_null());
        let mut all = Self {
            named: own.map(|name| (name, true)).collect(),
            prefixes: sources.map(|source| source["prefix"].as_str().unwrap_or_default()).collect(),
        };
        for variable in items(&container.value["env"]) {
            let is_secret = !variable["valueFrom"]["secretKeyRef"].is_null()
                || all.secret_in(&variable["value"], true).is_some();
            // The request's secret replaces a plugin's variable of the same name.
            *all.named.entry(variable["name"].as_str().unwrap_or_default()).or_default() |= is_secret;
        }
        all
    }

    /// The first secret variable that `text` refers to.
    fn secret_in<'t>(&self, text: &'t Value, sees_imports: bool) -> Option<&'t str> {
        let is_key = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let is_imported = |name: &str| {
            sees_imports && is_key(name) && self.prefixes.iter().any(|prefix| name.starts_with(prefix))
        };
        references(text.as_str()?)
            .find(|name| self.named.get(name).copied().unwrap_or_else(|| is_imported(name)))
    }
}

impl Guard<'_> {
    pub(super) fn secret_variables(&mut self) {
        for container in containers(self.draft.pod()) {
            let (at, value) = (container.path(), container.value);
            // The runtime quotes the program that it can't start. Without a command that may be the first argument.
            let program = if value["command"][0].is_null() { "args" } else { "command" };
            let mut exposed = vec![(at.join([program]), &value[program][0])];
            for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
                let words = items(&value[probe]["exec"]["command"]);
                exposed.extend(words.map(|word| (at.join([probe, "exec", "command"]), word)));
            }
            for mount in items(&value["volumeMounts"]).filter(|mount| !mount["subPathExpr"].is_null()) {
                let place = mount["mountPath"].as_str().unwrap_or_default();
                exposed.push((at.join(["volumeMounts", place, "subPathExpr"]), &mount["subPathExpr"]));
            }
            exposed.retain(|(_, text)| text.as_str().is_some_and(|text| references(text).next().is_some()));
            // Another tool may do with its own secrets as it likes.
            let is_by_plugin = |path: &Path| matches!(self.draft.author(path), Author::Plugin(_));
            exposed.retain(|(path, _)| self.draft.foreign.is_none() || is_by_plugin(path));
            if exposed.is_empty() {
                continue;
            }
            let variables = Variables::of(container, &self.draft.secret_names);
            for (path, text) in exposed {
                // A probe's command is expanded only from what `env` gives as text.
                let is_probe = path.0.get(3).is_some_and(|field| field.ends_with("Probe"));
                if let Some(name) = variables.secret_in(text, !is_probe) {
                    let problem = format!(
                        "the variable {} may hold a secret, and Kubernetes quotes this field in Events: refer to another, or let the process read it",
                        quoted(name)
                    );
                    self.report(path, problem);
                }
            }
        }
    }
}
