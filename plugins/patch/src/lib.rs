//! Merges a fragment into every pod, lists by key.

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, Value, export, flatten};
use schemars::JsonSchema;
use serde::Deserialize;

const WORKER: &str = "spec.containers[worker]";

/// Lists without keys whose items stand alone. They are added to, where other such lists are replaced.
const SETS: [&str; 5] =
    [".tolerations", ".topologySpreadConstraints", ".readinessGates", ".envFrom", ".ports"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Patch {
    /// The fragment. `null` removes a field.
    pod: Value,
    /// Whether it also replaces what the request set. An enforcing patch always does.
    #[serde(default)]
    overwrite: bool,
}

impl Patch {
    fn leaves(&self) -> Result<Vec<(String, Value)>> {
        let mut fields = self.pod.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(stray) =
            fields.find(|name| !["apiVersion", "kind", "metadata", "spec"].contains(&name.as_str()))
        {
            return Err(Error::fail(format!("settings: pod: put `{stray}` under `metadata` or `spec`")));
        }
        let mut leaves = flatten(&self.pod).map_err(|why| Error::fail(format!("settings: pod: {why}")))?;
        // These say what the fragment is about, and change nothing.
        leaves.retain(|(path, _)| {
            path != "apiVersion" && path != "kind" && path.strip_prefix(WORKER) != Some(".name")
        });
        Ok(leaves)
    }
}

impl Plugin for Patch {
    fn grants(&self) -> Result<Grants> {
        Ok(self.leaves()?.into_iter().fold(Grants::new(), |grants, (path, _)| grants.write(path)))
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        let overwrite = self.overwrite || context.is_enforcing();
        for (path, value) in self.leaves()? {
            // Every request sets the image, so naming it can only mean replacing it.
            if !overwrite && path.strip_prefix(WORKER) != Some(".image") && pod.is_requested(&path)? {
                continue;
            }
            match value {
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
