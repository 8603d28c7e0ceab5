//! Mounts a cache in the worker: its own, or one that workers share.

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, export, json, key};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct CacheVolume {
    /// The volume's name, if not `cache`.
    name: String,
    /// Where it is mounted, if not at /cache.
    mount_path: String,
    /// A variable that is set to that path.
    env: Option<String>,
    /// The size of a worker's own cache, such as 10Gi.
    size: Option<String>,
    /// With `size`: it is a volume of this class, not the node's disk.
    storage_class: Option<String>,
    /// A claim that workers share. Each tenant gets a folder of its own in it.
    claim: Option<String>,
}

impl Default for CacheVolume {
    fn default() -> Self {
        Self {
            name: "cache".into(),
            mount_path: "/cache".into(),
            env: None,
            size: None,
            storage_class: None,
            claim: None,
        }
    }
}

impl Plugin for CacheVolume {
    fn grants(&self) -> Result<Grants> {
        let problem = match self {
            _ if !self.mount_path.starts_with('/') => "`mountPath` must begin with /",
            Self { claim: Some(_), size: Some(_), .. } => "a shared `claim` has its own size: remove `size`",
            Self { storage_class: Some(_), size: None, .. } => "`storageClass` needs a `size`",
            _ => {
                let grants = Grants::new()
                    .volume(&self.name)
                    .worker(&format!("volumeMounts{}", key(&self.mount_path)));
                return Ok(self
                    .env
                    .iter()
                    .fold(grants, |grants, name| grants.worker(&format!("env{}", key(name)))));
            }
        };
        Err(Error::fail(format!("settings: {problem}")))
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        let source = match (&self.claim, &self.storage_class) {
            (Some(claim), _) => json!({"persistentVolumeClaim": {"claimName": claim}}),
            (None, Some(class)) => json!({"ephemeral": {"volumeClaimTemplate": {"spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": class,
                "resources": {"requests": {"storage": self.size}},
            }}}}),
            (None, None) => json!({"emptyDir": {"sizeLimit": self.size}}),
        };
        let worker = pod.worker();
        if !worker.has_mount(&self.mount_path)? {
            if !pod.add_volume(&self.name, source)? {
                return Err(Error::reject(format!(
                    "the volume name `{}` is the cache's: use another",
                    self.name
                )));
            }
            let folder = self.claim.as_ref().and_then(|_| context.tenant_path().pop());
            worker.mount(&self.mount_path, json!({"name": self.name, "subPath": folder}))?;
        }
        self.env.iter().try_for_each(|name| worker.fill_env(name, &self.mount_path))
    }
}

export!(CacheVolume: customize);
