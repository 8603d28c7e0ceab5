//! Makes a pod meet the Pod Security level restricted.

use std::num::NonZeroU32;

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, Value, export, json, key};
use schemars::JsonSchema;
use serde::Deserialize;

const POD: &str = "spec.securityContext";
const SHARED_FIELDS: [&str; 4] = ["runAsNonRoot", "runAsUser", "seccompProfile", "appArmorProfile"];
const CONTAINER_FIELDS: [&str; 4] = ["allowPrivilegeEscalation", "privileged", "capabilities", "procMount"];
const VOLUME_FIELDS: [&str; 10] = [
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Harden {
    /// The user of a pod that names none, or root; 65532 if unset.
    run_as_user: Option<NonZeroU32>,
}

/// Removes each field of the security context at `at` that `restricted` forbids.
fn strip(pod: &Pod, at: &str) -> Result {
    let context: Value = pod.get(at)?.unwrap_or_default();
    for (field, is_forbidden) in [
        ("runAsUser", context["runAsUser"] == 0),
        ("runAsNonRoot", context["runAsNonRoot"] == false),
        ("seccompProfile", context["seccompProfile"]["type"] == "Unconfined"),
        ("appArmorProfile", context["appArmorProfile"]["type"] == "Unconfined"),
        ("privileged", context["privileged"] == true),
        ("procMount", context["procMount"] == "Unmasked"),
    ] {
        if is_forbidden {
            pod.remove(&format!("{at}.{field}"))?;
        }
    }
    Ok(())
}

/// What can't be taken away without breaking the job.
fn obstacles(pod: &Pod) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for path in ["hostNetwork", "hostPID", "hostIPC"].map(|field| format!("spec.{field}")) {
        found.extend((pod.get(&path)? == Some(true)).then_some(path));
    }
    for volume in pod.keys("spec.volumes")?.iter().map(|name| format!("spec.volumes{}", key(name))) {
        let kinds = pod.keys(&volume)?.into_iter().filter(|kind| !VOLUME_FIELDS.contains(&kind.as_str()));
        found.extend(kinds.map(|kind| format!("{volume}.{kind}")));
    }
    for path in pod.containers()?.iter().map(|container| container.field("ports")) {
        let ports: Vec<Value> = pod.get(&path)?.unwrap_or_default();
        found.extend(ports.iter().any(|port| port["hostPort"].as_u64() > Some(0)).then_some(path));
    }
    Ok(found)
}

impl Plugin for Harden {
    fn grants(&self) -> Result<Grants> {
        let grants =
            SHARED_FIELDS.iter().fold(Grants::new(), |grants, field| grants.write(format!("{POD}.{field}")));
        let fields = SHARED_FIELDS.iter().chain(&CONTAINER_FIELDS);
        Ok(fields.fold(grants, |grants, field| grants.containers(&format!("securityContext.{field}"))))
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        let obstacles = obstacles(pod)?;
        if !obstacles.is_empty() {
            return Err(Error::reject(format!(
                "the pod can't meet `restricted` with {}: remove that",
                obstacles.join(", ")
            )));
        }
        strip(pod, POD)?;
        pod.set(&format!("{POD}.runAsNonRoot"), true)?;
        // Kubernetes forbids the other fields there.
        if pod.get::<String>("spec.os.name")?.as_deref() == Some("windows") {
            return pod
                .containers()?
                .iter()
                .try_for_each(|container| strip(pod, &container.field("securityContext")));
        }
        pod.fill(&format!("{POD}.runAsUser"), self.run_as_user.map_or(65532, NonZeroU32::get))?;
        pod.fill(&format!("{POD}.seccompProfile"), json!({"type": "RuntimeDefault"}))?;
        for context in pod.containers()?.iter().map(|container| container.field("securityContext")) {
            strip(pod, &context)?;
            pod.set(&format!("{context}.allowPrivilegeEscalation"), false)?;
            let mut added: Option<Vec<String>> = pod.get(&format!("{context}.capabilities.add"))?;
            added.iter_mut().for_each(|added| added.retain(|name| name == "NET_BIND_SERVICE"));
            pod.set(
                &format!("{context}.capabilities"),
                json!({"drop": ["ALL"], "add": added.filter(|added| !added.is_empty())}),
            )?;
        }
        Ok(())
    }
}

export!(Harden: customize);
