//! Kubernetes' Pod Security Standards, as each version from 1.28 to 1.37 defines them. A test compares the verdicts with the API server's.

use serde_json::Value;

use super::Guard;
use crate::{
    config::PodSecurity,
    containers::Container,
    draft::Path,
    object::{fields, items, names::APPARMOR_ANNOTATION},
    text::quoted,
};

#[rustfmt::skip]
const BASELINE_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP",
    "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
];

#[rustfmt::skip]
const SAFE_SYSCTLS: [(u32, &[&str]); 4] = [
    (0, &["kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports",
        "net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_syncookies"]),
    (29, &["net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time"]),
    (32, &["net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"]),
    (37, &["net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_slow_start_after_idle"]),
];
#[rustfmt::skip]
const RESTRICTED_VOLUME_FIELDS: &[&str] = &[
    "name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim",
    "projected", "secret",
];

const SELINUX_TYPES: &[&str] =
    &["", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"];
const PROFILES: &[&str] = &["RuntimeDefault", "Localhost"];

fn is_among(value: &Value, allowed: &[&str]) -> bool {
    allowed.iter().any(|text| value == text)
}

fn is_unset_or_among(value: &Value, allowed: &[&str]) -> bool {
    value.is_null() || is_among(value, allowed)
}

fn is_on(value: &Value) -> bool {
    !value.is_null() && *value != false
}

/// The checks of one level, which its messages name.
struct Level<'g, 'a> {
    guard: &'g mut Guard<'a>,
    level: PodSecurity,
    /// The minor version of Kubernetes 1.
    minor: u32,
}

impl Guard<'_> {
    pub(super) fn pod_security(&mut self, level: PodSecurity, minor: u32) {
        let mut check = Level { guard: self, level, minor };
        if level >= PodSecurity::Baseline {
            check.baseline();
        }
        if level >= PodSecurity::Restricted {
            check.restricted();
        }
    }
}

impl Level<'_, '_> {
    /// Reports the field at `steps` below `at`, unless `allowed` takes its value.
    fn field<const N: usize>(
        &mut self,
        at: (&Path, &Value),
        steps: [&str; N],
        allowed: impl Fn(&Value) -> bool,
        rule: &str,
    ) {
        if !allowed(steps.iter().fold(at.1, |value, step| &value[step])) {
            self.guard.report(at.0.join(steps), format!("Pod Security `{}` {rule}", self.level));
        }
    }

    fn baseline(&mut self) {
        let pod = self.guard.draft.pod();
        let spec = (&Path::of(["spec"]), &pod["spec"]);
        for field in ["hostNetwork", "hostPID", "hostIPC"] {
            self.field(spec, [field], |value| !is_on(value), "forbids sharing the node's namespaces");
        }
        let minor = self.minor;
        let is_safe =
            |name| SAFE_SYSCTLS.iter().any(|(since, names)| minor >= *since && is_among(name, names));
        let safe = items(&pod["spec"]["securityContext"]["sysctls"]).all(|sysctl| is_safe(&sysctl["name"]));
        self.field(spec, ["securityContext", "sysctls"], |_| safe, "allows only the safe sysctls");
        self.baseline_context(spec);
        let metadata = (&Path::of(["metadata"]), &pod["metadata"]);
        for (key, _) in
            fields(&pod["metadata"]["annotations"]).filter(|(key, _)| key.starts_with(APPARMOR_ANNOTATION))
        {
            let confined = |profile: &Value| {
                is_among(profile, &["", "runtime/default"])
                    || profile.as_str().is_some_and(|p| p.starts_with("localhost/"))
            };
            self.field(metadata, ["annotations", key], confined, "forbids turning AppArmor off");
        }
        for (path, volume, _) in self.guard.volumes().iter().filter(|(.., exempt)| !exempt) {
            self.field((path, volume), ["hostPath"], Value::is_null, "forbids hostPath volumes");
        }
        for container in self.guard.checked_containers() {
            self.baseline_container(container);
        }
    }

