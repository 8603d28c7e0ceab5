//! The decisions behind the admission webhook: its protocol, its configurations, attempts, and later changes of a pod.

mod attempts;
pub mod changes;
mod review;
mod secret;
mod template;
#[cfg(test)]
mod tests;
mod webhooks;

pub use attempts::{latest_failure, unreplaced};
pub use review::{AdmissionMode, Answer, Refusal, Review};
pub use secret::{Secrets, without_secret};
pub use template::read_pod;
pub use webhooks::Webhooks;
