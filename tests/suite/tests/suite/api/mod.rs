//! The provider against a real API server and scheduler. Nodes are simulated, and so are faults.

mod create;
mod faults;
mod lifecycle;
mod nodes;
mod pod_security;
mod refusals;
mod status;
mod view;
