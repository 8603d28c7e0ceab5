//! The types and decisions of hodei-k8s.
//!
//! Nothing here does I/O or reads a clock: time is an argument. This crate is internal, and only
//! what `hodei-k8s` re-exports is stable.

pub mod admission;
pub mod config;
mod containers;
pub mod draft;
pub mod guard;
pub mod lifecycle;
pub mod marks;
pub mod object;
pub mod pod;
pub mod pool;
pub mod queue;
pub mod replicas;
pub mod resource;
pub mod rollout;
pub mod spec;
pub mod state;
pub mod status;
pub mod tenant;
#[cfg(test)]
mod testing;
pub mod text;
pub mod value;
pub mod yaml;
