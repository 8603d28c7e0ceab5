//! Compiled plugins in the sandbox, with no cluster.

mod compiling;
mod grants;
pub mod handwritten;
mod limits;
mod order;
mod wasi;
