use std::{fmt, str::FromStr, sync::Arc};

use uuid::Uuid;

use super::{InvalidValue, serde_as_text};
use crate::text::quoted;

/// How the names of a worker's pod, Secret and ConfigMaps begin.
pub const PREFIX: &str = "hodei-worker-";

/// The name of a provider, tenant, plugin, namespace or volume: a DNS label such as `team-ml`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

/// Identifies a provider: the name of its Provider document.
pub type ProviderId = Name;

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// One that nothing else has.
    pub fn random() -> Self {
        Self(Uuid::new_v4().simple().to_string().into())
    }

    pub(crate) fn known(name: &'static str) -> Self {
        Self(name.into())
    }
}

/// `default`: the tenant of a worker that names none, and the id of a provider that has none.
impl Default for Name {
    fn default() -> Self {
        Self::known("default")
    }
}

impl FromStr for Name {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if super::label::is_dns_label(text) {
            return Ok(Self(text.into()));
        }
        Err(InvalidValue(format!(
            "{} isn't a valid name: use 1 to 63 lower-case letters, digits and inner dashes",
            quoted(text)
        )))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Name);

/// Identifies a worker: a UUID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(Uuid);

impl WorkerId {
    /// Stands in where a request is only looked at.
    pub(crate) const NIL: Self = Self(Uuid::nil());

    /// A new random id.
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

impl From<Uuid> for WorkerId {
    fn from(id: Uuid) -> Self {
        Self(id)
    }
}

impl From<WorkerId> for Uuid {
    fn from(id: WorkerId) -> Self {
        id.0
    }
}

/// Takes a UUID, or a worker's pod name.
impl FromStr for WorkerId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        text.strip_prefix(PREFIX).unwrap_or(text).parse().map(Self).map_err(|_| {
            InvalidValue(format!(
                "{} isn't a worker id: use a UUID such as 7c9e6679-7425-40de-944b-e07fc1f90ae7",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(WorkerId);
