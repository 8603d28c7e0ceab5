//! What the host knows of a pod's structure: which lists are keyed, and which fields the guard understands.

/// The kind of value at one place in a pod.
#[derive(Debug)]
pub(crate) enum Shape {
    /// Known, and of no concern to the guard's structure.
    Any,
    /// A field that the guard has never heard of.
    Unknown,
    /// A string.
    Text,
    /// A list that is read and written whole.
    List(&'static Shape),
    /// A map from any key to text.
    Map,
    /// A list whose items are addressed by their field `key`, as Kubernetes merges them.
    Keyed { key: &'static str, item: &'static Shape },
    /// An object with a closed set of fields: those with a shape of their own, and the plain rest.
    Object { shaped: &'static [(&'static str, Shape)], plain: &'static [&'static str] },
}

use super::Step;
use Shape::{Any, Keyed, List, Map, Object, Text, Unknown};

const ITEMS: Shape = List(&Any);
const NAMED: Shape = Keyed { key: "name", item: &Any };
const CONTAINERS: Shape = Keyed { key: "name", item: &CONTAINER };

/// The fields of `spec` that list containers.
pub(crate) const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

pub(crate) const POD: Shape = Object {
    shaped: &[("metadata", METADATA), ("spec", SPEC), ("status", STATUS)],
    plain: &["apiVersion", "kind"],
};

const METADATA: Shape =
    Object { shaped: &[("labels", Map), ("annotations", Map)], plain: &["name", "namespace"] };

const STATUS: Shape = Object {
    shaped: &[
        ("conditions", Keyed { key: "type", item: &Any }),
        ("containerStatuses", NAMED),
        ("initContainerStatuses", NAMED),
    ],
    plain: &[],
};

#[rustfmt::skip]
const SPEC: Shape = Object {
    shaped: &[
        ("containers", CONTAINERS), ("initContainers", CONTAINERS), ("ephemeralContainers", CONTAINERS),
        ("volumes", Keyed { key: "name", item: &VOLUME }), ("hostAliases", Keyed { key: "ip", item: &Any }),
        ("imagePullSecrets", NAMED), ("resourceClaims", NAMED), ("schedulingGates", NAMED),
        ("nodeSelector", Map), ("overhead", Map), ("resources", RESOURCES), ("securityContext", POD_SECURITY),
        ("readinessGates", ITEMS), ("tolerations", ITEMS), ("topologySpreadConstraints", ITEMS),
        ("priorityClassName", Text), ("runtimeClassName", Text), ("serviceAccount", Text), ("serviceAccountName", Text),
    ],
    plain: &[
        "activeDeadlineSeconds", "affinity", "automountServiceAccountToken", "dnsConfig", "dnsPolicy",
        "enableServiceLinks", "hostIPC", "hostNetwork", "hostPID", "hostUsers", "hostname", "hostnameOverride",
        "nodeName", "os", "preemptionPolicy", "priority", "restartPolicy", "schedulerName", "setHostnameAsFQDN",
        "shareProcessNamespace", "subdomain", "terminationGracePeriodSeconds",
    ],
};

#[rustfmt::skip]
const CONTAINER: Shape = Object {
    shaped: &[
        ("image", Text), ("command", List(&Text)), ("args", List(&Text)), ("envFrom", ITEMS), ("ports", ITEMS),
        ("env", Keyed { key: "name", item: &VARIABLE }), ("resources", RESOURCES), ("securityContext", SECURITY),
        ("volumeMounts", Keyed { key: "mountPath", item: &MOUNT }),
        ("volumeDevices", Keyed { key: "devicePath", item: &Any }),
    ],
    plain: &[
        "imagePullPolicy", "lifecycle", "livenessProbe", "name", "readinessProbe", "resizePolicy", "restartPolicy",
        "restartPolicyRules", "startupProbe", "stdin", "stdinOnce", "terminationMessagePath",
        "terminationMessagePolicy", "tty", "workingDir",
    ],
};

const VARIABLE: Shape = Object { shaped: &[("value", Text), ("valueFrom", SOURCE)], plain: &["name"] };

const SOURCE: Shape = Object {
    shaped: &[],
    plain: &["configMapKeyRef", "fieldRef", "fileKeyRef", "resourceFieldRef", "secretKeyRef"],
};

const MOUNT: Shape = Object {
    shaped: &[],
    plain: &[
        "mountPath",
        "mountPropagation",
        "name",
        "readOnly",
        "recursiveReadOnly",
        "subPath",
        "subPathExpr",
    ],
};

const RESOURCES: Shape =
    Object { shaped: &[("requests", Map), ("limits", Map), ("claims", ITEMS)], plain: &[] };

#[rustfmt::skip]
const SECURITY: Shape = Object {
    shaped: &[],
    plain: &[
        "allowPrivilegeEscalation", "appArmorProfile", "capabilities", "privileged", "procMount",
        "readOnlyRootFilesystem", "runAsGroup", "runAsNonRoot", "runAsUser", "seLinuxOptions", "seccompProfile",
        "windowsOptions",
    ],
};

#[rustfmt::skip]
const POD_SECURITY: Shape = Object {
    shaped: &[("sysctls", ITEMS), ("supplementalGroups", ITEMS)],
    plain: &[
        "appArmorProfile", "fsGroup", "fsGroupChangePolicy", "runAsGroup", "runAsNonRoot", "runAsUser",
        "seLinuxChangePolicy", "seLinuxOptions", "seccompProfile", "supplementalGroupsPolicy", "windowsOptions",
    ],
};

#[rustfmt::skip]
const VOLUME: Shape = Object {
    shaped: &[],
    plain: &[
        "awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "configMap", "csi", "downwardAPI",
        "emptyDir", "ephemeral", "fc", "flexVolume", "flocker", "gcePersistentDisk", "gitRepo", "glusterfs",
        "hostPath", "image", "iscsi", "name", "nfs", "persistentVolumeClaim", "photonPersistentDisk",
        "portworxVolume", "projected", "quobyte", "rbd", "scaleIO", "secret", "storageos", "vsphereVolume",
    ],
};

impl Shape {
    /// The shape of what lies one step further down.
    pub(crate) fn child(&self, step: &str) -> &'static Self {
        match self {
            Object { shaped, plain } => match shaped.iter().find(|(name, _)| *name == step) {
                Some((_, shape)) => shape,
                None if plain.contains(&step) => &Any,
                None => &Unknown,
            },
            Keyed { item, .. } => item,
            Map => &Text,
            Any | Unknown | Text | List(_) => &Any,
        }
    }

    /// The shape at the end of `steps`.
    pub(crate) fn at(steps: &[Step]) -> &'static Self {
        steps.iter().fold(&POD, |shape, step| shape.child(step))
    }

    /// The shape that each of `steps` is taken from, paired with that step.
    pub(crate) fn along(steps: &[Step]) -> impl Iterator<Item = (&'static Self, &str)> {
        steps
            .iter()
            .scan(&POD, |shape, step| Some((std::mem::replace(shape, shape.child(step)), step.as_str())))
    }

    /// Whether the next step is a key that someone chose, not a field's name.
    pub(crate) fn takes_keys(&self) -> bool {
        matches!(self, Map | Keyed { .. })
    }

    /// The names of an object's fields.
    pub(crate) fn fields(&self) -> Vec<&'static str> {
        let Object { shaped, plain } = self else { return Vec::new() };
        shaped.iter().map(|(name, _)| *name).chain(plain.iter().copied()).collect()
    }
}
