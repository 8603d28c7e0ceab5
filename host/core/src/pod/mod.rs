//! From a request to the pod that is written: the steps that the host itself takes.

mod base;

mod foreign;
mod fragment;
mod hidden_gpus;
mod layers;
mod limit_range;

mod default_limits;
pub(crate) mod eviction_protection;
mod placement;
mod platform;
mod seal;
#[cfg(test)]
mod tests;

pub use base::base;
pub use default_limits::fill_limits;
pub use foreign::ForeignPod;
pub use hidden_gpus::hide_gpus;
pub use limit_range::LimitRange;
pub use placement::Placement;
pub use platform::Platform;
pub use seal::{Seal, Sealed, file_data, has_secret, redact, redact_variables, request_hash, secret_data};
