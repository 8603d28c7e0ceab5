//! Provider, Tenant, Plugin and WorkerPool documents.

use std::{path::Path, sync::Arc};

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    ConfigErrors, Configuration, KubernetesConfig, Origin, Plugin, PluginSource, RegistrySettings, Tenant,
    WorkerPool,
};
use crate::{
    text::quoted,
    value::Name,
    yaml::{self, Node, ReadError, Salvaged},
};

/// The group and version of every document.
pub const API_VERSION: &str = "hodei.io/v1alpha1";

/// A kind of document.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
pub enum Kind {
    /// The provider's own settings.
    Provider,
    /// A tenant.
    Tenant,
    /// A plugin.
    Plugin,
    /// A warm pool.
    WorkerPool,
}

impl Kind {
    /// Its name in the API's paths.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Provider => "providers",
            Self::Tenant => "tenants",
            Self::Plugin => "plugins",
            Self::WorkerPool => "workerpools",
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Header {
    api_version: String,
    kind: Kind,
    metadata: Metadata,
    #[serde(default, rename = "spec")]
    _spec: IgnoredAny,
    #[serde(default, rename = "status")]
    _status: IgnoredAny,
}

/// Other fields are ignored, since `kubectl get` adds many.
#[derive(Deserialize)]
struct Metadata {
    name: Name,
}

/// Adds the documents in `bytes`, read from `file`, to `config`. Returns a note for each one that is ignored.
pub fn read_documents(
    config: &mut Configuration,
    file: &Path,
    bytes: &[u8],
) -> Result<Vec<String>, ConfigErrors> {
    let reader = Reader::run(config, file, bytes, false);
    reader.problems().check().map(|()| reader.notes)
}

/// Adds whatever can be read, to look for more mistakes in. Returns those so far, and whether every tenant is there.
pub fn salvage_documents(config: &mut Configuration, file: &Path, bytes: &[u8]) -> (ConfigErrors, bool) {
    let reader = Reader::run(config, file, bytes, true);
    (reader.problems(), reader.is_whole)
}

struct Reader<'a> {
    file: &'a Path,
    name: Arc<str>,
    is_salvaging: bool,
    is_whole: bool,
    errors: Vec<ReadError>,
    notes: Vec<String>,
}

impl<'a> Reader<'a> {
    fn run(config: &mut Configuration, file: &'a Path, bytes: &[u8], is_salvaging: bool) -> Self {
        let (Salvaged { value, mut errors }, is_whole) = yaml::salvage(bytes);
        // It may have been cut short, and have held limits.
        if errors.is_empty() && value.as_ref().is_none_or(Vec::is_empty) {
            errors.push(ReadError::new(
                None,
                "the file is empty, or has only comments: restore it, or remove it if that is meant",
            ));
        }
        let name = Origin::file_name(file);
        let mut reader = Self { file, name, is_salvaging, is_whole, errors, notes: Vec::new() };
        value.into_iter().flatten().for_each(|document| reader.read(config, &document));
        reader
    }

    fn problems(&self) -> ConfigErrors {
        ReadError::join(self.errors.clone())
            .map(|error| ConfigErrors::in_file(&self.name, error))
            .unwrap_or_default()
    }

    fn keep<T>(&mut self, Salvaged { value, errors }: Salvaged<T>) -> Option<T> {
        self.errors.extend(errors);
        value
    }

    fn spec<T: DeserializeOwned>(&mut self, document: &Node) -> Option<T> {
        self.keep(document.salvage_field("spec"))
    }

    fn read(&mut self, config: &mut Configuration, document: &Node) {
        let text = |field| document.get(field).and_then(Node::text);
        // One of our kinds under a misspelt group is a mistake, not somebody else's document.
        let is_ours = |version: &str| {
            strsim::osa_distance(version.split('/').next().unwrap_or_default(), "hodei.io") <= 3
        };
        match (text("apiVersion"), text("kind")) {
            (Some(version), Some(kind)) if !is_ours(version) => {
                let (file, line) = (&self.name, document.position().line);
                self.notes.push(format!("{file}:{line}: ignored a {} of {}", quoted(kind), quoted(version)));
            }
            (None, None) if document.get("spec").is_none() => self.errors.push(document.error(
                "this has no `apiVersion` or `kind`: add them or, if it is a worker or another tool's file, keep it elsewhere",
            )),
            _ => match self.keep(document.salvage::<Header>()) {
                Some(header) => self.add(config, document, header),
                None => self.is_whole = false,
            },
        }
    }