    fn baseline_container(&mut self, container: Container<'_>) {
        let at = (&container.path(), container.value);
        self.baseline_context(at);
        self.field(
            at,
            ["securityContext", "privileged"],
            |value| !is_on(value),
            "forbids privileged containers",
        );
        let is_free = self.level == PodSecurity::Baseline && self.has_own_users();
        let masked = |value: &Value| is_free || is_unset_or_among(value, &["Default"]);
        self.field(at, ["securityContext", "procMount"], masked, "allows only the default /proc mount");
        let no_host_port =
            |ports: &Value| items(ports).all(|port| port["hostPort"].is_null() || port["hostPort"] == 0);
        self.field(at, ["ports"], no_host_port, "forbids host ports");
        let allowed = if self.level == PodSecurity::Restricted && !self.is_windows() {
            &["NET_BIND_SERVICE"]
        } else {
            BASELINE_CAPABILITIES
        };
        let added = items(&container.value["securityContext"]["capabilities"]["add"]);
        for capability in added.filter(|capability| !is_among(capability, allowed)) {
            let rule =
                format!("forbids adding the capability {}", quoted(capability.as_str().unwrap_or_default()));
            self.field(at, ["securityContext", "capabilities", "add"], |_| false, &rule);
        }
        let (own, rule) =
            (|host: &Value| is_unset_or_among(host, &[""]), "forbids probing or calling another host");
        let is_checked = self.minor >= 34;
        for action in ["httpGet", "tcpSocket"].into_iter().filter(|_| is_checked) {
            for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
                self.field(at, [probe, action, "host"], own, rule);
            }
            for hook in ["postStart", "preStop"] {
                self.field(at, ["lifecycle", hook, action, "host"], own, rule);
            }
        }
    }

    /// What the pod's and a container's `securityContext` have in common.
    fn baseline_context(&mut self, at: (&Path, &Value)) {
        const CONTEXT: &str = "securityContext";
        self.field(
            at,
            [CONTEXT, "windowsOptions", "hostProcess"],
            |value| !is_on(value),
            "forbids host processes",
        );
        for profile in ["seccompProfile", "appArmorProfile"] {
            let confined = |value: &Value| is_unset_or_among(value, PROFILES);
            self.field(at, [CONTEXT, profile, "type"], confined, "allows only RuntimeDefault and Localhost");
        }
        // The last came with 1.31.
        let types = &SELINUX_TYPES[..SELINUX_TYPES.len() - usize::from(self.minor < 31)];
        for (field, allowed) in [("type", types), ("user", &[""]), ("role", &[""])] {
            let usual = |value: &Value| is_unset_or_among(value, allowed);
            self.field(at, [CONTEXT, "seLinuxOptions", field], usual, "forbids this SELinux option");
        }
    }

    /// From 1.35, root in a user namespace of the pod's own doesn't count as root.
    fn has_own_users(&self) -> bool {
        self.minor >= 35 && self.guard.draft.pod()["spec"]["hostUsers"] == false
    }

    fn is_windows(&self) -> bool {
        self.guard.draft.pod()["spec"]["os"]["name"] == "windows"
    }

    fn restricted(&mut self) {
        const CONTEXT: &str = "securityContext";
        for (path, volume, _) in self.guard.volumes().iter().filter(|(.., exempt)| !exempt) {
            // hostPath has been reported already.
            let is_other = |kind: &str| !RESTRICTED_VOLUME_FIELDS.contains(&kind) && kind != "hostPath";
            for (kind, _) in fields(volume).filter(|(kind, _)| is_other(kind)) {
                self.field((path, volume), [kind], |_| false, "forbids this kind of volume");
            }
        }
        let spec = (&Path::of(["spec"]), &self.guard.draft.pod()["spec"]);
        let shared = &spec.1[CONTEXT];
        let may_be_root = self.has_own_users();
        let (not_root, non_root) = (|user: &Value| may_be_root || *user != 0, "needs runAsNonRoot: true");
        self.field(spec, [CONTEXT, "runAsUser"], not_root, "forbids running as root");
        self.field(spec, [CONTEXT, "runAsNonRoot"], |value| may_be_root || *value != false, non_root);
        for container in self.guard.checked_containers() {
            let at = (&container.path(), container.value);
            self.field(at, [CONTEXT, "runAsUser"], not_root, "forbids running as root");
            let inherits = !shared["runAsNonRoot"].is_null();
            self.field(
                at,
                [CONTEXT, "runAsNonRoot"],
                |value| may_be_root || *value == true || (value.is_null() && inherits),
                non_root,
            );
            if self.is_windows() {
                continue;
            }
            let rule = "needs allowPrivilegeEscalation: false";
            self.field(at, [CONTEXT, "allowPrivilegeEscalation"], |value| *value == false, rule);
            let drops_all = |dropped: &Value| items(dropped).any(|capability| capability == "ALL");
            self.field(at, [CONTEXT, "capabilities", "drop"], drops_all, "needs capabilities.drop: [ALL]");
            let is_set = |kind: &Value| !kind.is_null() || !shared["seccompProfile"]["type"].is_null();
            self.field(
                at,
                [CONTEXT, "seccompProfile", "type"],
                is_set,
                "needs a seccomp profile such as RuntimeDefault",
            );
        }
    }
}
