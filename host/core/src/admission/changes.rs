//! What may be done to a pod that exists. Only what a change brings about counts, since others have added to the pod.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    config::KubernetesConfig,
    containers::{Container, containers},
    draft::{Author, ClusterChoices, Draft, Path, shape::CONTAINER_LISTS},
    guard::{self, COUNTS, MAX_VIOLATIONS, Violation},
    marks::has_gate,
    object::{self, fields, items, names},
    pod::Platform,
    tenant::EffectiveTenant,
    text::quoted,
};

/// Says so if the change is one that only the provider may make. The provider's own never come to the webhook.
pub fn check_marks(old: &Value, new: &Value) -> Result<(), String> {
    if has_gate(old) && !has_gate(new) {
        return Err(format!(
            "only the provider may lift the gate {}: wait for the pod's turn, or delete it",
            names::QUEUE_GATE
        ));
    }
    for (map, noun) in [("labels", "label"), ("annotations", "annotation")] {
        let [before, after] = [old, new].map(|pod| &pod["metadata"][map]);
        // A plugin may have bounded the priority.
        let mut ours = fields(before)
            .chain(fields(after))
            .filter(|(key, _)| names::is_mark(key) || *key == names::PRIORITY);
        if let Some((key, _)) = ours.find(|(key, _)| before[key] != after[key]) {
            return Err(format!(
                "only the provider may change the {noun} {}: leave it as it is",
                quoted(key)
            ));
        }
    }
    Ok(())
}

/// Whether a limit could be about the change. No other is refused, even in a pod that has no tenant.
pub fn concerns_limits(old: &Value, new: &Value) -> bool {
    CONTAINER_LISTS
        .into_iter()
        .chain(["resources", "tolerations"])
        .any(|field| old["spec"][field] != new["spec"][field])
}

/// Labels and annotations are left out, since anyone may add enough of them to fill the guard's list.
fn draft(pod: &Value, main: &str) -> Draft {
    let mut pod = json!({"spec": pod["spec"]});
    object::swap_with_worker(&mut pod, main);
    let mut draft = Draft::with_origins(pod, vec![(Path::default(), Author::Request)]);
    draft.foreign = Some(ClusterChoices::default());
    draft
}

/// The parts of `new` that run other code than in `old`, or that such code can reach. No plugin vouches for them any more.
fn exposed(old: &Value, new: &Value) -> BTreeSet<Path> {
    let is_changed = |now: &Container<'_>| {
        containers(old)
            .all(|before| before.name() != now.name() || before.value["image"] != now.value["image"])
    };
    let changed: Vec<_> = containers(new).filter(is_changed).collect();
    let is_target = |container: &Container<'_>| {
        changed.iter().any(|it| it.value["targetContainerName"] == container.name())
    };
    let mut parts = BTreeSet::new();
    for container in containers(new).filter(is_target).chain(changed.iter().copied()) {
        let mounts = items(&container.value["volumeMounts"]).chain(items(&container.value["volumeDevices"]));
        parts.extend(
            mounts.map(|mount| Path::of(["spec", "volumes", mount["name"].as_str().unwrap_or_default()])),
        );
        parts.insert(container.path());
    }
    parts
}

/// The ways in which changing `old` into `new` breaks the tenant's limits.
pub fn violations(
    (old, new): (&Value, &Value),
    provider: &KubernetesConfig,
    tenant: &EffectiveTenant,
    platform: Platform,
) -> Vec<Violation> {
    let [old, new] = [old, new].map(|pod| draft(pod, object::main_container(old)));
    let [before, mut after] = [&old, &new].map(|draft| guard::check(draft, provider, tenant, &[], platform));
    let amounts = |draft: &Draft| {
        let each = containers(draft.pod())
            .filter(|it| it.list != "ephemeralContainers")
            .map(|it| &it.value["resources"]);
        each.chain([&draft.pod()["spec"]["resources"]]).cloned().collect::<Vec<_>>()
    };
    let (exposed, is_resized) = (exposed(old.pod(), new.pod()), amounts(&old) != amounts(&new));
    let is_of_size = |violation: &Violation| violation.path.0.iter().take(4).any(|step| step == "resources");
    let is_complete = after.len() < MAX_VIOLATIONS && after.iter().all(|violation| violation.limit != COUNTS);
    after.retain(|violation| match () {
        () if !is_complete || !before.contains(violation) => true,
        () if is_of_size(violation) => is_resized,
        () => exposed.iter().any(|part| violation.path.0.starts_with(&part.0)),
    });
    after
}