    /// Paths in a document are relative to its file.
    fn add(&mut self, config: &mut Configuration, document: &Node, header: Header) {
        let Header { api_version, kind, metadata: Metadata { name }, .. } = header;
        let (folder, origin) =
            (self.file.parent().unwrap_or(self.file), Origin::File(self.name.clone(), document.clone()));
        if api_version != API_VERSION {
            self.errors.push(
                document
                    .blame(format!("apiVersion: {} isn't known: use {API_VERSION}", quoted(&api_version))),
            );
        }
        self.errors.extend(forgotten_values(document));
        match kind {
            Kind::Provider if config.has_provider_document() => {
                self.errors.push(
                    document.error(format!("there is a Provider at {:?} already: keep one", config.origin)),
                );
            }
            Kind::Provider => {
                let mut provider: KubernetesConfig = self.spec(document).unwrap_or_default();
                let KubernetesConfig { kubeconfig_path, stock_dir, store_dir, compiler, registry, .. } =
                    &mut provider;
                let RegistrySettings { docker_config, ca_file, .. } = registry;
                for path in [kubeconfig_path, stock_dir, store_dir, compiler, docker_config, ca_file]
                    .into_iter()
                    .flatten()
                {
                    *path = folder.join(&path);
                }
                (config.id, config.provider, config.origin) = (name, provider, origin);
            }
            Kind::Tenant => {
                config.tenants.push(Tenant { name, origin, ..self.spec(document).unwrap_or_default() })
            }
            Kind::WorkerPool => {
                config.pools.extend(self.spec(document).map(|spec| WorkerPool { name, origin, ..spec }))
            }
            Kind::Plugin => {
                let Some(mut plugin) = self.plugin(document).map(|spec| Plugin { name, origin, ..spec })
                else {
                    return;
                };
                if let PluginSource::File(path) = &mut plugin.source {
                    *path = folder.join(&path).components().collect();
                }
                config.plugins.push(plugin);
            }
        }
    }

    /// One whose `spec` is wrong gets a stand-in, so that it neither holds others up nor is left out.
    fn plugin(&mut self, document: &Node) -> Option<Plugin> {
        let read = document.salvage_field("spec");
        // Without a tenant it could be provider-wide, or have that very field misspelt.
        let tenant = document.get("spec").and_then(|spec| spec.get("tenant")?.read().ok());
        let Some(tenant) = tenant.filter(|_| !self.is_salvaging) else { return self.keep(read) };
        Some(read.whole().unwrap_or_else(|error| Plugin {
            tenant: Some(tenant),
            unreadable: Some(ConfigErrors::in_file(&self.name, error)),
            ..Plugin::new(Name::default(), PluginSource::File(self.file.into()))
        }))
    }
}

/// Where to leave a value out lifts a limit, turns something off or removes a pod's field, that can't be left to a slip.
fn forgotten_values(document: &Node) -> Vec<ReadError> {
    const SWITCHES: [&str; 7] =
        ["highAvailability", "hierarchy", "rollout", "tenant", "parent", "maxLifetime", "maxResources"];
    const HARMLESS: [&str; 3] = ["emptyDir", "value", "resources"];
    let Some(spec) = document.get("spec") else { return Vec::new() };
    let own = spec.keys();
    let switches = spec.bare_keys().into_iter().filter(|key| SWITCHES.contains(&key.0) && own.contains(key));
    let bounds = ["limits", "quota", "grantable", "grants", "maxResources"]
        .into_iter()
        .filter_map(|name| spec.get(name));
    let pod = spec.get("settings").and_then(|settings| settings.get("pod"));
    let inner = bounds.chain(pod).flat_map(Node::bare_keys).filter(|key| !HARMLESS.contains(&key.0));
    let fix = "has no value: give it one, such as `{}` or `[]` for an empty map or list; or remove it, or write `null`";
    switches
        .chain(inner)
        .map(|(key, at)| {
            ReadError::new(Some(at), format!("{} {fix}", quoted(key.split('=').next().unwrap_or_default())))
        })
        .collect()
}

/// The errors in Plugin documents that were read only as far as their names.
pub fn unreadable_plugins(config: &Configuration) -> ConfigErrors {
    config.plugins.iter().filter_map(|plugin| plugin.unreadable.clone()).collect()
}

/// Adds the tenants, plugins and pools that `other` has from `file`.
pub fn keep_documents(config: &mut Configuration, other: &Configuration, file: &Path) {
    let name = Origin::file_name(file);
    let is_from = |origin: &Origin| matches!(origin, Origin::File(file, _) if *file == name);
    config.tenants.extend(other.tenants.iter().filter(|it| is_from(&it.origin)).cloned());
    config.plugins.extend(other.plugins.iter().filter(|it| is_from(&it.origin)).cloned());
    config.pools.extend(other.pools.iter().filter(|it| is_from(&it.origin)).cloned());
}
