use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{ConfigErrors, GrantLimits, Origin, Rollout, Selector};
use crate::{
    text::quoted,
    value::{Digest, InvalidValue, Name, OciRef, PluginId, label},
};

/// A plugin, and how it is attached. It deserializes from a Plugin document's `spec`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Plugin {
    /// Its name, which is unique within its tenant.
    #[serde(skip)]
    pub name: Name,
    /// It runs for the workers of this tenant and its descendants; for all workers if unset.
    #[serde(default)]
    pub tenant: Option<Name>,
    /// Where its code comes from.
    pub source: PluginSource,
    /// Its settings, which it checks when it loads.
    #[serde(default)]
    pub settings: Value,
    /// It runs only for workers whose requests have these labels.
    #[serde(default)]
    pub selector: Selector,
    /// Within a tenant, lower numbers run first, and equal ones by name.
    #[serde(default)]
    pub order: i32,
    /// It runs after the others, and can't be skipped.
    #[serde(default)]
    pub enforce: bool,
    /// It enforces, and the guard doesn't check containers and volumes that it alone wrote.
    #[serde(default)]
    pub trusted: bool,
    /// What happens to a worker when it fails.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// Bounds the grants that it asks for. Unless it is `stock:`, list here what it needs beyond labels, annotations, resources and placement.
    #[serde(default)]
    pub grants: GrantLimits,
    /// How a new revision takes over; at once if unset.
    #[serde(default)]
    pub rollout: Option<Rollout>,
    /// Whether its calls are recorded, to be replayed later.
    #[serde(default)]
    pub record: bool,
    #[serde(skip)]
    pub(crate) origin: Origin,
    /// Why it can't be gone by, beyond its name and its tenant.
    #[serde(skip)]
    pub(crate) unreadable: Option<ConfigErrors>,
    #[serde(skip)]
    pub(crate) home: Option<Home>,
    /// For its author's tests: it gets the grants that it asks for, without listing them. No document can set this.
    #[serde(skip)]
    pub is_under_test: bool,
}

/// Where a Plugin resource lives.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Home {
    pub namespace: Name,
    /// It is a tenant's namespace, not the operator's.
    pub is_delegated: bool,
}

impl Plugin {
    /// Where its document is: a file and line, a resource, or `code`.
    pub fn place(&self) -> String {
        format!("{:?}", self.origin)
    }

    /// A provider-wide plugin with no settings.
    pub fn new(name: Name, source: PluginSource) -> Self {
        Self {
            name,
            tenant: None,
            source,
            settings: Value::Null,
            selector: Selector::default(),
            order: 0,
            enforce: false,
            trusted: false,
            on_failure: OnFailure::Reject,
            grants: GrantLimits::default(),
            rollout: None,
            record: false,
            origin: Origin::default(),
            unreadable: None,
            home: None,
            is_under_test: false,
        }
    }

    /// How messages, metrics and pods name it.
    pub fn id(&self) -> PluginId {
        PluginId { tenant: self.tenant.clone(), name: self.name.clone() }
    }

    /// Whether it runs after the others: it says `enforce` or `trusted`.
    pub fn is_enforcing(&self) -> bool {
        self.enforce || self.trusted
    }

    /// Whether a delegate wrote its document, and not the operator.
    pub fn is_delegated(&self) -> bool {
        self.home.as_ref().is_some_and(|home| home.is_delegated)
    }

    /// The namespace of its resource, if it is one.
    pub fn namespace(&self) -> Option<&Name> {
        self.home.as_ref().map(|home| &home.namespace)
    }

    /// A digest of all that its document says.
    pub fn digest(&self) -> Digest {
        Digest::of_json(self.said())
    }

    /// What is at its default is left out, so that later fields won't change the digest.
    pub(crate) fn said(&self) -> Value {
        let fields = |plugin: &Self| {
            let Self {
                source, settings, selector, order, enforce, trusted, on_failure, grants, rollout, ..
            } = plugin;
            json!({
                "source": source.to_string(), "settings": settings, "selector": selector, "order": order, "enforce": enforce,
                "trusted": trusted, "onFailure": on_failure, "grants": grants, "rollout": rollout,
            })
        };
        let (given, plain) =
            (fields(self), fields(&Self::new(self.name.clone(), PluginSource::File(PathBuf::new()))));
        // A file's path depends on the folder that the process was started in.
        let is_file = matches!(self.source, PluginSource::File(_));
        let said = crate::object::fields(&given)
            .filter(|(name, value)| plain[name] != **value && !(is_file && *name == "source"));
        said.map(|(name, value)| (name, value.clone())).collect()
    }
}

/// What happens to a worker when a plugin traps, times out or oversteps. A refusal is never skipped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnFailure {
    /// The worker is refused.
    #[default]
    Reject,
    /// The worker is made without this plugin.
    Skip,
}

/// Where a plugin's code comes from.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PluginSource {
    /// One that ships with the provider: `stock:NAME`.
    Stock(Name),
    /// A `.wasm` file of the operator's.
    File(PathBuf),
    /// An artifact in a registry. A tenant's is compiled only in a child process.
    Oci(OciRef),
    /// A key of a ConfigMap's `binaryData`, beside the Plugin resource: `configmap:NAME/KEY`.
    #[non_exhaustive]
    ConfigMap {
        /// The ConfigMap.
        name: String,
        /// The key.
        key: String,
    },
    /// Code that a tenant handed over. It is compiled only in a child process.
    Upload(Arc<[u8]>),
}

impl fmt::Debug for PluginSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for PluginSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stock(name) => write!(f, "stock:{name}"),
            Self::File(path) => path.display().fmt(f),
            Self::Oci(reference) => reference.fmt(f),
            Self::ConfigMap { name, key } => write!(f, "configmap:{name}/{key}"),
            Self::Upload(code) => write!(f, "an upload of {} bytes", code.len()),
        }
    }
}

impl FromStr for PluginSource {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if let Some(rest) = text.strip_prefix("configmap:") {
            let is_key = |key: &str| {
                !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            };
            let parts = rest.split_once('/').filter(|(name, key)| label::is_object_name(name) && is_key(key));
            let invalid =
                || InvalidValue(format!("{} isn't a source: write configmap:NAME/KEY", quoted(text)));
            return parts
                .map(|(name, key)| Self::ConfigMap { name: name.into(), key: key.into() })
                .ok_or_else(invalid);
        }
        match text.strip_prefix("stock:") {
            Some(name) => name.parse().map(Self::Stock),
            None if text.starts_with("oci:") => text.parse().map(Self::Oci),
            None if text.is_empty() || text.contains("://") => Err(InvalidValue(format!(
                "{} isn't a source: use stock:NAME, oci://HOST/NAME:TAG or a .wasm file's path",
                quoted(text)
            ))),
            None => Ok(Self::File(text.into())),
        }
    }
}

impl<'de> Deserialize<'de> for PluginSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

crate::value::schemas! { PluginSource => {"type": "string"}; }
