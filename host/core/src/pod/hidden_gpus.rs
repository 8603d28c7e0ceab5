//! Keeps a node's GPUs from containers that haven't asked for any.

use serde_json::json;

use super::layers::push;
use crate::{
    config::GpuSettings,
    containers::{Container, Resource, Side, container_mut, containers},
    draft::Draft,
    object::{items, names::VISIBLE_DEVICES},
    tenant::EffectiveTenant,
};

/// Where GPUs are bounded, overrides the variable by which an image gets every GPU of its node. CUDA's images all set it.
pub fn hide_gpus(draft: &mut Draft, tenant: &EffectiveTenant, gpu: &GpuSettings) {
    if !tenant.bounds_gpus() {
        return;
    }
    let is_open = |container: &Container<'_>| {
        let resources = &container.value["resources"];
        // A device plugin or a claim's driver sets the variable too, and the pod's own value would win.
        let has_gpu =
            Resource::Gpus(gpu).amount(resources, Side::Limit) > 0 || !resources["claims"][0].is_null();
        !has_gpu
            && items(&container.value["env"]).all(|variable| variable["name"] != VISIBLE_DEVICES)
            && draft.sole_trusted_author(&container.path()).is_none()
    };
    let open: Vec<_> =
        containers(draft.pod()).filter(is_open).map(|it| (it.list, it.value["name"].clone())).collect();
    for (list, name) in open {
        let Some(container) = container_mut(draft.pod_mut(), list, &name) else { continue };
        push(&mut container["env"], json!({"name": VISIBLE_DEVICES, "value": "void"}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{World, patch, path};

    #[test]
    fn only_a_bounded_tenants_containers_without_a_gpu_are_kept_from_them() {
        let values = |limits: &str| {
            let world = World::limited(limits);
            let fragment = "spec: {initContainers: [{name: fetch, image: a}], containers: [{name: worker, resources: {limits: {nvidia.com/gpu: 1}}}]}";
            let mut draft = patch(world.draft(""), "p", fragment);
            hide_gpus(&mut draft, &world.tenant, &GpuSettings::default());
            ["initContainers[fetch]", "containers[worker]"]
                .map(|at| draft.get(&path(&format!("spec.{at}.env[{VISIBLE_DEVICES}].value"))).cloned())
        };
        assert_eq!(values("resources: {gpus: 1}"), [Some("void".into()), None]);
        assert_eq!(values(""), [None, None]);
    }
}
