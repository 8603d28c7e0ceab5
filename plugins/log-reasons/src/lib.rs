//! Names why a worker failed, by patterns in the end of its log.

use hodei_plugin_sdk::{
    Context, Error, Grants, Plugin, Pod, Refinement, Result, Status, check_reason, cluster, export,
};
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LogReasons {
    /// The first rule that matches any line applies.
    rules: Vec<Rule>,
    /// How many of the last lines are read: up to 200, and 50 if unset.
    lines: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rule {
    /// A regular expression.
    pattern: String,
    /// One word, such as DiskFull.
    reason: String,
    /// False if unset.
    #[serde(default)]
    retryable: bool,
    /// Says why in a sentence. The line itself is never quoted, since it may hold a secret.
    message: Option<String>,
}

impl Rule {
    fn regex(&self) -> Result<Regex> {
        Regex::new(&self.pattern)
            .map_err(|why| Error::fail(format!("settings: the pattern of `{}`: {why}", self.reason)))
    }
}

impl Plugin for LogReasons {
    fn grants(&self) -> Result<Grants> {
        if self.rules.is_empty() || self.lines.is_some_and(|lines| !(1..=200).contains(&lines)) {
            return Err(Error::fail("settings: give one or more `rules`, and `lines` from 1 to 200"));
        }
        for rule in &self.rules {
            check_reason(&rule.reason)?;
            rule.regex()?;
        }
        Ok(Grants::new().cluster("logs"))
    }

    fn map_state(&self, _: &Context, _: &Pod, proposed: &Status) -> Result<Option<Refinement>> {
        if !matches!(proposed.reason.as_deref(), Some("Failed" | "InitFailed")) {
            return Ok(None);
        }
        let lines = cluster::log_tail(self.lines.unwrap_or(50))?;
        for rule in &self.rules {
            let regex = rule.regex()?;
            if lines.iter().any(|line| regex.is_match(line)) {
                let message = rule.message.as_ref().unwrap_or(&proposed.message);
                return Ok(Some(
                    Refinement::new().reason(&rule.reason).retryable(rule.retryable).message(message),
                ));
            }
        }
        Ok(None)
    }
}

export!(LogReasons: map_state);
