//! Merges a fragment, or another tool's pod template, into every pod, lists by key.

mod template;

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, Value, export, flatten, key};
use schemars::JsonSchema;
use serde::Deserialize;

const WORKER: &str = "spec.containers[worker]";
const ARGS: &str = "spec.containers[worker].args";
const COMMAND: &str = "spec.containers[worker].command";
const DEADLINE: &str = "spec.activeDeadlineSeconds";
/// Lists without keys whose items stand alone. They are added to, where other such lists are replaced.
const SETS: [&str; 5] =
    [".tolerations", ".topologySpreadConstraints", ".readinessGates", ".envFrom", ".ports"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Patch {
    /// The fragment, or a whole Pod. `null` removes a field.
    pod: Value,
    /// The template's name for the worker's container. Its image is then a placeholder.
    container: Option<String>,
    /// Whether it also replaces what the request set. An enforcing patch always does.
    #[serde(default)]
    overwrite: bool,
}

impl Patch {
    fn leaves(&self) -> Result<Vec<(String, Value)>> {
        let fragment = template::fragment(&self.pod, self.container.as_deref())?;
        let mut leaves = flatten(&fragment).map_err(|why| Error::fail(format!("settings.pod: {why}")))?;
        // These say what the fragment is about, and change nothing.
        let is_hollow = |path: &str, value: &Value| {
            ["metadata", "metadata.labels", "spec"].contains(&path)
                && value.as_object().is_some_and(|it| it.is_empty())
        };
        leaves.retain(|(path, value)| path.strip_prefix(WORKER) != Some(".name") && !is_hollow(path, value));
        Ok(leaves)
    }

    /// The paths of a template's containers that have no image and aren't in the pod. They are its own tool's.
    fn absent_containers(&self, pod: &Pod, leaves: &[(String, Value)]) -> Result<Vec<String>> {
        let mut absent = Vec::new();
        for at in leaves
            .iter()
            .filter_map(|(path, _)| path.strip_suffix(".name"))
            .filter(|_| self.container.is_some())
        {
            let name =
                ["spec.containers[", "spec.initContainers["].iter().find_map(|list| at.strip_prefix(list));
            let is_container = name.is_some_and(|name| name.find(']') == Some(name.len() - 1));
            let image = format!("{at}.image");
            if is_container && leaves.iter().all(|(path, _)| *path != image) && !pod.has(&image)? {
                absent.push(at.to_owned());
            }
        }
        Ok(absent)
    }
}

/// Makes `deletion` of all at `path` that the request didn't set.
fn delete_unrequested(pod: &Pod, path: &str, deletion: &Value) -> Result {
    if !pod.is_requested(path)? {
        return pod.set(path, deletion);
    }
    pod.keys(path)?
        .iter()
        .try_for_each(|name| delete_unrequested(pod, &format!("{path}{}", key(name)), deletion))
}

impl Plugin for Patch {
    fn grants(&self) -> Result<Grants> {
        let paths: Vec<_> = self.leaves()?.into_iter().map(|(path, _)| path).collect();
        let has = |wanted: &str| paths.iter().any(|path| path == wanted);
        let displaced = (has(COMMAND) && !has(ARGS)).then_some(ARGS);
        Ok(paths.iter().map(String::as_str).chain(displaced).fold(Grants::new(), Grants::write))
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        let (overwrite, leaves) = (self.overwrite || context.is_enforcing(), self.leaves()?);
        let has_args = leaves.iter().any(|(path, value)| path == ARGS && !value[0].is_null());
        let foreign = self.absent_containers(pod, &leaves)?;
        for (path, value) in
            leaves.into_iter().filter(|(path, _)| !foreign.iter().any(|at| path.starts_with(at)))
        {
            if value["$patch"] == "delete" {
                if overwrite { pod.set(&path, value) } else { delete_unrequested(pod, &path, &value) }?;
                continue;
            }
            let is_taken = match path.strip_prefix(WORKER) {
                _ if overwrite => false,
                // Adding to such a list takes nothing from the request.
                _ if value.is_array() && SETS.iter().any(|set| path.ends_with(set)) => false,
                // Every request sets the image, so naming it can only mean replacing it.
                Some(".image") => false,
                // A command makes no sense without its own arguments.
                Some(".command") if has_args => pod.is_requested(ARGS)?,
                _ => pod.is_requested(&path)?,
            };
            match value {
                _ if is_taken => {}
                // The arguments were those of the command that this one displaces.
                Value::Array(_)
                    if path == COMMAND
                        && !has_args
                        && pod.get::<Value>(COMMAND)?.is_some_and(|old| old != value) =>
                {
                    pod.remove(ARGS)?;
                    pod.set(COMMAND, value)?;
                }
                // A deadline can only be lowered.
                Value::Number(seconds)
                    if path == DEADLINE
                        && pod.get::<u64>(DEADLINE)?.is_some_and(|old| Some(old) < seconds.as_u64()) => {}
                Value::Array(items) if SETS.iter().any(|set| path.ends_with(set)) => {
                    items.into_iter().try_for_each(|item| pod.append(&path, item))?;
                }
                // Merging nothing into what is there leaves it as it is.
                Value::Object(_) if pod.has(&path)? => {}
                Value::Array(items) if items.is_empty() && !pod.keys(&path)?.is_empty() => {}
                value => pod.set(&path, value)?,
            }
        }
        Ok(())
    }
}

export!(Patch: customize);
