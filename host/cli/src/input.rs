//! The files and workers that a command is given. `-` is standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
    sync::OnceLock,
};

use hodei_k8s::{KubernetesProvider, ProviderError, WorkerHandle, WorkerSpec};
use hodei_k8s_core::{
    spec::read_request,
    value::label,
    yaml::{self, Node, ReadError},
};

use crate::failure::{Failure, Result};

pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::said(format!("can't read {}: {error}", name(path)))
}

pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    Ok(if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(unreadable(path))?)
    })
}

/// What `parse` makes of the file. Its errors name the file.
pub fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> std::result::Result<T, ReadError>) -> Result<T> {
    let mut bytes = Vec::new();
    // One byte past the limit is enough for the parser to refuse it.
    open(path)?.take(yaml::MAX_FILE as u64 + 1).read_to_end(&mut bytes).map_err(unreadable(path))?;
    Ok(parse(&bytes).map_err(|error| error.in_file(&name(path)))?)
}

#[derive(clap::Args)]
pub struct WorkerFile {
    /// The worker's request, as YAML or JSON; `-` reads standard input
    #[arg(short = 'f', long = "filename", value_name = "WORKER")]
    path: PathBuf,
    #[arg(skip)]
    document: OnceLock<Node>,
}

impl WorkerFile {
    pub fn at(path: PathBuf) -> Self {
        Self { path, document: OnceLock::new() }
    }

    pub fn read(&self) -> Result<WorkerSpec> {
        let keep = |document: &Node| read_request(self.document.get_or_init(|| document.clone()));
        read(&self.path, |bytes| yaml::read_with(bytes, keep))
    }

    /// Points into this file for an error that lies with the request.
    pub fn blame(&self, error: ProviderError) -> Failure {
        let (why, document) = match (&error, self.document.get()) {
            (ProviderError::InvalidRequest(why), Some(document)) => (why.clone(), document),
            (ProviderError::UnknownTenant(why), Some(document)) => (format!("tenant: {why}"), document),
            _ => return error.into(),
        };
        document.blame(why).in_file(&name(&self.path)).into()
    }
}

/// A worker's id, or its pod's name with or without its namespace.
#[derive(Clone)]
pub struct WorkerName(String);

impl FromStr for WorkerName {
    type Err = hodei_k8s::InvalidValue;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        // As kubectl prints it with `-o name`.
        let name = text.strip_prefix("pod/").unwrap_or(text);
        if !name.splitn(2, '/').all(label::is_object_name) {
            name.parse::<hodei_k8s::WorkerId>()?;
        }
        Ok(Self(name.to_owned()))
    }
}

impl WorkerName {
    pub fn resolve(&self, provider: &KubernetesProvider) -> Result<WorkerHandle> {
        Ok(provider.resolve(&self.0)?)
    }
}
