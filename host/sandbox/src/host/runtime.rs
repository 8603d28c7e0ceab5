//! The engine with the host's functions linked in.

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use hodei_k8s_core::{config::SandboxLimits, value::Name};
use wasmtime::{
    Engine,
    component::{HasSelf, Linker},
};

use super::State;
use crate::{LoadError, engine::engine};

/// What all calls share.
pub(crate) struct Runtime {
    pub engine: Engine,
    pub linker: Linker<State>,
    pub limits: SandboxLimits,
    /// Uncached `cluster` calls, by top-level tenant.
    pub cluster_rate: DefaultKeyedRateLimiter<Name>,
    pub tokio: tokio::runtime::Handle,
}

impl Runtime {
    pub fn new(limits: SandboxLimits) -> Result<Self, LoadError> {
        let failed = |error: wasmtime::Error| LoadError::Engine(format!("{error:#}"));
        let engine = engine(&limits).map_err(failed)?;
        let mut linker = Linker::new(&engine);
        super::Host_::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state).map_err(failed)?;
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(failed)?;
        Ok(Self {
            engine,
            linker,
            cluster_rate: RateLimiter::keyed(Quota::per_second(limits.cluster_rate)),
            limits,
            tokio: tokio::runtime::Handle::try_current()
                .map_err(|error| LoadError::Engine(error.to_string()))?,
        })
    }
}
