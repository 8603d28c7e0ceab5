//! Where GPUs are bounded, refuses the ways to get one that wouldn't be counted.

use super::Guard;
use crate::{
    config::GpuSettings,
    containers::{Resource, Side, containers},
    object::{
        fields, items,
        names::{VISIBLE_DEVICES, WORKER},
    },
    tenant::EffectiveTenant,
    text::quoted,
};

fn may_be_a_gpu(name: &str) -> bool {
    name.to_lowercase().contains("gpu") || name.starts_with("nvidia.com/") || name.starts_with("amd.com/")
}

impl Guard<'_> {
    pub(super) fn uncounted_gpus(&mut self, gpu: &GpuSettings, tenant: &EffectiveTenant) {
        if !tenant.bounds_gpus() {
            return;
        }
        let lead = format!("the GPUs of tenant {} are limited, and", tenant.name);
        for container in containers(self.draft.pod()) {
            let resources = &container.value["resources"];
            let has_counted = Resource::Gpus(gpu).amount(resources, Side::Limit) > 0;
            for side in ["requests", "limits"] {
                for (name, _) in fields(&resources[side]).filter(|(name, _)| !gpu.counts(name)) {
                    let fix = match gpu.only_describes(name) {
                        true if !has_counted => format!("ask for `{}` beside it", gpu.resource),
                        false if may_be_a_gpu(name) => {
                            "list it in the provider's `gpu.counted` or `gpu.uncounted`".into()
                        }
                        _ => continue,
                    };
                    let problem = format!("{lead} {} may give one that isn't counted: {fix}", quoted(name));
                    self.report(container.path().join(["resources", side, name]), problem);
                }
            }
            let visible = items(&container.value["env"]).find(|variable| variable["name"] == VISIBLE_DEVICES);
            let is_hiding = |value: &serde_json::Value| ["", "none", "void"].iter().any(|text| value == text);
            let is_secret = container.name() == WORKER
                && self.draft.secret_names.iter().any(|name| name == VISIBLE_DEVICES);
            if (is_secret || visible.is_some_and(|variable| !is_hiding(&variable["value"])))
                && !self.is_exempt(&container)
            {
                let problem = format!("{lead} this gives some that aren't counted: remove it");
                self.report(container.path().join(["env", VISIBLE_DEVICES]), problem);
            }
        }
    }
}
