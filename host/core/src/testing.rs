//! Short ways for tests to write configurations, requests and plugins' edits.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::{
    config::{Configuration, KubernetesConfig, SandboxLimits, Tenant},
    draft::{Draft, Grants, Path, Writer, flatten},
    spec::{InvalidSpec, WorkerSpec},
    tenant::{EffectiveTenant, Forest},
    value::PluginId,
};

pub const ID: &str = "7c9e6679-7425-40de-944b-e07fc1f90ae7";

/// Reads the inside of a YAML `{...}`.
#[track_caller]
pub fn yaml<T: DeserializeOwned>(fields: &str) -> T {
    let text = format!("{{{}}}", fields.replace('\n', " "));
    crate::yaml::read(text.as_bytes()).unwrap_or_else(|error| panic!("{error} in {text}"))
}

#[track_caller]
pub fn path(text: &str) -> Path {
    text.parse().unwrap()
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} isn't in {text:?}");
}

/// A provider's `spec`, and each tenant's name and `spec`.
pub fn configuration(provider: &str, tenants: &[(&str, &str)]) -> Configuration {
    let mut config = Configuration::from(yaml::<KubernetesConfig>(provider));
    config.tenants =
        tenants.iter().map(|(name, spec)| Tenant { name: name.parse().unwrap(), ..yaml(spec) }).collect();
    config
}

/// A request with a fixed id, and an image unless `fields` begin with one.
pub fn request(fields: &str) -> WorkerSpec {
    let image = if fields.starts_with("image:") { "" } else { "image: busybox, " };
    yaml(&format!("id: {ID}, {image}{fields}"))
}

/// A configuration, as its last tenant sees it.
pub struct World {
    pub config: Configuration,
    pub tenant: Arc<EffectiveTenant>,
}

impl World {
    #[track_caller]
    pub fn new(provider: &str, tenants: &[(&str, &str)]) -> Self {
        let config = configuration(provider, tenants);
        let name = config.tenants.last().map(|tenant| tenant.name.clone()).unwrap_or_default();
        let tenant = Forest::resolve(&config).unwrap().get(&name).unwrap().clone();
        Self { config, tenant }
    }

    /// One tenant, `acme`, with these limits.
    pub fn limited(limits: &str) -> Self {
        Self::new("", &[("acme", &format!("limits: {{{limits}}}"))])
    }

    pub fn base(&self, spec: &WorkerSpec) -> Result<Draft, InvalidSpec> {
        crate::pod::base(&self.config.id, &self.config.provider, &self.tenant, spec)
    }

    #[track_caller]
    pub fn draft(&self, fields: &str) -> Draft {
        self.base(&request(fields)).unwrap()
    }
}

pub fn writer(name: &str, grants: &[&str]) -> Writer {
    Writer {
        id: PluginId { tenant: None, name: name.parse().unwrap() },
        grants: Grants {
            write: grants.iter().map(|grant| grant.parse().unwrap()).collect(),
            cluster: vec![],
        },
        enforcing: false,
        trusted: false,
        limits: (&SandboxLimits::default()).into(),
    }
}

/// Has `plugin` merge a fragment into the pod. It is trusted if its name says so.
#[track_caller]
pub fn patch(draft: Draft, plugin: &str, fragment: &str) -> Draft {
    let trusted = plugin.starts_with("trusted");
    let writer = Writer { trusted, enforcing: trusted, ..writer(plugin, &["metadata", "spec"]) };
    let leaves = flatten(&yaml(fragment), writer.limits).unwrap();
    let mut editor = draft.edit(Arc::new(writer), 0);
    for (path, value) in leaves {
        editor.set(&path, value).unwrap();
    }
    editor.commit()
}
