//! Gives a scalar the type of its field. A plugin's settings were read with no type to go by.

use serde_json::Value;

use super::{Path, shape::Shape};
use crate::yaml::flag;

#[rustfmt::skip]
pub(crate) const WHOLE_NUMBERS: [&str; 20] = [
    "activeDeadlineSeconds", "containerPort", "defaultMode", "expirationSeconds", "failureThreshold", "fsGroup",
    "hostPort", "initialDelaySeconds", "maxSkew", "minDomains", "mode", "periodSeconds", "priority", "runAsGroup",
    "runAsUser", "successThreshold", "terminationGracePeriodSeconds", "timeoutSeconds", "tolerationSeconds", "weight",
];
/// Maps whose keys are somebody's choice, and no fields.
pub(crate) const FREE: [&str; 6] =
    ["annotations", "labels", "matchLabels", "nodeSelector", "options", "volumeAttributes"];
#[rustfmt::skip]
const FLAGS: [&str; 17] = [
    "allowPrivilegeEscalation", "automountServiceAccountToken", "enableServiceLinks", "hostIPC", "hostNetwork", "hostPID",
    "hostProcess", "hostUsers", "optional", "privileged", "readOnly", "readOnlyRootFilesystem", "runAsNonRoot",
    "setHostnameAsFQDN", "shareProcessNamespace", "stdin", "tty",
];
#[rustfmt::skip]
const TEXTS: [&str; 15] = [
    "claimName", "command", "hostname", "hostnames", "key", "name", "path", "prefix", "schedulerName", "secretName",
    "subPath", "subdomain", "value", "values", "workingDir",
];

/// Conforms `value`, which is to be written at `path`.
pub(super) fn conform(path: &Path, value: &mut Value) {
    let mut place = Place { shape: Shape::at(&[]), name: "", is_text: false };
    path.0.iter().for_each(|step| place = place.child(step));
    place.conform(value);
}

#[derive(Clone, Copy)]
struct Place<'a> {
    shape: &'static Shape,
    name: &'a str,
    /// It is in a map of texts.
    is_text: bool,
}

impl Place<'_> {
    fn child(self, name: &str) -> Place<'_> {
        // Nothing is known of what lies in a field of a newer Kubernetes.
        let shape = if matches!(self.shape, Shape::Unknown) { self.shape } else { self.shape.child(name) };
        Place { shape, name, is_text: matches!(self.shape, Shape::Any) && FREE.contains(&self.name) }
    }

    fn conform(self, value: &mut Value) {
        let meant = match (&mut *value, self.shape) {
            (Value::Object(fields), _) => {
                return fields.iter_mut().for_each(|(name, value)| self.child(name).conform(value));
            }
            (Value::Array(items), Shape::Keyed { item, .. } | Shape::List(item)) => {
                return items.iter_mut().for_each(|value| Self { shape: item, ..self }.conform(value));
            }
            (Value::Array(items), _) => return items.iter_mut().for_each(|value| self.conform(value)),
            (Value::Number(_) | Value::Bool(_), Shape::Any) if self.is_text || TEXTS.contains(&self.name) => {
                Some(value.to_string().into())
            }
            (Value::String(_), _) if self.is_text => None,
            (Value::String(text), Shape::Any) if FLAGS.contains(&self.name) => flag(text).map(Value::from),
            // The YAML that Kubernetes reads takes a leading zero for octal.
            (Value::String(text), Shape::Any)
                if ["mode", "defaultMode"].contains(&self.name) && text.starts_with('0') =>
            {
                u32::from_str_radix(text.trim_start_matches("0o"), 8).ok().map(Value::from)
            }
            // A port's name has a letter.
            (Value::String(text), Shape::Any)
                if WHOLE_NUMBERS.contains(&self.name) || self.name == "port" =>
            {
                text.parse::<i64>().ok().filter(|number| number.to_string() == *text).map(Value::from)
            }
            _ => None,
        };
        meant.into_iter().for_each(|meant| *value = meant);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{World, patch};

    #[test]
    fn a_bare_scalar_takes_its_fields_type() {
        let fragment = r#"spec: {hostNetwork: False, terminationGracePeriodSeconds: "30", tolerations: [{key: a, value: true}],
            volumes: [{name: v, csi: {readOnly: yes, volumeAttributes: {readOnly: yes, size: 1}}}],
            containers: [{name: worker, tty: True, readinessProbe: {exec: {command: [sleep, 1]}}, startupProbe: {tcpSocket: {port: "80"}}}]}"#;
        let draft = patch(World::limited("").draft(""), "p", fragment);
        let (spec, worker) = (&draft.pod()["spec"], &draft.pod()["spec"]["containers"][0]);
        assert_eq!(
            json!([spec["hostNetwork"], spec["terminationGracePeriodSeconds"], worker["tty"]]),
            json!([false, 30, true])
        );
        assert_eq!(spec["tolerations"][0]["value"], "true");
        assert_eq!(
            spec["volumes"][0]["csi"],
            json!({"readOnly": true, "volumeAttributes": {"readOnly": "yes", "size": "1"}})
        );
        assert_eq!(
            json!([worker["readinessProbe"], worker["startupProbe"]]),
            json!([{"exec": {"command": ["sleep", "1"]}}, {"tcpSocket": {"port": 80}}])
        );
    }
}
