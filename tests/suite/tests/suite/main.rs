//! Every test that needs compiled plugins or a cluster, in one binary.
//!
//! Those that need more than `cargo test` has are ignored, and `./x test` runs them. The script goes
//! by module names: `containers`, `registry` and `promtool` need just that, and `restart` runs alone.

mod admission;
mod api;
mod cel;
mod containers;
mod docs;
mod files;
mod imports;
mod isolation;
mod plugins;
mod pools;
mod processes;
mod queue;
mod sandbox;
mod service;
mod stored;
mod support;
mod swap;
mod templates;
mod tenants;
