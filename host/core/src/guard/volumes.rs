//! Which kinds of volume a pod has, and who vouches for them.

use std::collections::HashMap;

use serde_json::Value;

use super::Guard;
use crate::{
    config::PodSecurity,
    containers::containers,
    draft::Path,
    object::{fields, injected, items},
    tenant::{EffectiveTenant, List},
    text::quoted,
};

impl<'a> Guard<'a> {
    /// Each volume with its path, and whether Kubernetes or one trusted plugin alone wrote it and every mount of it.
    pub(super) fn volumes(&self) -> Vec<(Path, &'a Value, bool)> {
        let (pod, name) = (self.draft.pod(), |item: &'a Value| item["name"].as_str().unwrap_or_default());
        let path = |volume| Path::of(["spec", "volumes", name(volume)]);
        let mut vouching: HashMap<_, _> = items(&pod["spec"]["volumes"])
            .filter_map(|volume| Some((name(volume), self.draft.sole_trusted_author(&path(volume))?)))
            .collect();
        for container in containers(pod) {
            for (list, key) in [("volumeMounts", "mountPath"), ("volumeDevices", "devicePath")] {
                for mount in items(&container.value[list]) {
                    let Some(plugin) = vouching.get(name(mount)) else { continue };
                    let at = container.path().join([list, mount[key].as_str().unwrap_or_default()]);
                    if self.draft.sole_trusted_author(&at) != Some(plugin) {
                        vouching.remove(name(mount));
                    }
                }
            }
        }
        let is_injected = |volume| self.draft.foreign.is_some() && injected::is_token_volume(volume);
        let describe =
            |volume| (path(volume), volume, vouching.contains_key(name(volume)) || is_injected(volume));
        items(&pod["spec"]["volumes"]).map(describe).collect()
    }

    pub(super) fn volume_types(&mut self, tenant: &EffectiveTenant) {
        let (policy, name) = (&tenant.policy, &tenant.name);
        for (path, volume, _) in self.volumes().into_iter().filter(|(.., exempt)| !exempt) {
            let named = fields(volume).map(|(kind, _)| kind.as_str()).filter(|kind| *kind != "name");
            let mut kinds: Vec<_> = named.collect();
            kinds.extend(kinds.is_empty().then_some("emptyDir"));
            // Pod Security has reported it.
            kinds.retain(|kind| *kind != "hostPath" || policy.pod_security == PodSecurity::Privileged);
            for kind in kinds.into_iter().filter(|kind| !policy.list(List::VolumeTypes).allows(&[kind])) {
                let problem = format!(
                    "volume type {} isn't in the `limits.volumeTypes` of tenant {name}",
                    quoted(kind)
                );
                self.report(path.join([kind]), problem);
            }
            // These reach storage that exists, by other means than a name that `limits.claims` could allow.
            let claim = ["ephemeral", "volumeClaimTemplate", "spec"];
            for steps in [&["selector"][..], &["dataSourceRef", "namespace"]] {
                let value = claim.iter().chain(steps).fold(volume, |value, step| &value[step]);
                if !value.is_null() && !policy.list(List::Claims).allows_everything() {
                    let at = steps.iter().fold(path.join(claim), |path, step| path.join([step]));
                    self.report(at, format!("this isn't allowed by the `limits.claims` of tenant {name}: name a claim in its namespace"));
                }
            }
        }
    }
}
