//! Real containers on the cluster's one real node.

mod command;
mod example;
mod exec;
mod jobs;
mod logs;
mod process;
mod reasons;
mod templates;
