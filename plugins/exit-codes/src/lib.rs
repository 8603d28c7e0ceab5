//! Turns chosen exit codes into named reasons.

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Refinement, Result, Status, export};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExitCodes {
    /// The first rule that has the exit code applies.
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    codes: Vec<i32>,
    reason: String,
    /// True if unset.
    retryable: Option<bool>,
    message: Option<String>,
}

impl Plugin for ExitCodes {
    fn grants(&self) -> Result<Grants> {
        for Rule { codes, reason, .. } in &self.rules {
            let is_word = reason.len() <= 63
                && reason.starts_with(|c: char| c.is_ascii_alphabetic())
                && reason.chars().all(|c| c.is_ascii_alphanumeric());
            if !is_word || reason == "Completed" || reason == "Destroyed" {
                return Err(Error::fail(format!(
                    "settings: `{reason}` can't be a reason: use one word, such as NetworkFlake"
                )));
            }
            if codes.is_empty() || codes.contains(&0) {
                return Err(Error::fail(format!(
                    "settings: give `{reason}` one or more `codes` other than 0"
                )));
            }
        }
        Ok(Grants::new())
    }

    fn map_state(&self, _: &Context, _: &Pod, proposed: &Status) -> Result<Option<Refinement>> {
        // After a drain or an OOM kill, the exit code isn't the job's own word.
        let Some(code) = proposed.exit_code.filter(|_| proposed.reason.as_deref() == Some("Failed")) else {
            return Ok(None);
        };
        Ok(self.rules.iter().find(|rule| rule.codes.contains(&code)).map(|rule| {
            let message = rule.message.as_ref().unwrap_or(&proposed.message);
            Refinement::new().reason(&rule.reason).retryable(rule.retryable.unwrap_or(true)).message(message)
        }))
    }
}

export!(ExitCodes: map_state);
