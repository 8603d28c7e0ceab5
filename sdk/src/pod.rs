use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Result, bindings::hodei::provider::pod};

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

    /// The path of each init container and container.
    pub fn containers(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for list in ["spec.initContainers", "spec.containers"] {
            paths.extend(self.keys(list)?.iter().map(|name| format!("{list}{}", key(name))));
        }
        Ok(paths)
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
