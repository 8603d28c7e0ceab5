use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Container, Error, Result, bindings::hodei::provider::pod};

/// The worker's pod, which stays in the host and is read and written by path.
///
/// A path looks like `spec.containers[worker].env[MODE].value`. A write outside the plugin's grants ends the call.
#[derive(Debug)]
pub struct Pod<'call>(pub(crate) &'call pod::Draft);

impl Pod<'_> {
    /// The value at `path`.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let json = self.0.get(path).map_err(Error::fail)?;
        json.map(|json| serde_json::from_str(&json).map_err(|error| Error::fail(format!("{path}: {error}"))))
            .transpose()
    }

    /// Whether anything is at `path`.
    pub fn has(&self, path: &str) -> Result<bool> {
        Ok(self.0.get(path).map_err(Error::fail)?.is_some())
    }

    /// The fields of the object at `path`, or the keys of the list there.
    pub fn keys(&self, path: &str) -> Result<Vec<String>> {
        self.0.keys(path).map_err(Error::fail)
    }

    /// Whether the worker's request set `path`, something around it or something in it.
    pub fn is_requested(&self, path: &str) -> Result<bool> {
        self.0.requested(path).map_err(Error::fail)
    }

    /// Puts `value` at `path`, creating what leads to it.
    pub fn set(&self, path: &str, value: impl Serialize) -> Result {
        self.0.set(path, &serde_json::to_string(&value)?).map_err(Error::fail)
    }

    /// Adds `item` to a list that has no keys, such as `spec.tolerations`, unless it is there.
    pub fn append(&self, path: &str, item: impl Serialize) -> Result {
        self.0.append(path, &serde_json::to_string(&item)?).map_err(Error::fail)
    }

    /// Removes what is at `path`, if anything is.
    pub fn remove(&self, path: &str) -> Result {
        self.0.remove(path).map_err(Error::fail)
    }

    /// Puts `value` at `path` unless something is there, and says whether it did.
    pub fn fill(&self, path: &str, value: impl Serialize) -> Result<bool> {
        if self.has(path)? { Ok(false) } else { self.set(path, value).map(|()| true) }
    }

    /// The label's value.
    pub fn label(&self, name: &str) -> Result<Option<String>> {
        self.get(&format!("metadata.labels{}", key(name)))
    }

    /// Sets a label. Any text will do: the host shortens what Kubernetes wouldn't take.
    pub fn set_label(&self, name: &str, value: &str) -> Result {
        self.set(&format!("metadata.labels{}", key(name)), value)
    }

    /// The annotation's value.
    pub fn annotation(&self, name: &str) -> Result<Option<String>> {
        self.get(&format!("metadata.annotations{}", key(name)))
    }

    /// Sets an annotation.
    pub fn set_annotation(&self, name: &str, value: &str) -> Result {
        self.set(&format!("metadata.annotations{}", key(name)), value)
    }

    /// Adds a volume, such as `json!({"emptyDir": {}})`, unless there is one of that name.
    pub fn add_volume(&self, name: &str, source: impl Serialize) -> Result<bool> {
        self.fill(&format!("spec.volumes{}", key(name)), source)
    }

    /// Adds a container that starts before the worker and ends with it, unless there is one of that name.
    pub fn add_sidecar(&self, name: &str, container: impl Serialize) -> Result<bool> {
        let path = format!("spec.initContainers{}", key(name));
        let is_new = self.fill(&path, container)?;
        if is_new {
            self.set(&(path + ".restartPolicy"), "Always")?;
        }
        Ok(is_new)
    }

    /// The container that runs the job.
    pub fn worker(&self) -> Container<'_> {
        Container { pod: self, path: "spec.containers[worker]".into() }
    }

    /// Every container: init containers, sidecars and the worker.
    pub fn containers(&self) -> Result<Vec<Container<'_>>> {
        let mut all = Vec::new();
        for list in ["spec.initContainers", "spec.containers"] {
            all.extend(
                self.keys(list)?
                    .iter()
                    .map(|name| Container { pod: self, path: format!("{list}{}", key(name)) }),
            );
        }
        Ok(all)
    }

    /// Whether its node selector or its node affinity says anything of this node label.
    pub fn is_placed_by(&self, label: &str) -> Result<bool> {
        let affinity = self.0.get("spec.affinity.nodeAffinity").map_err(Error::fail)?.unwrap_or_default();
        let rule = format!(r#""key":{}"#, serde_json::to_string(label)?);
        Ok(affinity.contains(&rule) || self.has(&format!("spec.nodeSelector{}", key(label)))?)
    }
}

/// `name` in brackets, as one step of a path, whatever characters it has.
pub fn key(name: &str) -> String {
    format!("[{}]", name.replace('\\', r"\\").replace(']', r"\]"))
}

/// `text` for a variable, command or argument, with Kubernetes' `$(NAME)` expansion turned off.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// The path and value of each leaf of a pod fragment, in order.
pub fn flatten(fragment: &Value) -> Result<Vec<(String, Value)>> {
    let leaves = pod::flatten(&serde_json::to_string(fragment)?).map_err(Error::fail)?;
    leaves.into_iter().map(|(path, json)| Ok((path, serde_json::from_str(&json)?))).collect()
}
