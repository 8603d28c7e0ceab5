//! What a plugin may write, and ask of the cluster.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Path, WriteGrant};
use crate::{
    text::{glob, quoted, suggest},
    value::{InvalidValue, serde_as_text},
};

/// A set of grants.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// The parts of the pod that may be written.
    pub write: Vec<WriteGrant>,
    /// The `cluster` calls that may be made.
    pub cluster: Vec<ClusterGrant>,
}

impl Grants {
    pub(crate) fn may_write(&self, path: &Path) -> bool {
        self.write.iter().any(|grant| grant.covers(path))
    }

    /// Whether one is for a field of every container, whose name `is_wanted`.
    pub fn cover_every_container(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.write.iter().any(|grant| matches!(&grant.0.0[..], [_, list, all, field, ..] if list == "containers" && all == "*" && is_wanted(field)))
    }

    /// Whether the `cluster` call that needs the grant `needed` may be made.
    pub fn may_call(&self, needed: &str) -> bool {
        self.cluster.iter().any(|grant| glob(&grant.0, needed))
    }

    /// Each of these grants that `bound` doesn't cover, as a document would write it.
    pub(crate) fn beyond(&self, bound: &Self) -> Vec<String> {
        let write = self.write.iter().filter(|grant| !bound.may_write(&grant.0));
        let cluster = self.cluster.iter().filter(|grant| !bound.may_call(&grant.0));
        write
            .map(|grant| format!("{}{}", quoted(&format!("write: [{grant}]")), grant.0.unknown_field_note()))
            .chain(cluster.map(|grant| format!("`cluster: [{grant}]`")))
            .collect()
    }
}

/// Leave to make one kind of `cluster` call, such as `nodes`, `configMaps/prices` or `objects/v1/services`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterGrant(pub(crate) String);

impl ClusterGrant {
    const PLAIN: [&'static str; 8] =
        ["nodes", "workers", "namespace", "quota", "events", "logs", "createEvent", "createConfigMap"];

    /// The narrower of two grants, if one covers the other.
    pub(crate) fn intersect(&self, other: &Self) -> Option<Self> {
        [(self, other), (other, self)]
            .into_iter()
            .find(|(wide, narrow)| glob(&wide.0, &narrow.0))
            .map(|g| g.1.clone())
    }
}

impl FromStr for ClusterGrant {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let is_pattern = |rest: &str| {
            (1..=320).contains(&rest.len())
                && rest.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./*".contains(c))
        };
        let named = text.strip_prefix("configMaps/").or_else(|| text.strip_prefix("objects/"));
        if Self::PLAIN.contains(&text) || named.is_some_and(is_pattern) {
            return Ok(Self(text.to_owned()));
        }
        let known = Self::PLAIN.into_iter().chain(["configMaps/NAME", "objects/API_VERSION/PLURAL"]);
        Err(InvalidValue(format!("{} isn't a cluster grant; {}", quoted(text), suggest(text, known))))
    }
}

impl fmt::Display for ClusterGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(ClusterGrant);

crate::value::schemas! { ClusterGrant => {"type": "string"}; }
