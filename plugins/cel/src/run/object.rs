//! The pod as expressions know it: with its containers' real names, and without the provider's marks.

use hodei_plugin_sdk::{Error, Pod, Result, Value, json};
use json_patch::{PatchError, PatchOperation};

use super::{defaults, merge, write};
use crate::pod_schema::{path, pointer_steps};

const WORKER: &str = "worker";
const APPARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// The keys under `hodei.io/` that a pod has from the provider while plugins work on it.
const MARKS: [&str; 8] =
    ["admitted", "attempt", "managed", "provider-id", "tenant", "tenant-path", "worker-id", "idle-timeout"];

pub struct Object<'a> {
    pod: &'a Pod<'a>,
    /// The real name of the host's `worker`, if that is another.
    main: Option<String>,
    /// The parts that have been fetched.
    known: Value,
    fetched: Vec<Vec<String>>,
}

fn is_mark(key: &str) -> bool {
    match key.split_once('/') {
        Some(("hodei.io", name)) => MARKS.contains(&name),
        Some((prefix, _)) => prefix == "k8s.hodei.io" || prefix.ends_with(".tree.hodei.io"),
        None => false,
    }
}

impl<'a> Object<'a> {
    pub fn new(pod: &'a Pod, main: Option<String>) -> Self {
        Self {
            pod,
            main: main.filter(|main| main != WORKER),
            known: json!({"metadata": {}, "spec": {}}),
            fetched: Vec::new(),
        }
    }

    /// Makes sure that the part at `steps` is known.
    pub fn fetch(&mut self, steps: &[impl AsRef<str>]) -> Result {
        let mut steps: Vec<String> = steps.iter().map(|step| step.as_ref().to_owned()).collect();
        // Such a key has a container's name in it.
        if steps.get(2).is_some_and(|key| key.starts_with(APPARMOR)) {
            steps.pop();
        }
        if self.fetched.iter().any(|known| steps.starts_with(known)) {
            return Ok(());
        }
        let mut part = json!({});
        match &steps[..] {
            [metadata, map, key] => {
                let keys = self.pod.keys(&path(&steps[..2]))?;
                if keys.iter().any(|key| !is_mark(key)) {
                    part[metadata][map] = json!({});
                }
                if keys.contains(key) && !is_mark(key) {
                    part[metadata][map][key] = self.pod.get(&path(&steps))?.unwrap_or_default();
                }
            }
            _ => {
                if let Some(value) = self.pod.get::<Value>(&path(&steps))? {
                    *steps.iter().fold(&mut part, |value, step| &mut value[step]) = value;
                }
                hide_marks(&mut part);
            }
        }
        self.swap_names(&mut part);
        json_patch::merge(&mut self.known, &part);
        self.fetched.push(steps);
        Ok(())
    }

    /// What is known of it, with the defaults that the API server fills in.
    pub fn as_kubernetes_shows_it(&self) -> Value {
        let mut pod = self.known.clone();
        defaults::fill(&mut pod);
        defaults::request_limits(&mut pod);
        pod
    }

    /// Fetches the field of `spec`, or the label or annotation, that `steps` lead into.
    fn fetch_around(&mut self, steps: &[&str]) -> Result {
        let depth = if let ["metadata", "labels" | "annotations", ..] = steps { 3 } else { 2 };
        self.fetch(&steps[..steps.len().min(depth)])
    }

    /// What an apply configuration would make of it.
    pub fn applied(&mut self, configuration: Value) -> Result<Value> {
        let fields = |value: &Value| value.as_object().cloned().into_iter().flatten();
        if !configuration.is_object() {
            return Err(Error::fail("it has to give an `Object{…}`"));
        }
        for (part, value) in fields(&configuration) {
            for (field, value) in fields(&value) {
                match value.as_object().filter(|_| part == "metadata") {
                    Some(keys) => keys.keys().try_for_each(|key| self.fetch_around(&[&part, &field, key]))?,
                    None => self.fetch_around(&[&part, &field])?,
                }
            }
        }
        let mut pod = self.known.clone();
        merge::apply(&mut pod, configuration, "").map_err(Error::fail)?;
        Ok(pod)
    }

