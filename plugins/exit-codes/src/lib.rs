//! Turns chosen exit codes into named reasons.

use hodei_plugin_sdk::{
    Context, Error, Grants, Plugin, Pod, Refinement, Result, Status, check_reason, export, key,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExitCodes {
    /// The first rule that has the exit code applies.
    rules: Vec<Rule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rule {
    /// Exit codes of the worker, or of an init container that failed.
    codes: Vec<i32>,
    /// One word, such as NetworkFlake.
    reason: String,
    /// True if unset.
    retryable: Option<bool>,
    /// Says why in a sentence.
    message: Option<String>,
}

/// The exit code of the init container that failed. Sidecars don't decide.
fn failed_init(pod: &Pod) -> Result<Option<i32>> {
    for name in pod.keys("spec.initContainers")?.iter().map(|name| key(name)) {
        let code = pod.get(&format!("status.initContainerStatuses{name}.state.terminated.exitCode"))?;
        if code.is_some_and(|code| code != 0)
            && !pod.has(&format!("spec.initContainers{name}.restartPolicy"))?
        {
            return Ok(code);
        }
    }
    Ok(None)
}

impl Plugin for ExitCodes {
    fn grants(&self) -> Result<Grants> {
        for Rule { codes, reason, .. } in &self.rules {
            check_reason(reason)?;
            if codes.is_empty() || codes.contains(&0) {
                return Err(Error::fail(format!(
                    "settings: give `{reason}` one or more `codes` other than 0"
                )));
            }
        }
        Ok(Grants::new())
    }

    fn map_state(&self, _: &Context, pod: &Pod, proposed: &Status) -> Result<Option<Refinement>> {
        // After a drain or an OOM kill, the exit code isn't the job's own word.
        let code = match proposed.reason.as_deref() {
            Some("Failed") => proposed.exit_code,
            Some("InitFailed") => failed_init(pod)?,
            _ => None,
        };
        let Some(code) = code else { return Ok(None) };
        Ok(self.rules.iter().find(|rule| rule.codes.contains(&code)).map(|rule| {
            let message = rule.message.as_ref().unwrap_or(&proposed.message);
            Refinement::new().reason(&rule.reason).retryable(rule.retryable.unwrap_or(true)).message(message)
        }))
    }
}

export!(ExitCodes: map_state);
