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
    /// An object with a closed set of `fields`.
    Object { fields: &'static [&'static str], child: fn(&str) -> &'static Shape },
}

/// An object whose fields have a shape of their own, or are plain. Each edit looks up dozens, so this makes a `match` of them.
macro_rules! object {
    (shaped: [$($name:literal => $shape:expr),* $(,)?], plain: [$($plain:literal),* $(,)?],) => {
        Object {
            fields: &[$($name,)* $($plain),*],
            child: |step| match step {
                $($name => &$shape,)*
                $($plain => &Any,)*
                _ => &Unknown,
            },
        }
    };
}

use super::Step;
use Shape::{Any, Keyed, List, Map, Object, Text, Unknown};

const ITEMS: Shape = List(&Any);
const NAMED: Shape = Keyed { key: "name", item: &Any };
const CONTAINERS: Shape = Keyed { key: "name", item: &CONTAINER };

/// The fields of `spec` that list containers.
pub(crate) const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

pub(crate) const POD: Shape = object! {
    shaped: ["metadata" => METADATA, "spec" => SPEC, "status" => STATUS],
    plain: ["apiVersion", "kind"],
};

const METADATA: Shape = object! {
    shaped: ["labels" => Map, "annotations" => Map],
    plain: ["name", "namespace"],
};

const STATUS: Shape = object! {
    shaped: [
        "conditions" => Keyed { key: "type", item: &Any }, "containerStatuses" => NAMED,
        "initContainerStatuses" => NAMED,
    ],
    plain: [],
};

const SPEC: Shape = object! {
    shaped: [
        "containers" => CONTAINERS, "initContainers" => CONTAINERS, "ephemeralContainers" => CONTAINERS,
        "volumes" => Keyed { key: "name", item: &VOLUME }, "hostAliases" => Keyed { key: "ip", item: &Any },
        "imagePullSecrets" => NAMED, "resourceClaims" => NAMED, "schedulingGates" => NAMED,
        "nodeSelector" => Map, "overhead" => Map, "resources" => RESOURCES, "securityContext" => POD_SECURITY,
        "readinessGates" => ITEMS, "tolerations" => ITEMS, "topologySpreadConstraints" => ITEMS,
        "priorityClassName" => Text, "runtimeClassName" => Text, "serviceAccount" => Text,
        "serviceAccountName" => Text,
    ],
    plain: [
        "activeDeadlineSeconds", "affinity", "automountServiceAccountToken", "dnsConfig", "dnsPolicy",
        "enableServiceLinks", "hostIPC", "hostNetwork", "hostPID", "hostUsers", "hostname", "hostnameOverride",
        "nodeName", "os", "preemptionPolicy", "priority", "restartPolicy", "schedulerName", "setHostnameAsFQDN",
        "shareProcessNamespace", "subdomain", "terminationGracePeriodSeconds",
    ],
};

const CONTAINER: Shape = object! {
    shaped: [
        "image" => Text, "command" => List(&Text), "args" => List(&Text), "envFrom" => ITEMS, "ports" => ITEMS,
        "env" => Keyed { key: "name", item: &VARIABLE }, "resources" => RESOURCES, "securityContext" => SECURITY,
        "volumeMounts" => Keyed { key: "mountPath", item: &MOUNT },
        "volumeDevices" => Keyed { key: "devicePath", item: &Any },
    ],
    plain: [
        "imagePullPolicy", "lifecycle", "livenessProbe", "name", "readinessProbe", "resizePolicy",
        "restartPolicy", "restartPolicyRules", "startupProbe", "stdin", "stdinOnce", "terminationMessagePath",
        "terminationMessagePolicy", "tty", "workingDir",
    ],
};

const VARIABLE: Shape = object! {
    shaped: ["value" => Text, "valueFrom" => SOURCE],
    plain: ["name"],
};

const SOURCE: Shape = object! {
    shaped: [],
    plain: ["configMapKeyRef", "fieldRef", "fileKeyRef", "resourceFieldRef", "secretKeyRef"],
};

const MOUNT: Shape = object! {
    shaped: [],
    plain: [
        "mountPath", "mountPropagation", "name", "readOnly", "recursiveReadOnly", "subPath", "subPathExpr",
    ],
};

const RESOURCES: Shape = object! {
    shaped: ["requests" => Map, "limits" => Map, "claims" => ITEMS],
    plain: [],
};

const SECURITY: Shape = object! {
    shaped: [],
    plain: [
        "allowPrivilegeEscalation", "appArmorProfile", "capabilities", "privileged", "procMount",
        "readOnlyRootFilesystem", "runAsGroup", "runAsNonRoot", "runAsUser", "seLinuxOptions", "seccompProfile",
        "windowsOptions",
    ],
};

const POD_SECURITY: Shape = object! {
    shaped: ["sysctls" => ITEMS, "supplementalGroups" => ITEMS],
    plain: [
        "appArmorProfile", "fsGroup", "fsGroupChangePolicy", "runAsGroup", "runAsNonRoot", "runAsUser",
        "seLinuxChangePolicy", "seLinuxOptions", "seccompProfile", "supplementalGroupsPolicy", "windowsOptions",
    ],
};

const VOLUME: Shape = object! {
    shaped: [],
    plain: [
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
            Object { child, .. } => child(step),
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
    pub(crate) fn fields(&self) -> &'static [&'static str] {
        if let Object { fields, .. } = self { fields } else { &[] }
    }
}
