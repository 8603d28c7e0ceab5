//! What a request must meet before a pod is drafted from it.

use std::collections::HashSet;

use super::InvalidSpec;
use super::{Amounts, Resources, WorkerSpec, counts};
use crate::{
    draft::{EditLimits, fragment},
    object::names::{self, TOKEN_VAR},
    text::quoted,
    value::{duration, label},
    yaml::{Node, ReadError},
};

/// The most that a request's secrets may hold together, in bytes: half of what a Secret takes.
const MAX_SECRETS: usize = 512 << 10;

fn require(holds: bool, field: &str, fix: &str) -> Result<(), InvalidSpec> {
    if holds { Ok(()) } else { Err(InvalidSpec::new(field, fix)) }
}

/// Refuses the first field that has more items than it may.
pub(crate) fn check_counts<const N: usize>(fields: [(&str, usize, usize); N]) -> Result<(), InvalidSpec> {
    let excess = |(field, count, most)| Some(InvalidSpec::new(field, counts::excess(count, most)?));
    fields.into_iter().find_map(excess).map_or(Ok(()), Err)
}

const NO_NUL: &str = "a process can't be given a NUL byte: encode the value, as base64 for one";

/// Reads a worker file's document, with every mistake that can be told without its tenant.
pub fn read_request(document: &Node) -> Result<WorkerSpec, ReadError> {
    let mut read = document.salvage::<WorkerSpec>();
    read.errors.extend(read.value.iter().flat_map(WorkerSpec::flaws).map(|flaw| document.blame(flaw)));
    read.whole()
}

impl WorkerSpec {
    /// The checks that cost nothing, however large the request is.
    pub fn check_counts(&self) -> Result<(), InvalidSpec> {
        check_counts([
            ("env", self.env.len(), counts::VARIABLES),
            ("secretEnv", self.env.len() + self.secret_env.len(), counts::VARIABLES),
            ("volumes", self.volumes.len(), counts::VOLUMES),
            ("labels", self.labels.len(), counts::KEYS),
            ("annotations", self.annotations.len(), counts::KEYS),
            ("command", self.command.len(), counts::WORDS),
            ("args", self.args.len(), counts::WORDS),
        ])
    }

    pub(crate) fn validate(&self) -> Result<(), InvalidSpec> {
        self.flaws().next().map_or(Ok(()), Err)
    }

    /// The first in each field.
    pub(crate) fn flaws(&self) -> impl Iterator<Item = InvalidSpec> + use<> {
        let words =
            |field, words: &[String]| require(!words.iter().any(|word| word.contains('\0')), field, NO_NUL);
        let time = |field, time: Option<std::time::Duration>| {
            let in_range = time.is_none_or(|time| time.as_secs() > 0 && time <= duration::MAX);
            require(in_range, field, "use 1s to 3650d, or leave it out for no limit")
        };
        let is_image = !self.image.is_empty() && self.image.trim() == self.image;
        let checks = [
            self.check_counts(),
            require(is_image, "image", "name an image, with no spaces around it"),
            require(self.attempt > 0, "attempt", "attempts count from 1"),
            words("command", &self.command),
            words("args", &self.args),
            time("maxLifetime", self.max_lifetime),
            time("idleTimeout", self.idle_timeout),
            self.validate_environment(),
            check_keys("labels", self.labels.keys()),
            check_keys("annotations", self.annotations.keys()),
            // Or a plugin that bounds `priority` could be got around.
            require(
                !self.annotations.contains_key(names::PRIORITY),
                "annotations",
                "set `priority`, and not its annotation",
            ),
            self.resources.validate("resources"),
            self.validate_volumes(),
            super::file::validate(&self.files, &self.volumes),
            self.validate_fragment(),
        ];
        checks.into_iter().filter_map(Result::err)
    }

    fn validate_fragment(&self) -> Result<(), InvalidSpec> {
        // The provider's own limits apply when it is merged.
        let limits = EditLimits { edits: 100_000, depth: 100, pod_size: usize::MAX };
        let leaves = self.pod.as_ref().map(|pod| fragment::leaves(pod, limits)).transpose();
        leaves.map(drop).map_err(|(place, fix)| InvalidSpec::new(&place, fix))
    }

