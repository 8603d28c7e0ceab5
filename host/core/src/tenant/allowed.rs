//! Allow-lists that can only get tighter on the way down the forest.

use std::sync::Arc;

use crate::{
    config::Limits,
    draft::{Path, shape::Shape},
    spec::counts,
    text::{glob, nearest, quoted},
    value::ImageRef,
};

/// Keys that make well-known admission webhooks add containers, identities or networks to a pod.
#[rustfmt::skip]
const STEERING_KEYS: &[&str] = &[
    "!istio.io/*", "!*.istio.io/*", "!linkerd.io/*", "!*.linkerd.io/*", "!kuma.io/*", "!*.kuma.io/*",
    "!vault.hashicorp.com/*", "!consul.hashicorp.com/*", "!*.banzaicloud.io/*", "!dapr.io/*",
    "!*.opentelemetry.io/*", "!admission.datadoghq.com/*", "!azure.workload.identity/*", "!aadpodidbinding",
    "!iam.amazonaws.com/*", "!eks.amazonaws.com/*", "!appmesh.k8s.aws/*", "!gke-gcsfuse/*",
    "!*.cni.cncf.io/*", "!*.multus-cni.io/*", "!cni.projectcalico.org/*",
];

/// Volumes that belong to the pod, or whose source is bound by another limit.
const BOUNDED_VOLUMES: &[&str] = &[
    "emptyDir",
    "downwardAPI",
    "ephemeral",
    "projected",
    "configMap",
    "secret",
    "persistentVolumeClaim",
    "image",
];
const RESERVED_TAINTS: &[&str] =
    &["!node-role.kubernetes.io/control-plane", "!node-role.kubernetes.io/master", "!CriticalAddonsOnly"];

/// One of the lists in a tenant's limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum List {
    Images,
    Labels,
    Annotations,
    Secrets,
    ConfigMaps,
    Claims,
    ServiceAccounts,
    Tolerations,
    PriorityClasses,
    RuntimeClasses,
    Registries,
    VolumeTypes,
}

impl List {
    pub const ALL: [Self; 12] = [
        Self::Images,
        Self::Labels,
        Self::Annotations,
        Self::Secrets,
        Self::ConfigMaps,
        Self::Claims,
        Self::ServiceAccounts,
        Self::Tolerations,
        Self::PriorityClasses,
        Self::RuntimeClasses,
        Self::Registries,
        Self::VolumeTypes,
    ];

    /// The list's field in `limits`, and what one of its entries is called.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Images => ("images", "image"),
            Self::Labels => ("labels", "label"),
            Self::Annotations => ("annotations", "annotation"),
            Self::Secrets => ("secrets", "Secret"),
            Self::ConfigMaps => ("configMaps", "ConfigMap"),
            Self::Claims => ("claims", "claim"),
            Self::ServiceAccounts => ("serviceAccounts", "service account"),
            Self::Tolerations => ("tolerations", "toleration of"),
            Self::PriorityClasses => ("priorityClasses", "priority class"),
            Self::RuntimeClasses => ("runtimeClasses", "runtime class"),
            Self::Registries => ("registries", "registry"),
            Self::VolumeTypes => ("volumeTypes", "volume type"),
        }
    }

    /// Whether it lists objects of a namespace.
    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::Secrets | Self::ConfigMaps | Self::Claims | Self::ServiceAccounts)
    }

    /// The list as `limits` gives it, if it does. One with a `+` adds to the usual list, or else to what it inherits.
    pub(super) fn given(self, limits: &Limits, takes_default: bool) -> Option<Level> {
        let own = self.patterns(limits)?.iter().map(String::as_str);
        let adds = own.clone().any(|pattern| pattern.starts_with('+'));
        let mut level = self.level(own);
        if adds && level.included.is_empty() {
            level.usual = Some(Box::new(if takes_default {
                self.default_level()
            } else {
                self.level(["*"].into_iter())
            }));
        }
        Some(level)
    }

    /// What is wrong with the list as `limits` gives it.
    pub(super) fn problem(self, limits: &Limits) -> Option<String> {
        let (patterns, kinds) =
            (self.patterns(limits)?, Shape::at(&Path::of(["spec", "volumes", "any"]).0).fields());
        let mut names = patterns.iter().map(|pattern| pattern.trim_start_matches(['!', '+']));
        let has_default =
            matches!(self, Self::Labels | Self::Annotations | Self::Tolerations | Self::VolumeTypes);
        let needless = patterns.iter().find(|pattern| pattern.starts_with('+') && !has_default);
        let misspelt = |name: &str| {
            let meant =
                nearest(name, kinds.iter().copied()).filter(|meant| *meant != name && !name.contains('*'))?;
            Some(format!("there is no volume type {}; did you mean `{meant}`?", quoted(name)))
        };
        let problem = counts::excess(patterns.len(), counts::PATTERNS)
            .or_else(|| {
                Some(format!(
                    "this list has nothing built in to add to: write {} without its `+`",
                    quoted(needless?)
                ))
            })
            .or_else(|| if self == Self::VolumeTypes { names.find_map(misspelt) } else { None })?;
        Some(format!("limits.{}: {problem}", self.names().0))
    }

    pub(super) fn patterns(self, limits: &Limits) -> Option<&Vec<String>> {
        let patterns = match self {
            Self::Images => &limits.images,
            Self::Labels => &limits.labels,
            Self::Annotations => &limits.annotations,
            Self::Secrets => &limits.secrets,
            Self::ConfigMaps => &limits.config_maps,
            Self::Claims => &limits.claims,
            Self::ServiceAccounts => &limits.service_accounts,
            Self::Tolerations => &limits.tolerations,
            Self::PriorityClasses => &limits.priority_classes,
            Self::RuntimeClasses => &limits.runtime_classes,
            Self::Registries => &limits.registries,
            Self::VolumeTypes => &limits.volume_types,
        };
        patterns.as_ref()
    }

    /// The list of a top-level tenant that doesn't give it.
    pub(super) fn default_level(self) -> Level {
        self.level(self.default_patterns().iter().copied())
    }

    pub(super) fn default_patterns(self) -> &'static [&'static str] {
        match self {
            Self::Images | Self::Registries => &["*"],
            Self::Labels | Self::Annotations => STEERING_KEYS,
            Self::Tolerations => RESERVED_TAINTS,
            Self::VolumeTypes => BOUNDED_VOLUMES,
            _ => &[],
        }
    }

    fn level<'a>(self, patterns: impl Iterator<Item = &'a str>) -> Level {
        let normal = |pattern: &str| match self {
            Self::Images => image_pattern(pattern),
            Self::Registries => pattern.trim_start_matches("oci://").trim_end_matches('/').to_owned(),
            _ => pattern.to_owned(),
        };
        let mut level = Level::default();
        for pattern in patterns {
            match pattern.split_at_checked(1) {
                Some(("!", excluded)) => level.excluded.push(normal(excluded)),
                Some(("+", added)) => level.added.push(normal(added)),
                _ => level.included.push(normal(pattern)),
            }
        }
        level
    }
}

