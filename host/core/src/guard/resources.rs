//! Quantities, and the ceiling on one worker's resources.

use serde_json::Value;

use super::{Guard, values::quantity};
use crate::{
    config::GpuSettings,
    containers::{Resource, Side, containers, total},
    draft::{Author, Path},
    object::{fields, names},
    tenant::EffectiveTenant,
    value::Quantity,
};

impl Guard<'_> {
    pub(super) fn resources(&mut self, gpu: &GpuSettings, tenant: &EffectiveTenant) {
        let pod = self.draft.pod();
        let shared = (Path::of(["spec", "resources"]), &pod["spec"]["resources"]);
        let each = containers(pod)
            .map(|c| (c.path().join(["resources"]), &c.value["resources"], self.is_exempt(&c)));
        let mut amounts = Vec::new();
        for (path, resources, exempt) in each.chain([(shared.0, shared.1, false)]).collect::<Vec<_>>() {
            self.requests_within_limits(&path, resources);
            for side in ["requests", "limits"] {
                amounts.extend(
                    fields(&resources[side])
                        .map(|(name, text)| (path.join([side, name]), name, text, exempt)),
                );
            }
        }
        for (path, name, text, _) in &amounts {
            if let Err(problem) = quantity(text).and_then(|amount| amount.check_as(name)) {
                self.report(path.clone(), problem.to_string());
            }
        }

        for what in Resource::IMPLICIT.into_iter().chain([Resource::Gpus(gpu)]) {
            let (name, Some(bound)) = what.bound(&tenant.policy.ceiling) else { continue };
            let limit = || format!("`limits.resources.{name}` of tenant {} ({bound})", tenant.name);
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
                    self.report(path.clone(), format!("the containers together exceed the {}", limit()));
                }
                continue;
            }
            let Some(key) = what.key() else { continue };
            // An ephemeral container can state none, and shares those of its pod.
            for container in
                self.checked_containers().into_iter().filter(|it| it.list != "ephemeralContainers")
            {
                // To the kubelet, a limit of zero is none.
                let stated = container.value["resources"]["limits"][key].as_str().map(str::parse::<Quantity>);
                if stated.is_none_or(|amount| amount.is_ok_and(|amount| amount.milli() == 0)) {
                    let problem = format!("it needs a {key} limit above 0 that fits within the {}", limit());
                    self.report(container.path(), problem);
                }
            }
        }
    }

    fn requests_within_limits(&mut self, path: &Path, resources: &Value) {
        for (name, request) in fields(&resources["requests"]) {
            let Some((Ok(request), Ok(limit))) =
                resources["limits"].get(name).map(|limit| (quantity(request), quantity(limit)))
            else {
                continue;
            };
            if request > limit {
                let problem = format!("the limit {limit} is below the request {request}: raise it");
                self.report(path.join(["limits", name]), problem);
            }
        }
    }

    /// Refuses a pod that a quota would never have room for, or wouldn't count.
    pub(super) fn quotas(&mut self, gpu: &GpuSettings, tenant: &EffectiveTenant) {
        for (owner, quota) in &tenant.lineage {
            let gpus = quota.gpus.map(Quantity::from);
            for (what, name, bound) in [
                (Resource::Cpu, "cpu", &quota.cpu),
                (Resource::Memory, "memory", &quota.memory),
                (Resource::Gpus(gpu), "gpus", &gpus),
            ] {
                let Some(bound) = bound else { continue };
                let quota = format!("`quota.{name}` of tenant {owner} ({bound})");
                let problem = match total(self.draft.pod(), what, Side::Request, |_| true) {
                    0 if what.key().is_some() => {
                        format!("the {quota} counts requests: give one, here or in the tenant's `defaults`")
                    }
                    requested if requested > bound.milli() => {
                        format!("it requests more than the whole {quota}")
                    }
                    _ => continue,
                };
                self.report(Path::of(["spec", "containers", names::WORKER, "resources"]), problem);
            }
        }
    }
}
