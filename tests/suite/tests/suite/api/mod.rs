//! The provider against a real API server and scheduler. Nodes are simulated, and so are faults.

mod assess;
mod connecting;
mod create;
mod faults;
mod fragments;
mod lifecycle;
mod nodes;
mod pod_security;
mod refusals;
mod resource_policies;
mod status;
mod view;
