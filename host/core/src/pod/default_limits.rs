//! Gives containers the limits that they leave out.

use super::LimitRange;
use crate::{
    containers::{Container, Resource, Side, container_mut, containers, peak},
    draft::Draft,
    tenant::EffectiveTenant,
};

/// Shares what is left under the tenant's ceiling between the containers that state no limit.
///
/// Without this, leaving a limit out would be a way round the ceiling. If nothing is left, the guard refuses the pod.
pub fn fill_limits(draft: &mut Draft, tenant: &EffectiveTenant, range: &LimitRange) {
    for what in Resource::IMPLICIT {
        let Some((key, bound)) = what.key().zip(what.bound(&tenant.policy.ceiling).1) else { continue };
        let counted = |container: &Container<'_>| draft.sole_trusted_author(&container.path()).is_none();
        let open: Vec<_> = containers(draft.pod())
            .filter(|container| counted(container) && container.value["resources"]["limits"][key].is_null())
            .collect();
        // Kubernetes refuses a container's limit that is above its pod's.
        let own = draft.pod()["spec"]["resources"]["limits"][key].as_str().and_then(|text| text.parse().ok());
        let bounds = range.of(key);
        let room = own
            .as_ref()
            .map_or(bound, |own| bound.min(own))
            .milli()
            .min(bounds.most_for_pod.unwrap_or(u128::MAX));
        let left_by = |counts: fn(&Container<'_>) -> bool| {
            room.saturating_sub(peak(draft.pod(), what, Side::Limit, |it| counted(it) && counts(it)))
        };
        let lasting = open.iter().filter(|container| container.runs_throughout()).count();
        let has_open_sidecar = open.iter().any(Container::is_sidecar);
        // Init containers run one at a time, beside the sidecars only. So one share serves them all, if they need one.
        let share = match has_open_sidecar {
            true => left_by(|_| true) / (lasting + usize::from(lasting < open.len())) as u128,
            false => left_by(|it| it.runs_throughout()) / lasting.max(1) as u128,
        };
        let limit = |container: &Container<'_>| {
            let request = what.amount(&container.value["resources"], Side::Request);
            let share = match container.runs_throughout() || has_open_sidecar {
                true => share,
                false => left_by(|it| it.is_sidecar()).saturating_sub(request),
            };
            let by_ratio =
                bounds.ratio.filter(|_| request > 0).map(|ratio| request.saturating_mul(ratio) / 1000);
            [bounds.most, by_ratio].into_iter().flatten().fold(request + share, Ord::min).max(request)
        };
        let limits: Vec<_> = open
            .iter()
            .map(|container| (container.list, container.value["name"].clone(), limit(container)))
            .filter(|(.., milli)| *milli >= if what == Resource::Cpu { 1 } else { 1000 })
            .collect();
        for (list, name, milli) in limits {
            let Some(container) = container_mut(draft.pod_mut(), list, &name) else { continue };
            let resources = &mut container["resources"];
            let text = |milli: u128| match what {
                Resource::Cpu if milli > 0 => format!("{milli}m"),
                _ => (milli / 1000).to_string(),
            };
            resources["limits"][key] = text(milli).into();
            // Kubernetes would otherwise reserve the whole limit.
            if resources["requests"][key].is_null() {
                let by_ratio = bounds.ratio.map_or(0, |ratio| milli.saturating_mul(1000).div_ceil(ratio));
                let least =
                    bounds.least.max(by_ratio).next_multiple_of(if what == Resource::Cpu { 1 } else { 1000 });
                resources["requests"][key] = text(least.min(milli)).into();
            }
        }
    }
}
