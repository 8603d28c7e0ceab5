use serde::Serialize;

use crate::key;

/// What a plugin asks to be allowed. Ask for the least that works: a tenant can grant only so much.
#[derive(Debug, Clone, Default, Serialize)]
#[must_use]
pub struct Grants {
    write: Vec<String>,
    cluster: Vec<String>,
}

impl Grants {
    /// Nothing: the plugin may only read the pod.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks to write at and below `path`. In a key, `*` stands for any characters.
    pub fn write(mut self, path: impl Into<String>) -> Self {
        self.write.push(path.into());
        self
    }

    /// Asks to write this label.
    pub fn label(self, name: &str) -> Self {
        self.write(format!("metadata.labels{}", key(name)))
    }

    /// Asks to write this annotation.
    pub fn annotation(self, name: &str) -> Self {
        self.write(format!("metadata.annotations{}", key(name)))
    }

    /// Asks to write a field of the worker's container, such as `env[MODE]` or `resources`.
    pub fn worker(self, field: &str) -> Self {
        self.write(format!("spec.containers[worker].{field}"))
    }

    /// Asks to write a field of every container. It can't add one.
    pub fn containers(self, field: &str) -> Self {
        self.write(format!("spec.containers[*].{field}")).write(format!("spec.initContainers[*].{field}"))
    }

    /// Asks to add this volume.
    pub fn volume(self, name: &str) -> Self {
        self.write(format!("spec.volumes{}", key(name)))
    }

    /// Asks to add this sidecar.
    pub fn sidecar(self, name: &str) -> Self {
        self.write(format!("spec.initContainers{}", key(name)))
    }

    /// Asks to make a [`cluster`](crate::cluster) call, such as `nodes` or `configMaps/prices`.
    pub fn cluster(mut self, call: impl Into<String>) -> Self {
        self.cluster.push(call.into());
        self
    }
}
