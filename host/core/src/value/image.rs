use std::{fmt, str::FromStr};

use super::InvalidValue;
use crate::text::quoted;

/// An image reference as the container runtime reads it: `busybox` is `docker.io/library/busybox:latest`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageRef {
    pub(super) repository: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<String>,
}

impl ImageRef {
    /// The spellings that an allow-list may match. A tag beside a digest isn't one: the runtime ignores it.
    pub fn spellings(&self) -> [String; 2] {
        let exact = match (&self.digest, &self.tag) {
            (Some(digest), _) => format!("{}@{digest}", self.repository),
            (None, tag) => format!("{}:{}", self.repository, tag.as_deref().unwrap_or("latest")),
        };
        [self.repository.clone(), exact]
    }

    /// Writes out the registry that `name` implies. `name` may be a pattern.
    pub fn qualify(name: &str) -> String {
        let is_host = |first: &str| {
            first == "localhost" || first.contains(|c: char| matches!(c, '.' | ':' | '*') || c.is_uppercase())
        };
        match name.split_once('/') {
            None if name.starts_with('*') => name.to_owned(),
            None => format!("docker.io/library/{name}"),
            Some(("docker.io" | "index.docker.io", path))
                if !path.contains('/') && !path.starts_with('*') =>
            {
                format!("docker.io/library/{path}")
            }
            Some(("index.docker.io", path)) => format!("docker.io/{path}"),
            Some((host, path)) if is_host(host) => format!("{}/{path}", host.to_ascii_lowercase()),
            Some(_) => format!("docker.io/{name}"),
        }
    }
}

impl FromStr for ImageRef {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (name, tag) = match name.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (name, None),
        };
        let repository = Self::qualify(name);
        let made_of = |text: &str, more: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let is_component = |part: &str| {
            let edge = |c: char| c.is_ascii_alphanumeric();
            made_of(part, "._-") && part.starts_with(edge) && part.ends_with(edge)
        };
        let valid = repository.split_once('/').is_some_and(|(host, path)| {
            made_of(host, ".-:[]") && path.split('/').all(is_component) && path == path.to_ascii_lowercase()
        }) && tag.is_none_or(|tag| made_of(tag, "._-"))
            && digest.is_none_or(|digest| made_of(digest, ":+._-"));
        if !valid {
            return Err(InvalidValue(format!(
                "{} isn't an image reference: write it as registry/name:tag, with the name in lower case",
                quoted(text)
            )));
        }
        Ok(Self { repository, tag: tag.map(str::to_owned), digest: digest.map(str::to_owned) })
    }
}

impl fmt::Display for ImageRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [_, exact] = self.spellings();
        f.write_str(&exact)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_normalized() {
        for (text, normal) in [
            ("busybox", "docker.io/library/busybox:latest"),
            ("team/app:1", "docker.io/team/app:1"),
            ("index.docker.io/busybox:1", "docker.io/library/busybox:1"),
            ("localhost:5000/app", "localhost:5000/app:latest"),
            ("Quay.IO/a/b:V1", "quay.io/a/b:V1"),
            ("app:1@sha256:abc", "docker.io/library/app@sha256:abc"),
        ] {
            assert_eq!(text.parse::<ImageRef>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        for text in ["", "Team/Worker::1", "docker.io/library/../evil/x", "a b", "a/*", "Busybox"] {
            assert!(text.parse::<ImageRef>().is_err(), "{text}");
        }
    }
}