    /// What a JSON patch would make of it. As in Kubernetes, a `test` that fails leaves it as it is.
    pub fn patched(&mut self, operations: Value) -> Result<Value> {
        let pointers = operations.as_array().into_iter().flatten().flat_map(|it| [&it["path"], &it["from"]]);
        for pointer in pointers.filter_map(Value::as_str) {
            self.fetch_around(&pointer_steps(pointer).iter().map(String::as_str).collect::<Vec<_>>())?;
        }
        let malformed =
            "it has to give a list of `JSONPatch{…}`, each with an `op`, a `path`, and its `value` or `from`";
        let operations: json_patch::Patch =
            serde_json::from_value(operations).map_err(|_| Error::fail(malformed))?;
        let mut before = self.known.clone();
        defaults::fill(&mut before);
        defaults::open_volume_lists(&mut before);
        let mut after = before.clone();
        match json_patch::patch_unsafe(&mut after, &operations) {
            Ok(()) => Ok(merge::carry_over(Some(&self.known), Some(&before), after, "")),
            Err(error) if is_failed_test(&operations, &error, &after) => Ok(self.known.clone()),
            Err(error) => Err(Error::fail(format!(
                "operation {} fails, since the pod has nothing at or above `{}`: add that first",
                error.operation + 1,
                error.path
            ))),
        }
    }

    /// Makes the host's pod what `changed` is, which came from [`Self::applied`] or [`Self::patched`].
    pub fn store(&mut self, mut changed: Value) -> Result {
        let mut known = std::mem::replace(&mut self.known, json!({"metadata": {}, "spec": {}}));
        self.fetched.clear();
        self.swap_names(&mut known);
        self.swap_names(&mut changed);
        write::difference(self.pod, &known, &changed)
    }

    /// Exchanges the main container's two names, as the host does.
    fn swap_names(&self, pod: &mut Value) {
        let Some(main) = &self.main else { return };
        swap_in(pod, "", main);
        if let Some(Value::Object(notes)) = pod.pointer_mut("/metadata/annotations") {
            let keys = [main, WORKER].map(|name| format!("{APPARMOR}{name}"));
            let profiles = keys.each_ref().map(|key| notes.remove(key));
            notes.extend(
                keys.into_iter().rev().zip(profiles).filter_map(|(key, profile)| Some((key, profile?))),
            );
        }
    }
}

/// `value` is at the field `parent`, or in the list there.
fn swap_in(value: &mut Value, parent: &str, main: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| swap_in(item, parent, main)),
        Value::Object(fields) => {
            for (field, value) in fields {
                let names_a_container = match (parent, field.as_str()) {
                    (list, "name") => list.ends_with("ontainers") || list.ends_with("ontainerStatuses"),
                    pair => {
                        pair == ("resourceFieldRef", "containerName")
                            || pair == ("annotations", DEFAULT_CONTAINER)
                    }
                };
                match value.as_str().filter(|_| names_a_container) {
                    Some(WORKER) => *value = main.into(),
                    Some(name) if name == main => *value = WORKER.into(),
                    _ => swap_in(value, field, main),
                }
            }
        }
        _ => {}
    }
}

fn hide_marks(pod: &mut Value) {
    let Some(Value::Object(metadata)) = pod.get_mut("metadata") else { return };
    for map in ["labels", "annotations"] {
        if let Some(Value::Object(keys)) = metadata.get_mut(map) {
            keys.retain(|key, _| !is_mark(key));
            if keys.is_empty() {
                metadata.remove(map);
            }
        }
    }
}

/// A test of a missing field fails like any other, but one below a missing field is an error.
fn is_failed_test(operations: &[PatchOperation], error: &PatchError, pod: &Value) -> bool {
    matches!(operations.get(error.operation), Some(PatchOperation::Test(_)))
        && error.path.parent().and_then(|parent| pod.pointer(parent.as_str())).is_some()
}
