//! The secret in the webhook's path. The API server sends no credentials unless it is set up to.

use super::AdmissionMode;
use crate::{
    value::Digest,
    yaml::{self, ReadError},
};

/// The secrets in a file, one a line. New configurations use the first, and each is accepted, so one can be replaced in steps.
#[derive(Clone)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Reads such a file.
    pub fn read(bytes: &[u8]) -> Result<Self, ReadError> {
        // A digest is safe in a URL, whatever the secret is made of.
        let text = yaml::text(bytes)?;
        let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        let steps: Vec<_> = lines.map(|line| Digest::of(line).to_string()).collect();
        let empty = || ReadError::new(None, "the file has no secret: fill it with `openssl rand -hex 32`");
        if steps.is_empty() { Err(empty()) } else { Ok(Self(steps)) }
    }

    /// The first step of the webhook's path.
    pub(super) fn step(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    /// Whether a caller's first step stands for one of them. Comparing digests takes a time that tells nothing.
    pub fn accept(&self, step: &str) -> bool {
        self.0.iter().any(|own| Digest::of(own) == Digest::of(step))
    }
}

/// `message` without the secret in a URL of the webhook's, which the API server quotes when a call fails.
pub fn without_secret(message: &str) -> String {
    let steps: Vec<_> = message.split('/').collect();
    let is_mode = |step: &&str| AdmissionMode::ALL.iter().any(|mode| step.starts_with(&mode.to_string()));
    let is_secret = |at: usize| steps[at].parse::<Digest>().is_ok() && steps.get(at + 1).is_some_and(is_mode);
    (0..steps.len())
        .map(|at| if is_secret(at) { "[redacted]" } else { steps[at] })
        .collect::<Vec<_>>()
        .join("/")
}
