//! How a command fails: what it says, and its exit code.

use std::io;

use hodei_k8s::ProviderError;
use hodei_k8s_core::yaml::ReadError;

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    File(#[from] ReadError),
    #[error("can't write the output: {0}")]
    Output(io::Error),
    #[error("{0}")]
    Said(String),
    /// All has been said.
    #[error("exit code {0}")]
    Exit(u8),
}

impl Failure {
    pub fn said(message: impl Into<String>) -> Self {
        Self::Said(message.into())
    }
}
