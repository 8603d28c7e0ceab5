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
            // Another tool's pod may have it twice.
            let visible =
                || items(&container.value["env"]).filter(|variable| variable["name"] == VISIBLE_DEVICES);
            let is_hiding = |value: &serde_json::Value| ["", "none", "void"].iter().any(|text| value == text);
            let is_secret = container.name() == WORKER
                && self.draft.secret_names.iter().any(|name| name == VISIBLE_DEVICES);
            let problem = match visible().next() {
                _ if self.is_exempt(&container) => continue,
                _ if is_secret || visible().any(|variable| !is_hiding(&variable["value"])) => {
                    format!("{lead} this gives some that aren't counted: remove it")
                }
                // The others have been given it. This one comes to a pod that exists, which the webhook can't change.
                None if container.list == "ephemeralContainers" => {
                    format!(
                        "{lead} an image can get some that aren't counted: add `--env={VISIBLE_DEVICES}=void`"
                    )
                }
                _ => continue,
            };
            self.report(container.path().join(["env", VISIBLE_DEVICES]), problem);
        }
    }
}