/// `pattern` as images are spelt: with its registry, and with no tag beside a digest.
fn image_pattern(pattern: &str) -> String {
    let Some((name, digest)) = pattern.split_once('@') else { return ImageRef::qualify(pattern) };
    let name = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name);
    format!("{}@{digest}", ImageRef::qualify(name))
}

/// A `*` within a host stays there, or `*.example.com/*` would match `evil.io/a.example.com/b`.
fn matches(pattern: &str, text: &str) -> bool {
    match (pattern.split_once('/'), text.split_once('/')) {
        (Some((hosts, paths)), Some((host, path))) if hosts != "*" => glob(hosts, host) && glob(paths, path),
        _ => glob(pattern, text),
    }
}

/// One tenant's list. One that only excludes allows everything else.
#[derive(Debug, Default)]
pub(super) struct Level {
    included: Vec<String>,
    excluded: Vec<String>,
    added: Vec<String>,
    /// What those are added to.
    usual: Option<Box<Self>>,
}

impl Level {
    fn allows(&self, spellings: &[impl AsRef<str>]) -> bool {
        let any = |patterns: &[String]| {
            patterns.iter().any(|p| spellings.iter().any(|text| matches(p, text.as_ref())))
        };
        let only_excludes = self.included.is_empty() && !self.excluded.is_empty();
        let is_usual = self.usual.as_ref().map_or(only_excludes, |usual| usual.allows(spellings));
        (is_usual || any(&self.included) || any(&self.added)) && !any(&self.excluded)
    }
}

/// What every tenant from the top down allows.
#[derive(Debug, Clone, Default)]
pub(crate) struct Allowed(Vec<Arc<Level>>);

impl Allowed {
    /// Whether the thing that goes by any of `spellings` is allowed.
    pub fn allows(&self, spellings: &[impl AsRef<str>]) -> bool {
        self.0.iter().all(|level| level.allows(spellings))
    }

    /// Whether some tenant's list has an entry for it, where an exclusion or a default would only fail to refuse it.
    pub fn names(&self, name: &str) -> bool {
        self.0
            .iter()
            .flat_map(|level| level.included.iter().chain(&level.added))
            .any(|pattern| matches(pattern, name))
    }

    pub fn allows_everything(&self) -> bool {
        self.0
            .iter()
            .all(|level| level.excluded.is_empty() && level.included.iter().any(|pattern| pattern == "*"))
    }

    pub(super) fn is_unset(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, level: Arc<Level>) {
        self.0.push(level);
    }

    /// Those of the patterns in `level` that reach beyond this.
    pub(super) fn beyond(&self, list: List, level: &Level) -> Vec<String> {
        let within = |pattern: &String| {
            // A repository covers each of its tags.
            let repository =
                pattern.rsplit_once('@').or_else(|| pattern.rsplit_once(':')).map(|(name, _)| name);
            let repository = repository.filter(|name| list == List::Images && name.contains('/'));
            let host = pattern.split('/').next().filter(|_| list == List::Registries);
            self.allows(&[pattern, repository.or(host).unwrap_or(pattern)])
        };
        level
            .included
            .iter()
            .chain(&level.added)
            .filter(|pattern| !within(pattern))
            .map(|pattern| quoted(pattern))
            .collect()
    }
}
