//! Real containers on the cluster's one real node.

mod command;
mod example;
mod logs;
mod process;
mod reasons;
mod templates;
