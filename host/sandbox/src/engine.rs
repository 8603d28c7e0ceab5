//! The wasmtime engine. Every setting that bears on isolation stands here.

use std::time::Duration;

use hodei_k8s_core::config::SandboxLimits;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

/// Calls under way at once, over all tenants.
pub(crate) const SLOTS: u32 = 128;
/// Instances that wait for a call or to be freed after one.
pub(crate) const SPARES: u32 = 32;
/// The ticker holds one more while it makes or frees it.
const INSTANCES: u32 = SLOTS + SPARES + 1;
/// How long a guest runs before it yields its thread.
pub(crate) const TICK: Duration = Duration::from_millis(1);

/// What one component may be made of.
pub(crate) const MAX_INSTANCES: u32 = 64;
pub(crate) const MAX_MEMORIES: u32 = 2;
pub(crate) const MAX_TABLES: u32 = 8;

/// Stack for the host's own frames, above the guest's.
const HOST_STACK: usize = 2 << 20;
/// Memory that a slot keeps between calls. Zeroing it is cheaper than faulting it in again.
const KEEP_RESIDENT: usize = 1 << 20;

/// The settings that compiled code depends on, which the compiling child shares.
pub(crate) fn compile_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).wasm_memory64(false);
    config
}

pub(crate) fn engine(limits: &SandboxLimits) -> wasmtime::Result<Engine> {
    let mut config = compile_config();
    config.max_wasm_stack(limits.stack).async_stack_size(limits.stack + HOST_STACK);
    Engine::new(config.clone().allocation_strategy(pool(limits))).or_else(|error| {
        // The pool reserves much address space, which some hosts refuse.
        tracing::debug!(%error, "allocating plugin instances on demand");
        Engine::new(&config)
    })
}

fn pool(limits: &SandboxLimits) -> InstanceAllocationStrategy {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(INSTANCES)
        .total_stacks(INSTANCES)
        .max_core_instances_per_component(MAX_INSTANCES)
        .total_core_instances(INSTANCES * MAX_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .total_memories(INSTANCES * MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .total_tables(INSTANCES * MAX_TABLES)
        .table_elements(limits.table_elements)
        .max_component_instance_size(4 << 20)
        .max_core_instance_size(4 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    // Without the scan, all of it would be rewritten after each call, touched or not.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.linear_memory_keep_resident(KEEP_RESIDENT);
    }
    InstanceAllocationStrategy::Pooling(pool)
}
