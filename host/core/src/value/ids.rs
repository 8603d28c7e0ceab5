//! The ids of plugins and pools.

use std::{fmt, str::FromStr};

use super::{InvalidValue, Name, serde_as_text};

/// Names a plugin. It prints as `tenant/name`, or as `name` if it is provider-wide.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct PluginId {
    /// Its tenant, unless it is provider-wide.
    pub tenant: Option<Name>,
    /// Its name.
    pub name: Name,
}

impl PluginId {
    /// The plugin called `name` of `tenant`, or the provider-wide one.
    pub fn new(tenant: Option<Name>, name: Name) -> Self {
        Self { tenant, name }
    }
}

impl fmt::Display for PluginId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tenant.iter().try_for_each(|tenant| write!(f, "{tenant}/"))?;
        f.write_str(self.name.as_str())
    }
}

impl FromStr for PluginId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (tenant, name) = text.split_once('/').map_or((None, text), |(tenant, name)| (Some(tenant), name));
        Ok(Self { tenant: tenant.map(str::parse).transpose()?, name: name.parse()? })
    }
}

serde_as_text!(PluginId);

/// Names a pool: `tenant/name`, or just `name` for the `default` tenant.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct PoolId {
    /// Its tenant.
    pub tenant: Name,
    /// Its name.
    pub name: Name,
}

impl PoolId {
    /// The pool of `tenant` that is called `name`.
    pub fn new(tenant: Name, name: Name) -> Self {
        Self { tenant, name }
    }
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tenant, self.name)
    }
}

impl FromStr for PoolId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let PluginId { tenant, name } = text.parse()?;
        Ok(Self::new(tenant.unwrap_or_default(), name))
    }
}

serde_as_text!(PoolId);
