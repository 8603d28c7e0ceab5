//! Test equipment for a real API server: [`SimulatedNodes`] stand in for machines, and a
//! [`FaultProxy`] stands in for a bad network.
//!
//! Both run as tasks on the caller's Tokio runtime, so a test that blocks its only thread stalls them.

mod connect;
mod error;
mod nodes;
mod proxy;

pub use connect::{admin_client, client_from};
pub use error::{Error, Result};
pub use nodes::{NodeOptions, SET_LABEL, SimulatedNodes, script};
pub use proxy::{Fault, FaultKind, FaultProxy, Rates, Rule, RuleId, SeenRequest};
