//! What a request's fragment may not do, beyond what the guard refuses of anybody.
//!
//! A tenant's limits were written for its plugins, which its owner chooses. A caller gets less by default.

use serde_json::Value;

use crate::{
    config::KubernetesConfig,
    containers::containers,
    draft::{Author, Draft, Path, fragment},
    object::{USUAL_GRACE, fields, items, names},
    spec::InvalidSpec,
    tenant::{EffectiveTenant, List},
    text::quoted,
};

/// The `base` draft with `fragment` merged into it.
pub(super) fn merge(
    base: Draft,
    fragment: &Value,
    provider: &KubernetesConfig,
    tenant: &EffectiveTenant,
) -> Result<Draft, InvalidSpec> {
    let limits = (&provider.sandbox).into();
    let merged =
        fragment::leaves(fragment, limits).and_then(|leaves| base.clone().merge_request(leaves, limits));
    let merged = merged.map_err(|(place, fix)| InvalidSpec::new(&place, fix))?;
    match overreach(&base, merged.pod(), tenant) {
        Some((place, fix)) => Err(InvalidSpec::new(&format!("pod.{place}"), fix)),
        None => Ok(merged),
    }
}

/// The scheduler also keeps the pods that a required anti-affinity names away from this one. Gives the place and the fix.
pub(super) fn check_anti_affinity(
    spec: &Value,
    tenant: &EffectiveTenant,
    may_name_its_namespace: bool,
) -> Result<(), (String, String)> {
    let name = tenant.name.as_str();
    let reaches_others = |term: &Value| {
        let is_for_own = term["labelSelector"]["matchLabels"][names::TENANT] == name;
        let is_for_here = items(&term["namespaces"]).all(|it| it == tenant.namespace.as_str())
            && term["namespaceSelector"].is_null();
        !(is_for_own || (is_for_here && may_name_its_namespace))
    };
    if !items(&spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"])
        .any(reaches_others)
    {
        return Ok(());
    }
    let fix = format!(
        "this could keep other tenants' pods off a node: add `{}: {name}` to its `matchLabels`",
        names::TENANT
    );
    Err(("spec.affinity.podAntiAffinity".into(), fix))
}

fn overreach(base: &Draft, pod: &Value, tenant: &EffectiveTenant) -> Option<(String, String)> {
    let (before, spec, name) = (&base.pod()["spec"], &pod["spec"], &tenant.name);
    let refuse = |place: &str, fix: String| Some((place.to_owned(), fix));
    for (key, _) in
        fields(&before["nodeSelector"]).filter(|(key, value)| spec["nodeSelector"][key] != **value)
    {
        let author = base.author(&Path::of(["spec", "nodeSelector", key]));
        if author != Author::Request {
            return refuse(
                &format!("spec.nodeSelector[{key}]"),
                format!("this comes from {author}, and a request can only add other keys"),
            );
        }
    }
    let added = items(&spec["tolerations"]).filter(|it| items(&before["tolerations"]).all(|old| old != *it));
    if let Some(key) = added
        .map(|it| it["key"].as_str().unwrap_or_default())
        .find(|key| !tenant.policy.list(List::Tolerations).names(key))
    {
        let taint = if key.is_empty() { "every taint".into() } else { quoted(key) };
        return refuse(
            "spec.tolerations",
            format!(
                "a request may tolerate {taint} only if the `limits.tolerations` of tenant {name} list it"
            ),
        );
    }
    let has_token = |volume: &&Value| {
        items(&volume["projected"]["sources"]).any(|it| !it["serviceAccountToken"].is_null())
    };
    let token = match items(&spec["volumes"]).find(has_token) {
        Some(volume) => Some(format!("spec.volumes[{}]", volume["name"].as_str().unwrap_or_default())),
        None => (spec["automountServiceAccountToken"] != false)
            .then(|| "spec.automountServiceAccountToken".into()),
    };
    if let Some(place) = token.filter(|_| !tenant.policy.service_account_token) {
        return refuse(
            &place,
            format!(
                "a request may mount the account's token only if tenant {name} has `limits.serviceAccountToken: true`"
            ),
        );
    }
    let (user, author) = (
        &before["securityContext"]["runAsUser"],
        base.author(&Path::of(["spec", "securityContext", "runAsUser"])),
    );
    let mut own_users =
        containers(pod).map(|it| &it.value["securityContext"]["runAsUser"]).filter(|it| !it.is_null());
    if matches!(author, Author::Tenant(_))
        && (spec["securityContext"]["runAsUser"] != *user || own_users.any(|own| own != user))
    {
        return refuse("spec", format!("`runAsUser` comes from {author}, and a request can't change it"));
    }
    let (account, author) =
        (&before["serviceAccountName"], base.author(&Path::of(["spec", "serviceAccountName"])));
    let is_changed = spec["serviceAccountName"] != *account
        || spec.get("serviceAccount").is_some_and(|old| old != account);
    if matches!(author, Author::Tenant(_)) && is_changed {
        return refuse(
            "spec.serviceAccountName",
            format!("this comes from {author}, and a request can't change it"),
        );
    }
    if let Err(refusal) = check_anti_affinity(spec, tenant, tenant.owns_namespace) {
        return Some(refusal);
    }
    let [deadline, grace] = ["activeDeadlineSeconds", "terminationGracePeriodSeconds"]
        .map(|field| spec[field].as_u64().unwrap_or(0));
    if tenant
        .policy
        .max_lifetime
        .is_some_and(|cap| deadline.saturating_add(grace) > cap.as_secs() + USUAL_GRACE)
    {
        let fix = format!(
            "with this the job could outlive the `maxLifetime` of tenant {name}: lower it, or the request's `maxLifetime`"
        );
        return refuse("spec.terminationGracePeriodSeconds", fix);
    } else if items(&spec["schedulingGates"]).any(|gate| gate["name"] == names::QUEUE_GATE) {
        return refuse("spec.schedulingGates", "set `queue`, and not its gate".into());
    } else if items(&spec["schedulingGates"]).any(|gate| gate["name"] == names::CREATE_GATE) {
        return refuse(
            "spec.schedulingGates",
            format!("{} is the provider's: remove it", names::CREATE_GATE),
        );
    } else if pod["metadata"]["annotations"][names::PRIORITY]
        != base.pod()["metadata"]["annotations"][names::PRIORITY]
    {
        return refuse("metadata.annotations", "set `priority`, and not its annotation".into());
    }
    None
}
