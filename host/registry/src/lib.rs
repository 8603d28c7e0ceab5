//! Plugins as OCI artifacts, in the CNCF WebAssembly layout, with cosign signatures.
//!
//! This crate is internal, and only what `hodei-k8s` re-exports is stable.

mod artifact;
mod credentials;
mod download;
mod error;
mod helper;
mod session;
mod signature;

pub use artifact::{Manifest, push};
pub use error::RegistryError;
pub use session::Session;
pub use session::choose_cryptography;
