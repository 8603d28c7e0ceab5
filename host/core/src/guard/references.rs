//! Everything that a pod names, by whichever field, against the tenant's allow-lists.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Guard, Violation};
use crate::{
    config::KubernetesConfig,
    containers::{Container, containers},
    draft::{ClusterChoices, Path},
    object::{fields, injected, items, names},
    tenant::{EffectiveTenant, List},
    text::quoted,
    value::{ImageRef, Quantity, label},
};

/// A name in the pod, and the list that must allow it.
struct Reference<'a> {
    list: List,
    name: &'a str,
    path: Path,
    /// The item of an unkeyed list that holds it.
    item: Option<&'a Value>,
    /// A trusted plugin or the provider's own defaults vouch for it.
    exempt: bool,
}

#[derive(Default)]
struct References<'a> {
    all: Vec<Reference<'a>>,
    exempt: bool,
}

impl<'a> References<'a> {
    /// Notes the name at `steps` below `at`, if there is one.
    fn field<const N: usize>(&mut self, list: List, at: (&Path, &'a Value), steps: [&str; N]) {
        if let Some(name) = steps.iter().fold(at.1, |value, step| &value[step]).as_str() {
            self.all.push(Reference { list, name, path: at.0.join(steps), item: None, exempt: self.exempt });
        }
    }

    /// Notes the name in the field `source` of each item of an unkeyed list.
    fn items(&mut self, list: List, path: &Path, of: &'a Value, source: &str) {
        for item in items(of) {
            if let Some(name) = item[source]["name"].as_str() {
                self.all.push(Reference {
                    list,
                    name,
                    path: path.clone(),
                    item: Some(item),
                    exempt: self.exempt,
                });
            }
        }
    }

    fn container(&mut self, container: Container<'a>) {
        let path = container.path();
        self.field(List::Images, (&path, container.value), ["image"]);
        for variable in items(&container.value["env"]).filter(|variable| !variable["valueFrom"].is_null()) {
            let at = (&path.join(["env", variable["name"].as_str().unwrap_or_default()]), variable);
            self.field(List::Secrets, at, ["valueFrom", "secretKeyRef", "name"]);
            self.field(List::ConfigMaps, at, ["valueFrom", "configMapKeyRef", "name"]);
        }
        let (path, sources) = (path.join(["envFrom"]), &container.value["envFrom"]);
        self.items(List::Secrets, &path, sources, "secretRef");
        self.items(List::ConfigMaps, &path, sources, "configMapRef");
    }

    fn volume(&mut self, path: &Path, volume: &'a Value) {
        let at = (path, volume);
        for (kind, _) in fields(volume) {
            self.field(List::Secrets, at, [kind, "secretName"]);
            self.field(List::Secrets, at, [kind, "secretRef", "name"]);
        }
        self.field(List::Secrets, at, ["csi", "nodePublishSecretRef", "name"]);
        // Drivers that read these attributes fetch the secret with their own rights.
        let is_secret = |key: &str| ["secretname", "secretproviderclass"].contains(&&*key.to_lowercase());
        for (key, _) in fields(&volume["csi"]["volumeAttributes"]).filter(|(key, _)| is_secret(key)) {
            self.field(List::Secrets, at, ["csi", "volumeAttributes", key]);
        }
        self.field(List::ConfigMaps, at, ["configMap", "name"]);
        self.field(List::Images, at, ["image", "reference"]);
        self.field(List::Claims, at, ["persistentVolumeClaim", "claimName"]);
        for source in ["dataSource", "dataSourceRef"] {
            self.field(List::Claims, at, ["ephemeral", "volumeClaimTemplate", "spec", source, "name"]);
        }
        self.field(List::Claims, at, ["ephemeral", "volumeClaimTemplate", "spec", "volumeName"]);
        let (path, sources) = (path.join(["projected", "sources"]), &volume["projected"]["sources"]);
        self.items(List::Secrets, &path, sources, "secret");
        self.items(List::ConfigMaps, &path, sources, "configMap");
    }

    /// The provider's settings are exempt in its own workers, and what Kubernetes has put in is in a `foreign` pod.
    fn pod(&mut self, pod: &'a Value, provider: &KubernetesConfig, foreign: Option<&ClusterChoices>) {
        let is_worker = foreign.is_none();
        let is_ours = if is_worker { names::is_reserved_key } else { names::is_mark };
        for (list, map, own) in [
            (List::Labels, "labels", &provider.base_labels),
            (List::Annotations, "annotations", &provider.base_annotations),
        ] {
            for (key, value) in fields(&pod["metadata"][map]).filter(|(key, _)| !is_ours(key)) {
                let exempt = (is_worker && own.get(key).is_some_and(|own| value == own))
                    || (map == "annotations" && [names::PRIORITY, names::AWAITED].contains(&key.as_str()))
                    || (!is_worker && injected::is_key(key));
                self.all.push(Reference {
                    list,
                    name: key,
                    path: Path::of(["metadata", map, key]),
                    item: None,
                    exempt,
                });
            }
        }
        let (path, spec) = (Path::of(["spec"]), &pod["spec"]);
        let has_gpu = containers(pod).any(|container| {
            let count = container.value["resources"]["limits"][&provider.gpu.resource].as_str();
            count.and_then(|count| count.parse::<Quantity>().ok()).is_some_and(|count| count.milli() > 0)
        });
        let own: HashSet<_> =
            provider.tolerations.iter().filter(|_| is_worker).map(|own| json!(own)).collect();
        for toleration in items(&spec["tolerations"]) {
            self.all.push(Reference {
                list: List::Tolerations,
                name: toleration["key"].as_str().unwrap_or_default(),
                path: path.join(["tolerations"]),
                item: Some(toleration),
                exempt: (has_gpu && toleration["key"] == provider.gpu.resource)
                    || own.contains(toleration)
                    || (!is_worker && injected::is_toleration(toleration)),
            });
        }
        // A pod that names no account gets `default`, and the old spelling still works.
        let named =
            |field: &'static str| Some((field, spec[field].as_str().filter(|name| !name.is_empty())?));
        let accounts: Vec<_> =
            ["serviceAccountName", "serviceAccount"].into_iter().filter_map(named).collect();
        for (field, name) in
            if accounts.is_empty() { vec![("serviceAccountName", "default")] } else { accounts }
        {
            let exempt = name == if is_worker { &provider.service_account } else { "default" };
            self.all.push(Reference {
                list: List::ServiceAccounts,
                name,
                path: path.join([field]),
                item: None,
                exempt,
            });
        }
        for name in items(&spec["imagePullSecrets"]).filter_map(|secret| secret["name"].as_str()) {
            let exempt = foreign
                .map_or(&provider.image_pull_secrets, |chosen| &chosen.pull_secrets)
                .iter()
                .any(|own| own == name);
            self.all.push(Reference {
                list: List::Secrets,
                name,
                path: path.join(["imagePullSecrets", name]),
                item: None,
                exempt,
            });
        }
        if foreign.is_none_or(|chosen| chosen.priority_class.as_deref() != spec["priorityClassName"].as_str())
        {
            self.field(List::PriorityClasses, (&path, spec), ["priorityClassName"]);
        }
        self.field(List::RuntimeClasses, (&path, spec), ["runtimeClassName"]);
        for claim in items(&spec["resourceClaims"]) {
            let at = (&path.join(["resourceClaims", claim["name"].as_str().unwrap_or_default()]), claim);
            for field in ["resourceClaimName", "resourceClaimTemplateName"] {
                self.field(List::Claims, at, [field]);
                // Where the field was before Kubernetes 1.31.
                self.field(List::Claims, at, ["source", field]);
            }
        }
    }
}

impl Guard<'_> {
    pub(super) fn references(
        &mut self,
        provider: &KubernetesConfig,
        tenant: &EffectiveTenant,
        own_config_maps: &[String],
    ) {
        let pod = self.draft.pod();
        let mut references = References::default();
        references.pod(pod, provider, self.draft.foreign.as_ref());
        for container in containers(pod) {
            references.exempt = self.is_exempt(&container);
            references.container(container);
            if container.value["image"].is_null() {
                self.report(container.path(), "a container needs an image: is its name misspelt?");
            }
        }
        for (path, volume, exempt) in self.volumes() {
            references.exempt = exempt;
            references.volume(&path, volume);
        }
        for reference in references.all {
            if self.is_full() {
                return;
            }
            let is_own =
                reference.list == List::ConfigMaps && own_config_maps.iter().any(|own| own == reference.name);
            if let Some(problem) = reference.problem(tenant).filter(|_| !is_own) {
                let Reference { path, item, list, .. } = reference;
                let author = item
                    .map_or_else(|| self.draft.author(&path), |item| self.draft.author_of_item(&path, item));
                self.found.push(Violation { path, problem, limit: list.names().0, author });
            }
        }
    }
}

