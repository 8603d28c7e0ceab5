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
mod spares;
mod store;
mod view;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use hodei_k8s_core::{
    config::SandboxLimits,
    value::{Digest, Name},
};
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;

pub use call::{Call, Configured, Context, Effect, Hook, Manifest, Refusal};
pub use code::Code;
pub use compile::{CHILD_COMMAND, Compiler, as_component, serve_child};
pub use failure::{Failure, LoadError};
pub use scheduler::Overloaded;
pub use source::{locate, read_source};
pub use store::{Store, StoreFolder};
pub use view::{Answer, ClusterView, Query};

/// The engine, and the threads on which guests run.
pub struct Sandbox {
    runtime: Arc<host::Runtime>,
    scheduler: scheduler::Scheduler,
    spares: Arc<spares::Spares>,
    compiler: Compiler,
    /// Each module is compiled once, however many plugins use it.
    loaded: Mutex<HashMap<Digest, Arc<AsyncMutex<Loaded>>>>,
}

/// How long a module that couldn't be compiled isn't tried again.
const REFUSED_FOR: Duration = Duration::from_mins(1);

#[derive(Default)]
struct Loaded {
    code: Weak<Code>,
    refused: Option<(Instant, String)>,
}

impl Loaded {
    fn refusal(&self) -> Option<&String> {
        self.refused.as_ref().filter(|(since, _)| since.elapsed() < REFUSED_FOR).map(|(_, why)| why)
    }
}

impl Sandbox {
    /// Starts the sandbox. Its `cluster` calls and timers run on the current tokio runtime.
    pub fn new(limits: SandboxLimits, compiler: Compiler) -> Result<Self, LoadError> {
        let runtime = Arc::new(host::Runtime::new(limits)?);
        let spares = spares::Spares::new(&runtime);
        let scheduler = scheduler::Scheduler::start(&runtime, spares.clone())
            .map_err(|error| LoadError::Engine(error.to_string()))?;
        Ok(Self { runtime, scheduler, spares, compiler, loaded: Mutex::default() })
    }

    /// Compiles and links `wasm` on behalf of the top-level tenant `owner`, or finds it done.
    ///
    /// A tenant's own code (`is_foreign`) is compiled only in a child process.
    pub async fn load(
        &self,
        owner: &Name,
        wasm: Arc<[u8]>,
        is_foreign: bool,
    ) -> Result<Arc<Code>, LoadError> {
        self.compiler.admit(&wasm, is_foreign, &self.runtime.limits)?;
        let digest = Digest::of(&wasm);
        let slot = {
            let mut loaded = self.loaded.lock();
            let is_of_use = |slot: &Loaded| slot.code.strong_count() > 0 || slot.refusal().is_some();
            loaded.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|slot| is_of_use(&slot))
            });
            loaded.entry(digest).or_default().clone()
        };
        let mut slot = slot.lock().await;
        if let Some(code) = slot.code.upgrade() {
            return Ok(code);
        } else if let Some(why) = slot.refusal() {
            return Err(LoadError::Compile(why.clone()));
        }
        let _turn = self.scheduler.compile_turn(owner).await;
        let spares = (!spares::runs_at_start(&wasm)).then(|| self.spares.clone());
        let compiled = self.compiler.compile(&self.runtime, digest, wasm).await;
        if let Err(LoadError::Compile(why)) = &compiled {
            slot.refused = Some((Instant::now(), why.clone()));
        }
        let code = Arc::new(Code::link(self.runtime.clone(), spares, digest, &compiled?)?);
        slot.code = Arc::downgrade(&code);
        Ok(code)
    }

    /// The module with this digest, if it is loaded.
    pub async fn find(&self, digest: Digest) -> Option<Arc<Code>> {
        let slot = self.loaded.lock().get(&digest)?.clone();
        slot.lock().await.code.upgrade()
    }

    /// Runs `calls`, which makes one plugin call after another, on the sandbox's threads.
    ///
    /// It takes its turn with the other work of the top-level tenant `owner`. Dropping the future stops it.
    pub async fn run<T: Send + 'static>(
        &self,
        owner: &Name,
        calls: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Overloaded> {
        self.scheduler.run(Some(owner.clone()), false, calls).await
    }

    /// As [`run`](Self::run), for work on a small input. It may have the caller's thread until a guest first yields.
    pub async fn run_small<T: Send + 'static>(
        &self,
        owner: &Name,
        calls: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Overloaded> {
        self.scheduler.run(Some(owner.clone()), true, calls).await
    }

    /// As [`run`](Self::run), for work that no worker waits for. All of that shares one thread.
    pub async fn run_aside<T: Send + 'static>(
        &self,
        calls: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Overloaded> {
        self.scheduler.run(None, false, calls).await
    }
}
