//! A pool's `max`, which creates on every replica share.

use std::collections::HashSet;

use crate::{
    config::WorkerPool,
    value::{PoolId, WorkerId},
};

/// How many workers a pool may have.
#[derive(Debug, Clone, PartialEq)]
pub struct PoolLimit {
    /// The pool.
    pub pool: PoolId,
    max: usize,
}

impl PoolLimit {
    /// That of `pool`.
    pub fn of(pool: &WorkerPool) -> Self {
        Self { pool: pool.id(), max: pool.max as usize }
    }

    /// Adds `worker` to the pool's `members` if there is room, and says whether it is among them.
    pub fn admit(&self, members: &mut HashSet<WorkerId>, worker: WorkerId) -> bool {
        members.contains(&worker) || (members.len() < self.max && members.insert(worker))
    }

    /// What a claim is told if there is none.
    pub fn refusal(&self) -> String {
        let Self { pool, max } = self;
        format!("pool {pool} has its {max} workers, and none is warm: try again, or raise `max`")
    }
}
