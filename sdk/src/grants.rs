use serde::Serialize;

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

    /// Asks to make a [`cluster`](crate::cluster) call, such as `nodes` or `configMaps/prices`.
    pub fn cluster(mut self, call: impl Into<String>) -> Self {
        self.cluster.push(call.into());
        self
    }
}