    fn validate_volumes(&self) -> Result<(), InvalidSpec> {
        let (mut names, mut paths) = (HashSet::new(), HashSet::new());
        for volume in &self.volumes {
            let field = format!("volumes[{}]", volume.name);
            require(volume.mount_path.starts_with('/'), &field, "mountPath must begin with `/`")?;
            require(names.insert(&volume.name), &field, "two volumes have this name: rename one")?;
            require(paths.insert(&volume.mount_path), &field, "another volume has this mountPath: move one")?;
        }
        Ok(())
    }

    fn validate_environment(&self) -> Result<(), InvalidSpec> {
        let plain = self.env.iter().map(|(name, value)| ("env", name, value.as_str()));
        let secret = self.secret_env.iter().map(|(name, value)| ("secretEnv", name, value.expose()));
        for (field, name, value) in plain.chain(secret) {
            // A malformed name is often `NAME=value`, so the message stops at the first bad character.
            let valid = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
            let rest = if name.chars().all(valid) { "" } else { "…" };
            let field = format!("{field}.{}{rest}", name.split(|c| !valid(c)).next().unwrap_or_default());
            let well_formed = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(valid)
                && name.len() <= 253;
            require(
                well_formed,
                &field,
                "a name is letters, digits and `_-.`, and doesn't begin with a digit",
            )?;
            require(
                name == TOKEN_VAR || !names::VARIABLES.contains(&&**name),
                &field,
                "the provider sets this variable: remove it",
            )?;
            require(!value.contains('\0'), &field, NO_NUL)?;
        }
        if let Some(name) =
            self.secret_env.keys().find(|name| *name != TOKEN_VAR && self.env.contains_key(*name))
        {
            return Err(InvalidSpec::new(&format!("secretEnv.{name}"), "`env` sets it too: keep one"));
        }
        let tokens: HashSet<&str> = self.tokens().collect();
        require(tokens.len() < 2, "token", "HODEI_OTP_TOKEN gives a different token: keep one")?;
        require(!tokens.iter().any(|token| token.contains('\0')), "token", NO_NUL)?;
        let size: usize = self.secrets().iter().map(|(name, value)| name.len() + value.len()).sum();
        require(
            size <= MAX_SECRETS,
            "secretEnv",
            "secrets are over 512 KiB together: mount large ones as a volume",
        )
    }
}

/// Checks the keys of labels or annotations that someone other than the host gives.
pub(crate) fn check_keys<'a>(field: &str, keys: impl Iterator<Item = &'a String>) -> Result<(), InvalidSpec> {
    for key in keys {
        if !label::is_key(key) {
            return Err(InvalidSpec::new(
                field,
                format!("{} isn't a valid key: {}", quoted(key), label::KEY_RULE),
            ));
        }
        if names::is_reserved_key(key) {
            return Err(InvalidSpec::new(field, format!("`{key}` belongs to the provider: use another key")));
        }
    }
    Ok(())
}

impl Resources {
    pub(crate) fn validate(&self, field: &str) -> Result<(), InvalidSpec> {
        for (name, (request, limit)) in Amounts::NAMES.into_iter().zip(self.ranges()) {
            let refuse = |fix: String| InvalidSpec::new(&format!("{field}.{name}"), fix);
            for amount in request.into_iter().chain(limit) {
                amount.check_as(name).map_err(|error| refuse(error.to_string()))?;
            }
            if let Some((request, limit)) = request.zip(limit).filter(|(request, limit)| request > limit) {
                return Err(refuse(format!(
                    "the request {request} is above the limit {limit}: raise the limit"
                )));
            }
        }
        let kind = self.gpu.as_ref().and_then(|gpu| gpu.kind.as_deref());
        require(
            kind.is_none_or(label::is_value),
            &format!("{field}.gpu.type"),
            "write it as the nodes' label has it, with no spaces",
        )
    }
}
