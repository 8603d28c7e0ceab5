//! The `pod` interface. An inner error goes to the guest; an outer one ends the call.

use hodei_k8s_core::draft::{self, EditError, Editor, Path};
use serde_json::Value;
use wasmtime::{Result, component::Resource};

use super::{State, hodei::provider::pod};
use crate::{Failure, Hook};

type Handle = Resource<pod::Draft>;

impl State {
    fn read<T>(
        &mut self,
        path: &str,
        read: impl FnOnce(&draft::Draft, &Path) -> T,
    ) -> Result<Result<T, String>> {
        let draft = self.scope()?.editor.draft();
        Ok(path.parse().map(|path| read(draft, &path)).map_err(|why| why.to_string()))
    }

    /// Parses a guest's JSON. The parser's own limit on depth lies above any `sandbox.depth`.
    fn json(&self, json: &str) -> Result<Result<Value, String>> {
        match serde_json::from_str(json) {
            Err(error) if error.to_string().starts_with("recursion limit") => {
                Err(Failure::Limit("depth", self.runtime.limits.depth).into())
            }
            parsed => Ok(parsed.map_err(|error| format!("the value isn't JSON: {error}"))),
        }
    }

    fn write(
        &mut self,
        path: &str,
        json: &str,
        edit: fn(&mut Editor, &Path, Value) -> Result<(), EditError>,
    ) -> Result<Result<(), String>> {
        let value = self.json(json)?;
        let scope = self.scope()?;
        if scope.hook != Hook::Customize {
            return Err(
                Failure::Contract(format!("the draft is read-only in `{}`", scope.hook.name())).into()
            );
        }
        let (path, value) = match (path.parse::<Path>(), value) {
            (Ok(path), Ok(value)) => (path, value),
            (Err(why), _) => return Ok(Err(why.to_string())),
            (_, Err(why)) => return Ok(Err(why)),
        };
        match edit(&mut scope.editor, &path, value) {
            Ok(()) => Ok(Ok(())),
            Err(mistake @ EditError::Malformed { .. }) => Ok(Err(mistake.to_string())),
            Err(overstep) => Err(Failure::Edit(overstep).into()),
        }
    }
}

impl pod::HostDraft for State {
    fn get(&mut self, _: Handle, path: String) -> Result<Result<Option<String>, String>> {
        self.read(&path, |draft, path| serde_json::to_string(draft.get(path)?).ok())
    }

    fn keys(&mut self, _: Handle, path: String) -> Result<Result<Vec<String>, String>> {
        self.read(&path, draft::Draft::keys)
    }

    fn requested(&mut self, _: Handle, path: String) -> Result<Result<bool, String>> {
        self.read(&path, draft::Draft::is_requested)
    }

    fn set(&mut self, _: Handle, path: String, json: String) -> Result<Result<(), String>> {
        self.write(&path, &json, Editor::set)
    }

    fn append(&mut self, _: Handle, path: String, json: String) -> Result<Result<(), String>> {
        self.write(&path, &json, Editor::append)
    }

    fn remove(&mut self, _: Handle, path: String) -> Result<Result<(), String>> {
        self.write(&path, "null", Editor::set)
    }

    fn drop(&mut self, _: Handle) -> Result<()> {
        Ok(())
    }
}

impl pod::Host for State {
    fn flatten(&mut self, json: String) -> Result<Result<Vec<(String, String)>, String>> {
        let leaves =
            self.json(&json)?.and_then(|fragment| draft::flatten(&fragment, (&self.runtime.limits).into()));
        Ok(leaves.map(|leaves| {
            leaves.into_iter().map(|(path, value)| (path.to_string(), value.to_string())).collect()
        }))
    }
}
