//! Why a plugin didn't load, or a call didn't finish.

use std::{io, path::PathBuf, time::Duration};

use hodei_k8s_core::{config::SandboxLimits, draft::EditError, text, value::duration};
use wasmtime::Trap;

/// Why a plugin's code can't be used.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// Its file can't be read.
    #[error("can't read {}: {error}", .path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why not.
        error: io::Error,
    },
    /// No stock plugin has its name.
    #[error("{0}")]
    NoSuchStock(String),
    /// It is too large.
    #[error("it is larger than `sandbox.moduleSize` ({0} bytes)")]
    TooLarge(usize),
    /// It isn't a plugin.
    #[error("it isn't a plugin: {0}")]
    NotAPlugin(String),
    /// It is a tenant's own, and there is no binary to compile it in.
    #[error(
        "a tenant's own code is compiled only in a child process: set the provider's `compiler` to the hodei-k8s binary"
    )]
    NoCompiler,
    /// Compiling it passed a limit, or went wrong.
    #[error("compiling it failed: {0}")]
    Compile(String),
    /// The sandbox itself can't start.
    #[error("the sandbox can't start: {0}")]
    Engine(String),
}

/// Why a call didn't finish. Each message reads on from "the plugin failed:".
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// It took too long.
    #[error("it ran for longer than `sandbox.time` ({})", duration::print(*.0))]
    Timeout(Duration),
    /// It passed the limit in this setting.
    #[error("it exceeded the limit `sandbox.{0}` ({1})")]
    Limit(&'static str, usize),
    /// It made an edit that it may not make.
    #[error(transparent)]
    Edit(#[from] EditError),
    /// It did something else that the contract forbids.
    #[error("{0}")]
    Contract(String),
    /// It panicked.
    #[error("it {0}")]
    Panic(String),
    /// It trapped.
    #[error("it trapped: {0}")]
    Trap(String),
    /// It returned an error.
    #[error("{0}")]
    Reported(String),
    /// It wasn't called, since it keeps failing, and won't be for this long.
    #[error("it keeps failing, and is cut off for {} more; its last failure: {last}", duration::print(*.retry_after))]
    CutOff {
        /// How it last failed.
        last: Box<Self>,
        /// When it is tried again.
        retry_after: Duration,
    },
}

impl Failure {
    /// The kind of failure in a word, for metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Timeout(_) => "timeout",
            Self::Limit(..) | Self::Edit(EditError::Limit { .. }) => "limit",
            Self::Edit(_) | Self::Contract(_) => "denied",
            Self::Panic(_) | Self::Trap(_) => "trap",
            Self::Reported(_) => "error",
            Self::CutOff { .. } => "cut_off",
        }
    }

    /// Tells from a wasmtime error what the guest did.
    pub(crate) fn of(error: &wasmtime::Error, limits: &SandboxLimits, panic: Option<&String>) -> Self {
        let cause = error.root_cause().to_string();
        match (error.downcast_ref::<Self>(), error.downcast_ref::<Trap>(), panic) {
            (Some(failure), ..) => failure.clone(),
            (_, Some(Trap::StackOverflow), _) => Self::Limit("stack", limits.stack),
            (_, Some(_), Some(panic)) => Self::Panic(panic.clone()),
            // wasmtime has no types for these.
            _ if cause.contains("too much data is being copied") => {
                Self::Limit("valueSize", limits.value_size)
            }
            _ if cause.contains("borrow handles") => {
                Self::Contract("it kept a handle to the draft or the context after the call".into())
            }
            _ if cause.contains("no free keys") || (cause.contains("handle") && cause.contains("limit")) => {
                Self::Limit("handles", limits.handles)
            }
            _ => Self::Trap(text::message(cause.trim_start_matches("wasm trap: "))),
        }
    }
}
