//! Compiles, links, limits and calls plugins.
//!
//! There are three lifetimes: a [`Sandbox`] for the process, a [`Code`] for each module, and a new
//! instance for each call. This crate is internal, and only what `hodei-k8s` re-exports is stable.

mod call;
mod code;
mod compile;
mod engine;
mod failure;
mod host;
mod scheduler;
mod source;
mod view;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use hodei_k8s_core::{
    config::SandboxLimits,
    value::{Digest, Name},
};
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;

pub use call::{Call, Context, Effect, Manifest, Refusal};
pub use code::{Code, Hook};
pub use compile::{CHILD_COMMAND, Compiler, serve_child};
pub use failure::{Failure, LoadError};
pub use scheduler::Overloaded;
pub use source::read_source;
pub use view::{Answer, ClusterView, Query};

/// The engine, and the threads on which guests run.
pub struct Sandbox {
    runtime: Arc<engine::Runtime>,
    scheduler: scheduler::Scheduler,
    compiler: Compiler,
    /// Each module is compiled once, however many plugins use it.
    loaded: Mutex<HashMap<Digest, Arc<AsyncMutex<Weak<Code>>>>>,
}

impl Sandbox {
    /// Starts the sandbox. Its `cluster` calls and timers run on the current tokio runtime.
    pub fn new(limits: SandboxLimits, compiler: Compiler) -> Result<Self, LoadError> {
        let runtime = Arc::new(engine::Runtime::new(limits)?);
        let scheduler =
            scheduler::Scheduler::start(&runtime).map_err(|error| LoadError::Engine(error.to_string()))?;
        Ok(Self { runtime, scheduler, compiler, loaded: Mutex::default() })
    }

    /// Compiles and links `wasm` on behalf of the top-level tenant `owner`, or finds it done.
    ///
    /// A tenant's own upload (`is_upload`) is compiled only in a child process.
    pub async fn load(&self, owner: &Name, wasm: Arc<[u8]>, is_upload: bool) -> Result<Arc<Code>, LoadError> {
        self.compiler.admit(&wasm, is_upload, &self.runtime.limits)?;
        let digest = Digest::of(&wasm);
        let slot = {
            let mut loaded = self.loaded.lock();
            loaded.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|code| code.strong_count() > 0)
            });
            loaded.entry(digest).or_default().clone()
        };
        let mut slot = slot.lock().await;
        if let Some(code) = slot.upgrade() {
            return Ok(code);
        }
        let _turn = self.scheduler.compile_turn(owner).await;
        let component = self.compiler.compile(&self.runtime, digest, wasm).await?;
        let code = Arc::new(Code::link(self.runtime.clone(), digest, &component)?);
        *slot = Arc::downgrade(&code);
        Ok(code)
    }

    /// Runs `calls`, which makes one plugin call after another, on the sandbox's threads.
    ///
    /// It takes its turn with the other work of the top-level tenant `owner`. Dropping the future stops it.
    pub async fn run<T: Send + 'static>(
        &self,
        owner: &Name,
        calls: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Overloaded> {
        self.scheduler.run(owner, calls).await
    }
}
