//! Claims, pools and plans, as callers are shown them.

use serde::{Deserialize, Serialize};

use crate::{Name, PoolId, Reason, WorkerHandle, WorkerId};

/// One caller's hold on a pool's worker. Any process of the provider can release it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Claim {
    /// Tells it from a later claim of the same worker.
    pub id: Name,
    /// The worker.
    pub worker: WorkerHandle,
    /// Whether the worker was warm. If not, it has only just been created.
    pub was_warm: bool,
}

/// How a pool is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PoolStatus {
    /// The pool.
    pub pool: PoolId,
    /// How many workers it should have warm now.
    pub wanted: usize,
    /// The most that it may have.
    pub max: usize,
    /// Those that can be claimed.
    pub warm: usize,
    /// Those that aren't ready, or have yet to be marked idle.
    pub starting: usize,
    /// Those that are claimed.
    pub busy: usize,
    /// Those that are being taken out of service, busy or not.
    pub draining: usize,
    /// Those that it would make differently today, whatever they are doing.
    pub drifted: usize,
    /// Why it can't start workers, if it can't.
    pub problem: Option<String>,
}

/// A worker that is due to be taken out of service, or is being.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Disruption")]
#[non_exhaustive]
pub struct PlannedDisruption {
    /// The worker.
    pub worker: WorkerId,
    /// Its tenant.
    pub tenant: Name,
    /// Its pool, if it has one.
    pub pool: Option<Name>,
    /// Why, in a word.
    pub reason: Reason,
    /// Why, in a sentence.
    pub message: String,
    /// What would be done now.
    pub step: Step,
    /// What it waits for, if it does.
    pub held_by: Option<String>,
}

/// What is done next to a worker that is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub enum Step {
    /// It is marked as draining.
    Drain,
    /// It is evicted.
    Evict,
    /// It is ended before it has come into service.
    Abandon,
    /// It goes back into service.
    Restore,
    /// Nothing, for now.
    Wait,
}