impl Reference<'_> {
    fn problem(&self, tenant: &EffectiveTenant) -> Option<String> {
        let Self { list, name, .. } = *self;
        let (field, noun) = list.names();
        let allowed = tenant.policy.list(list);
        let refusal =
            |shown: String| format!("{noun} {shown} isn't in the `limits.{field}` of tenant {}", tenant.name);
        match list {
            List::Secrets | List::ConfigMaps | List::Claims if names::is_of_a_worker(name) => {
                Some(format!("{noun} {} belongs to a worker, and no limit can allow it", quoted(name)))
            }
            List::Secrets if name == names::FILES_KEY => {
                Some(format!("{noun} {} is the provider's own, and no limit can allow it", quoted(name)))
            }
            List::Labels | List::Annotations if !label::is_key(name) => {
                Some(format!("this isn't a valid key: {}", label::KEY_RULE))
            }
            _ if self.exempt => None,
            List::Images => match name.parse::<ImageRef>() {
                Ok(image) => {
                    (!allowed.allows(&image.spellings())).then(|| refusal(quoted(&image.to_string())))
                }
                // Where any image goes, the kubelet is the judge of a name that the host can't read.
                Err(why) => (!allowed.allows_everything()).then(|| why.to_string()),
            },
            // With no key it tolerates every taint, the excluded ones too.
            List::Tolerations if name.is_empty() => {
                (!allowed.allows_everything()).then(|| refusal("every taint".to_owned()))
            }
            _ if allowed.allows(&[name]) => None,
            _ => Some(refusal(quoted(name))),
        }
    }
}
