//! The host's side of the WIT contract, and the state of one call.

mod cluster;
mod context;
mod log;
mod pod;
mod runtime;
mod wasi;

use std::{sync::Arc, time::Instant};

use hodei_k8s_core::draft::{Draft, Editor};
use wasmtime::{ResourceLimiter, Store, UpdateDeadline};

pub(crate) use self::runtime::Runtime;
use crate::{
    Call, Effect, Failure, Hook,
    engine::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLES},
};

wasmtime::component::bindgen!({
    path: "wit",
    world: "host",
    imports: { "hodei:provider/cluster": async | trappable, default: trappable },
});

/// What a hook works on. `setup` has none of it.
pub(crate) struct Scope {
    hook: Hook,
    call: Call,
    pub editor: Editor,
    effects: Vec<Effect>,
}

pub(crate) struct State {
    pub runtime: Arc<Runtime>,
    /// What the guest said of its own panic.
    pub panic: Option<String>,
    scope: Option<Scope>,
    wasi: Option<Box<wasi::Wasi>>,
    pub deadline: Instant,
    /// The size of its memories together.
    pub memory: usize,
    table_elements: usize,
    log_lines: usize,
    cluster_calls: usize,
}

impl State {
    /// A store in which no call has begun.
    pub fn new_store(runtime: &Arc<Runtime>) -> Store<Self> {
        let state = Self {
            runtime: runtime.clone(),
            panic: None,
            scope: None,
            wasi: None,
            deadline: Instant::now(),
            memory: 0,
            table_elements: 0,
            log_lines: 0,
            cluster_calls: 0,
        };
        let mut store = Store::new(&runtime.engine, state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(runtime.limits.value_size);
        store.set_max_component_handles(runtime.limits.handles);
        store
    }

    /// Starts the time of the store's one call.
    pub fn start_clock(store: &mut Store<Self>) {
        store.data_mut().deadline = Instant::now() + store.data().runtime.limits.time;
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            Ok(store.data().check_time().map(|()| UpdateDeadline::Yield(1))?)
        });
    }

    /// Gives it what a hook works on.
    pub fn begin(&mut self, hook: Hook, call: Call, draft: Draft) {
        let editor = draft.edit(call.writer.clone(), call.rank);
        self.scope = Some(Scope { hook, call, editor, effects: Vec::new() });
    }

    /// Hands back the draft and the effects, with this call's work if it is to be kept.
    pub fn finish(&mut self, keep: bool, draft: &mut Draft, effects: &mut Vec<Effect>) {
        let Some(mut scope) = self.scope.take() else { return };
        *draft = if keep { scope.editor.commit() } else { scope.editor.roll_back() };
        if keep {
            effects.append(&mut scope.effects);
        }
    }

    pub fn scope(&mut self) -> Result<&mut Scope, Failure> {
        self.scope.as_mut().ok_or_else(|| Failure::Contract("`setup` has no pod and no cluster".into()))
    }

    fn check_time(&self) -> Result<(), Failure> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(Failure::Timeout(self.runtime.limits.time)) }
    }

    pub fn failure(&self, error: &wasmtime::Error) -> Failure {
        Failure::of(error, &self.runtime.limits, self.panic.as_ref())
    }
}

/// Adds a growth to `used`. Exceeding the limit traps, so that the failure can name it.
fn grow(
    used: &mut usize,
    (current, desired): (usize, usize),
    setting: &'static str,
    limit: usize,
) -> wasmtime::Result<bool> {
    *used = used.saturating_add(desired.saturating_sub(current));
    if *used > limit { Err(Failure::Limit(setting, limit).into()) } else { Ok(true) }
}

impl ResourceLimiter for State {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        grow(&mut self.memory, (current, desired), "memory", self.runtime.limits.memory)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        grow(
            &mut self.table_elements,
            (current, desired),
            "tableElements",
            self.runtime.limits.table_elements,
        )
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}
