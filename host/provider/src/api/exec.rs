use std::{fmt, io, time::Duration};

use futures::{Stream, StreamExt};
use hodei_k8s_cluster::Stdin;

use crate::{Bytes, IndexMap, Secret};

/// A command to run in a worker.
#[non_exhaustive]
pub struct Exec {
    /// The program and its arguments. They go to the API server in a URL, so put no secret here.
    pub command: Vec<String>,
    /// Variables for this command alone. They are sent ahead of its input, and need `sh` in the image.
    pub env: IndexMap<String, Secret>,
    /// How long it may take, the wait for the worker to start included. It is an hour at first.
    pub timeout: Duration,
    pub(crate) stdin: Option<Stdin>,
}

impl Exec {
    /// A command with no input.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self { command, env: IndexMap::new(), timeout: Duration::from_hours(1), stdin: None }
    }

    /// The same command with this as its standard input, which is read while the output is.
    #[must_use]
    pub fn stdin(self, input: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        Self { stdin: Some(input.boxed()), ..self }
    }
}

impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exec").field("command", &self.command).finish_non_exhaustive()
    }
}
