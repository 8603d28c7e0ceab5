//! Adds service containers, which start before the worker and end with it.

use std::collections::{BTreeMap, BTreeSet};

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, Value, export, json, key};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Sidecar {
    /// A ready-made service. Both need `trusted: true`, or a `privileged` tenant.
    preset: Option<Preset>,
    /// The preset's image, if not its own.
    image: Option<String>,
    /// Containers, as in a pod. Give each a `startupProbe`, and the worker waits for it.
    #[serde(default)]
    containers: Vec<Value>,
    /// Volumes that they need, as in a pod.
    #[serde(default)]
    volumes: Vec<Value>,
    /// Variables for the worker.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// For Kubernetes before 1.30: ordinary containers, which the worker doesn't wait for, and no AppArmor field.
    #[serde(default)]
    legacy: bool,
    /// How long the containers may take to finish once the worker has exited. The outcome then waits for them.
    #[schemars(range(min = 1))]
    finish_seconds: Option<u32>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Preset {
    Dind,
    Buildkit,
}

const GRACE: &str = "spec.terminationGracePeriodSeconds";
const AWAITED: &str = "hodei.io/await-containers";
const DOCKER_SOCKET: &str = "/run/dind";
const DOCKER_HOST: &str = "unix:///run/dind/docker.sock";
const BUILDKIT_HOST: &str = "tcp://127.0.0.1:1234";

/// All that is added, with the preset written out.
struct Service {
    containers: Vec<Value>,
    volumes: Vec<Value>,
    env: BTreeMap<String, String>,
    /// The worker's mounts: a volume's name, and its path.
    mounts: Vec<(&'static str, &'static str)>,
}

impl Sidecar {
    fn service(&self) -> Service {
        let (containers, volumes, env) = (self.containers.clone(), self.volumes.clone(), self.env.clone());
        let mut service = Service { containers, volumes, env, mounts: Vec::new() };
        let Some(preset) = self.preset else { return service };
        let probe = |command: &[&str]| json!({"exec": {"command": command}, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 120});
        let (container, (variable, address)) = match preset {
            Preset::Dind => {
                service.mounts.push(("dind-socket", DOCKER_SOCKET));
                let container = json!({
                    "name": "dind",
                    "image": self.image.as_deref().unwrap_or("docker:28-dind"),
                    "args": ["dockerd", format!("--host={DOCKER_HOST}")],
                    "securityContext": {"privileged": true, "runAsUser": 0, "runAsNonRoot": false},
                    // The socket is in this pod alone, and the worker may run as any user.
                    "startupProbe": probe(&["sh", "-c", &format!("docker -H {DOCKER_HOST} info && chmod 666 {DOCKER_SOCKET}/docker.sock")]),
                    "volumeMounts": [
                        {"name": "dind-socket", "mountPath": DOCKER_SOCKET},
                        {"name": "dind-data", "mountPath": "/var/lib/docker"},
                    ],
                });
                (container, ("DOCKER_HOST", DOCKER_HOST))
            }
            Preset::Buildkit => {
                let mut container = json!({
                    "name": "buildkit",
                    "image": self.image.as_deref().unwrap_or("moby/buildkit:rootless"),
                    "args": ["--addr", BUILDKIT_HOST, "--oci-worker-no-process-sandbox"],
                    "securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "seccompProfile": {"type": "Unconfined"}},
                    "startupProbe": probe(&["buildctl", "--addr", BUILDKIT_HOST, "debug", "workers"]),
                    "volumeMounts": [{"name": "buildkit-data", "mountPath": "/home/user/.local/share/buildkit"}],
                });
                if !self.legacy {
                    container["securityContext"]["appArmorProfile"] = json!({"type": "Unconfined"});
                }
                (container, ("BUILDKIT_HOST", BUILDKIT_HOST))
            }
        };
        let mounts = container["volumeMounts"].as_array().into_iter().flatten();
        service.volumes.extend(mounts.map(|mount| json!({"name": mount["name"], "emptyDir": {}})));
        service.env.entry(variable.into()).or_insert(address.into());
        service.containers.push(container);
        service
    }
}

fn name(item: &Value) -> Result<&str> {
    let name = item["name"].as_str().filter(|name| *name != "worker" && !name.contains('*'));
    name.ok_or_else(|| Error::fail("settings: give each container and volume a `name` other than worker"))
}

impl Plugin for Sidecar {
    fn grants(&self) -> Result<Grants> {
        let Service { containers, volumes, env, mounts } = self.service();
        if containers.is_empty() || containers.iter().any(|container| !container["image"].is_string()) {
            return Err(Error::fail("settings: give a `preset`, or `containers` that each have an `image`"));
        } else if self.image.is_some() && self.preset.is_none() {
            return Err(Error::fail("settings: `image` is the preset's: put it in `containers`"));
        }
        let mut grants = if self.finish_seconds.is_some() {
            Grants::new().write(GRACE).annotation(AWAITED)
        } else {
            Grants::new()
        };
        for container in &containers {
            let name = name(container)?;
            grants = if self.legacy {
                grants.write(format!("spec.containers{}", key(name)))
            } else {
                grants.sidecar(name)
            };
        }
        for volume in &volumes {
            grants = grants.volume(name(volume)?);
        }
        let fields = env.keys().map(|name| format!("env{}", key(name)));
        let fields = fields.chain(mounts.iter().map(|(_, path)| format!("volumeMounts{}", key(path))));
        Ok(fields.fold(grants, |grants, field| grants.worker(&field)))
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        let Service { containers, volumes, env, mounts } = self.service();
        // Unless one that enforces replaces a namesake, a request could stand in for it.
        let put = |list: &str, item: &Value, replaces: bool| {
            let path = format!("spec.{list}{}", key(name(item)?));
            if replaces { pod.set(&path, item) } else { pod.fill(&path, item).map(drop) }
        };
        for volume in &volumes {
            // An empty folder is there to be shared.
            put("volumes", volume, context.is_enforcing() && volume["emptyDir"].is_null())?;
        }
        for mut container in containers.iter().cloned() {
            if !self.legacy {
                container["restartPolicy"] = "Always".into();
            }
            put(
                if self.legacy { "containers" } else { "initContainers" },
                &container,
                context.is_enforcing(),
            )?;
        }
        if let Some(seconds) = self.finish_seconds {
            // Another plugin's sidecars may need longer, and be awaited too.
            pod.set(GRACE, seconds.max(pod.get(GRACE)?.unwrap_or(0)))?;
            let others = pod.annotation(AWAITED)?.unwrap_or_default();
            let all: Result<BTreeSet<_>> =
                containers.iter().map(name).chain(others.split_terminator(',').map(Ok)).collect();
            pod.set_annotation(AWAITED, &Vec::from_iter(all?).join(","))?;
        }
        for (volume, path) in mounts {
            pod.worker().mount(path, json!({"name": volume}))?;
        }
        env.iter().try_for_each(|(name, value)| pod.worker().fill_env(name, value))
    }
}

export!(Sidecar: customize);
