use serde::Serialize;
use serde_json::json;

use crate::{Pod, Result, key, literal};

/// A container of the pod, of any kind.
#[derive(Debug)]
pub struct Container<'call> {
    pub(crate) pod: &'call Pod<'call>,
    pub(crate) path: String,
}

impl Container<'_> {
    /// The path of one of its fields, such as `securityContext.runAsUser`.
    pub fn field(&self, field: &str) -> String {
        format!("{}.{field}", self.path)
    }

    /// Its image.
    pub fn image(&self) -> Result<String> {
        Ok(self.pod.get(&self.field("image"))?.unwrap_or_default())
    }

    /// Replaces its image.
    pub fn set_image(&self, image: &str) -> Result {
        self.pod.set(&self.field("image"), image)
    }

    fn variable(&self, name: &str) -> String {
        self.field(&format!("env{}", key(name)))
    }

    /// Whether it has the variable in any form, a secret of the request's included.
    pub fn has_env(&self, name: &str) -> Result<bool> {
        Ok(self.pod.has(&self.variable(name))? || self.pod.is_requested(&self.variable(name))?)
    }

    /// The variable's text, if it has it as text.
    pub fn env(&self, name: &str) -> Result<Option<String>> {
        Ok(self.pod.get::<String>(&(self.variable(name) + ".value"))?.map(|value| value.replace("$$", "$")))
    }

    /// Sets the variable to exactly this text.
    pub fn set_env(&self, name: &str, value: &str) -> Result {
        self.pod.set(&self.variable(name), json!({"value": literal(value)}))
    }

    /// Sets the variable, unless it has it.
    pub fn fill_env(&self, name: &str, value: &str) -> Result {
        if self.has_env(name)? { Ok(()) } else { self.set_env(name, value) }
    }

    /// Whether it has a volume at `path`.
    pub fn has_mount(&self, path: &str) -> Result<bool> {
        self.pod.has(&self.field(&format!("volumeMounts{}", key(path))))
    }

    /// Mounts a volume at `path`, unless one is there. `mount` is such as `json!({"name": "cache"})`.
    pub fn mount(&self, path: &str, mount: impl Serialize) -> Result<bool> {
        self.pod.fill(&self.field(&format!("volumeMounts{}", key(path))), mount)
    }

    /// The paths of the request and the limit of a resource, such as `memory`.
    pub fn resource(&self, name: &str) -> [String; 2] {
        ["requests", "limits"].map(|side| self.field(&format!("resources.{side}{}", key(name))))
    }

    /// Sets both the request and the limit of a resource.
    pub fn set_resource(&self, name: &str, amount: &str) -> Result {
        self.resource(name).iter().try_for_each(|path| self.pod.set(path, amount))
    }
}
