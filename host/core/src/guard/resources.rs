//! Quantities, and the ceiling on one worker's resources.

use serde_json::Value;

use super::Guard;
use crate::{
    draft::{Author, Path},
    pod::{
        containers, fields,
        resources::{Resource, Side, total},
    },
    tenant::EffectiveTenant,
    value::Quantity,
};

impl Guard<'_> {
    pub(super) fn resources(&mut self, tenant: &EffectiveTenant) {
        let pod = self.draft.pod();
        let shared = (Path::of(["spec", "resources"]), &pod["spec"]["resources"]);
        let each = containers(pod)
            .map(|c| (c.path().join(["resources"]), &c.value["resources"], self.is_exempt(&c)));
        let mut amounts = Vec::new();
        for (path, resources, exempt) in each.chain([(shared.0, shared.1, false)]) {
            for side in ["requests", "limits"] {
                amounts.extend(
                    fields(&resources[side])
                        .map(|(name, text)| (path.join([side, name]), name, text, exempt)),
                );
            }
        }
        for (path, name, text, _) in &amounts {
            if let Err(problem) = check_quantity(name, text) {
                self.report(path.clone(), problem);
            }
        }

        for what in Resource::ALL {
            let (name, Some(bound)) = what.bound(&tenant.policy.ceiling) else { continue };
            let limit = format!("`limits.resources.{name}` of tenant {} ({bound})", tenant.name);
            if total(pod, what, Side::Limit, |container| !self.is_exempt(container)) > bound.milli() {
                // The largest amount that somebody chose is the likeliest to be the mistake.
                let counted = amounts.iter().filter(|(_, name, _, exempt)| what.is_named(name) && !exempt);
                let largest = counted.max_by_key(|(path, _, text, _)| {
                    (
                        self.draft.author(path) != Author::Provider,
                        text.as_str().and_then(|t| t.parse::<Quantity>().ok()),
                    )
                });
                if let Some((path, ..)) = largest {
                    self.report(path.clone(), format!("the containers together pass the {limit}"));
                }
                continue;
            }
            let Some(key) = what.key() else { continue };
            for container in self.checked_containers() {
                // To the kubelet, a limit of zero is none.
                let stated = container.value["resources"]["limits"][key].as_str().map(str::parse::<Quantity>);
                if stated.is_none_or(|amount| amount.is_ok_and(|amount| amount.milli() == 0)) {
                    let problem = format!("it needs a {key} limit above 0 that fits within the {limit}");
                    self.report(container.path(), problem);
                }
            }
        }
    }
}

fn check_quantity(name: &str, text: &Value) -> Result<(), String> {
    let amount = text.as_str().unwrap_or_default().parse::<Quantity>().map_err(|why| why.to_string())?;
    let is_bytes = Resource::Memory.is_named(name) || Resource::Disk.is_named(name);
    if is_bytes { amount.check_bytes().map_err(|why| why.to_string()) } else { Ok(()) }
}
